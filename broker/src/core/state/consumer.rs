//! A consumer, and the deliveries that it has not acknowledged.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{LinkId, Place};
use crate::core::limits;
use crate::link::{ConsumerKey, ConsumerSpec, Delivered};
use crate::message::{MessageId, Millis};
use crate::store::SubscriptionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::core) struct ConsumerId(pub(in crate::core) u64);

/// A delivery that is not acknowledged. The message itself is not kept, since a prefetch is counted in
/// messages of any size.
#[derive(Debug)]
pub(in crate::core) struct InFlight {
    pub(in crate::core) tag: u64,
    pub(in crate::core) id: MessageId,
    pub(in crate::core) place: Place,
    pub(in crate::core) bytes: u64,
    /// The count that it was delivered with.
    pub(in crate::core) redeliveries: u32,
    /// How often the client has rolled it back since.
    pub(in crate::core) rollbacks: u32,
    /// The client has said that its application has it.
    pub(in crate::core) received: bool,
}

pub(in crate::core) struct Consumer {
    pub(in crate::core) link: LinkId,
    pub(in crate::core) key: ConsumerKey,
    pub(in crate::core) spec: Arc<ConsumerSpec>,
    pub(in crate::core) prefetch: u32,
    pub(in crate::core) subscriptions: VecDeque<SubscriptionId>,
    /// Until when a pull waits.
    pub(in crate::core) pull: Option<Millis>,
    /// It is on its connection's list of starved consumers.
    pub(in crate::core) starved: bool,
    /// The tag of its latest delivery.
    pub(in crate::core) last_tag: u64,
    /// Its deliveries have this tag or a higher one.
    first_tag: u64,
    /// In order of tag.
    unacked: VecDeque<InFlight>,
    /// How many of `unacked` count against the prefetch.
    buffered: usize,
}

impl Consumer {
    pub(in crate::core) fn new(
        link: LinkId,
        key: ConsumerKey,
        spec: Arc<ConsumerSpec>,
        first_tag: u64,
    ) -> Self {
        Self {
            link,
            key,
            prefetch: spec.prefetch,
            spec,
            subscriptions: VecDeque::new(),
            pull: None,
            starved: false,
            last_tag: 0,
            first_tag,
            unacked: VecDeque::new(),
            buffered: 0,
        }
    }

    pub(in crate::core) fn has_room(&self) -> bool {
        (self.buffered < self.prefetch as usize || self.pull.is_some())
            && self.unacked.len() < limits::UNACKED_PER_CONSUMER
    }

    pub(in crate::core) fn push(&mut self, delivery: InFlight) {
        self.buffered += 1;
        self.last_tag = delivery.tag;
        self.unacked.push_back(delivery);
    }

    /// Takes back deliveries that a transaction had acknowledged.
    pub(in crate::core) fn restore(&mut self, deliveries: impl Iterator<Item = InFlight>) {
        self.unacked.extend(deliveries.map(|delivery| InFlight { received: true, ..delivery }));
        self.unacked.make_contiguous().sort_by_key(|delivery| delivery.tag);
    }

    /// Finds the deliveries that an acknowledgement names, and says whether that is all that it may mean.
    ///
    /// In doubt it takes less: a message that stays is delivered again, one that goes is lost.
    pub(in crate::core) fn find(
        &self,
        first: Option<&Delivered>,
        last: &Delivered,
    ) -> Option<(RangeInclusive<usize>, bool)> {
        let end = self.position(last)?;
        let Some(first) = first else { return Some((0..=end, true)) };
        let start = self.position(first).or_else(|| {
            // One of this consumer's own deliveries, acknowledged already.
            (first.tag >= self.first_tag).then(|| self.unacked.partition_point(|it| it.tag < first.tag))
        });
        Some(match start {
            Some(start) if start <= end => (start..=end, true),
            _ => (end..=end, false),
        })
    }

    fn position(&self, named: &Delivered) -> Option<usize> {
        let is_named = |delivery: &InFlight| named.id.as_ref().is_none_or(|id| *id == delivery.id);
        let by_tag = match self.unacked.front() {
            Some(oldest) if oldest.tag == named.tag => Ok(0),
            _ => self.unacked.binary_search_by_key(&named.tag, |delivery| delivery.tag),
        };
        match by_tag {
            Ok(index) if is_named(&self.unacked[index]) => Some(index),
            // A tag of ours that is gone was acknowledged; another copy of that message is not meant.
            Err(_) if named.tag >= self.first_tag => None,
            _ => named.id.as_ref().and_then(|id| self.unacked.iter().position(|delivery| delivery.id == *id)),
        }
    }

    pub(in crate::core) fn mark_received(&mut self, range: RangeInclusive<usize>) {
        for delivery in self.unacked.range_mut(range) {
            self.buffered -= usize::from(!delivery.received);
            delivery.received = true;
        }
    }

    pub(in crate::core) fn take(&mut self, range: RangeInclusive<usize>, into: &mut Vec<InFlight>) {
        self.mark_received(range.clone());
        into.extend(self.unacked.drain(range));
    }

    pub(in crate::core) fn into_unacked(self) -> VecDeque<InFlight> {
        self.unacked
    }
}
