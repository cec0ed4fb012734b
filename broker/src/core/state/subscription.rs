//! One position in a stream, and the consumers that share it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::{ConsumerId, Lane, LaneIndex, LinkId, Reader, Usage};
use crate::core::dead_letter::Condemned;
use crate::core::groups::Groups;
use crate::message::Millis;
use crate::store::{DurableName, Entry, NumberSet, StreamId, SubscriptionId};

/// A message as one subscription sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::core) struct Place {
    pub(in crate::core) subscription: SubscriptionId,
    pub(in crate::core) lane: LaneIndex,
    pub(in crate::core) number: u64,
}

pub(in crate::core) struct Subscription {
    pub(in crate::core) stream: StreamId,
    pub(in crate::core) name: Option<DurableName>,
    /// It ends with its one consumer, so a message is never needed again once delivered.
    pub(in crate::core) fleeting: bool,
    /// It holds messages of a transaction that has committed.
    pub(in crate::core) is_forwarded: bool,
    pub(in crate::core) offline_since: Option<Millis>,
    /// An operator has stopped its deliveries. Browsers still see it.
    pub(in crate::core) paused: bool,
    /// In the order in which they get their turn.
    pub(in crate::core) readers: VecDeque<Reader>,
    /// The consumer that alone gets its messages.
    pub(in crate::core) exclusive: Option<ConsumerId>,
    pub(in crate::core) groups: Option<Box<Groups>>,
    /// Until then it waits for further consumers.
    pub(in crate::core) starts_at: Millis,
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
            paused: false,
            readers: VecDeque::new(),
            exclusive: None,
            groups: None,
            starts_at: 0,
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

    /// How many of a lane's messages wait for a consumer.
    pub(in crate::core) fn count_available(&self, index: LaneIndex, lane: &Lane) -> u64 {
        lane.removed.count_in_neither(self.taken.get(index).unwrap_or(&NumberSet::default()), lane.last)
    }

    /// Whether this message waits for a consumer.
    pub(in crate::core) fn is_available(&self, index: LaneIndex, lane: &Lane, number: u64) -> bool {
        !self.taken.get(index).is_some_and(|taken| taken.contains(number)) && !lane.removed.contains(number)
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
        self.readers.iter_mut().for_each(|reader| reader.forget(index, &numbers));
    }

    /// Whether anything is going to take or see this message.
    pub(in crate::core) fn is_awaited(&self, index: LaneIndex, lane: &Lane, number: u64) -> bool {
        if self.next_available(index, lane, number) == number {
            return !self.readers.is_empty() || self.is_forwarded;
        }
        self.readers.iter().any(|reader| reader.revisits(index, number))
    }

    /// The first number of a lane that is left for a reader.
    pub(in crate::core) fn head(&mut self, turn: usize, index: LaneIndex, lane: &Lane) -> Option<u64> {
        let mut revisit = self.readers[turn].first_revisit(index);
        while let Some(number) = revisit
            && !self.readers[turn].is_browser()
            && self.next_available(index, lane, number) != number
        {
            self.readers[turn].forget(index, &(number..number + 1));
            revisit = self.readers[turn].first_revisit(index);
        }
        let number = self.next_available(index, lane, self.readers[turn].cursor(index));
        let reader = &mut self.readers[turn];
        reader.set_cursor(index, number);
        let end = reader.ends.as_ref().map_or(lane.last, |ends| ends.get(index).copied().unwrap_or(0));
        revisit.into_iter().chain((number <= end).then_some(number)).min()
    }

    /// The connection on which it is read as one with others.
    pub(in crate::core) fn merged_on(&self) -> Option<LinkId> {
        self.readers.front().filter(|_| self.readers.len() == 1)?.merged_on
    }

    /// Puts a reader behind all whose rank is at least its own.
    pub(in crate::core) fn enqueue(&mut self, reader: Reader) {
        self.readers.insert(self.readers.partition_point(|other| other.rank >= reader.rank), reader);
    }

    pub(in crate::core) fn add_reader(&mut self, reader: Reader) {
        self.readers.reserve_exact(usize::from(self.readers.is_empty()));
        self.enqueue(reader);
        self.choose_exclusive();
    }

    pub(in crate::core) fn remove_reader(&mut self, consumer: ConsumerId) {
        self.readers.retain(|reader| reader.consumer != consumer);
        if self.readers.is_empty() {
            self.readers.shrink_to_fit();
        }
        self.groups.iter_mut().for_each(|groups| groups.release(consumer));
        self.choose_exclusive();
        self.reconsider_groups();
    }

    /// The oldest of those with the highest priority.
    fn choose_exclusive(&mut self) {
        let exclusive = self.readers.iter().filter(|reader| reader.exclusive);
        let chosen =
            exclusive.min_by_key(|reader| (-reader.rank, reader.consumer)).map(|reader| reader.consumer);
        if std::mem::replace(&mut self.exclusive, chosen) != chosen {
            self.reconsider_groups();
            self.groups = None;
        }
    }

    /// A group has lost its owner, so readers look again at what they left to others.
    pub(in crate::core) fn reconsider_groups(&mut self) {
        if self.groups.as_mut().is_some_and(|groups| std::mem::take(&mut groups.were_passed_over)) {
            self.readers.iter_mut().for_each(Reader::rewind);
        }
    }

    /// Makes a taken message available again, ahead of all later ones.
    pub(in crate::core) fn give_back(&mut self, lane: LaneIndex, number: u64) {
        self.taken(lane).remove(number);
        self.readers.iter_mut().for_each(|reader| reader.look_again(lane, number));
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
            let keep = readers.iter().any(|reader| reader.is_near(lane, number, ahead));
            if !keep {
                self.loaded_bytes -= entry.message.size() as u64;
            }
            keep
        });
        *memory -= before - self.loaded_bytes;
    }
}
