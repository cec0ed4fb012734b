//! All that the records applied so far add up to.
//!
//! Invariant: the state is that of the journal up to `books.applied`, and a checkpoint stores exactly it.

use std::collections::{BTreeMap, BTreeSet};

use cairn_index::Index;
use cairn_journal::{Location, Position};

use super::damage::Reported;
use super::error::Result;
use super::keys;
use super::record::take_position;
use super::tables::Tables;
use crate::store::codec::{DecodeError, put, take, take_list};
use crate::store::ledger::Ledger;
use crate::store::{Lane, StreamId};

const BOOKS_VERSION: u8 = 1;

#[derive(Debug)]
pub(super) struct State {
    pub(super) ledger: Ledger,
    pub(super) tables: Tables,
    pub(super) books: Books,
    /// A snapshot is reading the rows of the ledger and the holds, so none may be changed or deleted.
    pub(super) frozen: bool,
    /// What replay from the last checkpoint would cost, in bytes of journal or their equal in time.
    pub(super) unsaved_work: u64,
    /// Whether anything but cleanup's own records has happened since cleanup last looked.
    pub(super) stirred: bool,
    pub(super) reported: Reported,
}

/// What a checkpoint keeps beside the rows.
#[derive(Debug, Default)]
pub(super) struct Books {
    pub(super) store_id: u64,
    pub(super) applied: Position,
    /// The bytes of each segment that rows refer to. A segment with none is not listed.
    pub(super) live: BTreeMap<u64, u64>,
    /// Segments in which damage was met. They are kept for repair.
    pub(super) damaged: BTreeSet<u64>,
    /// The first and last number between which a lane may have rows of dead messages.
    pub(super) unreaped: BTreeMap<(StreamId, Lane), (u64, u64)>,
    /// Released holders that still have rows, and the highest id that each can have held.
    pub(super) released: BTreeMap<u64, u64>,
    pub(super) snapshot_start: Position,
    pub(super) snapshot_bytes: u64,
    /// The newest record that began or ended a stream or subscription.
    pub(super) catalog_changed: Position,
}

impl State {
    pub(super) fn load(index: Index, books: Books) -> Result<Self> {
        let mut tables = Tables::new(index);
        let ledger = Ledger::load(&mut tables)?;
        Ok(Self {
            ledger,
            tables,
            books,
            frozen: false,
            unsaved_work: 0,
            stirred: true,
            reported: Reported::default(),
        })
    }

    pub(super) fn is_held(&mut self, holder: u64, id: u64) -> Result<bool> {
        Ok(id > self.books.released_through(holder) && self.tables.contains(&keys::hold(holder, id))?)
    }
}

impl Books {
    pub(super) fn occupy(&mut self, location: Location) {
        *self.live.entry(location.segment).or_default() += u64::from(location.length);
    }

    pub(super) fn vacate(&mut self, location: Location) {
        if let Some(live) = self.live.get_mut(&location.segment) {
            *live = live.saturating_sub(location.length.into());
            if *live == 0 {
                self.live.remove(&location.segment);
            }
        }
    }

    pub(super) fn live_bytes(&self, segment: u64) -> u64 {
        self.live.get(&segment).copied().unwrap_or(0)
    }

    pub(super) fn released_through(&self, holder: u64) -> u64 {
        self.released.get(&holder).copied().unwrap_or(0)
    }

    /// Whether the last snapshot lacks a stream or subscription, or has one that has ended.
    pub(super) fn catalog_is_unsaved(&self) -> bool {
        self.catalog_changed != Position::START && self.catalog_changed >= self.snapshot_start
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put(&mut out, (BOOKS_VERSION, self.store_id, self.snapshot_bytes));
        for position in [self.applied, self.snapshot_start, self.catalog_changed] {
            put(&mut out, (position.segment, position.offset));
        }
        put(&mut out, (&self.live, &self.damaged, &self.released, self.unreaped.len() as u64));
        for (&(stream, lane), &(first, last)) in &self.unreaped {
            put(&mut out, (stream.0, lane, first, last));
        }
        out
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut bytes;
        let version: u8 = take(input)?;
        if version != BOOKS_VERSION {
            return Err(DecodeError::Unknown("checkpoint version", version.into()));
        }
        Ok(Self {
            store_id: take(input)?,
            snapshot_bytes: take(input)?,
            applied: take_position(input)?,
            snapshot_start: take_position(input)?,
            catalog_changed: take_position(input)?,
            live: take_list(input, take::<(u64, u64)>)?,
            damaged: take_list(input, take::<u64>)?,
            released: take_list(input, take::<(u64, u64)>)?,
            unreaped: take_list(input, |input| {
                take(input).map(|(stream, lane, first, last)| ((StreamId(stream), lane), (first, last)))
            })?,
        })
    }
}
