//! Saves the state in the index, so that a start replays only what came after.
//!
//! Invariant: a checkpoint never covers journal that is not synced.

use super::Timer;
use crate::message::Millis;
use crate::store::journal::JournalStore;
use crate::store::journal::error::{Error, Result};

/// So much journal replays in some 15 ms.
const REPLAY_BYTES_MAX: u64 = 16 << 20;

#[derive(Debug, Default)]
pub(super) struct Checkpoints {
    pub(super) timer: Timer,
    /// The last one found the disk full, so the next waits for the timer.
    is_blocked: bool,
}

impl Checkpoints {
    pub(super) fn take_if_due(&mut self, store: &JournalStore, now: Millis, is_idle: bool) -> Result<()> {
        let state = store.state()?;
        if state.frozen {
            return Ok(());
        }
        let is_time = self.timer.is_due(now, store.config.checkpoint_interval);
        let can_shrink = state.tables.index.can_shrink();
        let is_long = state.unsaved_work >= REPLAY_BYTES_MAX.min(8 * store.config.journal_max_file_length);
        let is_due = (is_time && (state.unsaved_work > 0 || can_shrink))
            || (!self.is_blocked && (is_long || (is_idle && can_shrink)));
        drop(state);
        if is_due { self.take(store) } else { Ok(()) }
    }

    /// A full disk is no failure: the last checkpoint stands, and at worst the next start rebuilds.
    pub(super) fn take(&mut self, store: &JournalStore) -> Result<()> {
        match take(store) {
            Ok(()) => self.is_blocked = false,
            Err(error) if error.is_full() => {
                if !std::mem::replace(&mut self.is_blocked, true) {
                    tracing::warn!("a checkpoint is put off: {error}");
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn take(store: &JournalStore) -> Result<(), Error> {
    let (begun, applied, work) = store.change(|state| {
        state.ledger.save(&mut state.tables)?;
        let begun = state.tables.index.begin_checkpoint(&state.books.encode());
        Ok((begun, state.books.applied, state.unsaved_work))
    })?;
    let mut checkpoint = begun?;
    #[cfg(test)]
    let applied = match crate::simulation::planted::Planted::CheckpointAheadOfJournal.is_active() {
        true => store.journal.synced(),
        false => applied,
    };
    if store.journal.synced() < applied {
        store.journal.sync()?;
    }
    checkpoint.run();
    let mut state = store.state()?;
    state.tables.index.finish_checkpoint(checkpoint)?;
    state.unsaved_work -= work;
    Ok(())
}
