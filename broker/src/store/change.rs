//! What the broker asks a store to remember.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{DurableName, MAX_KEY_BYTES, MAX_VALUE_BYTES, StoreError, StreamId, StreamKey, SubscriptionId};
use crate::message::{Message, Millis};

/// One of a stream's independently numbered sequences: one for each priority where priorities count,
/// else only that of the default priority.
pub type Lane = u8;

/// A message's place in a stream. Each lane is numbered densely from 1, in commit order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    /// The stream.
    pub stream: StreamId,
    /// The lane within it.
    pub lane: Lane,
    /// The number within that lane.
    pub number: u64,
}

/// The places of one message, of which there is usually one.
pub type Slots = SmallVec<[Slot; 1]>;

/// Changes that take effect together and in order, or not at all.
pub type Commit = Vec<Change>;

/// One change to a store.
///
/// A change that names a stream, subscription, number or holder that is already gone does nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Starts an empty stream. Its id is higher than that of any stream before it.
    OpenStream {
        /// Its id.
        stream: StreamId,
        /// What it collects.
        key: StreamKey,
    },
    /// Ends a stream with its subscriptions and its messages.
    CloseStream(StreamId),
    /// Starts a subscription after the newest message of each of its stream's lanes. A stream gets its
    /// first subscription in the commit that opens it.
    Subscribe {
        /// Its id, higher than that of any subscription before it.
        subscription: SubscriptionId,
        /// The stream that it reads.
        stream: StreamId,
        /// Its name, unless it is a queue's own.
        name: Option<DurableName>,
    },
    /// Ends a subscription. A stream's last one goes by [`Change::CloseStream`] instead.
    Unsubscribe(SubscriptionId),
    /// Notes since when a durable subscription has had no consumer, or that it has one.
    Presence {
        /// The subscription.
        subscription: SubscriptionId,
        /// `None` while it has a consumer.
        offline_since: Option<Millis>,
    },
    /// Stores a message once, and gives it the next number of one or more lanes.
    Add {
        /// Higher than the id of any message before it.
        id: u64,
        /// The message.
        message: Arc<Message>,
        /// Its places.
        slots: Slots,
    },
    /// Stores a message that has no place yet. It stays until its holder is released.
    Hold {
        /// A number, taken from the message ids, under which related messages are found and released.
        holder: u64,
        /// Higher than the id of any message before it.
        id: u64,
        /// The message.
        message: Arc<Message>,
    },
    /// Gives a held message the next number of one or more lanes, at most once. It is still held.
    /// If it is gone or was placed before, the numbers are used up and count as removed.
    Place {
        /// Its holder.
        holder: u64,
        /// Its id.
        id: u64,
        /// Its places.
        slots: Slots,
    },
    /// Lets go of all that a holder holds. What was placed lives on in its streams.
    Release {
        /// The holder.
        holder: u64,
    },
    /// Acknowledges a run of numbers for one subscription. Repeating it changes nothing.
    Ack {
        /// The subscription.
        subscription: SubscriptionId,
        /// The lane of its stream.
        lane: Lane,
        /// The first number.
        first: u64,
        /// The last number, inclusive.
        last: u64,
    },
    /// Takes a message away from every subscription of a stream, as when it expires.
    Remove(Slot),
    /// Notes how often a subscription's pending message has been redelivered. The note goes with the
    /// acknowledgement.
    Redelivered {
        /// The subscription.
        subscription: SubscriptionId,
        /// The lane of its stream.
        lane: Lane,
        /// The message's number.
        number: u64,
        /// The count.
        count: u32,
    },
    /// Sets a keyed record, which holds durable state that the store need not understand.
    Put {
        /// At most [`MAX_KEY_BYTES`].
        key: Bytes,
        /// At most [`MAX_VALUE_BYTES`].
        value: Bytes,
    },
    /// Removes a keyed record.
    Delete {
        /// Its key.
        key: Bytes,
    },
}

const FIXED: usize = 64;
const PER_SLOT: usize = 24;

impl Change {
    /// The [`cost`](Self::cost) of a change that carries no text.
    pub(crate) const SMALL_COST: u64 = FIXED as u64;

    /// The [`cost`](Self::cost) of placing a held message in this many lanes.
    pub(crate) fn cost_of_placing(slots: usize) -> u64 {
        (FIXED + PER_SLOT * slots) as u64
    }

    /// The [`cost`](Self::cost) of adding a message to this many lanes.
    pub(crate) fn cost_of_message(message: &Message, slots: usize) -> u64 {
        (message.size() + PER_SLOT * slots) as u64
    }

    /// The bytes that it counts for against a [`Store::claim`](super::Store::claim): never less than it
    /// takes in a journal, with its share of the framing.
    pub fn cost(&self) -> u64 {
        // The catalog's changes are written twice.
        let bytes = match self {
            Self::OpenStream { key, .. } => 2 * (FIXED + key.text_bytes()),
            Self::Subscribe { name, .. } => {
                2 * (FIXED + name.as_ref().map_or(0, |name| name.client_id.len() + name.name.len()))
            }
            Self::CloseStream(_) | Self::Unsubscribe(_) => 2 * FIXED,
            Self::Add { message, slots, .. } => return Self::cost_of_message(message, slots.len()),
            Self::Hold { message, .. } => message.size(),
            Self::Place { slots, .. } => return Self::cost_of_placing(slots.len()),
            Self::Put { key, value } => FIXED + key.len() + value.len(),
            Self::Delete { key } => FIXED + key.len(),
            _ => FIXED,
        };
        bytes as u64
    }

    /// Refuses a change that no store could keep.
    pub(super) fn check_limits(&self) -> Result<(), StoreError> {
        let (key, value) = match self {
            Self::Put { key, value } => (key.len(), value.len()),
            Self::Delete { key } => (key.len(), 0),
            _ => return Ok(()),
        };
        if key > MAX_KEY_BYTES || value > MAX_VALUE_BYTES {
            return Err(StoreError::new(format!(
                "a keyed record has a key of {key} bytes and a value of {value}, but the limits are \
                 {MAX_KEY_BYTES} and {MAX_VALUE_BYTES}. Nothing was stored"
            )));
        }
        Ok(())
    }
}
