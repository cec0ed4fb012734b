//! Starts, stops and talks to `cairnmq` processes. No process outlives the value that started it.

mod broker;
mod files;
mod messages;
mod process;

use std::time::{Duration, Instant};

pub(crate) use broker::Broker;
pub(crate) use files::{contents, disk_bytes, find_in_store, flip_byte, names_in, temp_dir};
pub(crate) use messages::{connect, drain, numbered, receive, send_all};
pub(crate) use process::{Ended, Process, run};

/// Only ends a test that would otherwise hang: nothing that works comes near it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Asks `probe` until it has an answer, or `None` if patience runs out.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(answer) = probe() {
            return Some(answer);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    None
}
