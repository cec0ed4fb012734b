//! The catalog at some point of the journal, from which a pass starts.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;

use cairn_disk::RealDisk;
use cairn_index::Index;
use cairn_journal::{Item, Position, Survey};
use tempfile::TempDir;

use super::checkpoint::{Checkpoint, index_options};
use crate::store::codec::take;
use crate::store::journal::error::{Error, Result};
use crate::store::journal::keys;
use crate::store::journal::record::{Record, Summary};
use crate::store::journal::recovery::decode;
use crate::store::journal::snapshot_file::SnapshotFile;
use crate::store::journal::tables::Tables;

/// A temporary folder for indexes.
pub(super) struct Scratch {
    folder: TempDir,
    files: Cell<u32>,
}

impl Scratch {
    pub(super) fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("cairnmq-check-");
        let folder = folder.map_err(Error::io("make a folder in TMPDIR,", &std::env::temp_dir()))?;
        Ok(Self { folder, files: Cell::new(0) })
    }

    fn tables(&self) -> Result<Tables> {
        let path = self.folder.path().join(self.files.replace(self.files.get() + 1).to_string());
        let index = Index::create(&RealDisk, &path, index_options())?;
        // Without a name, it takes no space once the process has ended, however that happens.
        std::fs::remove_file(&path).map_err(Error::io("remove", &path))?;
        Ok(Tables::new(index))
    }
}

/// The rows of a snapshot's tables, as they were at `start`.
pub(super) struct Base {
    pub(super) tables: Tables,
    pub(super) start: Position,
    parts: BTreeSet<u64>,
}

impl Base {
    pub(super) fn empty(scratch: &Scratch) -> Result<Self> {
        let start = Position { segment: 1, offset: 0 };
        Ok(Self { tables: scratch.tables()?, start, parts: BTreeSet::new() })
    }

    /// The inner error says why the file is of no use.
    pub(super) fn from_file(
        scratch: &Scratch,
        file: io::Result<SnapshotFile>,
    ) -> Result<io::Result<(Self, Summary)>> {
        let mut file = match file {
            Ok(file) => file,
            Err(cause) => return Ok(Err(cause)),
        };
        let mut base = Self::empty(scratch)?;
        loop {
            match file.next_record() {
                Ok(Record::SnapshotPart { start, sequence, rows })
                    if sequence == 0 || start == base.start =>
                {
                    base.start = start;
                    base.add_part(sequence, rows)?;
                }
                Ok(Record::SnapshotEnd(summary)) if base.is_all_of(&summary) => {
                    return Ok(Ok((base, summary)));
                }
                Ok(_) => return Ok(Err(io::Error::other("it is damaged: its parts do not belong together"))),
                Err(cause) => return Ok(Err(cause)),
            }
        }
    }

    /// Takes each part from whichever copy has it intact. `None` if one is lost in both.
    pub(super) fn from_journal(
        scratch: &Scratch,
        survey: &Survey,
        summary: &Summary,
        mut file: Option<SnapshotFile>,
    ) -> Result<Option<Self>> {
        let mut base = Self { start: summary.start, ..Self::empty(scratch)? };
        while let Some(Ok(record)) = file.as_mut().map(SnapshotFile::next_record) {
            base.add(&record)?;
        }
        let mut scan = survey.scan(summary.start);
        while !base.is_all_of(summary) {
            let Some(item) = scan.next_item()? else { return Ok(None) };
            let Item::Group(group) = item else { continue };
            for record in group.records() {
                decode(survey, record)?.map_or(Ok(()), |record| base.add(&record))?;
            }
        }
        Ok(Some(base))
    }

    pub(super) fn from_checkpoint(scratch: &Scratch, checkpoint: &mut Checkpoint) -> Result<Self> {
        let Checkpoint { tables, books } = checkpoint;
        let mut base = Self { start: books.applied, ..Self::empty(scratch)? };
        let mut copied = Ok(());
        tables.scan(&[keys::COUNTERS][..]..&[keys::SLOTS][..], |key, value| {
            let is_released = key[0] == keys::HOLDS
                && keys::last_number(key)? <= books.released_through(keys::first_number(key)?);
            if !is_released {
                copied = base.tables.put(key, value);
            }
            Ok(copied.is_ok())
        })?;
        copied.map(|()| base)
    }

    fn is_all_of(&self, summary: &Summary) -> bool {
        (self.start, self.parts.len() as u64) == (summary.start, summary.parts)
    }

    fn add(&mut self, record: &Record<'_>) -> Result<()> {
        match *record {
            Record::SnapshotPart { start, sequence, rows } if start == self.start => {
                self.add_part(sequence, rows)
            }
            _ => Ok(()),
        }
    }

    fn add_part(&mut self, sequence: u64, mut rows: &[u8]) -> Result<()> {
        self.parts.insert(sequence);
        while !rows.is_empty() {
            let (key, value): (&[u8], &[u8]) = take(&mut rows)?;
            self.tables.put(key, value)?;
        }
        Ok(())
    }
}
