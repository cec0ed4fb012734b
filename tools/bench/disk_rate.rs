//! What the disk itself can do: `pwrite` and `fdatasync` over space that is already written, which is
//! the cheapest durable write that a file system offers without direct I/O.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::interrupt;
use super::load::noise;

const FILE_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 4096;

/// Synced writes of `size` bytes per second, one at a time for about `time`, to a new file in `folder`.
pub(super) fn synced_writes_per_second(folder: &Path, size: usize, time: Duration) -> Result<f64> {
    let measure = || -> Result<f64> {
        let file = tempfile::tempfile_in(folder)?;
        let places = (FILE_BYTES / size).max(1);
        fill(&file, places * size, size.next_multiple_of(PAGE_BYTES))?;

        let data = noise(size);
        let began = Instant::now();
        let mut writes = 0;
        while writes == 0 || began.elapsed() < time {
            interrupt::check()?;
            file.write_all_at(&data, (writes % places * size) as u64)?;
            file.sync_data()?;
            writes += 1;
        }
        Ok(writes as f64 / began.elapsed().as_secs_f64())
    };
    measure().with_context(|| format!("cannot measure the disk of {folder:?}"))
}

/// Writes in pieces no larger than the measured ones: the kernel may cache a large write as one unit, and
/// then write all of it back for every small change.
fn fill(file: &File, length: usize, piece_bytes: usize) -> Result<()> {
    let piece = noise(piece_bytes);
    for offset in (0..length).step_by(piece_bytes) {
        file.write_all_at(&piece, offset as u64)?;
    }
    Ok(file.sync_all()?)
}
