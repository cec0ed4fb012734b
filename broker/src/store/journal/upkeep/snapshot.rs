//! Writes a snapshot, a part at a time and beside traffic.
//!
//! Invariant: the ledger and the holds in it are exactly those at its start, since their rows are frozen
//! until they are read. Redelivery counts and keyed records may be of any later moment: replay from the
//! start writes each changed one again.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use cairn_journal::Urgency;

use crate::store::codec::put;
use crate::store::journal::error::{Error, Result};
use crate::store::journal::record::{Record, Summary};
use crate::store::journal::snapshot_file::{self, SnapshotFile};
use crate::store::journal::state::State;
use crate::store::journal::{JournalStore, keys};

#[derive(Debug)]
pub(super) struct Snapshot {
    summary: Summary,
    /// The segments that it omits.
    pub(super) victims: BTreeSet<u64>,
    /// The first key of the next part, until all are written.
    next: Option<Vec<u8>>,
    /// These two tell the holds at the start from those that came later or had been released.
    last_message_id: u64,
    released: BTreeMap<u64, u64>,
    file: io::Result<SnapshotFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    More,
    /// It is whole and synced.
    Done,
    /// The journal has no room for it, and it is given up.
    NoRoom,
}

impl Snapshot {
    /// Starts one that, if it `cleans`, omits every earlier segment with nothing live or damaged in it.
    pub(super) fn begin(store: &JournalStore, cleans: bool) -> Result<Self> {
        let file = SnapshotFile::create(&*store.disk, &store.config.directory, store.journal.store_id());
        store.change(|state| {
            state.ledger.save(&mut state.tables)?;
            for &segment in &state.books.damaged {
                state.tables.put(&keys::by_id(keys::DAMAGED, segment), &[])?;
            }
            state.frozen = true;
            let (books, start) = (&state.books, state.books.applied);
            let (victims, kept): (Vec<_>, Vec<_>) = (store.journal.segments().into_iter())
                .map(|segment| (segment.number, books.live_bytes(segment.number)))
                .filter(|&(number, _)| number <= start.segment)
                .partition(|&(number, live)| {
                    cleans && number < start.segment && live == 0 && !books.damaged.contains(&number)
                });
            Ok(Self {
                summary: Summary { start, segments: kept, ..Summary::default() },
                victims: victims.into_iter().map(|(number, _)| number).collect(),
                next: Some(vec![keys::COUNTERS]),
                last_message_id: state.ledger.last_message_id,
                released: books.released.clone(),
                file,
            })
        })
    }

    pub(super) fn step(&mut self, store: &JournalStore) -> Result<Progress> {
        #[cfg(test)]
        if crate::simulation::planted::Planted::DeletionBeforeSnapshot.is_active() {
            for victim in std::mem::take(&mut self.victims) {
                store.journal.retire(victim, cairn_journal::Disposal::Reuse)?;
            }
        }
        let mut rows = Vec::new();
        let record = match self.next.take() {
            Some(from) => {
                self.read_rows(&mut *store.state()?, &from, store.config.step_bytes(), &mut rows)?;
                let part = Record::SnapshotPart {
                    start: self.summary.start,
                    sequence: self.summary.parts,
                    rows: &rows,
                };
                self.summary.parts += 1;
                self.summary.bytes += rows.len() as u64;
                part
            }
            None => Record::SnapshotEnd(self.summary.clone()),
        };
        let records = [(record, &[][..])];
        if !store.writer.lock().append_own(store, &records, Urgency::Essential)? {
            Self::abandon(store)?;
            return Ok(Progress::NoRoom);
        }
        let [(record, _)] = records;
        if let Ok(Err(error)) = self.file.as_mut().map(|file| file.append(&record)) {
            self.file = Err(error);
        }
        if matches!(record, Record::SnapshotPart { .. }) {
            store.journal.commit(store.journal.end())?;
            return Ok(Progress::More);
        }
        store.journal.sync()?;
        self.publish_file(store)?;
        Ok(Progress::Done)
    }

    pub(super) fn abandon(store: &JournalStore) -> Result<()> {
        SnapshotFile::abandon(&*store.disk, &store.config.directory);
        store.state()?.frozen = false;
        Ok(())
    }

    fn read_rows(&mut self, state: &mut State, from: &[u8], bytes: usize, rows: &mut Vec<u8>) -> Result<()> {
        let mut seen = 0;
        state.tables.scan(from..&[keys::SLOTS][..], |key, value| {
            if seen > 0 && seen + key.len() + value.len() > bytes {
                self.next = Some(key.to_vec());
                return Ok(false);
            }
            seen += key.len() + value.len();
            if key[0] == keys::HOLDS {
                let (holder, id) = (keys::first_number(key)?, keys::last_number(key)?);
                if id > self.last_message_id
                    || self.released.get(&holder).is_some_and(|&through| id <= through)
                {
                    return Ok(true);
                }
            }
            put(rows, (key, value));
            Ok(true)
        })?;
        state.frozen = self.next.as_ref().is_some_and(|next| next[0] <= keys::HOLDS);
        Ok(())
    }

    /// Without a file the snapshot in the journal must do, as on a full disk. The older file then goes,
    /// since it needs the segments that are about to.
    fn publish_file(&mut self, store: &JournalStore) -> Result<()> {
        let (disk, directory) = (&*store.disk, &store.config.directory);
        let file = std::mem::replace(&mut self.file, Err(io::ErrorKind::NotFound.into()));
        let Err(cause) = file.and_then(|file| file.publish(disk, directory)) else { return Ok(()) };
        let path = snapshot_file::path(directory);
        tracing::warn!(
            "cannot write {path:?}: {cause}. Until the next snapshot, only the journal has this one"
        );
        SnapshotFile::abandon(disk, directory);
        match disk.remove(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io("remove", &path)(error)),
            _ => disk.sync_dir(directory).map_err(Error::io("sync", directory)),
        }
    }
}
