//! How long operations took.

use std::time::Duration;

use hdrhistogram::Histogram;

/// The durations of operations, to three significant digits.
pub(super) struct Latencies(Histogram<u64>);

impl Latencies {
    pub(super) fn new() -> Self {
        Self(Histogram::new(3).expect("three significant digits are supported"))
    }

    pub(super) fn record(&mut self, latency: Duration) {
        let nanoseconds = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
        // The histogram grows as needed, and refuses only a duration of centuries.
        if self.0.record(nanoseconds).is_err() {
            self.0.saturating_record(nanoseconds);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("a histogram that grows has room for another");
    }

    pub(super) fn count(&self) -> u64 {
        self.0.len()
    }

    pub(super) fn microseconds_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_cover_every_writer() {
        let (mut quick, mut slow) = (Latencies::new(), Latencies::new());
        (0..995).for_each(|_| quick.record(Duration::from_micros(2)));
        (0..5).for_each(|_| slow.record(Duration::from_secs(4)));
        quick.merge(&slow);

        assert_eq!(quick.count(), 1000);
        assert_eq!(quick.microseconds_at(0.99), 2.0);
        assert!((quick.microseconds_at(0.999) / 4e6 - 1.0).abs() < 0.001);
    }
}
