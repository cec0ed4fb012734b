//! Decides how much the broker may store, and gives the space of deleted rows back.
//!
//! Invariant: there is always room to rewrite the tree, which takes a second copy of the live rows.
//! Consuming only turns live bytes into dead ones, so it never breaks that.

use cairn_disk::{Disk, RealDisk};

use super::{Lsm, Result};
use crate::message::Millis;
use crate::store::rows::Batch;
use crate::store::{Room, StoreError};

/// For two of fjall's logs, which it ends some time after 64 MB, and for what is not yet in a table.
const RESERVE_BYTES: u64 = 176 << 20;
const LIMIT_MIN: u64 = 192 << 20;
/// What messages that only move may borrow from the reserve.
const LOAN_BYTES: u64 = 8 << 20;
const GRANT_BYTES_MAX: u64 = 4 << 20;
/// Less than this is not worth a rewrite, unless the store is full.
const DEAD_BYTES_MIN: u64 = 4 << 20;
const REWRITE_PAUSE: Millis = 5000;
const NOTE_PAUSE: Millis = 1000;
const FLUSH_POLL: Millis = 10;

#[derive(Debug, Default)]
pub(super) struct Upkeep {
    has_refused: bool,
    /// The dead bytes that the rewrite under way will free, while it waits for the memory tables to be written.
    flushing: Option<u64>,
    next_rewrite: Millis,
    next_note: Millis,
    noted_writes: u64,
}

pub(super) fn check_limit(limit: u64) -> Result<()> {
    if limit >= LIMIT_MIN {
        return Ok(());
    }
    Err(StoreError::new(format!(
        "storeUsage is {limit} bytes, but the LSM store needs at least 192 MiB. Raise storeUsage, or use the \
         journal store"
    )))
}

impl Lsm {
    pub(super) fn grant(&self, needed: u64, wanted: u64, is_move: bool) -> Result<Room> {
        let (totals, path) = (*self.totals.lock(), self.directory.path());
        let reserve = RESERVE_BYTES - if is_move { LOAN_BYTES } else { 0 };
        let free = RealDisk.free_bytes(path).map_err(|error| self.directory.error("measure", error))?;
        let by_limit = self.limit.saturating_sub(reserve + 2 * totals.live_bytes + totals.dead_bytes) / 2;
        let by_disk = free.saturating_sub(reserve + totals.live_bytes) / 2;
        let room = by_limit.min(by_disk);
        if needed <= room {
            return Ok(Room::Granted(wanted.min(GRANT_BYTES_MAX).clamp(needed, room)));
        }
        self.upkeep.lock().has_refused = true;
        let (path, limit) = (path.display(), self.limit);
        Ok(Room::Full(match needed > by_limit {
            true => format!(
                "the store in {path} is full: its storeUsage limit of {limit} bytes leaves no room for {needed} \
                 more. Consume messages, or raise storeUsage"
            ),
            false => format!(
                "the disk of {path} is full: {free} bytes are free, and compaction needs {}. Consume messages, \
                 or free some space",
                (reserve + totals.live_bytes).saturating_add(needed.saturating_mul(2))
            ),
        }))
    }

    /// fjall merges tables only as new ones arrive, and would keep a drained backlog for ever. So the tree
    /// is rewritten once half of it is dead, or a ninth in a full store.
    pub(super) fn tidy(&self, now: Millis) -> Result<Millis> {
        let failed = |error| self.directory.error("compact", error);
        let totals = *self.totals.lock();
        let mut upkeep = self.upkeep.lock();
        if now >= upkeep.next_note && totals.writes != upkeep.noted_writes {
            (upkeep.next_note, upkeep.noted_writes) = (now.saturating_add(NOTE_PAUSE), totals.writes);
            self.directory.note_writes(totals.writes)?;
        }
        let is_due = match std::mem::take(&mut upkeep.has_refused) {
            true => totals.dead_bytes > totals.live_bytes / 8,
            false => now >= upkeep.next_rewrite && totals.dead_bytes >= totals.live_bytes.max(DEAD_BYTES_MIN),
        };
        match upkeep.flushing {
            None if is_due => {
                upkeep.flushing = Some(totals.dead_bytes);
                drop(upkeep);
                self.flush(0).map_err(failed)?;
            }
            None => return Ok(Millis::MAX),
            Some(_) if self.messages.sealed_memtable_count() + self.rows.sealed_memtable_count() > 0 => {}
            Some(freed) => {
                (upkeep.flushing, upkeep.next_rewrite) = (None, now.saturating_add(REWRITE_PAUSE));
                drop(upkeep);
                self.messages.major_compact().and_then(|()| self.rows.major_compact()).map_err(failed)?;
                self.flush(freed).map_err(failed)?;
            }
        }
        Ok(now.saturating_add(FLUSH_POLL))
    }

    /// Has the memory tables written out. Only then does fjall forget older versions and delete their
    /// files, and only those from before the last write.
    fn flush(&self, freed: u64) -> fjall::Result<()> {
        {
            let mut totals = self.totals.lock();
            totals.dead_bytes = totals.dead_bytes.saturating_sub(freed);
            self.apply(&Batch::default(), &mut totals)?;
            self.apply(&Batch::default(), &mut totals)?;
        }
        self.messages.rotate_memtable()?;
        self.rows.rotate_memtable().map(drop)
    }
}
