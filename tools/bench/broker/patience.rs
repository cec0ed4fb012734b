//! How long a run waits for a broker.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::bench::interrupt;

/// How long a broker may confirm or deliver nothing before the run fails.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// The same after Ctrl-C, and for saying goodbye.
pub(super) const SHORT_PATIENCE: Duration = Duration::from_secs(3);
/// How long an emptied queue or session is watched for a message too many.
pub(super) const AFTERMATH: Duration = Duration::from_millis(250);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `work`, and gives up once `progress` stands still for too long.
pub(super) async fn watched<T>(progress: &AtomicU64, work: impl Future<Output = Result<T>>) -> Result<T> {
    let watch = async {
        let (mut seen, mut since) = (progress.load(Ordering::Relaxed), Instant::now());
        loop {
            sleep(WATCH_INTERVAL).await;
            let now = progress.load(Ordering::Relaxed);
            if now != seen {
                (seen, since) = (now, Instant::now());
            }
            let patience = if interrupt::requested() { SHORT_PATIENCE } else { PATIENCE };
            ensure!(
                since.elapsed() < patience,
                "the broker did nothing for {} s; see its log, and whether it is out of space",
                patience.as_secs()
            );
        }
    };
    tokio::select! {
        outcome = work => outcome,
        stuck = watch => stuck,
    }
}
