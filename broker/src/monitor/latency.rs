//! A histogram of how long commits take.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const BOUNDS_MICROS: [u64; 16] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000,
];

/// How long something took, each time since the start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latencies {
    /// How often it happened.
    pub count: u64,
    /// The sum of its times.
    pub total: Duration,
    /// Rising bounds, each with how often it took no longer than that.
    pub within: Vec<(Duration, u64)>,
}

#[derive(Default)]
pub(crate) struct LatencyCounter {
    /// The last is for those beyond every bound.
    buckets: [AtomicU64; BOUNDS_MICROS.len() + 1],
    total_nanos: AtomicU64,
}

impl LatencyCounter {
    pub(crate) fn record(&self, took: Duration) {
        let bucket = BOUNDS_MICROS.partition_point(|&bound| Duration::from_micros(bound) < took);
        self.buckets[bucket].fetch_add(1, Relaxed);
        self.total_nanos.fetch_add(took.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn read(&self) -> Latencies {
        let mut latencies =
            Latencies { total: Duration::from_nanos(self.total_nanos.load(Relaxed)), ..Latencies::default() };
        for (index, bucket) in self.buckets.iter().enumerate() {
            latencies.count += bucket.load(Relaxed);
            let bound = BOUNDS_MICROS.get(index).copied().map(Duration::from_micros);
            latencies.within.extend(bound.map(|bound| (bound, latencies.count)));
        }
        latencies
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_counts_all_that_took_no_longer() {
        let counter = LatencyCounter::default();
        [100, 101, 250, 60_000_000].map(Duration::from_micros).into_iter().for_each(|it| counter.record(it));
        let Latencies { count, total, within } = counter.read();
        assert_eq!((count, total.as_micros()), (4, 60_000_451));
        assert_eq!([within[0].1, within[1].1, within[15].1], [1, 3, 3]);
    }
}
