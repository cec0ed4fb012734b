//! Builds the index anew: from the last whole snapshot, what is still live in the segments before it, and
//! the records since it began.
//!
//! Invariant: before replay, the state is exactly that at the snapshot's start. The snapshot says which
//! messages are pending, so damage to an older segment matters only if one of them is not found.

use std::io;
use std::path::Path;

use cairn_disk::Disk;
use cairn_index::Index;
use cairn_journal::{Damage, Item, Position, Recovery, Survey};

use super::replay::{Progress, decode, loss, replay};
use crate::store::codec::{DecodeError, take};
use crate::store::journal::error::{Error, Result};
use crate::store::journal::record::{Record, Summary};
use crate::store::journal::snapshot_file::{self, SnapshotFile};
use crate::store::journal::state::{Books, State};
use crate::store::journal::tables::Tables;
use crate::store::journal::{JournalStoreConfig, keys};

/// The index until it is whole.
const UNFINISHED_NAME: &str = "index.new";

pub(super) fn rebuild(
    disk: &dyn Disk,
    config: &JournalStoreConfig,
    recovery: &mut Recovery,
) -> Result<State> {
    let unfinished = config.directory.join(UNFINISHED_NAME);
    let state = build(disk, config, &unfinished, recovery).inspect_err(|_| {
        // If it stays, the next rebuild replaces it.
        let _ = disk.remove(&unfinished);
    })?;
    disk.rename(&unfinished, &config.index_file()).map_err(Error::io("rename", &unfinished))?;
    Ok(state)
}

fn build(
    disk: &dyn Disk,
    config: &JournalStoreConfig,
    path: &Path,
    recovery: &mut Recovery,
) -> Result<State> {
    let directory = &config.directory;
    let empty = || Ok::<_, Error>(Base::new(Index::create(disk, path, config.index_options())?));
    let mut base = empty()?;
    let mut failure = None;
    match base.load_file(disk, directory, recovery.survey().store_id())? {
        Ok(summary) => {
            recovery.assume_synced(summary.start);
            match base.complete(recovery.survey(), &summary, directory) {
                // The file may be an old one that was put back, and need segments that have been cleaned.
                Err(error @ (Error::Damaged(_) | Error::MessagesMissing { .. })) => {
                    failure = Some((summary.start, error))
                }
                outcome => return outcome,
            }
        }
        Err(cause) => {
            drop(base);
            if cause.kind() != io::ErrorKind::NotFound {
                let file = snapshot_file::path(directory);
                tracing::warn!("cannot use {file:?}: {cause}. The journal has the same snapshot");
            }
        }
    }

    let survey = recovery.survey();
    let is_whole = survey.segments().iter().zip(1..).all(|(info, number)| info.number == number);
    let summary = if is_whole { None } else { last_snapshot(survey)? };
    let start = summary.as_ref().map_or(Position { segment: 1, offset: 0 }, |summary| summary.start);
    if let Some((_, error)) = failure.filter(|(tried, _)| *tried >= start) {
        return Err(error);
    }
    let mut base = empty()?;
    if let Some(summary) = &summary {
        base.load_journal(survey, summary)?;
    }
    base.complete(survey, &summary.unwrap_or(Summary { start, ..Summary::default() }), directory)
}

fn last_snapshot(survey: &Survey) -> Result<Option<Summary>> {
    for info in survey.segments().iter().rev() {
        let (mut scan, mut last) = (survey.scan_segment(info.number), None);
        while let Some(item) = scan.next_item()? {
            let Item::Group(group) = item else { continue };
            for record in group.records() {
                if let Some(Record::SnapshotEnd(summary)) = decode(survey, record)? {
                    last = Some(summary);
                }
            }
        }
        if last.is_some() {
            return Ok(last);
        }
    }
    Ok(None)
}

/// A new index that is being filled with a snapshot's rows.
struct Base {
    tables: Tables,
    parts: u64,
    start: Option<Position>,
    holds: u64,
}

impl Base {
    fn new(index: Index) -> Self {
        Self { tables: Tables::new(index), parts: 0, start: None, holds: 0 }
    }

    /// Adds a part if it is the next one, and returns whether it was.
    fn add_part(&mut self, start: Position, sequence: u64, mut rows: &[u8]) -> Result<bool> {
        if start != *self.start.get_or_insert(start) || sequence != self.parts {
            return Ok(false);
        }
        while !rows.is_empty() {
            let (key, value): (&[u8], &[u8]) = take(&mut rows)?;
            self.holds += u64::from(key.first() == Some(&keys::HOLDS));
            self.tables.put(key, value)?;
        }
        self.parts += 1;
        Ok(true)
    }

    /// The inner error says why the file is of no use.
    fn load_file(&mut self, disk: &dyn Disk, directory: &Path, store_id: u64) -> Result<io::Result<Summary>> {
        let mut file = match SnapshotFile::open(disk, directory, store_id) {
            Ok(file) => file,
            Err(cause) => return Ok(Err(cause)),
        };
        loop {
            match file.next_record() {
                Ok(Record::SnapshotPart { start, sequence, rows })
                    if self.add_part(start, sequence, rows)? => {}
                Ok(Record::SnapshotEnd(summary))
                    if (Some(summary.start), summary.parts) == (self.start, self.parts) =>
                {
                    return Ok(Ok(summary));
                }
                Ok(_) => return Ok(Err(io::Error::other("it is damaged: its parts do not belong together"))),
                Err(cause) => return Ok(Err(cause)),
            }
        }
    }

    fn load_journal(&mut self, survey: &Survey, summary: &Summary) -> Result<()> {
        self.start = Some(summary.start);
        let mut scan = survey.scan(summary.start);
        while self.parts < summary.parts {
            match scan.next_item()? {
                Some(Item::Group(group)) => {
                    for record in group.records() {
                        if let Some(Record::SnapshotPart { start, sequence, rows }) = decode(survey, record)?
                        {
                            self.add_part(start, sequence, rows)?;
                        }
                    }
                }
                Some(item) => loss(survey, item).map_or(Ok(()), Err)?,
                None => return Err(DecodeError::Malformed.into()),
            }
        }
        Ok(())
    }

    fn complete(self, survey: &Survey, summary: &Summary, directory: &Path) -> Result<State> {
        let books = Books { store_id: survey.store_id(), ..Books::default() };
        let mut state = State::load(self.tables.index, books)?;
        let wanted = state.ledger.pending_count() + self.holds;
        let (found, damage) = find_live_messages(&mut state, survey, summary)?;
        if found < wanted {
            return Err(Error::MessagesMissing {
                directory: directory.into(),
                count: wanted - found,
                damage,
            });
        }
        for damage in damage {
            tracing::warn!("{damage}. No pending message was there");
        }
        state.drop_unreferenced()?;
        replay(&mut state, survey, summary.start)?;
        if !survey.segments().is_empty() {
            // None of it is in a checkpoint, so the first is due at once.
            state.unsaved_work = state.unsaved_work.max(u32::MAX.into());
        }
        Ok(state)
    }
}

/// Gives rows to the messages that were live at the snapshot's start. Returns how many places and holds it
/// has filled, and the first damage of each segment that has some.
fn find_live_messages(state: &mut State, survey: &Survey, summary: &Summary) -> Result<(u64, Vec<Damage>)> {
    let (mut found, mut damage) = (0, Vec::new());
    let mut progress = Progress::new("rebuilding the index", summary.start.segment);
    for &(segment, _) in summary.segments.iter().filter(|(_, live)| *live > 0) {
        let mut first_loss = survey.segment(segment).map_or_else(|| survey.fault(segment), |_| None);
        let mut scan = survey.scan_segment(segment);
        while let Some(item) = scan.next_item()? {
            let (Item::Group(group) | Item::Fragment(group)) = item else {
                first_loss = first_loss.or(loss(survey, item));
                continue;
            };
            if group.start() >= summary.start {
                break;
            }
            for record in group.records() {
                match decode(survey, record)? {
                    Some(Record::Message(envelope)) => found += state.restore(&envelope, record.location)?,
                    Some(Record::Place { holder, id, slots }) => {
                        if let Some(shared) = state.unplaced(holder, id)? {
                            let pending = state.pending(&slots);
                            found += pending.len() as u64;
                            state.place(shared, &pending, record.location)?;
                        }
                    }
                    _ => {}
                }
            }
            progress.advance(group.start(), group.end());
        }
        damage.extend(first_loss);
    }
    Ok((found, damage))
}
