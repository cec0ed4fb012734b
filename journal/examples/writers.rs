//! Threads that each append and commit 1 KiB records, to show what group commit gains.
//!
//! `cargo run --release -p cairn-journal --example writers -- DIR` works in a scratch directory under DIR.

use std::error::Error;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use cairn_disk::RealDisk;
use cairn_journal::{Options, Recovery, Tag};

const RUN: Duration = Duration::from_secs(2);

fn main() -> Result<(), Box<dyn Error>> {
    let parent = std::env::args_os().nth(1).unwrap_or_else(|| ".".into());
    for writers in [1, 8, 64] {
        let dir = tempfile::tempdir_in(&parent)?;
        let began = Instant::now();
        let journal =
            Arc::new(Recovery::begin(Arc::new(RealDisk), dir.path(), Options::default())?.finish()?);
        let opening = began.elapsed();
        let _maintenance = journal.maintain_in_background()?;

        let began = Instant::now();
        let write = || {
            while began.elapsed() < RUN {
                journal.commit(journal.append(Tag::new(1, 0), &[7; 1024])?.end())?;
            }
            Ok::<_, cairn_journal::Error>(())
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..writers).map(|_| scope.spawn(write)).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a writer panicked"))
        })?;

        let (counters, seconds) = (journal.counters(), began.elapsed().as_secs_f64());
        let (records, syncs) = (counters.records as f64 / seconds, counters.syncs as f64 / seconds);
        println!(
            "{writers:2} writers: {records:7.0} records/s, {syncs:5.0} syncs/s, opened in {opening:.1?}"
        );
    }
    Ok(())
}
