//! The index under a queue's pattern: append at the end, read in order, delete from the front.

use std::hint::black_box;
use std::ops::ControlFlow;

use cairn_disk::RealDisk;
use cairn_index::{Index, Options};
use criterion::{BatchSize, Criterion, Throughput};
use tempfile::TempDir;

const ENTRIES: u64 = 100_000;
const VALUE: [u8; 32] = [7; 32];
/// About a tenth of what the entries take.
const SMALL_CACHE_PAGES: usize = 110;

struct Scratch {
    index: Index,
    _folder: TempDir,
}

impl Scratch {
    fn empty(options: Options) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let index = Index::create(&RealDisk, &folder.path().join("index"), options).unwrap();
        Self { index, _folder: folder }
    }

    fn filled(options: Options) -> Self {
        let mut scratch = Self::empty(options);
        scratch.append();
        scratch
    }

    fn append(&mut self) {
        for number in 0..ENTRIES {
            self.index.put(&number.to_be_bytes(), &VALUE).unwrap();
        }
        self.index.checkpoint(&[]).unwrap();
    }

    fn read(&mut self) {
        let mut entries = 0;
        let visit = |key: &[u8], value: &[u8]| {
            black_box((key, value));
            entries += 1;
            ControlFlow::Continue(())
        };
        self.index.scan(.., visit).unwrap();
        assert_eq!(entries, ENTRIES);
    }

    fn delete_one_by_one(&mut self) {
        for number in 0..ENTRIES {
            self.index.delete(&number.to_be_bytes()).unwrap();
        }
        self.index.checkpoint(&[]).unwrap();
    }

    fn delete_by_hundreds(&mut self) {
        for end in (100..=ENTRIES).step_by(100) {
            self.index.delete_range(..&end.to_be_bytes()[..]).unwrap();
        }
        self.index.checkpoint(&[]).unwrap();
    }
}

/// Each iteration covers every entry, and ends with a checkpoint if it changed any.
fn queue_pattern(criterion: &mut Criterion, name: &str, options: Options) {
    let (empty, filled) = (|| Scratch::empty(options), || Scratch::filled(options));
    let mut group = criterion.benchmark_group(format!("index/{name}"));
    group.throughput(Throughput::Elements(ENTRIES)).sample_size(20);
    group.bench_function("append at the end", |bencher| {
        bencher.iter_batched_ref(empty, Scratch::append, BatchSize::PerIteration);
    });
    group.bench_function("read in order", |bencher| {
        let mut scratch = filled();
        bencher.iter(|| scratch.read());
    });
    group.bench_function("delete from the front, one by one", |bencher| {
        bencher.iter_batched_ref(filled, Scratch::delete_one_by_one, BatchSize::PerIteration);
    });
    group.bench_function("delete from the front, by hundreds", |bencher| {
        bencher.iter_batched_ref(filled, Scratch::delete_by_hundreds, BatchSize::PerIteration);
    });
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    queue_pattern(&mut criterion, "default cache", Options::default());
    queue_pattern(&mut criterion, "small cache", Options::default().with_cache_size(SMALL_CACHE_PAGES));
    criterion.final_summary();
}
