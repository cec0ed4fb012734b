//! `bench journal`: confirmed appends, a thread for each writer.
//!
//! Full segments are retired beside the writers, as a broker's cleanup does when consumers keep up.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cairn_disk::RealDisk;
use cairn_journal::{Disposal, Journal, Position, Recovery, Tag};
use clap::Args;

use super::disk_rate::synced_writes_per_second;
use super::latency::Latencies;
use super::load::{Load, Pipeline, Place, noise};
use super::pace::{Meter, Round};
use super::report::Report;
use super::scratch;

const RECORD: Tag = Tag::new(1, 0);
/// What the journal may store beside a payload.
const OVERHEAD_BYTES: usize = 64;
const RETIRE_INTERVAL: Duration = Duration::from_millis(10);
/// Large enough for a sync's fixed cost not to matter.
const BULK_WRITE_BYTES: usize = 1 << 20;
const DISK_PROBE: Duration = Duration::from_millis(300);

#[derive(Args, Debug)]
pub(super) struct Options {
    #[command(flatten)]
    load: Load,

    #[command(flatten)]
    pipeline: Pipeline,

    #[command(flatten)]
    place: Place,
}

pub(super) fn run(options: &Options) -> Result<Report> {
    let Options { load, pipeline, place } = options;
    let depth = pipeline.depth(load)?;
    let mut report = Report::new("journal");
    load.describe(&mut report);
    pipeline.describe(&mut report);
    place.describe(&mut report);
    scratch::within(&place.dir, |folder| {
        let mut meter = Meter::new(load.limit());
        meter.announce("measuring the disk");
        let disk_before = synced_writes_per_second(folder, load.message_size, DISK_PROBE)?;
        let syncs = measure_journal(folder, options, depth, &mut meter)?;
        report.add_writes(&meter, load.message_size);
        report.add("syncs", "Syncs", syncs);
        report.add("disk_synced_writes_per_second", "Disk: synced writes per second", disk_before);
        meter.announce("measuring the disk");
        measure_disk_again(folder, load.message_size, &mut report)
    })?;
    Ok(report)
}

/// Returns how often the journal synced meanwhile.
fn measure_journal(folder: &Path, options: &Options, depth: usize, meter: &mut Meter) -> Result<u64> {
    let load = &options.load;
    let mut settings = cairn_journal::Options::default();
    settings.sync = options.place.sync();
    let journal = Arc::new(Recovery::begin(Arc::new(RealDisk), folder, settings)?.finish()?);
    let maintenance = journal.maintain_in_background()?;
    let payload = noise(load.message_size);

    while !meter.is_done() {
        while_retiring(&journal, || {
            meter.round(load.messages_per_round(OVERHEAD_BYTES), |round| {
                round.on_threads(load.writers(), |_| append(&journal, round, &payload, depth))
            })
        })?;
    }
    let syncs = journal.counters().syncs;
    drop(maintenance);
    // Also leaves the disk with nothing to write back while it is measured itself.
    journal.close()?;
    Ok(syncs)
}

fn append(journal: &Journal, round: &Round, payload: &[u8], depth: usize) -> Result<Latencies> {
    let mut latencies = Latencies::new();
    let mut in_flight = Vec::new();
    loop {
        let mut end = Position::START;
        while in_flight.len() < depth
            && let Some(began) = round.admit()
        {
            end = journal.append(RECORD, payload)?.end();
            in_flight.push(began);
        }
        if in_flight.is_empty() {
            return Ok(latencies);
        }
        journal.commit(end)?;
        let confirmed = Instant::now();
        in_flight.drain(..).for_each(|began| latencies.record(confirmed - began));
    }
}

/// Retires segments as they fill, and has retired all but the head when it returns.
fn while_retiring(journal: &Journal, work: impl FnOnce() -> Result<()>) -> Result<()> {
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let retirer = scope.spawn(move || {
            while ended.recv_timeout(RETIRE_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                retire_sealed(journal)?;
            }
            retire_sealed(journal)
        });
        let outcome = work();
        drop(running);
        outcome.and(retirer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn retire_sealed(journal: &Journal) -> Result<()> {
    let head = journal.committed().segment;
    for segment in journal.segments().iter().filter(|segment| segment.number < head) {
        journal.retire(segment.number, Disposal::Reuse)?;
    }
    Ok(())
}

/// A disk that slows down under load would flatter the journal if it were measured only now.
fn measure_disk_again(folder: &Path, message_size: usize, report: &mut Report) -> Result<()> {
    let writes = synced_writes_per_second(folder, message_size, DISK_PROBE)?;
    let bulk_writes = synced_writes_per_second(folder, BULK_WRITE_BYTES, DISK_PROBE)?;
    report.add("disk_synced_writes_per_second_after", "Disk: the same, after the run", writes);
    report.add_bandwidth(
        "disk_synced_mib_per_second",
        "Disk: synced MiB per second, 1 MiB each",
        bulk_writes * BULK_WRITE_BYTES as f64,
    );
    Ok(())
}
