//! The messages that matched one key, and those of them that are in memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::message::{Destination, Message};
use crate::store::{self, Entry, NumberSet, StreamKey, SubscriptionId};

/// A position in [`Stream::lanes`], which only grows.
pub(in crate::core) type LaneIndex = usize;

pub(in crate::core) struct Stream {
    pub(in crate::core) key: StreamKey,
    /// Whether the store knows it. Otherwise even its persistent messages stay in memory.
    pub(in crate::core) stored: bool,
    pub(in crate::core) lanes: Vec<Lane>,
    pub(in crate::core) subscriptions: BTreeSet<SubscriptionId>,
    /// Those that have a consumer. A publish touches no other.
    pub(in crate::core) active: BTreeSet<SubscriptionId>,
}

/// A densely numbered sequence of messages: the stored or the unstored ones of one priority.
pub(in crate::core) struct Lane {
    pub(in crate::core) priority: store::Lane,
    pub(in crate::core) stored: bool,
    /// The newest number that a consumer may see.
    pub(in crate::core) last: u64,
    /// The newest number on its way to the store.
    pub(in crate::core) assigned: u64,
    /// Numbers that no subscription is to get.
    pub(in crate::core) removed: NumberSet,
    /// Of a stored lane a cache, of an unstored one the only copy.
    tail: BTreeMap<u64, Kept>,
    pub(in crate::core) tail_bytes: u64,
}

struct Kept {
    entry: Entry,
    bytes: u64,
    /// How many subscriptions still need it here.
    wanted: usize,
}

impl Stream {
    pub(in crate::core) fn new(key: StreamKey, stored: bool) -> Self {
        Self { key, stored, lanes: Vec::new(), subscriptions: BTreeSet::new(), active: BTreeSet::new() }
    }

    /// The lane of this kind, which is added if there is none.
    pub(in crate::core) fn lane(&mut self, priority: store::Lane, stored: bool) -> LaneIndex {
        let found = self.lanes.iter().position(|lane| (lane.priority, lane.stored) == (priority, stored));
        found.unwrap_or_else(|| {
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane {
                priority,
                stored,
                last: 0,
                assigned: 0,
                removed: NumberSet::default(),
                tail: BTreeMap::new(),
                tail_bytes: 0,
            });
            self.lanes.len() - 1
        })
    }

    /// The queue or topic that one of its messages comes from.
    pub(in crate::core) fn source_of<'a>(&'a self, message: &'a Message) -> &'a Destination {
        if self.key.destination.is_queue() { &self.key.destination } else { &message.destination }
    }
}

/// Each method that changes the tail keeps `memory`, the broker's total, up to date.
impl Lane {
    pub(in crate::core) fn get(&self, number: u64) -> Option<&Entry> {
        self.tail.get(&number).map(|kept| &kept.entry)
    }

    pub(in crate::core) fn keep(&mut self, entry: Entry, wanted: usize, memory: &mut u64) {
        let bytes = entry.message.size() as u64;
        self.tail_bytes += bytes;
        *memory += bytes;
        self.tail.insert(entry.number, Kept { entry, bytes, wanted });
    }

    /// One subscription no longer needs this message in memory.
    pub(in crate::core) fn release(&mut self, number: u64, memory: &mut u64) {
        if let std::collections::btree_map::Entry::Occupied(mut kept) = self.tail.entry(number) {
            kept.get_mut().wanted -= 1;
            if kept.get().wanted == 0 {
                let bytes = kept.remove().bytes;
                self.tail_bytes -= bytes;
                *memory -= bytes;
            }
        }
    }

    /// Drops the oldest messages until at most `bytes` are left.
    pub(in crate::core) fn trim(&mut self, bytes: u64, memory: &mut u64) {
        while self.tail_bytes > bytes
            && let Some((_, kept)) = self.tail.pop_first()
        {
            self.tail_bytes -= kept.bytes;
            *memory -= kept.bytes;
        }
    }
}
