//! Has the kernel fetch a journal's files shortly before a command reads them, so that the disk and the
//! command work at the same time. It is only advice, so every failure is ignored.

use std::fs::{self, File};
use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use rustix::fs::{Advice, fadvise};

const LEAD_BYTES: u64 = 48 << 20;
/// The kernel cuts longer advice short.
const STEP_BYTES: u64 = 1 << 20;

pub(crate) struct ReadAhead(SyncSender<f64>);

impl ReadAhead {
    pub(crate) fn start(directory: &Path) -> Self {
        let (sender, shares) = sync_channel(1);
        let directory = directory.to_owned();
        drop(std::thread::Builder::new().spawn(move || follow(&directory, &shares)));
        Self(sender)
    }

    /// The command has read `done` bytes of `all`.
    pub(crate) fn reached(&self, done: u64, all: u64) {
        let _ = self.0.try_send(done as f64 / all.max(1) as f64);
    }
}

fn follow(directory: &Path, shares: &Receiver<f64>) -> Option<()> {
    let entries = fs::read_dir(directory).ok()?.flatten();
    let segments = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"segment-"));
    let mut files: Vec<_> = segments.filter_map(|it| Some((it.path(), it.metadata().ok()?.len()))).collect();
    files.sort();
    let all: u64 = files.iter().map(|(_, size)| size).sum();
    let (mut advised, mut read) = (0, 0);
    for (path, size) in files.into_iter().filter(|(_, size)| *size > 0) {
        let Ok(file) = File::open(path) else { continue };
        for offset in (0..size).step_by(STEP_BYTES as usize) {
            while advised > read + LEAD_BYTES {
                read = (shares.recv().ok()? * all as f64) as u64;
            }
            fadvise(&file, offset, NonZero::new(STEP_BYTES), Advice::WillNeed).ok()?;
            advised += STEP_BYTES.min(size - offset);
        }
    }
    Some(())
}
