//! Applies a connection's time limits. Traffic only sets a flag; the clock is read at ticks, seconds apart.

use std::time::Duration;

use tokio::time::Instant;

use super::{End, Liveness};

/// Keeps a client from making the server spin.
const SHORTEST_TICK: Duration = Duration::from_millis(20);
/// Also how long spare buffer space is kept.
const LONGEST_TICK: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Watchdog {
    limits: Liveness,
    since: Instant,
    /// When the client was last known to be there, counted from `since`.
    heard_at: Duration,
    /// Whether the client has shown that it is there since the last tick.
    pub(super) heard: bool,
    /// Whether anything was written since the last tick.
    pub(super) wrote: bool,
}

impl Watchdog {
    pub(super) fn new(limits: Liveness, now: Instant) -> Self {
        Self { limits, since: now, heard_at: limits.grace, heard: false, wrote: false }
    }

    pub(super) fn limits(&self) -> Liveness {
        self.limits
    }

    pub(super) fn period(&self) -> Duration {
        let Liveness { handshake, linger, silence, keep_alive, .. } = self.limits;
        let periods = [handshake, linger, silence.map(|silence| silence / 3), keep_alive];
        periods.into_iter().flatten().fold(LONGEST_TICK, Duration::min).max(SHORTEST_TICK)
    }

    /// Ends the connection if a limit has passed, and otherwise says whether a keep-alive is due.
    pub(super) fn tick(&mut self, now: Instant) -> Result<bool, End> {
        let elapsed = now.duration_since(self.since);
        if std::mem::take(&mut self.heard) {
            self.heard_at = self.heard_at.max(elapsed);
        }
        if let Some(limit) = self.limits.handshake.filter(|limit| elapsed >= *limit) {
            return Err(End::Fault(format!("it did not finish its handshake within {limit:?}")));
        }
        if self.limits.linger.is_some_and(|limit| elapsed >= limit) {
            return Err(End::Quietly);
        }
        if let Some(limit) =
            self.limits.silence.filter(|limit| elapsed.saturating_sub(self.heard_at) >= *limit)
        {
            return Err(End::Fault(format!("nothing was heard from it for {limit:?}")));
        }
        Ok(!std::mem::take(&mut self.wrote) && self.limits.keep_alive.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn silence_counts_from_the_end_of_the_grace_and_then_from_the_last_byte() {
        let start = Instant::now();
        let limits = Liveness { silence: Some(30 * SECOND), grace: 10 * SECOND, ..Liveness::default() };
        let mut watchdog = Watchdog::new(limits, start);
        assert_eq!(watchdog.tick(start + 39 * SECOND), Ok(false));
        watchdog.heard = true;
        assert_eq!(watchdog.tick(start + 40 * SECOND), Ok(false));
        assert_eq!(watchdog.tick(start + 69 * SECOND), Ok(false));
        assert!(matches!(watchdog.tick(start + 70 * SECOND), Err(End::Fault(_))));
    }

    #[test]
    fn trickling_bytes_does_not_extend_the_handshake() {
        let start = Instant::now();
        let mut watchdog = Watchdog::new(Liveness { handshake: Some(SECOND), ..Liveness::default() }, start);
        watchdog.heard = true;
        assert!(matches!(watchdog.tick(start + SECOND), Err(End::Fault(_))));
    }

    #[test]
    fn a_keep_alive_is_due_only_after_a_tick_with_no_write() {
        let start = Instant::now();
        let mut watchdog = Watchdog::new(Liveness { keep_alive: Some(SECOND), ..Liveness::default() }, start);
        watchdog.wrote = true;
        assert_eq!(watchdog.tick(start + SECOND), Ok(false));
        assert_eq!(watchdog.tick(start + 2 * SECOND), Ok(true));
    }
}
