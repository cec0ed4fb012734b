//! What a store holds besides messages and keyed records.

use std::collections::BTreeMap;

use super::{Lane, NumberSet};
use crate::message::{Destination, Millis, Text};

/// Names a stream. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u64);

/// Names a subscription. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SubscriptionId(pub u64);

/// What a stream collects. Durable subscriptions with the same key share one stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StreamKey {
    /// A queue, or a topic or pattern of topics.
    pub destination: Destination,
    /// The selector that a message must match.
    pub selector: Option<Text>,
    /// The client ID whose own messages are left out.
    pub no_local: Option<Text>,
}

impl StreamKey {
    /// The key that collects everything sent to `destination`.
    pub fn new(destination: Destination) -> Self {
        Self { destination, selector: None, no_local: None }
    }

    pub(crate) fn text_bytes(&self) -> usize {
        let optional = [&self.selector, &self.no_local].into_iter().flatten();
        self.destination.name().len() + optional.map(|text| text.len()).sum::<usize>()
    }
}

/// What a client calls a durable subscription.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DurableName {
    /// The client ID.
    pub client_id: Text,
    /// The subscription's name, unique for that client.
    pub name: Text,
}

/// Everything that the broker needs in order to start.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Catalog {
    /// The highest message id or holder ever stored, or 0.
    pub last_message_id: u64,
    /// The highest stream id ever stored, or 0.
    pub last_stream_id: u64,
    /// The highest subscription id ever stored, or 0.
    pub last_subscription_id: u64,
    /// The streams.
    pub streams: BTreeMap<StreamId, StreamState>,
    /// The subscriptions.
    pub subscriptions: BTreeMap<SubscriptionId, SubscriptionState>,
}

/// A stream as stored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StreamState {
    /// What it collects.
    pub key: StreamKey,
    /// The lanes that have ever had a message.
    pub lanes: BTreeMap<Lane, LaneState>,
}

impl StreamState {
    /// A stream that has had no message.
    pub fn new(key: StreamKey) -> Self {
        Self { key, lanes: BTreeMap::new() }
    }
}

/// One lane of a stream.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LaneState {
    /// The newest number.
    pub last: u64,
    /// Numbers that no subscription is to get. It may also hold any that all have acknowledged.
    pub removed: NumberSet,
}

/// A subscription as stored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubscriptionState {
    /// The stream that it reads.
    pub stream: StreamId,
    /// Its name, unless it is a queue's own.
    pub name: Option<DurableName>,
    /// Since when it has had no consumer. `None` if it had one when the broker stopped.
    pub offline_since: Option<Millis>,
    /// For each lane, the numbers that it has acknowledged or that came before it. A lane that is not
    /// listed has none.
    pub acked: Vec<(Lane, NumberSet)>,
}

impl SubscriptionState {
    /// A subscription that has acknowledged nothing.
    pub fn new(stream: StreamId, name: Option<DurableName>) -> Self {
        Self { stream, name, offline_since: None, acked: Vec::new() }
    }
}
