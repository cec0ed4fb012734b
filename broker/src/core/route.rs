//! Finds the streams that get a message.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Core;
use super::admission::Stop;
use crate::message::{Destination, Message, Text};
use crate::store::{Change, StreamId};

/// A message and the streams that get it.
pub(super) struct Routed {
    pub(super) message: Arc<Message>,
    /// Those that get it through the store.
    pub(super) stored: SmallVec<[StreamId; 2]>,
    /// Those that get it without.
    pub(super) unstored: SmallVec<[StreamId; 2]>,
    /// The message reaches the topic that it names, even if no stream collects it there.
    pub(super) is_on_topic: bool,
    /// A copy for each further topic. Queues share one, since a queue's name tells where a message came
    /// from, while only the message can tell a wildcard subscriber.
    pub(super) copies: Vec<Routed>,
}

impl Routed {
    pub(super) fn new(message: Arc<Message>) -> Self {
        Self {
            message,
            stored: SmallVec::new(),
            unstored: SmallVec::new(),
            is_on_topic: false,
            copies: Vec::new(),
        }
    }

    /// Itself and its copies.
    pub(super) fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.copies)
    }

    /// What it will count for against the store's claim.
    pub(super) fn cost(&self) -> u64 {
        let stored = self.all().filter(|it| !it.stored.is_empty());
        stored.map(|it| Change::cost_of_message(&it.message, it.stored.len())).sum()
    }

    pub(super) fn retain(&mut self, keep: &impl Fn(StreamId) -> bool) {
        self.stored.retain(|id| keep(*id));
        self.unstored.retain(|id| keep(*id));
        self.copies.iter_mut().for_each(|copy| copy.retain(keep));
    }
}

impl Core {
    /// Finds the streams that get a message, and makes the queues and topics that it names.
    pub(super) fn route(&mut self, message: &Arc<Message>, sender: Option<&Text>) -> Result<Routed, Stop> {
        if sender.is_some()
            && let Some(routed) = self.route_to_scheduler(message)?
        {
            return Ok(routed);
        }
        let destination = &message.destination;
        if destination.is_list() || self.virtuals.is_virtual(destination) {
            return self.route_expanded(message, sender);
        }
        if destination.is_queue()
            && let &[queue] = self.names.streams_of(destination)
        {
            let mut routed = Routed::new(message.clone());
            self.add_stream(&mut routed, queue);
            return Ok(routed);
        }
        self.open_for(message, destination)?;
        Ok(self.collectors(message, sender))
    }

    fn route_expanded(&mut self, message: &Arc<Message>, sender: Option<&Text>) -> Result<Routed, Stop> {
        let expansion = self.expand(message)?;
        expansion.destinations.iter().try_for_each(|destination| self.open_for(message, destination))?;
        let (queues, topics): (Vec<_>, Vec<_>) =
            expansion.destinations.into_iter().partition(Destination::is_queue);
        let mut copies =
            topics.into_iter().map(|topic| self.collectors(&readdressed(message, topic), sender));
        let mut routed = copies.next().unwrap_or_else(|| Routed::new(message.clone()));
        routed.copies = copies.collect();

        let mut streams = expansion.groups;
        streams.extend(queues.iter().flat_map(|queue| self.names.streams_of(queue)));
        streams.sort_unstable();
        streams.dedup();
        streams.into_iter().for_each(|stream| self.add_stream(&mut routed, stream));
        Ok(routed)
    }

    /// A send waits for the room to make its queue, where a consumer would be refused.
    fn open_for(&mut self, message: &Message, destination: &Destination) -> Result<(), Stop> {
        if destination.is_queue() && self.pipeline.exhaustion().is_some() && !self.is_known(destination) {
            self.pipeline.admit(Change::cost_of_message(message, 1))?;
        }
        Ok(self.use_destination(destination)?)
    }

    /// The streams that collect a message that is addressed to one queue or topic.
    pub(super) fn collectors(&self, message: &Arc<Message>, sender: Option<&Text>) -> Routed {
        let destination = &message.destination;
        let (exact, mut by_pattern) =
            (self.names.streams_of(destination), self.names.patterns.overlapping(destination));
        if !by_pattern.is_empty() {
            // A subscription to a list may match more than once.
            by_pattern.extend(exact);
            by_pattern.sort_unstable();
            by_pattern.dedup();
        }
        let mut routed = Routed::new(message.clone());
        routed.is_on_topic = !destination.is_queue();
        for &id in if by_pattern.is_empty() { exact } else { &by_pattern } {
            let stream = &self.streams[id];
            let is_own = sender.is_some() && stream.key.no_local.as_ref() == sender;
            // Nobody can tell whether a message with unreadable properties is wanted. A stored one is kept,
            // and dispatch turns it into a dead letter.
            let is_selected = |verdict: Result<bool, _>| verdict.unwrap_or(stream.stored);
            if !is_own
                && stream.selector.as_ref().is_none_or(|it| is_selected(it.matches(message, destination, 0)))
            {
                self.add_stream(&mut routed, id);
            }
        }
        routed
    }

    pub(super) fn add_stream(&self, routed: &mut Routed, id: StreamId) {
        let is_stored = routed.message.persistent && self.streams[id].stored;
        if is_stored { routed.stored.push(id) } else { routed.unstored.push(id) }
    }
}

/// The message as a consumer of `destination` sees it.
pub(super) fn readdressed(message: &Arc<Message>, destination: Destination) -> Arc<Message> {
    if message.destination == destination {
        return message.clone();
    }
    let mut copy = Message::clone(message);
    copy.original_destination.get_or_insert(std::mem::replace(&mut copy.destination, destination));
    Arc::new(copy)
}
