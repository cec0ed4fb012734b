//! Who listens to advisories, and those that wait for a listener which is behind.
//!
//! Invariant: what waits is bounded. The oldest advisories go first, but a listener always comes to hear of
//! each temporary destination that still exists, since its client refuses to reply to any other.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use super::topics::{Families, Family};
use crate::core::state::{ConsumerId, InFlight, Place, Table};
use crate::core::{Core, limits, next};
use crate::link::{Advisory, Delivery, Event};
use crate::message::{Destination, Message};
use crate::store::SubscriptionId;

/// What may wait for one listener.
const BACKLOG_BYTES: u64 = 8 << 20;
/// And how much, while all listeners together have more than their share of the memory limit.
const CROWDED_BACKLOG_BYTES: u64 = 16 << 10;
const MEMORY_SHARE: u64 = 8;
/// More than other deliveries may take of an outbox, so that none of those passes an advisory.
const OUTBOX_BYTES: usize = 2 * limits::OUTBOX_BYTES;
/// No subscription has this id, so an acknowledgement or a return finds nothing left to do.
const NOWHERE: Place = Place { subscription: SubscriptionId(0), lane: 0, number: 0 };

#[derive(Default)]
pub(super) struct Listeners {
    all: Table<ConsumerId, Listener>,
    by_topic: HashMap<Destination, BTreeSet<ConsumerId>>,
    by_pattern: HashMap<Destination, BTreeSet<ConsumerId>>,
    /// How many may hear each family.
    counts: [u32; Family::ALL.len()],
    /// Those for which something may wait.
    behind: BTreeSet<ConsumerId>,
    backlog_bytes: u64,
}

#[derive(Default)]
struct Listener {
    topics: Vec<Destination>,
    families: Families,
    /// Temporary destinations that exist, and of which it has yet to hear.
    unheard: BTreeSet<Destination>,
    /// What else existed when it came. These share their texts, and become messages only as they leave.
    existing: VecDeque<Advisory>,
    backlog: VecDeque<Arc<Message>>,
    backlog_bytes: u64,
    has_lost: bool,
}

impl Listeners {
    pub(super) fn hear(&self, family: Family) -> bool {
        self.counts[family as usize] > 0
    }

    pub(super) fn of(&self, topic: &Destination) -> BTreeSet<ConsumerId> {
        let matching = self.by_pattern.iter().filter(|(pattern, _)| pattern.matches(topic));
        matching.map(|(_, ids)| ids).chain(self.by_topic.get(topic)).flatten().copied().collect()
    }

    pub(super) fn listens_to(&self, id: ConsumerId, topic: &Destination) -> bool {
        self.all[id].topics.iter().any(|pattern| pattern.matches(topic))
    }

    pub(super) fn add(&mut self, id: ConsumerId, topics: Vec<Destination>, families: Families) {
        for topic in &topics {
            self.index(topic).entry(topic.clone()).or_default().insert(id);
        }
        for (family, _) in Family::ALL {
            self.counts[family as usize] += u32::from(families.contains(family));
        }
        self.all.insert(id, Listener { topics, families, ..Listener::default() });
    }

    /// Sets what a new listener hears first.
    pub(super) fn brief(&mut self, id: ConsumerId, unheard: BTreeSet<Destination>, existing: Vec<Advisory>) {
        let listener = &mut self.all[id];
        (listener.unheard, listener.existing) = (unheard, existing.into());
        self.behind.insert(id);
    }

    /// Returns whether it was a listener.
    pub(super) fn remove(&mut self, id: ConsumerId) -> bool {
        let Some(listener) = self.all.remove(&id) else { return false };
        for topic in &listener.topics {
            let index = self.index(topic);
            if index.get_mut(topic).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                index.remove(topic);
            }
        }
        for (family, _) in Family::ALL {
            self.counts[family as usize] -= u32::from(listener.families.contains(family));
        }
        self.behind.remove(&id);
        self.backlog_bytes -= listener.backlog_bytes;
        true
    }

    fn index(&mut self, topic: &Destination) -> &mut HashMap<Destination, BTreeSet<ConsumerId>> {
        if topic.is_pattern() { &mut self.by_pattern } else { &mut self.by_topic }
    }

    fn push(&mut self, id: ConsumerId, message: Arc<Message>) {
        let (listener, bytes) = (&mut self.all[id], message.size() as u64);
        listener.backlog.push_back(message);
        listener.backlog_bytes += bytes;
        self.backlog_bytes += bytes;
    }

    fn pop(&mut self, id: ConsumerId) -> Option<Arc<Message>> {
        let listener = &mut self.all[id];
        let message = listener.backlog.pop_front()?;
        listener.backlog_bytes -= message.size() as u64;
        self.backlog_bytes -= message.size() as u64;
        Some(message)
    }
}

impl Core {
    pub(super) fn tell(&mut self, audience: &BTreeSet<ConsumerId>, message: &Arc<Message>) {
        for &id in audience {
            let listeners = &mut self.advisories.listeners;
            if let Some(Advisory::DestinationRemoved(gone)) = message.advisory.as_deref() {
                listeners.all[id].unheard.remove(gone);
            }
            if !self.wants(id, message) {
                continue;
            }
            if !self.advisories.listeners.behind.contains(&id) && self.can_hear(id) {
                self.pass_advisory(id, message.clone());
            } else {
                self.advisories.listeners.behind.insert(id);
                self.advisories.listeners.push(id, message.clone());
                self.shed(id);
            }
        }
    }

    /// Passes on what waits for a consumer that may have room again.
    pub(in crate::core) fn resume_advisories(&mut self, id: ConsumerId) {
        while self.advisories.listeners.behind.contains(&id) && self.can_hear(id) {
            let listeners = &mut self.advisories.listeners;
            let listener = &mut listeners.all[id];
            let unheard = listener.unheard.pop_first().map(Advisory::Destination);
            if let Some(subject) = unheard.or_else(|| listener.existing.pop_front()) {
                let message = self.announcement(subject);
                if self.wants(id, &message) {
                    self.pass_advisory(id, message);
                }
            } else if let Some(message) = listeners.pop(id) {
                if !message.has_expired(self.now) {
                    self.pass_advisory(id, message);
                }
            } else {
                let listener = &mut listeners.all[id];
                (listener.existing, listener.backlog) = Default::default();
                listeners.behind.remove(&id);
            }
        }
    }

    fn wants(&self, id: ConsumerId, message: &Message) -> bool {
        let selector = self.consumers[id].selector.as_ref();
        self.may_hear(id, message)
            && selector.is_none_or(|it| it.matches(message, &message.destination, 0).unwrap_or(false))
    }

    /// If not, an acknowledgement, a pull or its socket will wake it.
    fn can_hear(&mut self, id: ConsumerId) -> bool {
        let consumer = &mut self.consumers[id];
        let connection = &mut self.connections[consumer.link];
        let is_congested = connection.outbox_bytes >= OUTBOX_BYTES;
        if is_congested && !std::mem::replace(&mut consumer.starved, true) {
            connection.starved.push(id);
        }
        consumer.has_room() && !is_congested && !connection.closed && !connection.abandoned
    }

    fn pass_advisory(&mut self, id: ConsumerId, message: Arc<Message>) {
        self.cancel_pull(id);
        let tag = next(&mut self.ids.tag);
        let consumer = &mut self.consumers[id];
        consumer.push(InFlight {
            tag,
            id: message.id.clone(),
            place: NOWHERE,
            bytes: 0,
            redeliveries: 0,
            rollbacks: 0,
            received: false,
            watched: None,
        });
        let (link, key, destination) = (consumer.link, consumer.key, message.destination.clone());
        self.connections[link].outbox_bytes += message.size();
        let delivery = Delivery {
            consumer: key,
            tag,
            message,
            destination,
            redeliveries: 0,
            first_of_group: false,
            serial: 0,
            twins: Vec::new(),
        };
        self.emit(link, Event::Deliver(delivery));
    }

    /// Drops a listener's oldest advisories, down to its limit or to the newest.
    fn shed(&mut self, id: ConsumerId) {
        let (listeners, temporaries) = (&mut self.advisories.listeners, &self.advisories.temporaries);
        loop {
            let is_crowded = listeners.backlog_bytes > self.config.memory_limit / MEMORY_SHARE;
            let limit = if is_crowded { CROWDED_BACKLOG_BYTES } else { BACKLOG_BYTES };
            if listeners.all[id].backlog_bytes <= limit || listeners.all[id].backlog.len() == 1 {
                return;
            }
            let (dropped, listener) = (listeners.pop(id), &mut listeners.all[id]);
            match dropped.as_ref().and_then(|it| it.advisory.as_deref()) {
                Some(Advisory::Destination(added)) if temporaries.contains(added) => {
                    listener.unheard.insert(added.clone());
                }
                _ if std::mem::replace(&mut listener.has_lost, true) => {}
                _ => tracing::warn!(
                    "the consumer {:?} does not keep up with its advisories, and loses the oldest",
                    self.consumers[id].spec.id.to_string()
                ),
            }
        }
    }
}
