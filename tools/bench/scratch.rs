//! The folder that a run works in.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use cairn_disk::{Disk, RealDisk};
use tempfile::TempDir;

/// More than any run holds at once: a round's messages, their framing and the spare segments.
const NEEDED_BYTES: u64 = 3 * super::pace::ROUND_BYTES;

/// Runs `work` in a new, empty folder under `parent`, and removes that folder whatever the outcome.
pub(super) fn within<T>(parent: &Path, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let folder = create(parent)?;
    let outcome = work(folder.path())?;
    let path = folder.path().to_owned();
    folder
        .close()
        .with_context(|| format!("cannot remove the scratch folder {path:?}; remove it by hand"))?;
    Ok(outcome)
}

fn create(parent: &Path) -> Result<TempDir> {
    let unusable = || format!("cannot work in {parent:?}; choose a writable folder with --dir");
    let free = RealDisk.free_bytes(parent).with_context(unusable)?;
    // A benchmark that filled the disk would harm a broker that shares it.
    ensure!(
        free >= NEEDED_BYTES,
        "the disk of {parent:?} has {} MiB free and a benchmark may need {} MiB; choose another with --dir",
        free >> 20,
        NEEDED_BYTES >> 20
    );
    tempfile::Builder::new().prefix("cairnmq-bench-").tempdir_in(parent).with_context(unusable)
}
