//! Serves a connection's merged consumers as one, as MQTT wants for a client's several filters.
//!
//! Invariant: a message is delivered only while the next message of every merged subscription is known. So
//! it is the oldest of all, and every subscription that has it is found.

use std::collections::BTreeSet;

use super::choose::Next;
use super::state::{ConsumerId, LinkId, Place};
use super::{Core, limits};
use crate::link::{Delivery, Event};
use crate::store::{Entry, SubscriptionId};

/// A subscription that has nothing to deliver is in none of the sets, so it costs no time.
#[derive(Default)]
pub(super) struct Merge {
    /// In bytes. The last message may overdraw it.
    allowance: i64,
    /// Those whose next message has to be looked up.
    unsure: BTreeSet<SubscriptionId>,
    /// Those whose next message is being read.
    loading: BTreeSet<SubscriptionId>,
    /// The others, by the id of what was their next message when it was looked up.
    heads: BTreeSet<(u64, SubscriptionId)>,
    /// Its deliveries go out only once this batch is durable.
    waits_for_batch: u64,
    has_caught_up: bool,
    /// It is on the core's list of those to dispatch.
    is_listed: bool,
}

impl Core {
    fn merge(&mut self, link: LinkId) -> &mut Merge {
        self.connections[link].merge.get_or_insert_default()
    }

    pub(super) fn allow(&mut self, link: LinkId, bytes: u32) {
        let merge = self.merge(link);
        merge.allowance = merge.allowance.saturating_add(bytes.into());
        self.resume_merge(link);
    }

    /// The subscription's next message may have changed.
    pub(super) fn reconsider_merged(&mut self, link: LinkId, id: SubscriptionId) {
        let merge = self.merge(link);
        merge.loading.remove(&id);
        merge.unsure.insert(id);
        self.resume_merge(link);
    }

    pub(super) fn resume_merge(&mut self, link: LinkId) {
        if let Some(merge) = &mut self.connections[link].merge
            && (!merge.unsure.is_empty() || !merge.heads.is_empty() || !merge.has_caught_up)
            && !std::mem::replace(&mut merge.is_listed, true)
        {
            self.merges.push_back(link);
        }
    }

    pub(super) fn dispatch_merges(&mut self) {
        // A subscription that has a new message is not among the unsure before it has been dispatched.
        while self.dirty.is_empty()
            && let Some(link) = self.merges.pop_front()
        {
            if self.connections.contains_key(&link) {
                self.merge(link).is_listed = false;
                while self.deliver_merged(link) {}
            }
        }
    }

    /// Returns whether to go on.
    fn deliver_merged(&mut self, link: LinkId) -> bool {
        if self.connections[link].is_congested() || self.merge(link).allowance <= 0 {
            return false;
        }
        while let Some(id) = self.merge(link).unsure.pop_first() {
            if let Some((_, _, entry)) = self.merged_head(link, id) {
                self.merge(link).heads.insert((entry.id, id));
            }
        }
        let merge = self.merge(link);
        if !merge.loading.is_empty() {
            return false;
        }
        let Some(&(oldest, _)) = merge.heads.first() else {
            let batch = merge.waits_for_batch;
            if !std::mem::replace(&mut merge.has_caught_up, true) {
                self.emit_after(batch, link, Event::CaughtUp);
            }
            return false;
        };
        // A head may have expired, or been dropped from memory, since it was looked up.
        let mut takers = smallvec::SmallVec::<[_; 2]>::new();
        while self.merge(link).heads.first().is_some_and(|&(head, _)| head == oldest)
            && let Some((_, id)) = self.merge(link).heads.pop_first()
        {
            if let Some(head) = self.merged_head(link, id) {
                self.merge(link).unsure.insert(id);
                takers.extend((head.2.id == oldest).then_some(head));
            }
        }
        if self.merge(link).loading.is_empty() {
            self.deliver_once(link, takers);
        }
        true
    }

    fn deliver_once(&mut self, link: LinkId, takers: impl IntoIterator<Item = (ConsumerId, Place, Entry)>) {
        let (mut first, mut batch) = (None::<Delivery>, self.merge(link).waits_for_batch);
        for (consumer, place, entry) in takers {
            let delivery = self.take_for(consumer, place, entry);
            batch = batch.max(self.consumers[consumer].waits_for_batch);
            match &mut first {
                Some(first) => {
                    first.twins.push((delivery.consumer, delivery.tag));
                    first.redeliveries = first.redeliveries.max(delivery.redeliveries);
                }
                None => first = Some(delivery),
            }
        }
        if let Some(delivery) = first {
            let merge = self.merge(link);
            (merge.allowance, merge.waits_for_batch) =
                (merge.allowance - delivery.message.size() as i64, batch);
            self.emit_after(batch, link, Event::Deliver(delivery));
        }
    }

    /// The subscription's next message, if it has one in memory. Otherwise that is read.
    fn merged_head(&mut self, link: LinkId, id: SubscriptionId) -> Option<(ConsumerId, Place, Entry)> {
        let subscription = self.subscriptions.get(&id).filter(|it| it.merged_on() == Some(link))?;
        let consumer = subscription.readers[0].consumer;
        match self.choose(id, 0) {
            Next::Message(place, entry) => return Some((consumer, place, entry)),
            Next::Absent(place) => {
                let wanted = (self.consumers[consumer].prefetch as usize).saturating_mul(2);
                self.load(place, wanted.clamp(16, limits::PAGE_MESSAGES));
                self.merge(link).loading.insert(id);
            }
            Next::Nothing => {}
        }
        None
    }
}
