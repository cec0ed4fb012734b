//! Keeps messages within the memory limits: forgets what the store has, writes the rest to temporary
//! files, and holds producers when neither helps.
//!
//! Invariant: backlogs can take only the lower part of the limit. The rest is for destinations that hold
//! next to nothing, so an idle backlog never starves a busy queue.

use std::cmp::Reverse;

use super::errand::Task;
use super::pipeline::Shortage;
use super::state::{LaneIndex, SpilledPage, Stream};
use super::{Core, limits, next};
use crate::message::Millis;
use crate::scratch::Scratch;
use crate::store::{Entry, StreamId};

/// A temporary file takes whole blocks of the disk.
const BLOCK_BYTES: u64 = 4_096;
/// The most pages that are on their way to temporary files, so that reads do not wait long behind them.
const PAGES_IN_FLIGHT: usize = 16;
/// How long to wait after a temporary file could not be written.
const RETRY_MILLIS: Millis = 1_000;

/// Writing to temporary files begins at this share of a limit.
fn spill_mark(limit: u64) -> u64 {
    limit / 2
}

/// Backlogs stop growing at this share of the broker's limit.
fn backlog_mark(limit: u64) -> u64 {
    limit / 4 * 3
}

/// A page on its way to a temporary file.
#[derive(Debug)]
pub(super) struct Spill {
    stream: StreamId,
    lane: LaneIndex,
    page: SpilledPage,
    entries: Vec<Entry>,
}

impl Spill {
    pub(super) fn run(&self, scratch: Option<&Scratch>) -> Result<(), String> {
        scratch.ok_or("the broker has no directory for temporary files")?.write(self.page.file, &self.entries)
    }
}

#[derive(Default)]
pub(super) struct Spills {
    in_flight: usize,
    last_file: u64,
    /// Streams to take from while the broker is short of memory, the heaviest last.
    candidates: Vec<StreamId>,
    /// Why the last one failed, and when.
    failure: Option<(String, Millis)>,
}

impl Core {
    /// Whether a stream has room for `bytes` more that count as memory.
    pub(super) fn admit_to_memory(&mut self, id: StreamId, bytes: u64) -> Result<(), Shortage> {
        let (stream, limit) = (&self.streams[id], self.config.memory_limit);
        let (weight, used) = (stream.weight(), self.usage.memory + self.usage.counted);
        let own_limit = stream.policy.memory_limit.filter(|_| stream.policy.producer_flow_control);
        let is_light = weight + bytes <= (limit / 32).min(1 << 20);
        let reached = if let Some(own) = own_limit.filter(|&own| weight > 0 && weight + bytes > own) {
            format!("the memoryLimit of {own} bytes of {} is reached", stream.key.destination)
        } else if used + bytes <= if is_light { limit } else { backlog_mark(limit) }
            // One message fits whatever its size, if it will go at once or there is no other.
            || (weight == 0 && (used < backlog_mark(limit) || !stream.active.is_empty()))
        {
            return Ok(());
        } else {
            format!("the memoryUsage limit of {limit} bytes is reached")
        };
        match self.spill(id).or_else(|obstacle| self.spill_heaviest().map_err(|_| obstacle)) {
            Ok(()) => Err(Shortage::Busy),
            Err(None) => Err(Shortage::Full(reached)),
            Err(Some(obstacle)) => Err(Shortage::Full(format!("{reached}, and {obstacle}"))),
        }
    }

    /// Frees what can be freed of the streams that have grown.
    pub(super) fn relieve_memory(&mut self) {
        let is_short = self.usage.memory > spill_mark(self.config.memory_limit);
        let mut holds_unstored = false;
        while let Some(id) = self.grown.pop_first() {
            if self.streams.get(&id).is_some_and(|stream| stream.evictor.is_some()) {
                self.evict(id);
            }
            let Some(stream) = self.streams.get_mut(&id) else { continue };
            let own_limit = stream.policy.memory_limit.unwrap_or(u64::MAX);
            let cache =
                if is_short || stream.active.is_empty() { 0 } else { limits::TAIL_BYTES.min(own_limit / 2) };
            for lane in stream.lanes.iter_mut().filter(|lane| lane.stored) {
                lane.trim(cache, &mut self.usage);
            }
            holds_unstored |= can_spill(stream);
            if stream.weight() > spill_mark(own_limit) {
                // An obstacle is reported to the producer that meets the limit.
                let _ = self.spill(id);
            }
        }
        if is_short && holds_unstored {
            let _ = self.spill_heaviest();
        }
    }

    /// Makes sure that memory is being freed, if the broker is short of it and any stream can spare some.
    fn spill_heaviest(&mut self) -> Result<(), Option<String>> {
        if self.usage.memory <= spill_mark(self.config.memory_limit) {
            return Err(None);
        }
        self.check_scratch(limits::PAGE_BYTES as u64)?;
        if self.spills.candidates.is_empty() && self.spills.in_flight == 0 {
            // Forgetting is cheaper than writing.
            let lanes = self.streams.values_mut().flat_map(|stream| &mut stream.lanes);
            lanes.filter(|lane| lane.stored).for_each(|lane| lane.trim(0, &mut self.usage));
            let able = self.streams.iter().filter(|(_, stream)| can_spill(stream));
            let mut weights: Vec<_> = able.map(|(&id, stream)| (Reverse(stream.weight()), id)).collect();
            weights.sort_unstable();
            let least = weights.first().map_or(0, |(Reverse(heaviest), _)| heaviest / 4);
            weights.retain(|(Reverse(weight), _)| *weight >= least);
            self.spills.candidates = weights.into_iter().rev().map(|(_, id)| id).collect();
        }
        while self.spills.in_flight < PAGES_IN_FLIGHT
            && let Some(id) = self.spills.candidates.pop()
        {
            if let Err(Some(obstacle)) = self.spill(id) {
                return Err(Some(obstacle));
            }
        }
        if self.spills.in_flight > 0 { Ok(()) } else { Err(None) }
    }

    /// Makes sure that a page of this stream is being written, or says what stands in the way, if anything.
    fn spill(&mut self, id: StreamId) -> Result<(), Option<String>> {
        let stream = self.streams.get(&id).filter(|stream| can_spill(stream)).ok_or(None)?;
        let unstored = stream.lanes.iter().enumerate().filter(|(_, lane)| !lane.stored);
        let (index, lane) = unstored.max_by_key(|(_, lane)| lane.tail_bytes).ok_or(None)?;
        if lane.is_spilling {
            return Ok(());
        }
        let mut size = 0;
        let mut entries = Vec::new();
        for entry in lane.entries() {
            size += entry.message.size();
            entries.push(entry.clone());
            if size >= limits::PAGE_BYTES {
                break;
            }
        }
        let bytes = (size as u64).next_multiple_of(BLOCK_BYTES);
        self.check_scratch(bytes)?;
        let last = entries.last().ok_or(None)?.number;
        let page = SpilledPage { file: next(&mut self.spills.last_file), bytes, last, since: 0, wanted: 0 };
        self.streams[id].lanes[index].is_spilling = true;
        self.usage.temp += bytes;
        self.spills.in_flight += 1;
        self.queue_discards();
        self.errands.push_back(Task::Spill(Spill { stream: id, lane: index, page, entries }));
        Ok(())
    }

    fn check_scratch(&self, bytes: u64) -> Result<(), Option<String>> {
        let limit = self.config.temp_limit;
        match &self.spills.failure {
            _ if self.config.temp_directory.is_none() => Err(None),
            Some((reason, when)) if self.now.abs_diff(*when) < RETRY_MILLIS => Err(Some(reason.clone())),
            _ if self.usage.temp + bytes > limit => {
                Err(Some(format!("the tempUsage limit of {limit} bytes is reached")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn spilled(&mut self, spill: &Spill, outcome: Result<(), String>) {
        self.spills.in_flight -= 1;
        self.room_changed = true;
        self.grown.insert(spill.stream);
        let mut lane = self.streams.get_mut(&spill.stream).map(|stream| &mut stream.lanes[spill.lane]);
        lane.iter_mut().for_each(|lane| lane.is_spilling = false);
        match (lane, &outcome) {
            (Some(lane), Ok(())) => lane.spilled(spill.page, &mut self.usage),
            _ => self.usage.discard(&spill.page),
        }
        if let (Err(reason), None) = (&outcome, &self.spills.failure) {
            tracing::warn!("non-persistent messages stay in memory: {reason}");
        }
        self.spills.failure = outcome.err().map(|reason| (reason, self.now));
    }

    /// Counts a stored message as memory, if its stream's policy says so.
    pub(super) fn count_stored(&mut self, id: StreamId, bytes: u64) {
        let stream = &mut self.streams[id];
        if stream.counts_backlog() {
            stream.counted += bytes;
            self.usage.counted += bytes;
        }
    }

    pub(super) fn uncount_stored(&mut self, id: StreamId, bytes: u64) {
        let stream = &mut self.streams[id];
        let bytes = bytes.min(stream.counted);
        stream.counted -= bytes;
        self.usage.counted -= bytes;
        self.room_changed |= bytes > 0;
    }
}

fn can_spill(stream: &Stream) -> bool {
    !stream.counts_backlog() && stream.weight() > 0
}
