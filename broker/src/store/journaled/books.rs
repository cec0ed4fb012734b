//! Which numbers each subscription still waits for, as of the last commit.

use std::collections::BTreeMap;

use crate::store::{Catalog, Lane, NumberSet, Slot, StreamId, SubscriptionId};

#[derive(Debug, Default)]
pub(super) struct Books {
    streams: BTreeMap<StreamId, Stream>,
    stream_of: BTreeMap<SubscriptionId, StreamId>,
}

#[derive(Debug, Default)]
struct Stream {
    last: BTreeMap<Lane, u64>,
    /// For each subscription and lane, what it acknowledged, what was removed and what came before it.
    done: BTreeMap<SubscriptionId, BTreeMap<Lane, NumberSet>>,
}

impl Books {
    pub(super) fn of(catalog: Catalog) -> Self {
        let mut books = Self::default();
        for (&id, stream) in &catalog.streams {
            let last = stream.lanes.iter().map(|(&lane, state)| (lane, state.last)).collect();
            books.streams.insert(id, Stream { last, done: BTreeMap::new() });
        }
        for (id, subscription) in catalog.subscriptions {
            let Some(stream) = catalog.streams.get(&subscription.stream) else { continue };
            let mut done = BTreeMap::from_iter(subscription.acked);
            for (&lane, state) in &stream.lanes {
                let done = done.entry(lane).or_default();
                let mut next = 1;
                for (first, last) in state.removed.missing_runs(1, state.last) {
                    done.insert_range(next, first - 1);
                    next = last + 1;
                }
                done.insert_range(next, state.last);
            }
            books.stream_of.insert(id, subscription.stream);
            books.streams.entry(subscription.stream).or_default().done.insert(id, done);
        }
        books
    }

    pub(super) fn open(&mut self, stream: StreamId) {
        self.streams.insert(stream, Stream::default());
    }

    pub(super) fn close(&mut self, stream: StreamId) {
        for subscription in self.streams.remove(&stream).unwrap_or_default().done.keys() {
            self.stream_of.remove(subscription);
        }
    }

    pub(super) fn subscribe(&mut self, subscription: SubscriptionId, id: StreamId) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let done = stream.last.iter().map(|(&lane, &last)| (lane, NumberSet::through(last))).collect();
        stream.done.insert(subscription, done);
        self.stream_of.insert(subscription, id);
    }

    pub(super) fn unsubscribe(&mut self, subscription: SubscriptionId) {
        if let Some(stream) = self.stream_of.remove(&subscription).and_then(|id| self.streams.get_mut(&id)) {
            stream.done.remove(&subscription);
        }
    }

    /// Uses up a number and any that it skips, and returns how many subscriptions now wait for it.
    pub(super) fn extend(&mut self, slot: Slot) -> usize {
        let Some(stream) = self.streams.get_mut(&slot.stream) else { return 0 };
        let last = stream.last.entry(slot.lane).or_default();
        if slot.number <= *last {
            return 0;
        }
        if slot.number > *last + 1 {
            for done in stream.done.values_mut() {
                done.entry(slot.lane).or_default().insert_range(*last + 1, slot.number - 1);
            }
        }
        *last = slot.number;
        stream.done.len()
    }

    /// The numbers must exist.
    pub(super) fn ack(&mut self, subscription: SubscriptionId, lane: Lane, first: u64, last: u64) {
        let stream = self.stream_of.get(&subscription).and_then(|id| self.streams.get_mut(id));
        if let Some(done) = stream.and_then(|stream| stream.done.get_mut(&subscription)) {
            done.entry(lane).or_default().insert_range(first, last);
        }
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        if self.is_awaited(slot)
            && let Some(stream) = self.streams.get_mut(&slot.stream)
        {
            for done in stream.done.values_mut() {
                done.entry(slot.lane).or_default().insert(slot.number);
            }
        }
    }

    pub(super) fn stream_of(&self, subscription: SubscriptionId) -> Option<StreamId> {
        self.stream_of.get(&subscription).copied()
    }

    pub(super) fn last(&self, stream: StreamId, lane: Lane) -> u64 {
        self.streams.get(&stream).and_then(|stream| stream.last.get(&lane)).copied().unwrap_or(0)
    }

    /// The first place from number `from` on that a subscription waits for.
    pub(super) fn next_pending(&self, subscription: SubscriptionId, lane: Lane, from: u64) -> Option<Slot> {
        let (stream, from) = (self.stream_of(subscription)?, from.max(1));
        let done = self.streams.get(&stream)?.done.get(&subscription)?.get(&lane);
        let number = done.map_or(from, |done| done.next_missing(from));
        (number <= self.last(stream, lane)).then_some(Slot { stream, lane, number })
    }

    pub(super) fn waits_for(&self, subscription: SubscriptionId, slot: Slot) -> bool {
        let done = self.streams.get(&slot.stream).and_then(|stream| stream.done.get(&subscription));
        done.is_some_and(|done| lacks(done, slot))
    }

    /// Whether any subscription waits for a place.
    pub(super) fn is_awaited(&self, slot: Slot) -> bool {
        (1..=self.last(slot.stream, slot.lane)).contains(&slot.number)
            && self
                .streams
                .get(&slot.stream)
                .is_some_and(|stream| stream.done.values().any(|done| lacks(done, slot)))
    }
}

fn lacks(done: &BTreeMap<Lane, NumberSet>, slot: Slot) -> bool {
    !done.get(&slot.lane).is_some_and(|done| done.contains(slot.number))
}
