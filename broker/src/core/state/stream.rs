//! The messages that matched one key.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Lane;
use crate::config::Policy;
use crate::core::eviction::Evictor;
use crate::message::{Destination, Message};
use crate::selector::Selector;
use crate::store::{self, StreamKey, SubscriptionId};

/// A position in [`Stream::lanes`], which only grows.
pub(in crate::core) type LaneIndex = usize;

pub(in crate::core) struct Stream {
    pub(in crate::core) key: StreamKey,
    /// That of the key.
    pub(in crate::core) selector: Option<Arc<Selector>>,
    pub(in crate::core) policy: Arc<Policy>,
    /// Whether the store knows it. Otherwise even its persistent messages are not stored.
    pub(in crate::core) stored: bool,
    pub(in crate::core) lanes: Vec<Lane>,
    pub(in crate::core) subscriptions: BTreeSet<SubscriptionId>,
    /// Those that have a consumer. A publish touches no other.
    pub(in crate::core) active: BTreeSet<SubscriptionId>,
    /// The size of its stored backlog, if its policy counts that as memory.
    pub(in crate::core) counted: u64,
    /// The subscription that waited for the last message that expired.
    pub(in crate::core) laggard: Option<SubscriptionId>,
    /// Set if its non-durable subscriber has a pending limit.
    pub(in crate::core) evictor: Option<Box<Evictor>>,
    /// How many messages have reached a queue since the start, and how many have left it.
    pub(in crate::core) enqueued: u64,
    pub(in crate::core) dequeued: u64,
}

impl Stream {
    pub(in crate::core) fn new(key: StreamKey, policy: Arc<Policy>, stored: bool) -> Self {
        let (subscriptions, active) = Default::default();
        // It was read when the subscription was made. If that fails now, too much is better than too little.
        let selector = key.selector.as_deref().and_then(|text| Selector::parse(text).ok()).map(Arc::new);
        Self {
            key,
            selector,
            policy,
            stored,
            lanes: Vec::new(),
            subscriptions,
            active,
            counted: 0,
            laggard: None,
            evictor: None,
            enqueued: 0,
            dequeued: 0,
        }
    }

    /// The lane of this kind, which is added if there is none.
    pub(in crate::core) fn lane(&mut self, priority: store::Lane, stored: bool) -> LaneIndex {
        let found = self.lanes.iter().position(|lane| (lane.priority, lane.stored) == (priority, stored));
        found.unwrap_or_else(|| {
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane::new(priority, stored));
            self.lanes.len() - 1
        })
    }

    /// The lane that messages of this priority go to.
    pub(in crate::core) fn priority_for(&self, priority: u8) -> store::Lane {
        if self.policy.dispatch.prioritized_messages { priority.min(9) } else { Message::DEFAULT_PRIORITY }
    }

    /// The queue or topic that one of its messages comes from.
    pub(in crate::core) fn source_of<'a>(&'a self, message: &'a Message) -> &'a Destination {
        if self.key.destination.is_queue() { &self.key.destination } else { &message.destination }
    }

    /// Whether its stored backlog counts as memory. Only a queue's can.
    pub(in crate::core) fn counts_backlog(&self) -> bool {
        self.policy.backlog_counts_as_memory && self.key.destination.is_queue()
    }

    /// What it holds of the memory limits and cannot simply forget.
    pub(in crate::core) fn weight(&self) -> u64 {
        self.counted + self.lanes.iter().filter(|lane| !lane.stored).map(|lane| lane.tail_bytes).sum::<u64>()
    }
}
