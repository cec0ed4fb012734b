//! Deletes the rows that nobody waits for and that no commit has deleted.
//!
//! It keeps no list of them. It walks the backend's places and leaps over those that the ledger calls
//! pending, so it also finds what was left when the broker last stopped.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::RowStore;
use super::backend::{Backend, Batch, Result};
use crate::message::Millis;
use crate::store::ledger::Run;
use crate::store::{Slot, StreamId};

/// The most places that one step looks at.
const STEP_ROWS: usize = 1000;
const START: Slot = Slot { stream: StreamId(0), lane: 0, number: 0 };

#[derive(Debug)]
pub(super) struct Sweep {
    /// Whether there may be rows for the end of the cleanup period.
    is_wanted: AtomicBool,
    /// Whether there are rows that should not wait for that.
    is_urgent: AtomicBool,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    period_ends: Millis,
    /// Where the walk under way goes on.
    next: Option<Slot>,
}

impl Sweep {
    pub(super) fn new() -> Self {
        Self { is_wanted: true.into(), is_urgent: false.into(), progress: Mutex::default() }
    }

    pub(super) fn note(&self, is_wanted: bool, is_urgent: bool) {
        self.is_wanted.fetch_or(is_wanted, Relaxed);
        self.is_urgent.fetch_or(is_urgent, Relaxed);
    }

    /// A full store does not wait for the cleanup period.
    pub(super) fn hurry(&self) {
        self.note(false, self.is_wanted.load(Relaxed));
    }
}

impl<B: Backend> RowStore<B> {
    /// Takes a step if one is due, and returns whether another is.
    pub(super) fn sweep(&self, now: Millis) -> Result<bool> {
        let (sweep, mut progress) = (&self.sweep, self.sweep.progress.lock());
        if progress.next.is_none() {
            let has_ended = now >= progress.period_ends;
            if has_ended {
                progress.period_ends = now.saturating_add(self.cleanup_period);
            }
            if sweep.is_urgent.swap(false, Relaxed) || has_ended && sweep.is_wanted.load(Relaxed) {
                sweep.is_wanted.store(false, Relaxed);
                progress.next = Some(START);
            }
        }
        if let Some(from) = progress.next {
            progress.next = self.sweep_from(from)?;
        }
        Ok(progress.next.is_some())
    }

    fn sweep_from(&self, from: Slot) -> Result<Option<Slot>> {
        let rows = self.backend.places(from, STEP_ROWS)?;
        let Some(last) = rows.last().map(|row| row.slot) else { return Ok(None) };
        // With the writer held, the ledger says only what is durable.
        self.writing(|_| {
            let (state, mut batch) = (self.state.lock(), Batch::default());
            let dead = rows.iter().map(|row| row.slot).filter(|&slot| !state.ledger.is_pending(slot));
            let runs =
                dead.map(|Slot { stream, lane, number }| Run { stream, lane, first: number, last: number });
            state.drop_runs(runs.collect(), &mut batch);
            let number = state.ledger.pending_through(last).unwrap_or(last.number).saturating_add(1);
            drop(state);
            if !batch.dropped.is_empty() {
                self.backend.write(&batch)?;
            }
            Ok((rows.len() == STEP_ROWS).then_some(Slot { number, ..last }))
        })
    }
}
