//! Moves changes from the journal to the database, and keeps what waits within its bound.

use std::time::Duration;

use cairn_journal::{Disposal, Position, Urgency};
use parking_lot::MutexGuard;

use super::JournaledStore;
use super::batch::condense;
use super::bookmark::Bookmark;
use super::unflushed::Write;
use crate::message::Millis;
use crate::store::{Change, Room, StoreError};

/// One database transaction takes writes until they cost this much.
const BATCH_BYTES: u64 = 4 << 20;
/// The most that is granted beyond need. A large claim would make the journal prepare a large file.
const GRANT_BYTES_MAX: u64 = 4 << 20;
/// How long a claim waits for a batch that is on its way, before it takes the database to be away.
const PATIENCE: Duration = Duration::from_millis(500);
/// The least time between batches, unless much is waiting.
const TICK: Millis = 100;

/// Whoever holds this may write to the database.
#[derive(Debug, Default)]
pub(super) struct Flusher {
    /// The database's bookmark.
    position: Position,
    /// When the database next wants maintenance.
    database_due: Millis,
    /// When writes that have waited their time are next looked for.
    batch_due: Millis,
}

impl JournaledStore {
    /// Returns once the database has every write up to `position`.
    pub(super) fn flush_through(&self, position: Position) -> Result<(), StoreError> {
        let is_wanted = |write: &Write| write.end <= position;
        while self.unflushed.lock().writes.front().is_some_and(is_wanted) {
            self.flush_batch(&mut self.flusher.lock(), is_wanted)?;
        }
        Ok(())
    }

    pub(super) fn flush_all(&self) -> Result<(), StoreError> {
        self.flush_through(self.journal.end())
    }

    /// Flushes a batch of the oldest writes for which `is_wanted` holds, and returns whether there was any.
    pub(super) fn flush_batch(
        &self,
        flusher: &mut Flusher,
        is_wanted: impl Fn(&Write) -> bool,
    ) -> Result<bool, StoreError> {
        self.health()?;
        let unflushed = self.unflushed.lock();
        let (mut count, mut bytes, mut position) = (0, 0, flusher.position);
        for write in unflushed.writes.iter().take_while(|write| is_wanted(write)) {
            (count, bytes, position) = (count + 1, bytes + write.bytes, write.end);
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        if count == 0 {
            return Ok(false);
        }
        let mut commit = condense(&unflushed, count);
        drop(unflushed);
        commit.push(Bookmark { journal: self.journal.store_id(), position, is_complete: false }.change());
        // A full database only stops further sends. These are confirmed, and what frees room comes behind them.
        self.ask_database_for(commit.iter().map(Change::cost).sum())?;
        // Before the flusher is let go, so that nobody repeats a batch whose outcome is unknown.
        self.guard(|| self.database.commit(&[commit]))?;
        flusher.position = position;
        let flushed = self.unflushed.lock().pop(count);
        drop(flushed);

        for segment in self.journal.segments() {
            if segment.is_sealed && segment.number < position.segment {
                self.journal.retire(segment.number, Disposal::Reuse).map_err(StoreError::new)?;
            }
        }
        Ok(true)
    }

    fn ask_database_for(&self, bytes: u64) -> Result<(), StoreError> {
        let room = self.database.claim(bytes, bytes)?;
        *self.database_refusal.lock() = match room {
            Room::Granted(_) => None,
            Room::Full(reason) => Some((bytes, reason)),
        };
        Ok(())
    }

    /// Records that the database can do without the journal.
    pub(super) fn mark_complete(&self) -> Result<(), StoreError> {
        let position = self.flusher.lock().position;
        let bookmark = Bookmark { journal: self.journal.store_id(), position, is_complete: true };
        self.database.commit(&[vec![bookmark.change()]])
    }

    pub(super) fn step(&self, now: Millis) -> Result<Millis, StoreError> {
        let pause = self.journal.maintain(Duration::from_millis(now)).or_else(|error| {
            self.journal.health().map_err(StoreError::new)?;
            tracing::warn!("journal maintenance: {error}");
            Ok::<_, StoreError>(Duration::from_millis(TICK))
        })?;
        let is_pressed = {
            let mut unflushed = self.unflushed.lock();
            unflushed.now = now;
            unflushed.bytes > self.config.max_unflushed_bytes / 2
        };
        let mut flusher = self.flusher.lock();
        if is_pressed || now >= flusher.batch_due {
            let is_due = |write: &Write| {
                Duration::from_millis(now.saturating_sub(write.at)) >= self.config.flush_delay
            };
            self.flush_batch(&mut flusher, |write| is_pressed || is_due(write))?;
            if is_pressed || self.unflushed.lock().writes.front().is_some_and(is_due) {
                // Fairly, so that a claim which waits for this batch does not wait for the next too.
                MutexGuard::unlock_fair(flusher);
                return Ok(now);
            }
            flusher.batch_due = now.saturating_add(TICK);
            let refused = self.database_refusal.lock().as_ref().map(|&(bytes, _)| bytes);
            refused.map_or(Ok(()), |bytes| self.ask_database_for(bytes))?;
        }
        if now >= flusher.database_due {
            flusher.database_due = self.database.maintain(now)?;
        }
        let journal_due = now.saturating_add((pause.as_millis() as Millis).max(1));
        Ok(journal_due.min(flusher.database_due).min(flusher.batch_due))
    }

    pub(super) fn grant(&self, needed: u64, wanted: u64, is_move: bool) -> Result<Room, StoreError> {
        if let Some((_, reason)) = self.database_refusal.lock().as_ref().filter(|_| !is_move) {
            return Ok(Room::Full(reason.clone()));
        }
        let limit = self.config.max_unflushed_bytes;
        // A message that is larger than the bound passes when nothing else waits.
        let find_room = || {
            let waiting = self.unflushed.lock().bytes;
            Some(limit.saturating_sub(waiting)).filter(|&room| room >= needed || waiting == 0)
        };
        let room = loop {
            if let Some(room) = find_room() {
                break room;
            }
            let Some(mut flusher) = self.flusher.try_lock_for(PATIENCE) else {
                return Ok(Room::Full(format!(
                    "the journal in {} is full: up to {limit} bytes may wait for the database, which is away \
                     or slow. Sends go on when it has caught up",
                    self.journal.dir().display()
                )));
            };
            if find_room().is_none() {
                self.flush_batch(&mut flusher, |_| true)?;
            }
        };
        let most = room.min(GRANT_BYTES_MAX).min(u64::from(self.config.segment_bytes) / 4);
        let mut refusal = String::new();
        for bytes in [wanted.min(most).max(needed), needed] {
            use cairn_journal::Error::{Full, TooLarge};
            match self.journal.claim(bytes, Urgency::Ordinary) {
                Ok(()) => return Ok(Room::Granted(bytes)),
                Err(error @ (Full { .. } | TooLarge { .. })) => refusal = error.to_string(),
                Err(error) => return Err(StoreError::new(error)),
            }
        }
        Ok(Room::Full(refusal))
    }
}
