//! Describes one queue, topic or subscription.
//!
//! Invariant: a depth is worked out from the positions that dispatch uses, so it is what consumers can get.

use smallvec::SmallVec;

use super::rolls::presence;
use crate::core::Core;
use crate::core::state::{Consumer, Subscription};
use crate::message::{Destination, Millis, Text};
use crate::monitor::{QueueStatus, SubscriptionStatus, TopicStatus};
use crate::store::{self, AckPosition, DurableName, SubscriptionId};

/// So many deliveries are looked through in the time that one item of a list takes.
const DELIVERIES_PER_EFFORT: usize = 32;

/// A queue as far as the core knows it.
pub(crate) struct QueueSight {
    pub(crate) status: QueueStatus,
    /// The first messages of lanes, where only the store knows their age.
    pub(crate) unread: Vec<Oldest>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Oldest {
    pub(crate) subscription: SubscriptionId,
    pub(crate) lane: store::Lane,
    pub(crate) number: u64,
}

/// A subscription as far as the core knows it.
pub(crate) struct SubscriptionSight {
    pub(crate) status: SubscriptionStatus,
    /// The lane of its position, if the store may know more of that.
    pub(crate) stored_lane: Option<store::Lane>,
}

impl Core {
    pub(crate) fn describe_queue(&self, queue: &Destination, effort: &mut usize) -> Option<QueueSight> {
        let id = self.find_queue(queue)?;
        let subscription = &self.subscriptions[id];
        let stream = &self.streams[subscription.stream];
        let (mut oldest, mut unread) = (None::<Millis>, Vec::new());
        let firsts = self.first_pending(id, subscription);
        for (index, (lane, number)) in stream.lanes.iter().zip(firsts).enumerate() {
            if number > lane.last {
                continue;
            }
            let arrival = match subscription.find(index, lane, number) {
                Some(entry) => Some(entry.message.age_from()),
                None => lane.page_of(number).map(|page| page.since),
            };
            oldest = oldest.into_iter().chain(arrival.filter(|&at| at != 0)).min();
            if arrival.is_none() && lane.stored {
                unread.push(Oldest { subscription: id, lane: lane.priority, number });
            }
        }
        let status = QueueStatus {
            destination: queue.clone(),
            depth: self.depth(subscription),
            in_flight: self.in_flight(id, subscription, effort),
            consumers: self.takers(subscription).count(),
            enqueued: stream.enqueued,
            dequeued: stream.dequeued,
            oldest,
            paused: subscription.paused,
            is_dead_letter: self.burials.is_graveyard(queue),
        };
        Some(QueueSight { status, unread })
    }

    pub(crate) fn describe_topic(&self, topic: &Destination) -> Option<TopicStatus> {
        let tally = self.rolls.tallies.get(topic)?;
        Some(TopicStatus {
            destination: topic.clone(),
            enqueued: tally.enqueued?,
            consumers: tally.consumers,
            durable_subscriptions: tally.durables,
        })
    }

    pub(crate) fn describe_durable(&self, name: &DurableName) -> Option<SubscriptionSight> {
        self.describe_subscription(*self.names.durables.get(name)?, &mut 0)
    }

    pub(crate) fn describe_subscription(
        &self,
        id: SubscriptionId,
        effort: &mut usize,
    ) -> Option<SubscriptionSight> {
        let subscription = self.subscriptions.get(&id)?;
        let stream = &self.streams[subscription.stream];
        let in_flight = self.in_flight(id, subscription, effort);
        let lanes = stream.lanes.iter().zip(self.first_pending(id, subscription));
        let main = lanes.max_by_key(|(lane, _)| (lane.stored, lane.last));
        let status = SubscriptionStatus {
            id: id.0,
            presence: presence(subscription)?,
            client_id: self.client_id_of(subscription).cloned(),
            name: subscription.name.as_ref().map(|name| name.name.clone()),
            key: stream.key.clone(),
            mqtt_qos: self.takers(subscription).next().and_then(|consumer| consumer.spec.mqtt_qos),
            pending: self.depth(subscription) + in_flight,
            in_flight,
            consumers: subscription.readers.len(),
            offline_since: subscription.offline_since,
            ack_position: main.map(|(_, first)| AckPosition { through: first - 1, last_acknowledged: None }),
        };
        let stored_lane = main.filter(|(lane, _)| lane.stored).map(|(lane, _)| lane.priority);
        Some(SubscriptionSight { status, stored_lane })
    }

    pub(super) fn client_id_of<'a>(&'a self, subscription: &'a Subscription) -> Option<&'a Text> {
        match &subscription.name {
            Some(name) => Some(&name.client_id),
            None => {
                self.connections[self.takers(subscription).next()?.link].spec.as_ref()?.client_id.as_ref()
            }
        }
    }

    pub(super) fn depth(&self, subscription: &Subscription) -> u64 {
        let lanes = self.streams[subscription.stream].lanes.iter().enumerate();
        lanes.map(|(index, lane)| subscription.count_available(index, lane)).sum()
    }

    pub(super) fn in_flight(
        &self,
        id: SubscriptionId,
        subscription: &Subscription,
        effort: &mut usize,
    ) -> u64 {
        let count = |consumer: &Consumer| {
            *effort += 1;
            if consumer.subscriptions.len() == 1 {
                return consumer.held().len() + consumer.rejected.len();
            }
            *effort += consumer.held().len() / DELIVERIES_PER_EFFORT;
            consumer.held().iter().chain(&consumer.rejected).filter(|it| it.place.subscription == id).count()
        };
        self.takers(subscription).map(count).sum::<usize>() as u64
    }

    fn takers<'a>(&'a self, subscription: &'a Subscription) -> impl Iterator<Item = &'a Consumer> {
        let readers = subscription.readers.iter().filter(|reader| !reader.is_browser());
        readers.map(|reader| &self.consumers[reader.consumer])
    }

    /// For each lane, the first number that waits, or that is some consumer's longest in flight.
    fn first_pending(&self, id: SubscriptionId, subscription: &Subscription) -> SmallVec<[u64; 2]> {
        let lanes = self.streams[subscription.stream].lanes.iter().enumerate();
        let mut firsts: SmallVec<[u64; 2]> =
            lanes.map(|(index, lane)| subscription.next_available(index, lane, 1)).collect();
        for consumer in self.takers(subscription) {
            if let Some(place) = consumer.places().find(|place| place.subscription == id) {
                firsts[place.lane] = firsts[place.lane].min(place.number);
            }
        }
        firsts
    }
}
