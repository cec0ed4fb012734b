//! Logs how far a long scan has come.

use cairn_journal::Position;

/// About a second of reading.
const BYTES_PER_REPORT: u64 = 1 << 30;
/// A scan of so many segments is also reported at each tenth.
const MANY_SEGMENTS: usize = 32;

pub(super) struct Progress {
    action: &'static str,
    segments: usize,
    entered: usize,
    current: u64,
    bytes: u64,
}

impl Progress {
    pub(super) fn new(action: &'static str, segments: usize) -> Self {
        Self { action, segments, entered: 0, current: 0, bytes: 0 }
    }

    pub(super) fn advance(&mut self, from: Position, to: Position) {
        let before = self.milestone();
        self.bytes += u64::from(to.offset - from.offset);
        self.entered += usize::from(std::mem::replace(&mut self.current, to.segment) != to.segment);
        if self.milestone() != before {
            let Self { action, segments, entered, bytes, .. } = *self;
            tracing::info!("{action}: at segment {entered} of {segments}, {} MiB read", bytes >> 20);
        }
    }

    fn milestone(&self) -> (u64, usize) {
        let tenths = if self.segments < MANY_SEGMENTS { 0 } else { self.entered * 10 / self.segments };
        (self.bytes / BYTES_PER_REPORT, tenths)
    }
}
