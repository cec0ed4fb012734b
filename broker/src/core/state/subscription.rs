//! One position in a stream, and the consumers that share it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use smallvec::SmallVec;

use super::{ConsumerId, Lane, LaneIndex, Usage};
use crate::core::dead_letter::Condemned;
use crate::message::Millis;
use crate::store::{DurableName, Entry, NumberSet, StreamId, SubscriptionId};

/// A message as one subscription sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::core) struct Place {
    pub(in crate::core) subscription: SubscriptionId,
    pub(in crate::core) lane: LaneIndex,
    pub(in crate::core) number: u64,
}

/// A consumer's way through one subscription.
pub(in crate::core) struct Reader {
    pub(in crate::core) consumer: ConsumerId,
    /// For each lane, the number below which nothing is left for this consumer.
    cursors: SmallVec<[u64; 2]>,
}

impl Reader {
    pub(in crate::core) fn new(consumer: ConsumerId) -> Self {
        Self { consumer, cursors: SmallVec::new() }
    }

    pub(in crate::core) fn cursor(&self, lane: LaneIndex) -> u64 {
        self.cursors.get(lane).copied().unwrap_or(1)
    }

    pub(in crate::core) fn set_cursor(&mut self, lane: LaneIndex, number: u64) {
        if self.cursors.len() <= lane {
            self.cursors.resize(lane + 1, 1);
        }
        self.cursors[lane] = number;
    }
}

pub(in crate::core) struct Subscription {
    pub(in crate::core) stream: StreamId,
    pub(in crate::core) name: Option<DurableName>,
    /// It ends with its one consumer, so a message is never needed again once delivered.
    pub(in crate::core) fleeting: bool,
    /// It holds messages of a transaction that has committed.
    pub(in crate::core) is_forwarded: bool,
    pub(in crate::core) offline_since: Option<Millis>,
    /// In the order in which they get their turn.
    pub(in crate::core) readers: VecDeque<Reader>,
    /// It is on the core's list of those to dispatch.
    pub(in crate::core) dirty: bool,
    /// The lanes and numbers from which a read is under way.
    pub(in crate::core) loading: Vec<(LaneIndex, u64)>,
    /// The counts of messages that have come back.
    pub(in crate::core) redeliveries: BTreeMap<(LaneIndex, u64), u32>,
    pub(in crate::core) condemned: Condemned,
    /// For each lane, the numbers that are acknowledged, delivered or condemned.
    taken: Vec<NumberSet>,
    /// What has been read from the store for its consumers.
    loaded: BTreeMap<(LaneIndex, u64), Entry>,
    pub(in crate::core) loaded_bytes: u64,
}

impl Subscription {
    pub(in crate::core) fn new(stream: StreamId, name: Option<DurableName>, taken: Vec<NumberSet>) -> Self {
        Self {
            stream,
            name,
            fleeting: false,
            is_forwarded: false,
            offline_since: None,
            readers: VecDeque::new(),
            dirty: false,
            loading: Vec::new(),
            redeliveries: BTreeMap::new(),
            condemned: Condemned::default(),
            taken,
            loaded: BTreeMap::new(),
            loaded_bytes: 0,
        }
    }

    pub(in crate::core) fn taken(&mut self, lane: LaneIndex) -> &mut NumberSet {
        if self.taken.len() <= lane {
            self.taken.resize_with(lane + 1, NumberSet::default);
        }
        &mut self.taken[lane]
    }

    /// The first number from `from` on that waits for a consumer. It is beyond `lane.last` if none does.
    pub(in crate::core) fn next_available(&self, index: LaneIndex, lane: &Lane, mut from: u64) -> u64 {
        loop {
            let untaken = self.taken.get(index).map_or(from, |taken| taken.next_missing(from));
            from = lane.removed.next_missing(untaken);
            if from == untaken {
                return from;
            }
        }
    }

    /// Passes over numbers that the store did not return: acknowledged ones, or damaged ones, which stay
    /// in the store for repair.
    pub(in crate::core) fn skip(
        &mut self,
        index: LaneIndex,
        lane: &mut Lane,
        numbers: Range<u64>,
        usage: &mut Usage,
    ) {
        if numbers.is_empty() {
            return;
        }
        if !lane.stored {
            for number in numbers.clone() {
                if self.next_available(index, lane, number) == number
                    || self.condemned.contains(index, number)
                {
                    lane.release(number, usage);
                }
            }
        }
        self.taken(index).insert_range(numbers.start, numbers.end - 1);
        self.condemned.remove(index, numbers.start, numbers.end - 1);
    }

    /// Whether anything takes its messages.
    pub(in crate::core) fn is_read(&self) -> bool {
        !self.readers.is_empty() || self.is_forwarded
    }

    /// Makes a taken message available again, ahead of all later ones.
    pub(in crate::core) fn give_back(&mut self, lane: LaneIndex, number: u64) {
        self.taken(lane).remove(number);
        for reader in &mut self.readers {
            reader.set_cursor(lane, reader.cursor(lane).min(number));
        }
    }

    /// The message, if it is in memory.
    pub(in crate::core) fn find<'a>(
        &'a self,
        index: LaneIndex,
        lane: &'a Lane,
        number: u64,
    ) -> Option<&'a Entry> {
        self.loaded.get(&(index, number)).or_else(|| lane.get(number))
    }

    pub(in crate::core) fn load(&mut self, lane: LaneIndex, entry: Entry, memory: &mut u64) {
        self.unload(lane, entry.number, memory);
        let bytes = entry.message.size() as u64;
        self.loaded_bytes += bytes;
        *memory += bytes;
        self.loaded.insert((lane, entry.number), entry);
    }

    pub(in crate::core) fn unload(&mut self, lane: LaneIndex, number: u64, memory: &mut u64) {
        if let Some(entry) = self.loaded.remove(&(lane, number)) {
            let bytes = entry.message.size() as u64;
            self.loaded_bytes -= bytes;
            *memory -= bytes;
        }
    }

    /// Keeps only the messages that are among the next `ahead` numbers of some consumer.
    pub(in crate::core) fn unload_distant(&mut self, ahead: u64, memory: &mut u64) {
        let (readers, before) = (&self.readers, self.loaded_bytes);
        self.loaded.retain(|&(lane, number), entry| {
            let near =
                |reader: &Reader| number.checked_sub(reader.cursor(lane)).is_some_and(|gap| gap < ahead);
            let keep = readers.iter().any(near);
            if !keep {
                self.loaded_bytes -= entry.message.size() as u64;
            }
            keep
        });
        *memory -= before - self.loaded_bytes;
    }
}
