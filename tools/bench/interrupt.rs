//! Turns Ctrl-C into a flag, so that a run ends by its usual way out and cleans up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::process::StopSignals;

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// From now on SIGINT and SIGTERM ask the run to stop, instead of ending the process.
pub(super) fn listen() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { StopSignals::catch() })?;
    let wait = async move {
        signals.next().await;
        REQUESTED.store(true, Ordering::Relaxed);
    };
    thread::Builder::new()
        .name("signals".to_owned())
        .spawn(move || runtime.block_on(wait))
        .context("cannot start the thread that waits for Ctrl-C")?;
    Ok(())
}

pub(super) fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

pub(super) fn check() -> Result<()> {
    ensure!(!requested(), "the benchmark was interrupted, so there are no figures");
    Ok(())
}
