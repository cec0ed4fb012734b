//! Reads records by location.
//!
//! Invariant: no payload is handed out before its record has verified at that very location.

use super::Journal;
use super::segments::Handle;
use crate::error::Context;
use crate::{DamageKind, Error, Location, Record, Result, Survey};

/// The most that one window or read covers, unless a single record is larger.
const WINDOW_BYTES_MAX: u32 = 4 << 20;
/// Records further apart than this are fetched separately.
const GAP_BYTES_MAX: u32 = 16 << 10;
/// Below this, copying is cheaper than mapping.
const MAP_BYTES_MIN: usize = 64 << 10;
/// A longer read is checked against the file's size first, since a location may come from a damaged index.
const TRUSTED_BYTES_MAX: usize = 1 << 20;

impl Journal {
    /// Reads and verifies one record, into `buffer`. One that is still buffered is committed first.
    ///
    /// Damage is [`Error::Damaged`], and a retired segment [`Error::NoSegment`].
    pub fn read<'a>(&self, location: Location, buffer: &'a mut Vec<u8>) -> Result<Record<'a>> {
        self.commit(location.end())?;
        self.read_from(&*self.handle(location.segment)?, location, buffer)
    }

    /// Reads many records, and gives `visit` each one's index and outcome, in order. Neighbours in ascending
    /// order are fetched together: through one mapped window in a sealed segment, or one read in the head.
    pub fn read_many(&self, locations: &[Location], mut visit: impl FnMut(usize, Result<Record<'_>>)) {
        let head = self.committed().segment;
        let mut buffer = Vec::new();
        let mut done = 0;
        while done < locations.len() {
            let run = neighbours(&locations[done..]);
            let (first, last) = (run[0], run[run.len() - 1]);
            let length = (last.end().offset - first.offset) as usize;
            let handle = self.commit(last.end()).and_then(|()| self.handle(first.segment)).ok();
            let mut window = None;
            let bytes = handle.as_ref().filter(|_| run.len() > 1).and_then(|handle| {
                if first.segment < head && length >= MAP_BYTES_MIN {
                    let mapped = window.insert(handle.file.map(first.offset.into(), length).ok()?);
                    return Some(&mapped[..]);
                }
                buffer.resize(length, 0);
                let read = handle.file.read_at(&mut buffer, first.offset.into()).ok()?;
                Some(&buffer[..read])
            });
            let mut single = Vec::new();
            for &location in run {
                let record = handle.as_ref().zip(bytes).and_then(|(handle, bytes)| {
                    let bytes = bytes.get((location.offset - first.offset) as usize..)?;
                    handle.seed.record(bytes.get(..location.length as usize)?, location)
                });
                // Whatever went wrong is found again alone, so that it costs only the records it touches.
                visit(done, record.map_or_else(|| self.read(location, &mut single), Ok));
                done += 1;
            }
        }
    }

    /// Takes stock of the journal's files as they are now, for a [`Scan`](crate::Scan) beside traffic. It reads every
    /// segment's header.
    pub fn survey(&self) -> Result<Survey> {
        let synced = self.synced();
        let mut survey = Survey::open(self.dir.disk.clone(), &self.dir.path, Some(self.store_id))?;
        survey.assume_synced(synced);
        Ok(survey)
    }

    fn read_from<'a>(&self, handle: &Handle, at: Location, buffer: &'a mut Vec<u8>) -> Result<Record<'a>> {
        let damaged =
            |kind| Error::from(self.dir.damage(at.segment, at.offset.into(), at.length.into(), kind));
        let length = at.length as usize;
        if length > TRUSTED_BYTES_MAX {
            let size = handle.file.size().context("measure", &self.dir.segment(at.segment))?;
            if u64::from(at.offset) + u64::from(at.length) > size {
                return Err(damaged(DamageKind::Truncated));
            }
        }
        buffer.resize(length, 0);
        match handle.file.read_at(buffer, at.offset.into()) {
            Err(cause) => Err(cause).context("read", &self.dir.segment(at.segment)),
            Ok(read) if read < length => Err(damaged(DamageKind::Truncated)),
            Ok(_) => handle.seed.record(buffer, at).ok_or_else(|| damaged(DamageKind::Checksum)),
        }
    }
}

/// The locations at the front that are worth fetching together; at least one.
fn neighbours(locations: &[Location]) -> &[Location] {
    let start = locations[0].offset;
    let is_near = |pair: &&[Location]| {
        pair[0].segment == pair[1].segment
            && pair[1].offset.checked_sub(pair[0].end().offset).is_some_and(|gap| gap <= GAP_BYTES_MAX)
            && pair[1].end().offset - start <= WINDOW_BYTES_MAX
    };
    &locations[..1 + locations.windows(2).take_while(is_near).count()]
}
