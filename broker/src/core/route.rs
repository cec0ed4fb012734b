//! Finds the streams that get a message.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Core;
use super::admission::Stop;

use crate::link::Refusal;
use crate::message::{Destination, Message, Text};
use crate::store::{Change, StreamId};

/// A message and the streams that get it.
pub(super) struct Routed {
    pub(super) message: Arc<Message>,
    /// Those that get it through the store.
    pub(super) stored: SmallVec<[StreamId; 2]>,
    /// Those that get it without.
    pub(super) unstored: SmallVec<[StreamId; 2]>,
}

impl Routed {
    /// What it will count for against the store's claim.
    pub(super) fn cost(&self) -> u64 {
        if self.stored.is_empty() { 0 } else { Change::cost_of_message(&self.message, self.stored.len()) }
    }
}

impl Core {
    pub(super) fn check_sendable(&self, destination: &Destination) -> Result<(), Refusal> {
        self.check_plain(destination)
    }

    /// Like [`Self::collectors`], but makes the message's queue if there is none.
    pub(super) fn route(&mut self, message: &Arc<Message>, sender: Option<&Text>) -> Result<Routed, Stop> {
        let routed = self.collectors(message, sender);
        if !routed.stored.is_empty() || !routed.unstored.is_empty() {
            return Ok(routed);
        }
        self.check_plain(&message.destination)?;
        if !message.destination.is_queue() {
            return Ok(routed);
        }
        if self.pipeline.exhaustion().is_some() {
            self.pipeline.admit(Change::cost_of_message(message, 1))?;
        }
        self.queue(&message.destination)?;
        Ok(self.collectors(message, sender))
    }

    pub(super) fn collectors(&self, message: &Arc<Message>, sender: Option<&Text>) -> Routed {
        let mut routed =
            Routed { message: message.clone(), stored: SmallVec::new(), unstored: SmallVec::new() };
        for &id in self.names.streams_of(&message.destination) {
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
        routed
    }
}
