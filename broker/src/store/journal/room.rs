//! Decides how much the broker may store: by the disk's free space, and by `storeUsage`.
//!
//! Invariant: only messages are ever refused, and early enough that acknowledgements, snapshots and the
//! copies of cleanup still fit. A refusal takes nothing away from the grant before it.

use std::sync::atomic::Ordering;

use cairn_journal::Urgency;

use super::JournalStore;
use super::error::{Error, Result};
use crate::store::Room;

/// The most that is granted beyond need. A large claim would make the journal prepare a large file.
const GRANT_BYTES_MAX: u64 = 4 << 20;
const INDEX_PAGE_BYTES: u64 = 4096;

impl JournalStore {
    /// A move may borrow half of the segment that is kept for cleanup, which leaves enough to copy a sparse one.
    pub(super) fn grant(&self, needed: u64, wanted: u64, is_move: bool) -> Result<Room> {
        let loan = if is_move { self.config.journal_max_file_length / 2 } else { 0 };
        let mut writer = self.writer.lock();
        let convenient = wanted.min(GRANT_BYTES_MAX).min(self.config.journal_max_file_length / 4).max(needed);
        let mut refusal = self.lack_of_headroom(loan)?;
        if refusal.is_none() {
            let allowance = self.allowance()?.saturating_add(loan);
            for bytes in [convenient, needed] {
                refusal = match self.exceeds(allowance, bytes) {
                    None => self.claim_from_journal(bytes)?,
                    refusal => refusal,
                };
                if refusal.is_none() {
                    writer.granted = bytes;
                    return Ok(Room::Granted(bytes));
                }
            }
        }
        self.short_of_space.store(true, Ordering::Relaxed);
        Ok(Room::Full(refusal.unwrap_or_default()))
    }

    /// Returns the refusal, if there is one.
    fn claim_from_journal(&self, bytes: u64) -> Result<Option<String>> {
        use cairn_journal::Error::{Full, TooLarge};
        match self.journal.claim(bytes, Urgency::Ordinary) {
            Ok(()) => Ok(None),
            Err(error @ (Full { .. } | TooLarge { .. })) => Ok(Some(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// How much more the journal can take before the store's files outgrow `storeUsage`.
    pub(super) fn allowance(&self) -> Result<u64> {
        let (segment_bytes, end) = (self.config.journal_max_file_length, self.journal.end());
        let journal = self.journal.disk_bytes_at_rest();
        let state = self.state()?;
        // An overlong head goes only after the next append, so its dead bytes must not prevent that.
        let head = u64::from(end.offset).min(segment_bytes.max(state.books.live_bytes(end.segment)));
        let index = state.tables.index.stats();
        let index = index.file_bytes.max(index.live_pages * INDEX_PAGE_BYTES);
        // The file, its successor, and the successor's copy in the journal.
        let snapshots = 3 * state.books.snapshot_bytes;
        // The rest of the head, and the spare.
        let prepared = 2 * segment_bytes;
        Ok(self.config.store_limit.saturating_sub(journal + head + index + snapshots + prepared))
    }

    /// The refusal, if `bytes` of messages would not leave cleanup a segment to copy into.
    fn exceeds(&self, allowance: u64, bytes: u64) -> Option<String> {
        let (limit, segment_bytes) = (self.config.store_limit, self.config.journal_max_file_length);
        // What does not fit in the head leaves the head's end unused.
        let room = allowance.saturating_sub(segment_bytes + bytes.min(segment_bytes));
        (bytes > room).then(|| {
            format!(
                "the store in {} is full: its storeUsage limit of {limit} bytes leaves no room for {bytes} \
                 more. Consume messages, or raise storeUsage",
                self.config.directory.display()
            )
        })
    }

    /// Refuses messages while there is still room to grow the index, to copy live messages out of a sparse
    /// segment and to write a snapshot. Otherwise a full disk could stay full of dead data.
    fn lack_of_headroom(&self, loan: u64) -> Result<Option<String>> {
        let directory = &self.config.directory;
        let free = self.free_bytes()?;
        let most = self.config.journal_max_file_length + self.config.reserve_bytes();
        let books = &self.state()?.books;
        let live = books.live.values().try_fold(0, |sum, live| Some(sum + live).filter(|&sum| sum < most));
        let headroom = live.unwrap_or(most + 2 * books.snapshot_bytes);
        Ok((free.saturating_add(loan) < headroom).then(|| {
            format!(
                "the disk of {} is full: {free} bytes are free, and cleanup needs {headroom}. Consume \
                 messages, or free some space",
                directory.display()
            )
        }))
    }

    /// Whether claims will fail within three more segments. Space returns by the segment, so moving messages
    /// through the store takes that many. A store that holds next to nothing is only small.
    pub(super) fn is_near_refusal(&self) -> Result<bool> {
        let segment_bytes = self.config.journal_max_file_length;
        let (allowance, free) = (self.allowance()?, self.free_bytes()?);
        let books = &self.state()?.books;
        let free = free.saturating_sub(self.config.reserve_bytes() + 2 * books.snapshot_bytes);
        Ok(allowance.min(free) < 4 * segment_bytes && books.live.values().sum::<u64>() > segment_bytes)
    }

    pub(super) fn free_bytes(&self) -> Result<u64> {
        let directory = &self.config.directory;
        self.disk.free_bytes(directory).map_err(Error::io("measure", directory))
    }
}
