//! Damage that is met while the store runs.
//!
//! Invariant: each damaged record is logged once, however often it is met, and its segment is never cleaned.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::JournalStore;
use super::error::Result;

/// The operating system's number for an input/output error.
const EIO: i32 = 5;

/// The offsets in each segment that have been logged since the start.
#[derive(Debug, Default)]
pub(super) struct Reported(BTreeMap<u64, RoaringBitmap>);

impl JournalStore {
    /// Sorts a failed read: damage to that record is described, and anything else is an error.
    pub(super) fn describe_damage(&self, error: cairn_journal::Error) -> Result<String> {
        use cairn_journal::Error::{Damaged, Io, NoSegment};
        let is_damage = match &error {
            Damaged(_) | NoSegment { .. } => true,
            // A bad sector, unless the whole disk has gone.
            Io { cause, .. } => {
                cause.raw_os_error().is_none_or(|code| code == EIO) && self.free_bytes().is_ok()
            }
            _ => false,
        };
        if is_damage { Ok(error.to_string()) } else { Err(error.into()) }
    }

    /// Keeps a segment for repair, and logs one line for those of its `faults` that are new. Each is an
    /// offset and a cause.
    pub(super) fn report_damage(&self, segment: u64, mut faults: Vec<(u32, String)>) -> Result<()> {
        let mut state = self.state()?;
        state.unsaved_work += u64::from(state.books.damaged.insert(segment));
        let reported = state.reported.0.entry(segment).or_default();
        faults.retain(|&(offset, _)| reported.insert(offset));
        drop(state);
        let Some((offset, cause)) = faults.first() else { return Ok(()) };
        let others = match faults.len() - 1 {
            0 => String::new(),
            more => format!(", and so are {more} more behind it"),
        };
        tracing::error!(
            "the record in {:?} at offset {offset} is damaged{others} ({cause}). No message is delivered \
             from there, and the segment is kept: stop the broker and run `cairnmq repair`",
            self.journal.segment_file(segment),
        );
        Ok(())
    }
}
