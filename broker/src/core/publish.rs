//! Sends: finding a message's streams, storing it, and showing it to consumers once it is safe.

use std::sync::Arc;

use smallvec::SmallVec;

use super::admission::Stop;
use super::pipeline::{Effect, Shortage};
use super::state::LinkId;
use super::{Core, limits, next};
use crate::link::Refusal;
use crate::message::{Destination, Message, Text};
use crate::store::{Change, Commit, Entry, Slot, Slots, StreamId};

/// A message and the streams that get it.
pub(super) struct Routed {
    pub(super) message: Arc<Message>,
    /// Those that get it through the store.
    stored: SmallVec<[StreamId; 2]>,
    /// Those that get it in memory only.
    unstored: SmallVec<[StreamId; 2]>,
}

impl Routed {
    /// What it will count for against the store's claim.
    pub(super) fn cost(&self) -> u64 {
        if self.stored.is_empty() { 0 } else { Change::cost_of_message(&self.message, self.stored.len()) }
    }
}

/// A message that has its places, and is not visible yet.
pub(super) struct Publication {
    id: u64,
    message: Arc<Message>,
    slots: Slots,
    unstored: SmallVec<[StreamId; 2]>,
}

impl Core {
    pub(super) fn check_sendable(&self, destination: &Destination) -> Result<(), Refusal> {
        self.check_plain(destination)
    }

    pub(super) fn send(&mut self, link: LinkId, message: &Arc<Message>) -> Result<(), Stop> {
        if self.is_resent(link, message) {
            return Ok(());
        }
        let sender = self.connections[link].spec.as_ref().map(|spec| spec.identity().clone());
        let routed = self.route(message, sender.as_ref())?;
        if !routed.unstored.is_empty() {
            self.admit_to_memory(message)?;
        }
        if routed.cost() > 0 {
            self.pipeline.admit(routed.cost())?;
        }
        let mut commit = Commit::with_capacity(1);
        let publication = self.place(routed, &mut commit);
        self.remember_sent(link, std::slice::from_ref(message), &mut commit);
        self.commit_and_publish(link, commit, [publication]);
        Ok(())
    }

    /// Whether the message may be kept with no copy in the store. One always fits, however large.
    pub(super) fn admit_to_memory(&self, message: &Message) -> Result<(), Shortage> {
        let limit = self.config.memory_limit;
        if self.memory == 0 || self.memory + message.size() as u64 <= limit {
            return Ok(());
        }
        Err(Shortage::Full(format!("the memoryUsage limit of {limit} bytes is reached")))
    }

    /// Finds the streams that get a message, making its queue if there is none.
    pub(super) fn route(&mut self, message: &Arc<Message>, sender: Option<&Text>) -> Result<Routed, Stop> {
        let destination = &message.destination;
        let mut streams = self.names.streams_of(destination);
        if streams.is_empty() {
            self.check_plain(destination)?;
            if destination.is_queue() {
                if let Some(reason) = self.pipeline.fullness() {
                    return Err(Shortage::Full(reason.to_owned()).into());
                }
                self.queue(destination)?;
            }
            streams = self.names.streams_of(destination);
        }
        let mut routed =
            Routed { message: message.clone(), stored: SmallVec::new(), unstored: SmallVec::new() };
        for &id in streams {
            let stream = &self.streams[id];
            if sender.is_some() && stream.key.no_local.as_ref() == sender {
                continue;
            }
            if stream.stored && message.persistent {
                routed.stored.push(id)
            } else {
                routed.unstored.push(id)
            }
        }
        Ok(routed)
    }

    /// Gives a message its id and numbers. `commit` must reach the pipeline before any other does.
    pub(super) fn place(&mut self, routed: Routed, commit: &mut Commit) -> Publication {
        let id = next(&mut self.ids.message);
        let mut slots = Slots::new();
        for stream_id in routed.stored {
            let stream = &mut self.streams[stream_id];
            let priority = Message::DEFAULT_PRIORITY;
            let lane = stream.lane(priority, true);
            slots.push(Slot {
                stream: stream_id,
                lane: priority,
                number: next(&mut stream.lanes[lane].assigned),
            });
        }
        if !slots.is_empty() {
            commit.push(Change::Add { id, message: routed.message.clone(), slots: slots.clone() });
        }
        Publication { id, message: routed.message, slots, unstored: routed.unstored }
    }

    /// Publishes once `commit` and the connection's earlier messages are durable.
    pub(super) fn commit_and_publish(
        &mut self,
        link: LinkId,
        commit: Commit,
        publications: impl IntoIterator<Item = Publication>,
    ) {
        let connection = &mut self.connections[link];
        if !commit.is_empty() {
            connection.last_send_batch = self.pipeline.filling();
            self.pipeline.commit(commit);
        }
        let batch = connection.last_send_batch;
        for publication in publications {
            if self.pipeline.is_durable(batch) {
                self.publish(publication);
            } else {
                self.publish_after(batch, publication);
            }
        }
    }

    pub(super) fn publish_after(&mut self, batch: u64, publication: Publication) {
        self.memory += publication.message.size() as u64;
        self.pipeline.after(batch, Effect::Publish(publication));
    }

    /// Publishes what [`Self::publish_after`] put off.
    pub(super) fn publish_committed(&mut self, publication: Publication) {
        self.memory -= publication.message.size() as u64;
        self.room_changed = true;
        self.publish(publication);
    }

    fn publish(&mut self, Publication { id, message, slots, unstored }: Publication) {
        for slot in slots {
            let Some(stream) = self.streams.get_mut(&slot.stream) else { continue };
            let index = stream.lane(slot.lane, true);
            let lane = &mut stream.lanes[index];
            lane.last = slot.number;
            if !stream.active.is_empty() {
                lane.keep(
                    Entry::new(slot.number, id, message.clone()),
                    stream.active.len(),
                    &mut self.memory,
                );
                self.grown.insert(slot.stream);
                self.wake_stream(slot.stream);
            }
        }
        for stream_id in unstored {
            let Some(stream) = self.streams.get_mut(&stream_id) else { continue };
            let index = stream.lane(Message::DEFAULT_PRIORITY, false);
            let lane = &mut stream.lanes[index];
            lane.last = next(&mut lane.assigned);
            lane.keep(
                Entry::new(lane.last, id, message.clone()),
                stream.subscriptions.len(),
                &mut self.memory,
            );
            self.wake_stream(stream_id);
        }
    }

    fn wake_stream(&mut self, id: StreamId) {
        for &id in &self.streams[id].active {
            if !std::mem::replace(&mut self.subscriptions[id].dirty, true) {
                self.dirty.push_back(id);
            }
        }
    }

    /// Forgets stored messages that consumers have not kept up with. They are read again when wanted.
    pub(super) fn trim_tails(&mut self) {
        while let Some(id) = self.grown.pop_first() {
            let Some(stream) = self.streams.get_mut(&id) else { continue };
            let is_wasteful = stream.active.is_empty() || self.memory > self.config.memory_limit / 2;
            for lane in stream.lanes.iter_mut().filter(|lane| lane.stored) {
                lane.trim(if is_wasteful { 0 } else { limits::TAIL_BYTES }, &mut self.memory);
            }
        }
    }
}
