//! Finds every message that a journal and its archive still have a record of, pending or not.
//!
//! Invariant: it changes nothing, and damage costs only the records that it touches.

use std::path::Path;
use std::sync::Arc;

use cairn_disk::RealDisk;
use cairn_journal::{Item, Survey};

use crate::message::Message;
use crate::store::codec::decode_message;
use crate::store::journal::record::Record;
use crate::store::{Slot, StoreError};

/// What a [`History`] has found. An id comes once for each record, so cleanup's copies repeat it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Trace<'a> {
    /// A message was stored.
    Stored(u64, &'a Message),
    /// A message had these places. One that never had any was rolled back, or is still held.
    Placed(u64, &'a [Slot]),
    /// Something cannot be read, which the text describes.
    Damage(String),
}

/// The segments of a store and of its archive.
#[derive(Debug)]
pub struct History(Vec<Survey>);

impl History {
    /// Lists the segments. An archive of another store is refused.
    pub fn open(directory: &Path, archive: Option<&Path>) -> Result<Self, StoreError> {
        let open = |path, id| Survey::open(Arc::new(RealDisk), path, id).map_err(StoreError::new);
        let mut surveys = vec![open(directory, None)?];
        if let Some(archive) = archive {
            let store_id = surveys[0].store_id();
            surveys.push(open(archive, Some(store_id))?);
            if surveys[1].store_id() != store_id {
                return Err(StoreError::new(format!(
                    "{archive:?} is the archive of another store than {directory:?}. Name this store's archive, \
                     or an empty directory"
                )));
            }
        }
        Ok(Self(surveys))
    }

    /// Visits all traces in the order in which they were written.
    pub fn scan<E: From<StoreError>>(
        &self,
        mut visit: impl FnMut(Trace<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let segments = self.0.iter().flat_map(|survey| survey.segments().iter().map(move |it| (it, survey)));
        let mut segments: Vec<_> = segments.collect();
        segments.sort_by_key(|(segment, _)| segment.number);
        for (segment, survey) in segments {
            let mut scan = survey.scan_segment(segment.number);
            while let Some(item) = scan.next_item().map_err(StoreError::new)? {
                match item {
                    Item::Group(group) | Item::Fragment(group) => {
                        group.records().try_for_each(|record| trace(record, &segment.file, &mut visit))?;
                    }
                    Item::Damage(damage) => visit(Trace::Damage(damage.to_string()))?,
                    Item::Gap(_) => {}
                }
            }
        }
        Ok(())
    }
}

fn trace<E>(
    record: cairn_journal::Record<'_>,
    file: &Path,
    visit: &mut impl FnMut(Trace<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut rest = record.payload;
    let cause = match Record::decode(record.tag, &mut rest) {
        Ok(Some(Record::Message(envelope))) => match decode_message(rest) {
            Ok(message) => {
                visit(Trace::Placed(envelope.id, &envelope.slots))?;
                return visit(Trace::Stored(envelope.id, &message));
            }
            Err(cause) => cause,
        },
        Ok(Some(Record::Place { id, slots, .. })) => return visit(Trace::Placed(id, &slots)),
        Ok(_) => return Ok(()),
        Err(cause) => cause,
    };
    let offset = record.location.offset;
    visit(Trace::Damage(format!("the record in {file:?} at offset {offset} cannot be used: {cause}")))
}
