//! Which queues and topics exist: making them on first use, temporary ones, and removing them.

use foldhash::{HashMap, HashSet};

use super::state::LinkId;
use super::{Core, limits, next};
use crate::config::millis;
use crate::link::{Refusal, RefusalKind};
use crate::message::{Destination, Millis};
use crate::store::{StreamKey, SubscriptionId};

#[derive(Default)]
pub(super) struct Destinations {
    known: HashMap<Destination, Known>,
    topics: usize,
    last_serial: u64,
    /// How many have been removed that a send could make again.
    pub(super) removals: u64,
}

struct Known {
    /// Orders them by age.
    serial: u64,
    /// The connection that a temporary one ends with.
    owner: Option<LinkId>,
    /// Since when it has been found unused, and how many messages it had had by then.
    idle: Option<(Millis, u64)>,
}

fn invalid(destination: &Destination, problem: &str) -> Refusal {
    Refusal::new(RefusalKind::InvalidDestination, format!("{destination} {problem}"))
}

impl Core {
    /// Refuses what is not one name or one pattern.
    pub(super) fn check_name(&self, destination: &Destination) -> Result<(), Refusal> {
        let name = destination.name();
        limits::check_name(name, "a destination's name", RefusalKind::InvalidDestination)?;
        if name.split('.').count() > limits::NAME_PARTS {
            return Err(invalid(destination, &format!("has more than {} parts", limits::NAME_PARTS)));
        }
        if destination.is_list() || (destination.is_temporary() && destination.is_pattern()) {
            return Err(invalid(destination, "must name a single destination"));
        }
        Ok(())
    }

    /// Refuses what is not the name of one queue or topic.
    pub(super) fn check_single(&self, destination: &Destination) -> Result<(), Refusal> {
        self.check_name(destination)?;
        if destination.is_pattern() {
            return Err(invalid(destination, "is a pattern, which only a consumer can use"));
        }
        Ok(())
    }

    /// The members of a list, or else the destination itself.
    pub(super) fn members(&self, list: &Destination) -> Result<Vec<Destination>, Refusal> {
        let members: Vec<_> = list.members().take(limits::COMPOSITE_MEMBERS + 1).collect();
        let others = members.len().checked_sub(1).ok_or_else(|| invalid(list, "names no destination"))?;
        limits::check(others, limits::COMPOSITE_MEMBERS, "members of a composite destination")?;
        members.iter().try_for_each(|member| self.check_name(member))?;
        Ok(members)
    }

    pub(super) fn check_sendable(&self, destination: &Destination) -> Result<(), Refusal> {
        if !destination.is_list() {
            return self.check_single(destination);
        }
        self.members(destination)?.iter().try_for_each(|member| self.check_single(member))
    }

    pub(super) fn is_known(&self, destination: &Destination) -> bool {
        self.destinations.known.contains_key(destination)
    }

    /// Every queue and topic, oldest first.
    pub(super) fn known_destinations(&self) -> Vec<Destination> {
        let mut all: Vec<_> = self.destinations.known.iter().collect();
        all.sort_unstable_by_key(|(_, known)| known.serial);
        all.into_iter().map(|(destination, _)| destination.clone()).collect()
    }

    /// Makes a queue or topic, unless it exists or is a temporary one, which only its owner makes.
    pub(super) fn use_destination(&mut self, destination: &Destination) -> Result<(), Refusal> {
        if let Some(known) = self.destinations.known.get_mut(destination) {
            known.idle = None;
            return Ok(());
        }
        if destination.is_temporary() && !self.config.allow_temp_auto_creation {
            return Err(invalid(destination, "does not exist: it was deleted, or its connection has closed"));
        }
        self.check_single(destination)?;
        self.create(destination)
    }

    fn create(&mut self, destination: &Destination) -> Result<(), Refusal> {
        if destination.is_queue() {
            self.check_readers(self.names.watchers.overlapping(destination).len())?;
            self.subscribe(StreamKey::new(destination.clone()), None, !destination.is_temporary())?;
        } else if destination.is_temporary() {
            limits::check(self.destinations.topics, limits::STREAMS, "topics")?;
        }
        self.register(destination);
        Ok(())
    }

    /// Notes that a destination exists. A topic works without that, so past their limit they go unnoted.
    pub(super) fn register(&mut self, destination: &Destination) {
        let is_topic = !destination.is_queue();
        let is_beyond =
            is_topic && !destination.is_temporary() && self.destinations.topics >= limits::KNOWN_TOPICS;
        if is_beyond || self.is_known(destination) {
            return;
        }
        let serial = next(&mut self.destinations.last_serial);
        self.destinations.known.insert(destination.clone(), Known { serial, owner: None, idle: None });
        self.destinations.topics += usize::from(is_topic);
        self.rolls.add_destination(destination, serial);
        self.destination_added(destination);
    }

    fn destination_added(&mut self, destination: &Destination) {
        self.advise_destination_added(destination);
        if let Some(queue) = self.find_queue(destination) {
            for consumer in self.names.watchers.overlapping(destination) {
                self.attach(consumer, queue);
            }
        }
    }

    /// The subscription that is this queue.
    pub(super) fn find_queue(&self, destination: &Destination) -> Option<SubscriptionId> {
        let stream = self.names.streams_of(destination).first().filter(|_| destination.is_queue())?;
        self.streams[*stream].subscriptions.first().copied()
    }

    /// The subscription that is this queue, which is made if there is none.
    pub(super) fn queue(&mut self, destination: &Destination) -> Result<SubscriptionId, Refusal> {
        if !self.is_known(destination) {
            self.create(destination)?;
        }
        self.find_queue(destination).ok_or_else(|| invalid(destination, "is not a queue"))
    }

    pub(super) fn add_destination(&mut self, link: LinkId, list: &Destination) -> Result<(), Refusal> {
        if !list.is_temporary() {
            let members = self.members(list)?;
            return members.iter().filter(|it| !it.is_pattern()).try_for_each(|it| self.use_destination(it));
        }
        self.check_single(list)?;
        let owned = self.connections[link].temporaries.len();
        limits::check(owned, limits::TEMPORARIES_PER_CONNECTION, "temporary destinations of a connection")?;
        self.check_owner(link, list)?;
        if !self.is_known(list) {
            self.create(list)?;
        }
        self.destinations.known.get_mut(list).into_iter().for_each(|known| known.owner = Some(link));
        self.connections[link].temporaries.insert(list.clone());
        Ok(())
    }

    /// Only its own connection may read or remove a temporary destination.
    pub(super) fn check_owner(&self, link: LinkId, destination: &Destination) -> Result<(), Refusal> {
        match self.destinations.known.get(destination).and_then(|known| known.owner) {
            Some(owner) if owner != link => Err(invalid(destination, "belongs to another connection")),
            _ => Ok(()),
        }
    }

    pub(super) fn remove_destination(&mut self, link: LinkId, list: &Destination) -> Result<(), Refusal> {
        let members = self.members(list)?;
        for member in &members {
            self.check_owner(link, member)?;
            if self.has_consumer(member) {
                let reason = format!("{member} still has a consumer; close that first");
                return Err(Refusal::new(RefusalKind::IllegalState, reason));
            }
        }
        members.iter().for_each(|member| self.destroy(member));
        Ok(())
    }

    fn has_consumer(&self, destination: &Destination) -> bool {
        self.names.streams_of(destination).iter().any(|&stream| !self.streams[stream].active.is_empty())
    }

    /// Removes a destination with its messages and durable subscriptions, and closes its consumers.
    pub(super) fn destroy(&mut self, destination: &Destination) {
        for stream in self.names.streams_of(destination).to_vec() {
            self.close_consumers_of(stream);
            // A subscription to a list outlives one of its members.
            if self.streams.get(&stream).is_some_and(|stream| stream.key.destination == *destination) {
                self.close_stream(stream);
            }
        }
        self.forget_history(destination);
        if let Some(known) = self.destinations.known.remove(destination) {
            self.destinations.topics -= usize::from(!destination.is_queue());
            self.rolls.remove_destination(destination, known.serial);
            self.destinations.removals +=
                u64::from(!destination.is_temporary() || self.config.allow_temp_auto_creation);
            self.destination_removed(destination, known.owner);
        }
    }

    fn destination_removed(&mut self, destination: &Destination, owner: Option<LinkId>) {
        self.advise_destination_removed(destination);
        if let Some(owner) = owner.and_then(|owner| self.connections.get_mut(&owner)) {
            owner.temporaries.remove(destination);
        }
    }

    /// Removes the destinations that have been unused for as long as their policy allows.
    pub(super) fn collect_inactive(&mut self) {
        let producers = self.connections.values().flat_map(|connection| connection.producers.values());
        let produced: HashSet<_> = producers.flatten().flat_map(Destination::members).collect();
        for destination in self.known_destinations() {
            let Some(known) = self.destinations.known.get(&destination) else { continue };
            let timeout = match known.owner {
                Some(_) => continue,
                // Made by a send, and nobody's to remove.
                None if destination.is_temporary() => Some(limits::ORPHAN_LIFE),
                None => self.policies.of(&destination).collect_after,
            };
            let Some(timeout) = timeout else { continue };
            let idle = self.traffic_if_unused(&destination).filter(|_| !produced.contains(&destination));
            let since = known.idle.filter(|&(_, traffic)| Some(traffic) == idle).map(|(since, _)| since);
            if since.is_some_and(|since| self.now.saturating_sub(since) >= millis(timeout)) {
                tracing::info!(
                    "removed {:?}, which has been empty and unused for {timeout:?}",
                    destination.to_string()
                );
                self.destroy(&destination);
            } else if let Some(known) = self.destinations.known.get_mut(&destination) {
                known.idle = idle.map(|traffic| (since.unwrap_or(self.now), traffic));
            }
        }
    }

    /// How many messages a destination has had, if it holds none and has no consumer or subscription.
    fn traffic_if_unused(&self, destination: &Destination) -> Option<u64> {
        let Some(queue) = self.find_queue(destination) else {
            return self.names.streams_of(destination).is_empty().then_some(0);
        };
        let stream = &self.streams[self.subscriptions[queue].stream];
        let is_empty = destination.is_temporary() || stream.lanes.iter().all(|lane| lane.is_consumed());
        (is_empty && stream.active.is_empty() && !self.subscriptions[queue].paused)
            .then(|| stream.lanes.iter().map(|lane| lane.assigned).sum())
    }
}
