//! Finds expired messages that no consumer comes for.
//!
//! A sweep goes through the expirations in order of time, first the store's and then those of each lane in
//! memory. It takes a bounded step for each errand, and never looks at a message that has not expired.
//!
//! Invariant: it condemns a message only for a subscription to which that is available. A delivery that is with
//! a consumer or in a transaction can still be acknowledged.

use std::collections::BTreeSet;

use super::Core;
use super::chores::Timer;
use super::dead_letter::{Cause, is_per_subscriber};
use super::errand::Task;
use super::state::{LaneIndex, Place};
use crate::config::{BrokerConfig, Policy, millis};
use crate::message::Millis;
use crate::store::{Change, Expiry, Slot, Store, StoreError, StreamId, SubscriptionId};

/// The expirations that one step looks at.
const STEP: usize = 1_024;
/// Expirations that a sweep had to leave are looked at again no faster than this many a millisecond.
const REVISITS_PER_MILLI: u64 = 20;

#[derive(Default)]
pub(super) struct Sweeps {
    /// The shortest `expireMessagesPeriod`.
    period: Millis,
    timer: Timer,
    is_running: bool,
    /// The last of the store's expirations that was seen.
    reached: Option<Expiry>,
    /// When a sweep last began with the oldest, and how many expirations have been left alone since.
    rewound: Millis,
    left: u64,
    /// Streams that may have messages in memory that will expire.
    watched: BTreeSet<StreamId>,
}

impl Sweeps {
    pub(super) fn new(config: &BrokerConfig) -> Self {
        let periods = config.policies.iter().map(|(_, policy)| policy.expire_messages_period);
        let shortest = periods.chain([Policy::default().expire_messages_period]).flatten().min();
        Self { period: shortest.map_or(Millis::MAX, millis), ..Self::default() }
    }

    pub(super) fn due(&self) -> Option<Millis> {
        (!self.is_running).then(|| self.timer.due(self.period))
    }

    pub(super) fn watch(&mut self, stream: StreamId) {
        self.watched.insert(stream);
    }
}

/// Where a sweep goes on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Store {
        after: Option<Expiry>,
        through: Millis,
    },
    /// It asks the store nothing, and is an errand so that other work gets its turn.
    Memory {
        stream: StreamId,
        lane: LaneIndex,
        after: (Millis, u64),
    },
}

impl Step {
    pub(super) fn run(self, store: &dyn Store) -> Result<Vec<Expiry>, StoreError> {
        match self {
            Self::Store { after, through } => store.expired(after, through, STEP),
            Self::Memory { .. } => Ok(Vec::new()),
        }
    }
}

impl Core {
    pub(super) fn sweep_if_due(&mut self) {
        let sweeps = &mut self.sweeps;
        if sweeps.is_running || self.stopping || !sweeps.timer.fires(sweeps.period, self.now) {
            return;
        }
        // Only from the oldest does it find what has come back from a consumer, or had expired when it arrived.
        if self.now.abs_diff(sweeps.rewound) >= sweeps.left / REVISITS_PER_MILLI {
            (sweeps.reached, sweeps.rewound, sweeps.left) = (None, self.now, 0);
        }
        sweeps.is_running = true;
        let step = Step::Store { after: sweeps.reached, through: self.now.saturating_sub(1) };
        self.errands.push_back(Task::Sweep(step));
    }

    pub(super) fn swept(&mut self, step: Step, due: &[Expiry]) {
        let next = match step {
            Step::Store { through, .. } => {
                // The clock may have been set back meanwhile.
                for expiry in &due[..due.partition_point(|expiry| expiry.at < self.now)] {
                    self.sweeps.left += u64::from(!self.expire_stored(expiry.slot));
                    self.sweeps.reached = Some(*expiry);
                }
                match due.len() {
                    STEP => Some(Step::Store { after: due.last().copied(), through }),
                    _ => self.sweep_memory(StreamId(0), 0, (0, 0)),
                }
            }
            Step::Memory { stream, lane, after } => self.sweep_memory(stream, lane, after),
        };
        self.sweeps.is_running = next.is_some();
        self.errands.extend(next.map(Task::Sweep));
    }

    fn expire_stored(&mut self, slot: Slot) -> bool {
        let lanes = self.streams.get(&slot.stream).map_or(&[][..], |stream| &stream.lanes);
        let index = lanes.iter().position(|lane| lane.stored && lane.priority == slot.lane);
        index.is_some_and(|index| self.expire(slot.stream, index, slot.number))
    }

    /// Takes a step from this place on, and says where the next begins.
    fn sweep_memory(
        &mut self,
        mut from: StreamId,
        mut index: LaneIndex,
        mut after: (Millis, u64),
    ) -> Option<Step> {
        for _ in 0..STEP {
            let id = *self.sweeps.watched.range(from..).next()?;
            if id != from {
                (from, index, after) = (id, 0, (0, 0));
            }
            // A stream with no name holds the sends of a transaction.
            let stream = self.streams.get(&id).filter(|stream| {
                stream.policy.expire_messages_period.is_some() && !stream.key.destination.name().is_empty()
            });
            let lanes = stream.map_or(&[][..], |stream| &stream.lanes);
            match lanes.get(index).map(|lane| lane.next_expiry(after).filter(|&(at, _)| at < self.now)) {
                Some(Some(expiry @ (_, number))) => {
                    after = expiry;
                    self.expire(id, index, number);
                }
                Some(None) => (index, after) = (index + 1, (0, 0)),
                None => {
                    if lanes.iter().all(|lane| lane.next_expiry((0, 0)).is_none()) {
                        self.sweeps.watched.remove(&id);
                    }
                    (from, index, after) = (StreamId(id.0 + 1), 0, (0, 0));
                }
            }
        }
        Some(Step::Memory { stream: from, lane: index, after })
    }

    /// Condemns an expired message if any subscription waits for it, and returns whether one did.
    fn expire(&mut self, id: StreamId, index: LaneIndex, number: u64) -> bool {
        let stream = &self.streams[id];
        let lane = &stream.lanes[index];
        if stream.policy.expire_messages_period.is_none()
            || number > lane.last
            || lane.removed.contains(number)
        {
            return false;
        }
        let place = |subscription| Place { subscription, lane: index, number };
        let waits = |id: &SubscriptionId| self.subscriptions[*id].is_available(index, lane, number);
        if is_per_subscriber(&stream.policy.dead_letters) {
            let waiting: Vec<_> = stream.subscriptions.iter().copied().filter(waits).collect();
            waiting.iter().for_each(|&it| self.condemn(place(it), Cause::Expired));
            return !waiting.is_empty();
        }
        // One subscription buries it for all. The one that waited for the last nearly always waits for this too.
        let laggard = stream.laggard.filter(|it| stream.subscriptions.contains(it));
        if laggard.is_some_and(|it| self.subscriptions[it].condemned.contains(index, number)) {
            return false;
        }
        let Some(found) = laggard.into_iter().chain(stream.subscriptions.iter().copied()).find(waits) else {
            return false;
        };
        self.streams[id].laggard = Some(found);
        self.condemn(place(found), Cause::Expired);
        true
    }

    /// Like [`Self::consume`], for every subscription of the stream. It touches only those that have a consumer.
    pub(super) fn remove_for_all(&mut self, place: Place, bytes: u64) -> Option<Change> {
        let Place { lane: index, number, .. } = place;
        let id = self.subscriptions[place.subscription].stream;
        let stream = &mut self.streams[id];
        let lane = &mut stream.lanes[index];
        if !lane.forget(number, &mut self.usage) && !lane.stored {
            // A temporary file knows only how often its messages are wanted in all.
            return self.consume(place, bytes);
        }
        lane.removed.insert(number);
        for &active in &stream.active {
            let subscription = &mut self.subscriptions[active];
            subscription.taken(index).insert(number);
            subscription.unload(index, number, &mut self.usage.memory);
            subscription.redeliveries.remove(&(index, number));
        }
        self.room_changed = true;
        lane.stored.then_some(Change::Remove(Slot { stream: id, lane: lane.priority, number }))
    }

    /// Counts what was removed while a subscription was offline as taken, so that dispatch need not step over it.
    pub(super) fn pass_removed(&mut self, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id];
        for (index, lane) in self.streams[subscription.stream].lanes.iter().enumerate() {
            let taken = subscription.taken(index);
            let mut from = taken.floor() + 1;
            for (first, last) in lane.removed.missing_runs(from, lane.removed.highest() + 1) {
                taken.insert_range(from, first - 1);
                from = last + 1;
            }
        }
    }
}
