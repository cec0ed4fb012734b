//! Deletes the rows of dead messages, and takes their bytes off their segments.
//!
//! Invariant: a record reaps a bounded number of rows, and leaves the rest to maintenance. Until then a
//! dead message counts as live bytes, which only delays cleanup; readers go by the ledger.

use smallvec::SmallVec;

use super::error::Result;
use super::keys;
use super::state::State;
use super::tables::{Shared, SlotRow, Stored};
use crate::store::Expiry;
use crate::store::ledger::Run;

/// The most rows that one record or one step of maintenance reaps.
const ROWS_AT_ONCE: usize = 2048;
/// What reaping a row again would cost a replay.
const WORK_PER_ROW: u64 = 32;

impl State {
    /// Reaps runs in which messages have just died, or puts that off.
    pub(super) fn bury(&mut self, deaths: &[Run]) -> Result<()> {
        let mut budget = ROWS_AT_ONCE as u64;
        for &run in deaths.iter().filter(|run| run.first <= run.last) {
            let length = run.last - run.first + 1;
            if length <= budget {
                budget -= length;
                self.reap_run(run)?;
            } else {
                let hull = self.books.unreaped.entry((run.stream, run.lane)).or_insert((run.first, run.last));
                *hull = (hull.0.min(run.first), hull.1.max(run.last));
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, holder: u64) -> Result<()> {
        self.books.released.insert(holder, self.ledger.last_message_id);
        if self.frozen { Ok(()) } else { self.reap_holder(holder) }
    }

    /// Does one step of what was put off, and returns whether there was any.
    pub(super) fn reap(&mut self) -> Result<bool> {
        if let Some(((stream, lane), (first, last))) = self.books.unreaped.pop_first() {
            if let Some(next) = self.reap_run(Run { stream, lane, first, last })? {
                self.books.unreaped.insert((stream, lane), (next, last));
            }
        } else if let Some((&holder, _)) = self.books.released.first_key_value().filter(|_| !self.frozen) {
            self.reap_holder(holder)?;
        } else {
            return Ok(false);
        }
        self.unsaved_work += WORK_PER_ROW;
        self.stirred = true;
        Ok(true)
    }

    /// Reaps the dead among the first rows of `run`, and returns the number to go on from, if any.
    fn reap_run(&mut self, run: Run) -> Result<Option<u64>> {
        let key = |number| keys::slot(run.slot(number));
        let mut rows = SmallVec::<[(u64, SlotRow); 2]>::new();
        self.tables.scan(&key(run.first)[..]..=&key(run.last)[..], |key, value| {
            rows.push((keys::last_number(key)?, SlotRow::decode(value)?));
            Ok(rows.len() < ROWS_AT_ONCE)
        })?;
        self.unsaved_work += rows.len() as u64 * WORK_PER_ROW;
        let mut dead: Option<(u64, u64)> = None;
        for &(number, row) in &rows {
            let slot = run.slot(number);
            if self.ledger.is_pending(slot) {
                dead.take().map_or(Ok(()), |dead| self.tables.delete_range(&key(dead.0), &key(dead.1)))?;
                continue;
            }
            dead.get_or_insert((number, number)).1 = number;
            let stored = match row {
                SlotRow::Sole(stored) => {
                    self.books.vacate(stored.location);
                    stored
                }
                SlotRow::Shared(id) => self.unreference(id)?,
            };
            if stored.expiration != 0 {
                self.tables.delete(&keys::expiry(Expiry { at: stored.expiration, slot }))?;
            }
        }
        dead.map_or(Ok(()), |dead| self.tables.delete_range(&key(dead.0), &key(dead.1)))?;
        Ok(rows.get(ROWS_AT_ONCE - 1).filter(|row| row.0 < run.last).map(|row| row.0 + 1))
    }

    fn reap_holder(&mut self, holder: u64) -> Result<()> {
        let (first, last) = (keys::hold(holder, 0), keys::hold(holder, self.books.released_through(holder)));
        let mut ids = Vec::new();
        self.tables.scan(&first[..]..=&last[..], |key, _| {
            ids.push(keys::last_number(key)?);
            Ok(ids.len() < ROWS_AT_ONCE)
        })?;
        self.unsaved_work += ids.len() as u64 * WORK_PER_ROW;
        if let (Some(&lowest), Some(&highest)) = (ids.first(), ids.last()) {
            self.tables.delete_range(&keys::hold(holder, lowest), &keys::hold(holder, highest))?;
        }
        if ids.len() < ROWS_AT_ONCE {
            self.books.released.remove(&holder);
        }
        ids.into_iter().try_for_each(|id| self.unreference(id).map(drop))
    }

    pub(super) fn unreference(&mut self, id: u64) -> Result<Stored> {
        let mut shared = self.tables.referenced(id)?;
        shared.references = shared.references.saturating_sub(1);
        if shared.references == 0 {
            self.drop_shared(&shared)?;
        } else {
            self.tables.put_shared(&shared)?;
        }
        Ok(shared.stored)
    }

    fn drop_shared(&mut self, shared: &Shared) -> Result<()> {
        shared.locations().for_each(|location| self.books.vacate(location));
        self.tables.delete(&keys::by_id(keys::SHARED, shared.stored.id))
    }

    /// Drops the once-held messages for which a rebuild has found no pending placement.
    pub(super) fn drop_unreferenced(&mut self) -> Result<()> {
        let mut from = 0;
        loop {
            let mut orphans = Vec::new();
            self.tables.scan(&keys::by_id(keys::SHARED, from)[..]..&[keys::SHARED + 1][..], |_, value| {
                orphans.extend(Some(Shared::decode(value)?).filter(|shared| shared.references == 0));
                Ok(orphans.len() < ROWS_AT_ONCE)
            })?;
            let Some(last) = orphans.last() else { return Ok(()) };
            from = last.stored.id;
            orphans.iter().try_for_each(|orphan| self.drop_shared(orphan))?;
        }
    }
}
