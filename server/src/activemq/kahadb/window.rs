//! Reads a file at any offset, through a buffer that suits reading forwards.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

const READ_AHEAD_BYTES: usize = 256 << 10;
/// A longer jump is not taken for reading forwards.
const NEAR_BYTES: u64 = 16 << 10;

#[derive(Debug)]
pub(super) struct Window {
    file: File,
    length: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for ever.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        Ok(Self { file: File::open(path)?, length: metadata.len(), start: 0, bytes: Vec::new() })
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// `count` bytes, or fewer at the end of the file.
    pub(super) fn at_most(&mut self, offset: u64, count: usize) -> io::Result<&[u8]> {
        let left = usize::try_from(self.length.saturating_sub(offset)).unwrap_or(usize::MAX);
        let count = count.min(left);
        if count == 0 {
            return Ok(&[]);
        }
        let end = self.start + self.bytes.len() as u64;
        if offset < self.start || offset + count as u64 > end {
            let is_forwards = (self.start..end + NEAR_BYTES).contains(&offset);
            let wanted = if is_forwards { count.max(READ_AHEAD_BYTES) } else { count };
            self.bytes.resize(wanted.min(left), 0);
            self.start = offset;
            self.file.read_exact_at(&mut self.bytes, offset).inspect_err(|_| self.bytes.clear())?;
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..count])
    }

    pub(super) fn exactly(&mut self, offset: u64, count: usize) -> io::Result<&[u8]> {
        if offset.saturating_add(count as u64) > self.length {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the file is too short"));
        }
        self.at_most(offset, count)
    }
}
