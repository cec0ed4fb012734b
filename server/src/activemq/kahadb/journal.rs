//! The batches and records of `db-N.log`, and the way around those that are damaged.

use std::fmt;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::folder::file_name;
use super::window::Window;

const BATCH_MARK: &[u8; 16] = b"\0\0\0\x1c\x02WRITE BATCH";
const END_MARK: &[u8; 5] = b"-qMa4";
const BATCH_HEADER_BYTES: usize = 28;
const RECORD_HEADER_BYTES: usize = 5;
/// A larger batch counts as damage.
const BATCH_BYTES_MAX: usize = 1 << 30;
const SEARCH_BYTES: usize = 64 << 10;
/// How many times over a file may be read for batches that turn out bad.
const REREADS_MAX: u64 = 32;

/// Where a record starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub(super) file: u32,
    pub(super) offset: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} at offset {}", file_name(self.file), self.offset)
    }
}

/// Bytes of one file that hold no usable record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub(super) at: Location,
    pub(super) end: u32,
    /// It looks like a write that a crash cut short.
    pub(super) is_unfinished: bool,
}

/// What a file holds besides records.
#[derive(Debug, Default)]
pub(super) struct Scan {
    pub(super) gaps: Vec<Gap>,
    /// Where its data ends.
    pub(super) end: u32,
}

/// What to do with a record: its location and its content. `Continue(false)` marks it as damaged.
pub(super) type Visit<'a> = dyn FnMut(Location, &[u8]) -> ControlFlow<(), bool> + 'a;

/// Hands every record of the sound batches to `visit`.
pub(super) fn scan(directory: &Path, file: u32, visit: &mut Visit) -> io::Result<Scan> {
    let window = Window::open(&directory.join(file_name(file)))?;
    if i32::try_from(window.length()).is_err() {
        return Err(io::Error::other("it is longer than 2 GiB, which no journal file of ActiveMQ's is"));
    }
    let length = window.length();
    let mut scanner = Scanner { window, budget: length * REREADS_MAX, has_checksums: false };
    let (mut scan, mut offset) = (Scan::default(), 0);
    while offset < length && scanner.window.at_most(offset, END_MARK.len())? != END_MARK {
        let at = Location { file, offset: offset as u32 };
        let Some(header) = scanner.sound(offset)? else {
            let next = scanner.next_batch(offset)?;
            let (end, is_unfinished) = match next {
                Some(next) => (next, false),
                None => scanner.remains(offset)?,
            };
            scan.gaps.extend((end > offset).then_some(Gap { at, end: end as u32, is_unfinished }));
            offset = end;
            if next.is_none() { break } else { continue }
        };
        scanner.has_checksums = header.checksum != 0;
        offset += BATCH_HEADER_BYTES as u64;
        let mut rest = scanner.window.exactly(offset, header.size)?;
        while let Some((record, after)) = split_record(rest) {
            let at = Location { file, offset: offset as u32 };
            offset += (rest.len() - after.len()) as u64;
            rest = after;
            match visit(at, record) {
                ControlFlow::Break(()) => return Ok(Scan::default()),
                ControlFlow::Continue(true) => {}
                ControlFlow::Continue(false) => {
                    scan.gaps.push(Gap { at, end: offset as u32, is_unfinished: false })
                }
            }
        }
    }
    scan.end = offset as u32;
    Ok(scan)
}

fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
    let (record, rest) = bytes.split_at_checked(length)?;
    let content = record.get(RECORD_HEADER_BYTES..)?;
    (record[4] == 1).then_some((content, rest))
}

fn is_whole_records(mut bytes: &[u8]) -> bool {
    while let Some((_, rest)) = split_record(bytes) {
        bytes = rest;
    }
    bytes.is_empty()
}

#[derive(Clone, Copy)]
struct Header {
    size: usize,
    checksum: u64,
}

struct Scanner {
    window: Window,
    budget: u64,
    /// Whether the last sound batch had one.
    has_checksums: bool,
}

impl Scanner {
    /// The header at `offset` if the batch consists of whole records, and whether the batch is sound.
    fn batch(&mut self, offset: u64) -> io::Result<Option<(Header, bool)>> {
        let bytes = self.window.at_most(offset, BATCH_HEADER_BYTES)?;
        let has_mark = bytes.starts_with(BATCH_MARK);
        let fields = bytes.get(BATCH_MARK.len()..).and_then(|fields| {
            let (size, checksum) = fields.split_first_chunk()?;
            Some((u32::from_be_bytes(*size) as usize, u64::from_be_bytes(*checksum.first_chunk()?)))
        });
        let Some((size, checksum)) = fields else { return Ok(None) };
        let start = offset + BATCH_HEADER_BYTES as u64;
        let cost = size as u64;
        if size == 0 || size > BATCH_BYTES_MAX || start + cost > self.window.length() || cost > self.budget {
            return Ok(None);
        }
        self.budget -= cost;
        // A damaged size is caught on the records' headers, before that many bytes are in memory.
        if size > SEARCH_BYTES && !self.lengths_add_up(start, start + cost)? {
            return Ok(None);
        }
        let records = self.window.exactly(start, size)?;
        if !is_whole_records(records) {
            return Ok(None);
        }
        let is_sound = has_mark && (checksum == 0 || checksum == u64::from(adler2::adler32_slice(records)));
        Ok(Some((Header { size, checksum }, is_sound)))
    }

    fn lengths_add_up(&mut self, mut offset: u64, end: u64) -> io::Result<bool> {
        while offset < end {
            let &[a, b, c, d, 1] = self.window.at_most(offset, RECORD_HEADER_BYTES)? else { break };
            offset += u64::from(u32::from_be_bytes([a, b, c, d])).max(1);
        }
        Ok(offset == end)
    }

    fn sound(&mut self, offset: u64) -> io::Result<Option<Header>> {
        Ok(self.batch(offset)?.and_then(|(header, is_sound)| is_sound.then_some(header)))
    }

    /// The first sound batch after the bad one at `bad`.
    fn next_batch(&mut self, bad: u64) -> io::Result<Option<u64>> {
        // A body may hold what looks like a batch, so the search starts behind the bad one if its size holds.
        let skip = self.batch(bad)?.map_or(1, |(header, _)| BATCH_HEADER_BYTES + header.size);
        let mut offset = bad + skip as u64;
        while offset < self.window.length() {
            let Some(found) = memmem::find(self.window.at_most(offset, SEARCH_BYTES)?, BATCH_MARK) else {
                offset += (SEARCH_BYTES - BATCH_MARK.len()) as u64;
                continue;
            };
            offset += found as u64;
            if self.sound(offset)?.is_some_and(|header| header.checksum != 0 || !self.has_checksums) {
                return Ok(Some(offset));
            }
            offset += 1;
        }
        Ok(None)
    }

    /// Where the bytes from `start` on turn to zeros for good, and whether they look like an unfinished write.
    fn remains(&mut self, start: u64) -> io::Result<(u64, bool)> {
        let mut limit = self.window.length();
        // Preallocation puts a mark in the last bytes of a sparse file.
        let last = limit.saturating_sub(END_MARK.len() as u64).max(start);
        let ends_in_mark = self.window.at_most(last, END_MARK.len())? == END_MARK;
        if ends_in_mark {
            limit = last;
        }
        let (mut offset, mut end) = (start, start);
        while offset < limit {
            let bytes = self.window.at_most(offset, SEARCH_BYTES.min((limit - offset) as usize))?;
            if let Some(last) = bytes.iter().rposition(|&byte| byte != 0) {
                end = offset + last as u64 + 1;
            }
            offset += bytes.len() as u64;
        }
        // The mark is written with the batch, so a batch that it follows was once whole.
        let before = end.saturating_sub(END_MARK.len() as u64);
        let was_whole =
            (ends_in_mark && end == limit) || self.window.at_most(before, END_MARK.len())? == END_MARK;
        let head = self.window.at_most(start, BATCH_MARK.len().min((end - start) as usize))?;
        Ok((end, !was_whole && BATCH_MARK.starts_with(head)))
    }
}

/// Fetches records that a scan has found.
#[derive(Debug)]
pub(super) struct Reader {
    directory: PathBuf,
    /// The last one used comes first.
    open: Vec<(u32, Window)>,
}

impl Reader {
    const OPEN_FILES_MAX: usize = 8;

    pub(super) fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), open: Vec::new() }
    }

    pub(super) fn record(&mut self, at: Location) -> io::Result<&[u8]> {
        match self.open.iter().position(|(file, _)| *file == at.file) {
            Some(place) => self.open[..=place].rotate_right(1),
            None => {
                self.open.truncate(Self::OPEN_FILES_MAX - 1);
                self.open.insert(0, (at.file, Window::open(&self.directory.join(file_name(at.file)))?));
            }
        }
        let window = &mut self.open[0].1;
        let length =
            window.at_most(at.offset.into(), 4)?.first_chunk().map_or(0, |it| u32::from_be_bytes(*it));
        let record = window.exactly(at.offset.into(), BATCH_BYTES_MAX.min(length as usize))?;
        split_record(record).map(|(content, _)| content).ok_or_else(|| io::Error::other("it has changed"))
    }
}
