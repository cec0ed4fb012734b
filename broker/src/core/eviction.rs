//! Drops messages that wait for a non-durable subscriber beyond its pending limit.
//!
//! Invariant: only a stream with one fleeting subscription has a limit, so nobody else loses a message. The
//! unused part of the prefetch comes on top, so a burst that only waits for the socket costs nothing either.
//! Each message is looked at once, so a stuck subscriber costs no more for a higher limit.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::Core;
use super::dead_letter::Cause;
use super::state::{ConsumerId, Lane, LaneIndex, Place, Subscription};
use crate::config::{Eviction, PendingLimit};
use crate::message::Message;
use crate::store::{StreamId, SubscriptionId};

pub(super) struct Evictor {
    subscription: SubscriptionId,
    consumer: ConsumerId,
    limit: usize,
    evicted: u64,
    /// For each lane, the last number that has been looked at.
    seen: Vec<u64>,
    /// Messages by priority and id. Like `latest`, it may name some that are gone.
    ranked: BTreeSet<(u8, u64, Place)>,
    /// The id and place of the newest message with each value of the unique property.
    latest: HashMap<String, (u64, Place)>,
}

impl Evictor {
    /// Looks at the messages that have come since the last time, and returns those that a newer one replaces.
    fn catch_up(&mut self, strategy: &Eviction, subscription: &Subscription, lanes: &[Lane]) -> Vec<Place> {
        let mut replaced = Vec::new();
        if *strategy == Eviction::Oldest {
            return replaced;
        }
        self.seen.resize(lanes.len(), 0);
        for (index, lane) in lanes.iter().enumerate() {
            let first = subscription.next_available(index, lane, self.seen[index] + 1);
            self.seen[index] = lane.last;
            for number in (first..=lane.last).filter(|&it| subscription.is_available(index, lane, it)) {
                let place = Place { subscription: self.subscription, lane: index, number };
                match (strategy, subscription.find(index, lane, number)) {
                    (Eviction::UniqueProperty(name), Some(entry)) => {
                        let Some(value) = value_of(&entry.message, name) else { continue };
                        let (this, newest) = ((entry.id, place), self.latest.entry(value));
                        let newest = newest.or_insert(this);
                        if *newest != this {
                            replaced.push(this.min(*newest).1);
                            *newest = this.max(*newest);
                        }
                    }
                    (Eviction::UniqueProperty(_), None) => {}
                    (_, entry) => {
                        // Of one in a temporary file it is known only that it is old, and which lane it has.
                        let (priority, id) =
                            entry.map_or((lane.priority, 0), |it| (it.message.priority, it.id));
                        self.ranked.insert((priority.min(9), id, place));
                    }
                }
            }
        }
        if self.ranked.len() + self.latest.len() > 2 * pending(lanes) {
            let waits = |it: &Place| subscription.is_available(it.lane, &lanes[it.lane], it.number);
            self.ranked.retain(|(.., place)| waits(place));
            self.latest.retain(|_, (_, place)| waits(place));
        }
        replaced
    }
}

/// Equal for equal values of the same type.
fn value_of(message: &Message, name: &str) -> Option<String> {
    Some(format!("{:?}", message.properties.get(name).ok()??.value().ok()?))
}

/// How many messages wait in the lanes of a fleeting subscription.
pub(super) fn pending(lanes: &[Lane]) -> usize {
    lanes.iter().map(Lane::len).sum()
}

impl Core {
    /// Sets the pending limits of a new consumer, once its prefetch is settled.
    pub(super) fn limit_pending(&mut self, consumer: ConsumerId) {
        for index in 0..self.consumers[consumer].subscriptions.len() {
            self.limit_subscription(consumer, self.consumers[consumer].subscriptions[index]);
        }
    }

    fn limit_subscription(&mut self, consumer: ConsumerId, id: SubscriptionId) {
        let (subscription, holder) = (&self.subscriptions[id], &self.consumers[consumer]);
        let stream = &mut self.streams[subscription.stream];
        let by_policy = stream.policy.slow_consumers.pending_limit.map(|limit| match limit {
            PendingLimit::Constant(count) => count as usize,
            PendingLimit::PrefetchRate(multiplier) => (f64::from(holder.prefetch) * multiplier) as usize,
        });
        let own = Some(holder.spec.pending_limit as usize).filter(|&limit| limit > 0);
        if let Some(limit) = by_policy.into_iter().chain(own).min().filter(|_| subscription.fleeting) {
            let (seen, ranked, latest) = Default::default();
            let evictor = Evictor { subscription: id, consumer, limit, evicted: 0, seen, ranked, latest };
            stream.evictor = Some(Box::new(evictor));
        }
    }

    /// Brings a stream that has grown, and whose subscriber has taken what it can, back to its limit.
    pub(super) fn evict(&mut self, id: StreamId) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let is_over = |it: &mut Box<Evictor>| pending(&stream.lanes) > it.limit;
        let Some(mut evictor) = stream.evictor.take_if(is_over) else { return };
        let allowed = evictor.limit.saturating_add(self.consumers[evictor.consumer].spare_prefetch());
        if pending(&stream.lanes) > allowed {
            self.evict_down_to(allowed, id, &mut evictor);
        }
        self.streams[id].evictor = Some(evictor);
    }

    fn evict_down_to(&mut self, allowed: usize, id: StreamId, evictor: &mut Evictor) {
        let subscription = evictor.subscription;
        for index in 0..self.streams[id].lanes.len() {
            while let Some((at, number)) = self.streams[id].lanes[index].next_expiry((0, 0))
                && at < self.now
            {
                self.condemn(Place { subscription, lane: index, number }, Cause::Expired);
            }
        }
        let stream = &self.streams[id];
        let mut excess = pending(&stream.lanes).saturating_sub(allowed);
        if excess == 0 {
            return;
        }
        let strategy = &stream.policy.slow_consumers.eviction;
        for place in evictor.catch_up(strategy, &self.subscriptions[subscription], &stream.lanes) {
            excess = excess.saturating_sub(usize::from(self.evict_one(place, evictor)));
        }
        while excess > 0
            && let Some(place) =
                evictor.ranked.pop_first().map(|it| it.2).or_else(|| self.oldest(subscription))
        {
            excess -= usize::from(self.evict_one(place, evictor));
        }
    }

    fn oldest(&self, id: SubscriptionId) -> Option<Place> {
        let subscription = &self.subscriptions[id];
        let head = |(index, lane): (LaneIndex, &Lane)| {
            let number = subscription.next_available(index, lane, 1);
            let age = subscription.find(index, lane, number).map_or(0, |entry| entry.id);
            (number <= lane.last).then_some((age, Place { subscription: id, lane: index, number }))
        };
        self.streams[subscription.stream].lanes.iter().enumerate().filter_map(head).min().map(|it| it.1)
    }

    /// Returns whether the message was still there.
    fn evict_one(&mut self, place: Place, evictor: &mut Evictor) -> bool {
        let subscription = &self.subscriptions[place.subscription];
        let stream = &self.streams[subscription.stream];
        if !subscription.is_available(place.lane, &stream.lanes[place.lane], place.number) {
            return false;
        }
        if evictor.evicted == 0 {
            tracing::warn!(
                "{} does not keep up with {:?}, and loses messages: no more than its pending limit of {} wait \
                 for it. A durable subscription would lose none",
                self.describe_consumer(evictor.consumer),
                stream.key.destination.to_string(),
                evictor.limit
            );
        }
        evictor.evicted += 1;
        if let Some(message) = self.drop_fleeting(place) {
            self.advise_discarded(&message.destination, &message, evictor.consumer, evictor.evicted);
        }
        true
    }

    /// Drops an available message of a fleeting subscription, and returns it if it was in memory.
    pub(super) fn drop_fleeting(&mut self, place: Place) -> Option<Arc<Message>> {
        let subscription = &mut self.subscriptions[place.subscription];
        let lane = &mut self.streams[subscription.stream].lanes[place.lane];
        let message = subscription.find(place.lane, lane, place.number).map(|entry| entry.message.clone());
        subscription.taken(place.lane).insert(place.number);
        subscription.unload(place.lane, place.number, &mut self.usage.memory);
        lane.release(place.number, &mut self.usage);
        self.room_changed = true;
        message
    }
}
