//! A consumer, and the deliveries that it has not acknowledged.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{LinkId, Place};
use crate::core::advisory::Watched;
use crate::core::limits;
use crate::link::{Ack, ConsumerKey, ConsumerSpec, Delivered};
use crate::message::{MessageId, Millis};
use crate::selector::Selector;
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
    pub(in crate::core) watched: Option<Box<Watched>>,
}

pub(in crate::core) struct Consumer {
    pub(in crate::core) link: LinkId,
    pub(in crate::core) key: ConsumerKey,
    pub(in crate::core) spec: Arc<ConsumerSpec>,
    pub(in crate::core) selector: Option<Arc<Selector>>,
    pub(in crate::core) prefetch: u32,
    /// Its deliveries go out only once this batch is durable.
    pub(in crate::core) waits_for_batch: u64,
    pub(in crate::core) subscriptions: VecDeque<SubscriptionId>,
    /// Until when a pull waits.
    pub(in crate::core) pull: Option<Millis>,
    /// It is on its connection's list of starved consumers.
    pub(in crate::core) starved: bool,
    /// Dead letters that it has rejected, which return when it goes.
    pub(in crate::core) rejected: Vec<InFlight>,
    /// The tag of its latest delivery.
    pub(in crate::core) last_tag: u64,
    /// How many acknowledgements it has sent.
    pub(in crate::core) acks: u64,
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
            selector: None,
            waits_for_batch: 0,
            pull: None,
            starved: false,
            rejected: Vec::new(),
            last_tag: 0,
            acks: 0,
            first_tag,
            unacked: VecDeque::new(),
            buffered: 0,
        }
    }

    pub(in crate::core) fn has_room(&self) -> bool {
        (self.buffered < self.prefetch as usize || self.pull.is_some())
            && self.unacked.len() + self.rejected.len() < limits::UNACKED_PER_CONSUMER
    }

    /// The messages that it holds.
    pub(in crate::core) fn places(&self) -> impl Iterator<Item = Place> {
        self.unacked.iter().map(|delivery| delivery.place)
    }

    /// Its deliveries that are not acknowledged, oldest first.
    pub(in crate::core) fn held(&self) -> &VecDeque<InFlight> {
        &self.unacked
    }

    /// How many more deliveries it would take.
    pub(in crate::core) fn spare_prefetch(&self) -> usize {
        if self.has_room() { (self.prefetch as usize).saturating_sub(self.buffered).max(1) } else { 0 }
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
    pub(in crate::core) fn find(&self, ack: &Ack) -> Option<(RangeInclusive<usize>, bool)> {
        let end = self.position(&ack.last)?;
        let is_ours = |named: &Delivered| named.tag >= self.first_tag;
        let start = match &ack.first {
            None => Some(0),
            // If it is one of this consumer's own deliveries, it has been acknowledged already.
            Some(first) => self.position(first).or_else(|| {
                is_ours(first).then(|| self.unacked.partition_point(|delivery| delivery.tag < first.tag))
            }),
        };
        // A range from before a reconnect may now enclose messages that went to another consumer then.
        let is_current = is_ours(&ack.last) && ack.first.as_ref().is_none_or(is_ours);
        let fits = |start: usize| ack.count.is_some_and(|count| count as usize == end - start + 1);
        Some(match start {
            Some(start) if start <= end && (is_current || fits(start)) => (start..=end, true),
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
        self.acks += 1;
        for delivery in self.unacked.range_mut(range) {
            self.buffered -= usize::from(!delivery.received);
            delivery.received = true;
        }
    }

    pub(in crate::core) fn take(&mut self, range: RangeInclusive<usize>, into: &mut Vec<InFlight>) {
        self.mark_received(range.clone());
        into.extend(self.unacked.drain(range));
    }

    pub(in crate::core) fn into_unacked(self) -> impl Iterator<Item = InFlight> {
        self.unacked.into_iter().chain(self.rejected)
    }
}
