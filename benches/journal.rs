//! Appends to a journal on the disk that holds `target/`.

use std::sync::Arc;

use cairn_disk::RealDisk;
use cairn_journal::{Disposal, Options, Position, Recovery, SyncStrategy, Tag};
use criterion::{BenchmarkId, Criterion, Throughput};

const RECORD: Tag = Tag::new(1, 0);
const PAYLOAD_BYTES: usize = 1024;

/// Each iteration appends a batch and commits it. Full segments are reused, as in a broker that keeps up.
fn append(criterion: &mut Criterion, name: &str, sync: SyncStrategy) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut options = Options::default();
    options.sync = sync;
    let recovery = Recovery::begin(Arc::new(RealDisk), folder.path(), options).unwrap();
    let journal = Arc::new(recovery.finish().unwrap());
    let _maintenance = journal.maintain_in_background().unwrap();
    let mut payload = [0; PAYLOAD_BYTES];
    fastrand::fill(&mut payload);
    let mut oldest = journal.end().segment;

    let mut group = criterion.benchmark_group(format!("journal/append 1 KiB, sync {name}"));
    for batch in [1, 64, 1024] {
        group.throughput(Throughput::Elements(batch));
        group.bench_function(BenchmarkId::new("per commit", batch), |bencher| {
            bencher.iter(|| {
                let mut end = Position::START;
                for _ in 0..batch {
                    end = journal.append(RECORD, &payload).unwrap().end();
                }
                journal.commit(end).unwrap();
                while oldest < end.segment {
                    assert!(journal.retire(oldest, Disposal::Reuse).unwrap());
                    oldest += 1;
                }
            });
        });
    }
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    append(&mut criterion, "always", SyncStrategy::Always);
    append(&mut criterion, "never", SyncStrategy::Never);
    criterion.final_summary();
}
