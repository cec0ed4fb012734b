//! A deterministic simulation of the real core, store, index and journal on a disk that fails.
//!
//! Invariant: one seed decides everything, and the verdict rests only on what clients saw.
//!
//! `CAIRN_SIM_CRASHES` sets the length of the run and `CAIRN_SIM_FIRST_SEED` its start. `CAIRN_SIM_SEED`
//! replays one seed with the broker's log. A feature joins with a file in `workload/`.

mod census;
mod client;
mod ending;
mod faults;
mod model;
pub(crate) mod planted;
mod process;
mod verdict;
mod workload;
mod world;

use std::panic::catch_unwind;
use std::time::Instant;

use planted::Planted;
use world::{Tally, World};

/// A long run goes on past its first failures, since one seed seldom shows all of a fault.
const FAILURES_MAX: usize = 8;

/// A broken promise, in words.
type Outcome<T = ()> = Result<T, String>;

fn run(seed: u64) -> Outcome<Tally> {
    catch_unwind(|| World::new(seed).run()).unwrap_or_else(|_| Err("a panic".into()))
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, and is {text:?}")))
}

#[test]
fn no_crash_breaks_a_promise() {
    let replay = setting("CAIRN_SIM_SEED");
    let log = || {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_test_writer()
            .without_time()
            .finish()
    };
    let _log = replay.map(|_| tracing::subscriber::set_default(log()));
    let crashes = if replay.is_some() { 1 } else { setting("CAIRN_SIM_CRASHES").unwrap_or(1_000) };
    let first = replay.or(setting("CAIRN_SIM_FIRST_SEED")).unwrap_or(0);
    let (began, mut total, mut seed) = (Instant::now(), Tally::default(), first);
    let mut failed = Vec::new();
    while total.crashes < crashes && failed.len() < if replay.is_some() { 1 } else { FAILURES_MAX } {
        match run(seed) {
            Ok(tally) => total.add(&tally),
            Err(violation) => {
                println!("seed {seed}: {violation}");
                failed.push(seed);
            }
        }
        seed += 1;
    }
    assert!(failed.is_empty(), "seeds {failed:?} broke a promise. Replay one with CAIRN_SIM_SEED");
    println!("no violation in seeds {first}..{seed}, in {:.1?}: {total}", began.elapsed());
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..3 {
        assert_eq!(run(seed), run(seed), "seed {seed}");
    }
}

fn assert_caught(fault: Planted) {
    const SEEDS: u64 = 100;
    let caught = (0..SEEDS).find_map(|seed| Some((seed, fault.during(|| run(seed)).err()?)));
    let (seed, violation) = caught.unwrap_or_else(|| panic!("{fault:?} went unnoticed in {SEEDS} seeds"));
    assert_eq!(run(seed).err(), None, "seed {seed} fails without {fault:?} too");
    println!("{fault:?} is caught by seed {seed}: {violation}");
}

#[test]
fn confirming_without_a_sync_is_caught() {
    assert_caught(Planted::NoSyncBeforeConfirming);
}

#[test]
fn leaving_out_directory_syncs_is_caught() {
    assert_caught(Planted::NoDirectorySync);
}

#[test]
fn deleting_a_segment_before_its_snapshot_is_synced_is_caught() {
    assert_caught(Planted::DeletionBeforeSnapshot);
}

#[test]
fn a_checkpoint_ahead_of_the_synced_journal_is_caught() {
    assert_caught(Planted::CheckpointAheadOfJournal);
}
