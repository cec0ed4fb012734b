//! Buffered reads of one segment's records, and the search for the next good one.
//!
//! Invariant: a search never goes back, and passes over a record whose frame verifies in one step. So
//! the work is linear in the file's size, whatever it holds.

use std::ops::Range;
use std::path::PathBuf;

use cairn_disk::File;

use crate::format::frame::{ALIGNMENT, FRAME_BYTES, Frame, MARKER_BYTES, Seed, marked_offset};

const MIN_READ_BYTES: u64 = 32 << 10;
const MAX_READ_BYTES: u64 = 512 << 10;
const BLOCK_BYTES: u64 = 4096;

/// What lies at an offset.
pub(super) enum Found {
    Record(Frame),
    /// A frame whose payload is damaged or cut off.
    BadPayload(Frame),
    Nothing,
}

/// What lies beyond a break in the records.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Beyond {
    /// The highest offset that a marker there calls synced.
    pub(super) synced: u64,
    /// The end of the last record that has a frame there.
    pub(super) last_end: u64,
}

#[derive(Debug)]
pub(super) struct Cursor {
    pub(super) file: Box<dyn File>,
    pub(super) path: PathBuf,
    seed: Seed,
    /// Nothing is read at or beyond this offset.
    pub(super) limit: u64,
    /// From the first to the last block that the disk could not read. Such blocks stand as zeros.
    pub(super) unreadable: Range<u64>,
    buffer: Vec<u8>,
    /// The part of the file that is at the front of `buffer`.
    held: Range<u64>,
    read_bytes: u64,
}

impl Cursor {
    pub(super) fn new(file: Box<dyn File>, path: PathBuf, seed: Seed, limit: u64, buffer: Vec<u8>) -> Self {
        let (limit, read_bytes) = (limit.min(u32::MAX.into()), MIN_READ_BYTES);
        Self { file, path, seed, limit, unreadable: 0..0, buffer, held: 0..0, read_bytes }
    }

    pub(super) fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }

    /// Makes the next read go to the file.
    pub(super) fn forget(&mut self) {
        self.held = 0..0;
    }

    /// A range that was loaded last.
    pub(super) fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.buffer[(range.start - self.held.start) as usize..(range.end - self.held.start) as usize]
    }

    /// Loads a range, and says whether it lies within the limit.
    pub(super) fn load(&mut self, range: Range<u64>) -> bool {
        if range.end > self.limit {
            return false;
        }
        if self.held.start <= range.start && range.end <= self.held.end {
            return true;
        }
        if !self.held.contains(&range.start) {
            self.held = range.start..range.start;
        } else if self.held.start < range.start {
            let kept = (range.start - self.held.start) as usize..(self.held.end - self.held.start) as usize;
            self.buffer.copy_within(kept, 0);
            self.held.start = range.start;
        }
        let end = range.end.max(self.held.end + self.read_bytes).min(self.limit);
        self.read_bytes = (self.read_bytes * 2).min(MAX_READ_BYTES);
        if self.buffer.len() < (end - range.start) as usize {
            self.buffer.resize((end - range.start) as usize, 0);
        }
        if self.read(self.held.end..end).is_err() {
            self.read_by_block(self.held.end..end);
        }
        self.held.end = end;
        true
    }

    fn read(&mut self, range: Range<u64>) -> std::io::Result<()> {
        let target = (range.start - self.held.start) as usize..(range.end - self.held.start) as usize;
        let target = &mut self.buffer[target];
        let result = self.file.read_at(target, range.start);
        target[*result.as_ref().unwrap_or(&0)..].fill(0);
        result.map(drop)
    }

    fn read_by_block(&mut self, range: Range<u64>) {
        let mut at = range.start;
        while at < range.end {
            let end = (at + 1).next_multiple_of(BLOCK_BYTES).min(range.end);
            if self.read(at..end).is_err() {
                let start = if self.unreadable.is_empty() { at } else { self.unreadable.start };
                self.unreadable = start..end;
            }
            at = end;
        }
    }

    fn frame(&mut self, keep: u64, at: u64) -> Option<Frame> {
        let end = at + FRAME_BYTES as u64;
        if self.load(keep..end) { self.seed.frame(self.bytes(at..end), at as u32) } else { None }
    }

    /// Verifies the record at `at`, and keeps everything from `keep` on loaded.
    pub(super) fn record(&mut self, keep: u64, at: u64) -> Found {
        let Some(frame) = self.frame(keep, at) else { return Found::Nothing };
        let end = at + frame.length();
        let is_whole = self.load(keep..end) && frame.verifies(self.bytes(at..end));
        if is_whole { Found::Record(frame) } else { Found::BadPayload(frame) }
    }

    /// The first frame that starts in `range`.
    fn next_frame(&mut self, range: Range<u64>) -> Option<(u64, Frame)> {
        let mut at = range.start.next_multiple_of(ALIGNMENT as u64);
        while at < range.end && self.load(at..at + FRAME_BYTES as u64) {
            let end = self.held.end.min(range.end + FRAME_BYTES as u64 - 1);
            if let Some(found) = self.seed.find(self.bytes(at..end), at as u32) {
                let at = at + found as u64;
                return Some((at, Frame::trusted(self.bytes(at..end))));
            }
            at = (end + 1 - FRAME_BYTES as u64).next_multiple_of(ALIGNMENT as u64);
        }
        None
    }

    /// The first good record that starts in `range`.
    pub(super) fn next_record(&mut self, mut range: Range<u64>) -> Option<u64> {
        while let Some((at, frame)) = self.next_frame(range.clone()) {
            if let Found::Record(_) = self.record(at, at) {
                return Some(at);
            }
            range.start = at + frame.length();
        }
        None
    }

    /// Goes through every frame that starts in `range`.
    pub(super) fn look_beyond(&mut self, mut range: Range<u64>) -> Beyond {
        let mut beyond = Beyond::default();
        while let Some((at, frame)) = self.next_frame(range.clone()) {
            if frame.is_marker() && matches!(self.record(at, at), Found::Record(_)) {
                beyond.synced = beyond.synced.max(self.marked(at));
            }
            range.start = at + frame.length();
            beyond.last_end = range.start.min(self.limit);
        }
        // Blocks that cannot be read may hold synced data, so they must not pass for the end.
        if self.unreadable.start < range.end {
            beyond.synced = beyond.synced.max(self.unreadable.end);
        }
        beyond
    }

    /// The offset that the marker just verified at `at` calls synced.
    pub(super) fn marked(&self, at: u64) -> u64 {
        u64::from(marked_offset(self.bytes(at..at + MARKER_BYTES as u64))).min(at)
    }
}
