//! Decides when writers stop, times them, and shows their progress.
//!
//! A run is a series of rounds, so that a target can be emptied between them and disk use stays bounded.
//! Invariant: the clock runs from a round's first write to its last confirmation, and only then.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::interrupt;
use super::latency::Latencies;

/// The most that one round leaves on disk.
pub(super) const ROUND_BYTES: u64 = 512 << 20;

const BAR_STEPS: u64 = 1000;
const BAR_REFRESH: Duration = Duration::from_millis(100);

/// When a run ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Time(Duration),
    Messages(u64),
}

/// The writes of a run so far.
pub(super) struct Meter {
    limit: Limit,
    bar: ProgressBar,
    pub(super) elapsed: Duration,
    pub(super) latencies: Latencies,
}

impl Meter {
    pub(super) fn new(limit: Limit) -> Self {
        let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}").expect("a valid template");
        // indicatif draws on stderr, and only if that is a terminal.
        let bar = ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { limit, bar, elapsed: Duration::ZERO, latencies: Latencies::new() }
    }

    pub(super) fn messages(&self) -> u64 {
        self.latencies.count()
    }

    pub(super) fn per_second(&self) -> f64 {
        self.messages() as f64 / self.elapsed.as_secs_f64()
    }

    pub(super) fn is_done(&self) -> bool {
        self.share(Duration::ZERO, 0) >= 1.0
    }

    /// Says what is going on between rounds.
    pub(super) fn announce(&self, activity: &'static str) {
        self.bar.set_message(activity);
    }

    /// Times `write`, which makes every write that the round admits and returns their latencies.
    pub(super) fn round(
        &mut self,
        most_messages: u64,
        write: impl FnOnce(&Arc<Round>) -> Result<Latencies>,
    ) -> Result<()> {
        let (time, messages) = match self.limit {
            Limit::Time(time) => (time.saturating_sub(self.elapsed), most_messages),
            Limit::Messages(messages) => (Duration::MAX, most_messages.min(messages - self.messages())),
        };
        let round = Arc::new(Round::new(time, messages));
        let (latencies, elapsed) = thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            if !self.bar.is_hidden() {
                let (meter, round) = (&*self, &round);
                scope.spawn(move || {
                    while ended.recv_timeout(BAR_REFRESH) == Err(mpsc::RecvTimeoutError::Timeout) {
                        meter.show(round);
                    }
                });
            }
            (write(&round), round.elapsed())
        });
        interrupt::check()?;
        let latencies = latencies?;
        let (confirmed, admitted) = (latencies.count(), round.admitted());
        ensure!(confirmed == admitted, "{admitted} writes were begun, but {confirmed} were confirmed");
        self.latencies.merge(&latencies);
        self.elapsed += elapsed;
        Ok(())
    }

    fn share(&self, more_time: Duration, more_messages: u64) -> f64 {
        match self.limit {
            Limit::Time(time) => (self.elapsed + more_time).div_duration_f64(time),
            Limit::Messages(messages) => (self.messages() + more_messages) as f64 / messages as f64,
        }
    }

    fn show(&self, round: &Round) {
        self.bar.set_position((self.share(round.elapsed(), round.admitted()) * BAR_STEPS as f64) as u64);
        self.bar.set_message(format!("{} written", self.messages() + round.admitted()));
    }
}

/// Admits writes until its time or its messages are used up.
pub(super) struct Round {
    time: Duration,
    messages: u64,
    began: OnceLock<Instant>,
    asked: AtomicU64,
}

impl Round {
    fn new(time: Duration, messages: u64) -> Self {
        Self { time, messages, began: OnceLock::new(), asked: AtomicU64::new(0) }
    }

    /// The moment at which one more write begins, or `None` if the round is over.
    pub(super) fn admit(&self) -> Option<Instant> {
        let now = Instant::now();
        let in_time = now.saturating_duration_since(*self.began.get_or_init(|| now)) < self.time;
        let open = in_time && !interrupt::requested();
        (open && self.asked.fetch_add(1, Ordering::Relaxed) < self.messages).then_some(now)
    }

    /// Runs `write` on a thread for each of `writers`, and merges their latencies.
    pub(super) fn on_threads(
        &self,
        writers: usize,
        write: impl Fn(usize) -> Result<Latencies> + Sync,
    ) -> Result<Latencies> {
        // Holds the first writers back until the last exists.
        let all_started = OnceLock::new();
        thread::scope(|scope| {
            let (write, all_started) = (&write, &all_started);
            let start = |writer| {
                let work = move || if *all_started.wait() { write(writer) } else { Ok(Latencies::new()) };
                thread::Builder::new().spawn_scoped(scope, work)
            };
            let threads: Result<Vec<_>, _> = (0..writers).map(start).collect();
            all_started.get_or_init(|| threads.is_ok());
            let mut latencies = Latencies::new();
            for thread in threads.context("cannot start a thread for each writer; lower --writers")? {
                latencies.merge(&thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(latencies)
        })
    }

    pub(super) fn admitted(&self) -> u64 {
        self.asked.load(Ordering::Relaxed).min(self.messages)
    }

    fn elapsed(&self) -> Duration {
        self.began.get().map_or(Duration::ZERO, Instant::elapsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_all(round: &Arc<Round>) -> Result<Latencies> {
        round.on_threads(3, |_| {
            let mut latencies = Latencies::new();
            while let Some(began) = round.admit() {
                latencies.record(began.elapsed());
            }
            Ok(latencies)
        })
    }

    #[test]
    fn rounds_are_bounded_and_add_up_to_the_messages_asked_for() -> Result<()> {
        let mut meter = Meter::new(Limit::Messages(250));
        let mut totals = Vec::new();
        while !meter.is_done() {
            meter.round(100, write_all)?;
            totals.push(meter.messages());
        }
        assert_eq!(totals, [100, 200, 250]);
        Ok(())
    }

    #[test]
    fn the_shortest_run_still_measures_a_write() -> Result<()> {
        let mut meter = Meter::new(Limit::Time(Duration::from_nanos(1)));
        meter.round(u64::MAX, write_all)?;
        assert!(meter.messages() >= 1);
        Ok(())
    }

    #[test]
    fn a_write_that_was_never_confirmed_fails_the_round() {
        let outcome = Meter::new(Limit::Messages(5)).round(5, |round| {
            round.admit();
            Ok(Latencies::new())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "1 writes were begun, but 0 were confirmed");
    }
}
