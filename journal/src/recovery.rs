//! Opens a journal for writing.
//!
//! Invariant: nothing changes before [`Recovery::finish`]. After it, all that was accepted is synced, and
//! nothing that was trimmed can verify again.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cairn_disk::{Access, Disk, File, Lock};

use crate::error::{Context, is_full};
use crate::format::directory::{Directory, LOCK, META, TRIMMED, TRIMMED_OLD};
use crate::format::frame::FRAME_BYTES;
use crate::format::header::MAX_SEGMENT;
use crate::live::Resume;
use crate::{Condition, End, Error, Journal, Options, Position, Result, Survey};

const COPY_BYTES: u64 = 1 << 20;
/// Covers a torn tail until its frames are known to be off the disk.
const FILLER: u8 = 0xFF;
/// Of each of the two side files, unless a segment is smaller.
const TRIMMED_BYTES_MAX: u64 = 1 << 20;

/// A journal that is locked and can be scanned, but has not been changed yet.
#[derive(Debug)]
pub struct Recovery {
    survey: Survey,
    options: Options,
    locks: Vec<Box<dyn Lock>>,
}

impl Recovery {
    /// Takes the lock and reads the headers. It creates `dir` and the lock's file if need be, and changes
    /// nothing else.
    pub fn begin(disk: Arc<dyn Disk>, dir: &Path, options: Options) -> Result<Self> {
        options.validate()?;
        disk.create_dir(dir).context("create", dir)?;
        let directory = Directory { disk: disk.clone(), path: dir.to_owned() };
        let mut locks = vec![lock(&directory, LOCK)?];
        // Someone who deletes the lock's file must not let a second writer in.
        if directory.open_existing(&directory.join(META), Access::Read)?.is_some() {
            locks.push(lock(&directory, META)?);
        }
        Ok(Self { survey: Survey::open(disk, dir, options.store_id)?, options, locks })
    }

    /// The segments, and scans of them.
    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    /// See [`Survey::assume_synced`].
    pub fn assume_synced(&mut self, position: Position) {
        self.survey.assume_synced(position);
    }

    /// Trims the torn tail, syncs the rest, and returns the writable journal.
    ///
    /// Whether damage stops a start is for the caller to decide before this call, from its scans and
    /// [`End::lost`]. Damaged bytes are left as they are, and later scans report them again.
    pub fn finish(mut self) -> Result<Journal> {
        let dir = &self.survey.dir;
        let end = self.survey.end()?;
        if let Some(damage) = &end.lost {
            tracing::warn!("{damage}. The journal goes on behind it");
        }
        // After kill -9, the names that were listed may not have reached the disk yet.
        dir.sync()?;
        let newest = self.survey.segments().last().filter(|info| {
            matches!(info.condition, Condition::Sound | Condition::DamagedHeader)
                && u64::from(end.position.offset) <= info.file_bytes
        });
        let resume = match newest {
            Some(info) => {
                self.settle_tail(&info.file, info.file_bytes, &end)?;
                Resume::At(end.position)
            }
            None if self.survey.segments().is_empty() => Resume::After(Position {
                segment: self.options.first_segment.clamp(1, MAX_SEGMENT - 1) - 1,
                offset: 0,
            }),
            None => Resume::After(end.position),
        };
        if self.locks.len() == 1 {
            match lock(dir, META) {
                Err(Error::Io { cause, .. }) if is_full(&cause) => {}
                result => self.locks.push(result?),
            }
        }
        Journal::resume(&self.survey, self.options, self.locks, resume)
    }

    fn settle_tail(&self, path: &Path, size: u64, end: &End) -> Result<()> {
        let file = self.survey.dir.disk.open(path, Access::Write).context("open", path)?;
        let at = u64::from(end.position.offset);
        if end.torn_bytes > 0 {
            let kept = match self.keep_trimmed(&*file, end) {
                Ok(()) => format!("A copy is in {TRIMMED}"),
                Err(error) => format!("No copy could be kept: {error}"),
            };
            tracing::warn!(
                "trimmed a torn tail of {} bytes, which were never synced, from {} at offset {at}. {kept}",
                end.torn_bytes,
                path.display(),
            );
        }
        // After a failed sync the kernel may show pages that it will never write, unless they are
        // written again.
        let mut buffer = Vec::new();
        for piece in pieces(end.synced.into()..at) {
            buffer.resize((piece.end - piece.start) as usize, 0);
            let read = file.read_at(&mut buffer, piece.start).context("read", path)?;
            file.write_at(&buffer[..read], piece.start).context("write", path)?;
        }
        // The frame at the end may be a seal whose successor never began.
        let mut tail = at..(at + end.torn_bytes.max(FRAME_BYTES as u64)).min(size);
        if end.torn_bytes > 0 {
            // Zeros whose sync failed would show the next start a clean end, with the frames still on
            // the disk. Filler shows it how much to erase again.
            tail.end = end_of_filler(&*file, tail.end);
            fill(&*file, path, tail.clone(), FILLER)?;
        }
        fill(&*file, path, tail, 0)
    }

    /// Appends a line of text and the torn bytes to the side file, which replaces the older one when full.
    fn keep_trimmed(&self, segment: &dyn File, end: &End) -> std::io::Result<()> {
        let dir = &self.survey.dir;
        let cap = TRIMMED_BYTES_MAX.min(self.options.segment_bytes);
        let kept = end.torn_bytes.min(cap - 128);
        let mut entry = format!("\n{} torn={} kept={kept}\n", end.position, end.torn_bytes).into_bytes();
        let line = entry.len();
        entry.resize(line + kept as usize, 0);
        segment.read_at(&mut entry[line..], end.position.offset.into())?;

        let path = dir.join(TRIMMED);
        let mut file = dir.disk.open(&path, Access::Create)?;
        if file.size()? + entry.len() as u64 > cap {
            dir.disk.rename(&path, &dir.join(TRIMMED_OLD))?;
            file = dir.disk.open(&path, Access::Create)?;
        }
        file.write_at(&entry, file.size()?)?;
        file.sync()?;
        dir.disk.sync_dir(&dir.path)
    }
}

fn lock(dir: &Directory, name: &str) -> Result<Box<dyn Lock>> {
    let path = dir.join(name);
    dir.disk.try_lock(&path).context("lock", &path)?.ok_or_else(|| Error::Locked { dir: dir.path.clone() })
}

/// Overwrites a range with one byte, and syncs the file.
fn fill(file: &dyn File, path: &Path, range: Range<u64>, byte: u8) -> Result<()> {
    let mut buffer = Vec::new();
    for piece in pieces(range) {
        buffer.resize((piece.end - piece.start) as usize, byte);
        file.write_at(&buffer, piece.start).context("write", path)?;
    }
    file.sync().context("sync", path)
}

fn end_of_filler(file: &dyn File, mut offset: u64) -> u64 {
    let mut block = [0; 4096];
    loop {
        // What an earlier start has just written can be read.
        let read = file.read_at(&mut block, offset).unwrap_or(0);
        let run = block[..read].iter().take_while(|&&byte| byte == FILLER).count();
        offset += run as u64;
        if run < block.len() {
            return offset;
        }
    }
}

fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(COPY_BYTES as usize).map(move |start| start..(start + COPY_BYTES).min(range.end))
}
