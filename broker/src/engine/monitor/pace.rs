//! Keeps work that grows with the broker to a small share of the time, however often it is asked for.

use std::time::{Duration, Instant};

/// One part in so many.
const SHARE: u32 = 200;

pub(super) struct Pace {
    /// The most time that can be saved up.
    burst: Duration,
    /// What has been used of that, as of `since`.
    spent: Duration,
    since: Instant,
}

impl Pace {
    pub(super) fn new(burst: Duration) -> Self {
        Self { burst, spent: Duration::ZERO, since: Instant::now() }
    }

    /// Does the work, unless earlier work has used up the time.
    pub(super) fn spend<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        let began = Instant::now();
        self.allows(began).then(|| {
            let outcome = work();
            self.spent += began.elapsed();
            outcome
        })
    }

    fn allows(&mut self, now: Instant) -> bool {
        self.spent = self.spent.saturating_sub(now.duration_since(self.since) / SHARE);
        self.since = now;
        self.spent < self.burst
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_work_is_followed_by_a_longer_rest() {
        let mut pace = Pace::new(Duration::from_millis(10));
        let began = pace.since;
        pace.spent = Duration::from_millis(30);
        assert!(!pace.allows(began + Duration::from_millis(3_900)));
        assert!(pace.allows(began + Duration::from_millis(4_100)));
    }
}
