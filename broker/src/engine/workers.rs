//! The threads that wait for the store, so that the core never does.

use std::time::{Duration, Instant};

use super::shared::{Shared, wall_clock};
use crate::core::Write;
use crate::message::Millis;
use crate::store::{Store, StoreError};

type Worker = fn(&Shared, &dyn Store) -> Result<(), StoreError>;

pub(super) const ALL: [(&str, Worker); 3] =
    [("cairn-writer", write), ("cairn-reader", read), ("cairn-janitor", maintain)];

/// The writer looks at the wall clock at least this often, in case it has been set forward.
const LONGEST_SLEEP: Millis = 1_000;

/// Commits all that has queued during the previous commit. It also keeps the core's time.
fn write(shared: &Shared, store: &dyn Store) -> Result<(), StoreError> {
    let mut job = None;
    loop {
        job = match job {
            Some(Write::Commit(commits)) => {
                if !commits.is_empty() {
                    let began = Instant::now();
                    store.commit(&commits)?;
                    shared.syncs.record(began.elapsed());
                }
                shared.change(|state| {
                    state.core.committed();
                    state.core.next_write().filter(|_| state.failure.is_none())
                })
            }
            Some(Write::Claim(claim)) => {
                let room = claim.ask(store)?;
                shared.change(|state| {
                    state.core.claimed(room);
                    state.core.settle();
                    state.core.next_write()
                })
            }
            None => {
                let mut state = shared.lock();
                if state.failure.is_some() || state.core.is_finished() {
                    return Ok(());
                }
                let now = wall_clock();
                let until = state.core.due().unwrap_or(Millis::MAX).min(now + LONGEST_SLEEP);
                if until > now && !state.stopping {
                    state.writer_sleeps_until = Some(until);
                    shared.writer.wait_for(&mut state, Duration::from_millis(until - now));
                    state.writer_sleeps_until = None;
                }
                drop(state);
                shared.change(|state| state.core.next_write())
            }
        };
    }
}

fn read(shared: &Shared, store: &dyn Store) -> Result<(), StoreError> {
    loop {
        let errand = {
            let mut state = shared.lock();
            shared.reader.wait_while(&mut state, |state| !state.stopping && !state.core.has_errands());
            match state.core.next_errand() {
                Some(errand) if !state.stopping => errand,
                _ => return Ok(()),
            }
        };
        let report = errand.run(store, shared.scratch.as_ref())?;
        shared.change(|state| state.core.report(report));
    }
}

fn maintain(shared: &Shared, store: &dyn Store) -> Result<(), StoreError> {
    let began = Instant::now();
    loop {
        let next = store.maintain(began.elapsed().as_millis() as Millis)?;
        let pause = Duration::from_millis(next).saturating_sub(began.elapsed());
        let mut state = shared.lock();
        if !pause.is_zero() && !state.stopping {
            shared.janitor.wait_for(&mut state, pause);
        }
        if state.stopping {
            return Ok(());
        }
    }
}
