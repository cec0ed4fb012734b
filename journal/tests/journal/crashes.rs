//! Seeded runs of appends, cleanup and faults, checked against a list of what was appended.

use std::time::Duration;

use cairn_disk::Loss;
use cairn_journal::{Disposal, Error, Journal, Location, Position, Result, SyncStrategy, Urgency};
use fastrand::Rng;

use crate::fixture::*;

#[derive(Default)]
struct Model {
    groups: Vec<Vec<(Location, Vec<u8>)>>,
    /// Everything before this must survive.
    promised: Position,
    /// Segments below this may be gone.
    retired_below: u64,
}

impl Model {
    /// What is found must be all that was promised, and then a prefix of the rest.
    fn check(&mut self, found: Contents) -> Result<(), String> {
        if !(found.damage.is_empty() && found.fragments.is_empty() && found.gaps.is_empty()) {
            return Err(format!("{:?} {:?} {:?}", found.damage, found.fragments, found.gaps));
        }
        let is_kept = |group: &Vec<(Location, Vec<u8>)>| group[0].0.segment >= self.retired_below;
        let found: Vec<_> = found.groups.into_iter().filter(is_kept).collect();
        self.groups.retain(is_kept);
        if !self.groups.starts_with(&found) {
            return Err("found a group that was not appended there".into());
        }
        match self.groups.get(found.len()) {
            Some(lost) if lost[0].0.start() < self.promised => Err(format!("lost {:?}", lost[0].0)),
            _ => Ok(()),
        }
    }
}

fn work(store: &Store, journal: &Journal, model: &mut Model, random: &mut Rng) -> Result<()> {
    for step in 0..random.u64(..60) {
        match random.u8(..20) {
            0..10 => {
                // Few sizes, so that new records often end where trimmed ones began.
                let sizes = [0, 1, 200, 200, 200, 492, 492, 1500, 5000];
                let payloads: Vec<_> =
                    (0..random.usize(1..4)).map(|_| vec![random.u8(..); sizes[random.usize(..9)]]).collect();
                let mut group = journal.group();
                let slots: Vec<_> = payloads.iter().map(|payload| group.push(TAG, &[payload])).collect();
                match group.finish(if random.bool() { Urgency::Ordinary } else { Urgency::Essential }) {
                    Err(Error::Full { .. }) => {}
                    result => {
                        let appended = result?;
                        model
                            .groups
                            .push(slots.iter().map(|&s| appended.location(s)).zip(payloads).collect());
                    }
                }
            }
            10..15 => {
                let end = journal.end();
                journal.commit(end)?;
                let is_synced = store.options.sync == SyncStrategy::Always;
                model.promised = if is_synced { end } else { journal.synced() };
            }
            15 => model.promised = journal.sync()?,
            16 | 17 => drop(journal.maintain(Duration::from_millis(100 * step))?),
            18 => {
                let oldest = journal.segments()[0];
                if oldest.is_sealed {
                    model.retired_below = model.retired_below.max(oldest.number + 1);
                    journal.retire(oldest.number, Disposal::Reuse)?;
                }
            }
            _ => store.disk.set_capacity(random.bool().then(|| store.disk.used_bytes() + random.u64(..9000))),
        }
    }
    if random.u8(..4) == 0 { journal.close() } else { Ok(()) }
}

fn run(seed: u64, prepare: fn(&Store)) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let mut store = Store::seeded(seed, [4096, 16384][random.usize(..2)]);
    prepare(&store);
    let mut model = Model::default();
    for _ in 0..8 {
        let periodic = SyncStrategy::Periodic(Duration::from_millis(500));
        store.options.sync = [SyncStrategy::Always, periodic, SyncStrategy::Never][random.usize(..3)];
        let recovery = store.begin().map_err(|error| error.to_string())?;
        let found = Contents::of(recovery.survey().scan(Position::START)).map_err(|e| e.to_string())?;
        let accepted = found.groups.last().map_or(Position::START, |group| group[0].0.end());
        let end = recovery.survey().end().map_err(|error| error.to_string())?;
        model.check(found)?;
        if let Some(lost) = end.lost {
            return Err(lost.to_string());
        }

        let count = random.u64(..100) >> random.u32(..4);
        match random.u8(..6) {
            0 => store.disk.kill_after(count),
            1 => store.disk.fail_write_after(count / 2),
            2 => store.disk.fail_sync_after(count / 2),
            _ => store.disk.lose_power_after(count, Loss::Random),
        }
        let journal = recovery.finish();
        if let Ok(journal) = &journal {
            model.groups.retain(|group| group[0].0.start() < accepted);
            model.promised = accepted;
            match work(&store, journal, &mut model, &mut random) {
                Ok(()) | Err(Error::Failed { .. } | Error::Io { .. }) => {}
                Err(error) => return Err(error.to_string()),
            }
        }
        if random.bool() {
            store.disk.kill()
        } else {
            store.disk.lose_power(Loss::Random)
        }
        drop(journal);
        store.disk.clear_faults();
        store.disk.power_on();
    }
    Ok(())
}

#[test]
fn what_was_synced_survives_any_crash_and_nothing_passes_for_damage() {
    let seeds = std::env::var("JOURNAL_SEEDS").map_or(500, |count| count.parse().unwrap());
    for seed in 0..seeds {
        run(seed, |_| {}).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
    }
}

#[test]
fn these_runs_notice_a_missing_file_sync_or_directory_sync() {
    assert!((0..50).any(|seed| run(seed, |store| store.disk.skip_file_syncs(true)).is_err()));
    assert!((0..50).any(|seed| run(seed, |store| store.disk.skip_dir_syncs(true)).is_err()));
}
