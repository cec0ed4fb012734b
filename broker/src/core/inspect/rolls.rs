//! The ordered lists and the counters that are kept only for an operator.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::core::Core;
use crate::core::schedule::is_job_queue;
use crate::core::state::{LinkId, Stream, Subscription};
use crate::message::{Destination, Millis};
use crate::monitor::{Cursor, Presence};
use crate::store::SubscriptionId;

pub(super) type Roll<V> = BTreeMap<Cursor, V>;

#[derive(Default)]
pub(in crate::core) struct Rolls {
    pub(super) queues: Roll<Destination>,
    pub(super) topics: Roll<Destination>,
    /// With the time at which each began.
    pub(super) connections: Roll<Millis>,
    /// By [`Presence`], with the consumers that each adds to its topics' tallies.
    subscriptions: [Roll<usize>; 3],
    pub(super) tallies: HashMap<Destination, Tally>,
    pub(super) enqueued: u64,
    pub(super) dequeued: u64,
}

/// Of a topic that is listed or has subscriptions.
#[derive(Default, PartialEq)]
pub(super) struct Tally {
    /// `None` while it is not listed.
    pub(super) enqueued: Option<u64>,
    pub(super) consumers: usize,
    pub(super) durables: usize,
}

impl Rolls {
    pub(super) fn subscriptions(&self, presence: Presence) -> &Roll<usize> {
        &self.subscriptions[presence as usize]
    }

    pub(in crate::core) fn add_destination(&mut self, destination: &Destination, serial: u64) {
        let cursor = Cursor::new(&destination.name().into(), serial);
        if destination.is_queue() {
            self.queues.insert(cursor, destination.clone());
        } else {
            self.topics.insert(cursor, destination.clone());
            self.tally(destination, |tally| tally.enqueued = Some(0));
        }
    }

    pub(in crate::core) fn remove_destination(&mut self, destination: &Destination, serial: u64) {
        let cursor = Cursor::new(&destination.name().into(), serial);
        if destination.is_queue() {
            self.queues.remove(&cursor);
        } else {
            self.topics.remove(&cursor);
            self.tally(destination, |tally| tally.enqueued = None);
        }
    }

    pub(in crate::core) fn add_connection(&mut self, link: LinkId, now: Millis) {
        self.connections.insert(Cursor::unlabelled(link.0), now);
    }

    pub(in crate::core) fn remove_connection(&mut self, link: LinkId) {
        self.connections.remove(&Cursor::unlabelled(link.0));
    }

    pub(in crate::core) fn count_published(&mut self, topic: &Destination) {
        self.enqueued += 1;
        if let Some(Tally { enqueued: Some(enqueued), .. }) = self.tallies.get_mut(topic) {
            *enqueued += 1;
        }
    }

    /// A topic's message has counted already, however many streams it reaches.
    pub(in crate::core) fn count_arrivals(&mut self, stream: &mut Stream, count: u64) {
        if stream.key.destination.is_queue() && !is_job_queue(&stream.key.destination) {
            stream.enqueued += count;
            self.enqueued += count;
        }
    }

    pub(in crate::core) fn count_departures(&mut self, stream: &mut Stream, count: u64) {
        if !is_job_queue(&stream.key.destination) {
            stream.dequeued += count;
            self.dequeued += count;
        }
    }

    fn tally(&mut self, topics: &Destination, change: impl Fn(&mut Tally)) {
        for topic in topics.members().filter(|topic| !topic.is_pattern()) {
            let tally = self.tallies.entry(topic.clone()).or_default();
            change(tally);
            if *tally == Tally::default() {
                self.tallies.remove(&topic);
            }
        }
    }
}

/// `None` unless it is a client's subscription to a topic.
pub(super) fn presence(subscription: &Subscription) -> Option<Presence> {
    match (&subscription.name, subscription.readers.is_empty()) {
        (Some(_), true) => Some(Presence::Offline),
        (Some(_), false) => Some(Presence::Active),
        (None, _) => subscription.fleeting.then_some(Presence::NonDurable),
    }
}

fn cursor(id: SubscriptionId, subscription: &Subscription) -> Cursor {
    (subscription.name.as_ref()).map_or(Cursor::unlabelled(id.0), |name| Cursor::new(&name.client_id, id.0))
}

impl Core {
    /// Puts a subscription that is new, or whose consumers have changed, in the list where it belongs.
    pub(in crate::core) fn enrol(&mut self, id: SubscriptionId) {
        self.strike_off(id);
        let subscription = &self.subscriptions[id];
        let Some(presence) = presence(subscription) else { return };
        let consumers = subscription.readers.len();
        self.rolls.subscriptions[presence as usize].insert(cursor(id, subscription), consumers);
        self.rolls.tally(&self.streams[subscription.stream].key.destination, |tally| {
            tally.consumers += consumers;
            tally.durables += usize::from(subscription.name.is_some());
        });
    }

    /// Takes a subscription off its list, while it and its stream still exist.
    pub(in crate::core) fn strike_off(&mut self, id: SubscriptionId) {
        let Some(subscription) = self.subscriptions.get(&id).filter(|it| presence(it).is_some()) else {
            return;
        };
        let cursor = cursor(id, subscription);
        if let Some(consumers) = self.rolls.subscriptions.iter_mut().find_map(|roll| roll.remove(&cursor)) {
            self.rolls.tally(&self.streams[subscription.stream].key.destination, |tally| {
                tally.consumers -= consumers;
                tally.durables -= usize::from(subscription.name.is_some());
            });
        }
    }
}
