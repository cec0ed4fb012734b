//! Writes a salvaged state as a new store: copies of its messages, and then a snapshot.
//!
//! Invariant: the new store has another id, and numbers its segments on from the old one's. So no file of one
//! passes for a file of the other, and a rebuild knows that it must start from the snapshot.

use std::path::Path;
use std::sync::Arc;

use cairn_disk::Disk;
use cairn_index::Index;
use cairn_journal::{Item, Journal, Location, Position, Recovery, Survey, Urgency};

use crate::store::journal::error::{Error, Result};
use crate::store::journal::offline::check::Assessment;
use crate::store::journal::record::{Envelope, Moved, Record};
use crate::store::journal::recovery::decode;
use crate::store::journal::state::{Books, State};
use crate::store::journal::tables::{SlotRow, Tables};
use crate::store::journal::{JournalStore, JournalStoreConfig, SyncStrategy, keys};
use crate::store::{Store, StoreError};

const BYTES_PER_WRITE: u64 = 1 << 20;
/// What a message takes beyond its old record: the longer head of a copy, and its rows in the index.
const BYTES_PER_MESSAGE: u64 = 128;
const PAGE_BYTES: u64 = 4096;

/// Settings with segments as long as those of `survey`.
pub(super) fn config(survey: &Survey, directory: &Path) -> JournalStoreConfig {
    let mut sizes: Vec<_> = survey.segments().iter().map(|info| info.file_bytes).collect();
    sizes.sort_unstable();
    let usual = sizes.get(sizes.len() / 2).map_or(0, |size| size.next_multiple_of(PAGE_BYTES));
    let defaults = JournalStoreConfig::default();
    JournalStoreConfig {
        directory: directory.to_owned(),
        journal_max_file_length: usual.clamp(PAGE_BYTES, defaults.journal_max_file_length),
        // Nothing counts before the snapshot, which syncs it all.
        journal_disk_sync_strategy: SyncStrategy::Never,
        index_cache_size: 2_048,
        ..defaults
    }
}

/// The room for an index, a snapshot in both places, and the journal's head, spare and reserve.
pub(super) fn bytes_for_caches(assessment: &mut Assessment) -> Result<u64> {
    let (state, config) = (&mut assessment.state, config(&assessment.survey, Path::new("")));
    state.ledger.save(&mut state.tables)?;
    let (mut catalog_bytes, mut messages) = (0, state.ledger.pending_count());
    state.tables.scan(&[keys::COUNTERS][..]..&[keys::DAMAGED][..], |key, value| {
        catalog_bytes += (key.len() + value.len()) as u64;
        messages += u64::from(key[0] == keys::HOLDS);
        Ok(true)
    })?;
    let fixed = 2 * config.journal_max_file_length + config.reserve_bytes() + 16 * PAGE_BYTES;
    Ok(fixed + 4 * catalog_bytes + BYTES_PER_MESSAGE * messages)
}

pub(super) fn bytes_for_store(assessment: &mut Assessment) -> Result<u64> {
    let live: u64 = assessment.state.books.live.values().sum();
    // A segment ends where the next record does not fit.
    Ok(live + live / 16 + bytes_for_caches(assessment)?)
}

/// Writes a snapshot and a checkpoint. A running store would put them off on a full disk.
pub(super) fn save(store: &JournalStore) -> Result<(), StoreError> {
    let start = store.state()?.books.applied;
    store.upkeep.lock().save(store)?;
    if store.state()?.books.snapshot_start < start {
        let directory = &store.config.directory;
        return Err(StoreError::new(format!(
            "the disk of {directory:?} is full. Free some space, and repair again"
        )));
    }
    Ok(())
}

/// Writes the store to `directory`, which has none.
pub(super) fn write(
    disk: &Arc<dyn Disk>,
    assessment: &mut Assessment,
    directory: &Path,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), StoreError> {
    let config = config(&assessment.survey, directory);
    let (journal, state) = fill(disk, &config, &assessment.survey, &mut assessment.state, progress)?;
    let store = JournalStore::assemble(disk.clone(), config, journal, state);
    save(&store)?;
    store.close()?;
    Ok(disk.sync_dir(directory).map_err(Error::io("sync", directory))?)
}

fn fill(
    disk: &Arc<dyn Disk>,
    config: &JournalStoreConfig,
    survey: &Survey,
    old: &mut State,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(Journal, State)> {
    let mut options = config.journal_options(None);
    options.first_segment = survey.segments().last().map_or(1, |info| info.number) + 1;
    let journal = Recovery::begin(disk.clone(), &config.directory, options)?.finish()?;
    let mut tables = Tables::new(Index::create(&**disk, &config.index_file(), config.index_options())?);
    old.ledger.save(&mut old.tables)?;
    let (mut copied, mut wanted) = (Ok(()), old.ledger.pending_count());
    old.tables.scan(&[keys::COUNTERS][..]..&[keys::DAMAGED][..], |key, value| {
        wanted += u64::from(key[0] == keys::HOLDS);
        copied = tables.put(key, value);
        Ok(copied.is_ok())
    })?;
    copied?;
    let new = State::load(tables.index, Books { store_id: journal.store_id(), ..Books::default() })?;
    let mut copier = Copier { journal, old, new, head: Vec::new(), found: 0, unwritten_bytes: 0 };

    let (segments, mut done) = (copier.old.books.live.clone(), 0);
    let total = segments.values().sum();
    for (segment, live) in segments {
        let mut scan = survey.scan_segment(segment);
        while let Some(item) = scan.next_item()? {
            let (Item::Group(group) | Item::Fragment(group)) = item else { continue };
            for stored in group.records() {
                decode(survey, stored)?.map_or(Ok(()), |record| copier.copy(record, stored))?;
            }
        }
        done += live;
        progress(done, total);
    }
    let Copier { journal, mut new, found, .. } = copier;
    if found < wanted {
        return Err(Error::SourceChanged { count: wanted - found });
    }
    let end: Position = journal.sync()?;
    (new.books.applied, new.unsaved_work) = (end, 1);
    Ok((journal, new))
}

struct Copier<'a> {
    journal: Journal,
    old: &'a mut State,
    new: State,
    head: Vec<u8>,
    /// The places and holds that have got their message.
    found: u64,
    unwritten_bytes: u64,
}

impl Copier<'_> {
    /// Copies a record if a row refers to it.
    fn copy(&mut self, record: Record<'_>, stored: cairn_journal::Record<'_>) -> Result<()> {
        match record {
            Record::Message(envelope) if self.is_current(&envelope, stored.location)? => {
                let shared = envelope.sole_slot().is_none();
                let moved = envelope.moved.or(Some(Moved { origin: stored.location, shared, placed: false }));
                let copy = Envelope { slots: self.old.pending(&envelope.slots), moved, ..envelope };
                let mut message = stored.payload;
                Record::decode(stored.tag, &mut message)?;
                let location = self.append(&Record::Message(copy.clone()), message)?;
                self.found += self.new.restore(&copy, location)?;
            }
            Record::Place { holder, id, slots } => {
                let is_current =
                    self.old.tables.shared(id)?.is_some_and(|it| it.placement == Some(stored.location));
                if is_current && let Some(shared) = self.new.unplaced(holder, id)? {
                    let slots = self.old.pending(&slots);
                    let location = self.append(&Record::Place { holder, id, slots: slots.clone() }, &[])?;
                    self.new.place(shared, &slots, location)?;
                    self.found += slots.len() as u64;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn is_current(&mut self, envelope: &Envelope, location: Location) -> Result<bool> {
        let stored = match envelope.sole_slot() {
            Some(slot) if !self.old.ledger.is_pending(slot) => None,
            Some(slot) => match self.old.tables.slot(slot)? {
                Some(SlotRow::Sole(stored)) => Some(stored),
                _ => None,
            },
            None => self.old.tables.shared(envelope.id)?.map(|shared| shared.stored),
        };
        Ok(stored.is_some_and(|stored| stored.location == location))
    }

    fn append(&mut self, record: &Record<'_>, message: &[u8]) -> Result<Location> {
        self.head.clear();
        let tag = record.encode(&mut self.head);
        let mut group = self.journal.group();
        let slot = group.push(tag, &[&self.head, message]);
        let location = group.finish(Urgency::Ordinary)?.location(slot);
        self.unwritten_bytes += u64::from(location.length);
        if self.unwritten_bytes >= BYTES_PER_WRITE {
            self.journal.commit(location.end())?;
            self.unwritten_bytes = 0;
        }
        Ok(location)
    }
}
