//! Tells an operator what the store holds, and who keeps each segment.
//!
//! Invariant: a step of the count holds the state's lock for a bounded number of rows. Commits go on between
//! steps, so a count is of no single moment.

use std::collections::BTreeMap;
use std::mem;

use parking_lot::MutexGuard;

use super::error::Result;
use super::holders::{Holding, Tally};
use super::state::State;
use super::tables::SlotRow;
use super::{JournalStore, keys};
use crate::store::{SegmentStatus, Slot, StoreStatus, StreamId, SubscriptionId};

const ROWS_AT_ONCE: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Census {
    /// The last complete count, by segment.
    finished: BTreeMap<u64, Tally>,
    tallies: BTreeMap<u64, Tally>,
    /// Of the stream that is being counted.
    holdings: BTreeMap<u64, Holding>,
    stage: Stage,
}

/// What the next step counts.
#[derive(Clone, Copy, Debug)]
enum Stage {
    Messages { from: Slot },
    Readers { stream: StreamId, from: SubscriptionId },
    Holds { from: (u64, u64) },
}

impl Stage {
    fn start_of(stream: u64) -> Self {
        Self::Messages { from: Slot { stream: StreamId(stream), lane: 0, number: 0 } }
    }
}

impl Default for Stage {
    fn default() -> Self {
        Self::start_of(0)
    }
}

impl Census {
    /// Returns whether that has finished a count.
    fn step(&mut self, state: &mut State) -> Result<bool> {
        let next = match self.stage {
            Stage::Messages { from } => Some(self.count_messages(state, from)?),
            Stage::Readers { stream, from } => Some(self.count_readers(state, stream, from)),
            Stage::Holds { from } => self.count_holds(state, from)?,
        };
        if next.is_none() {
            self.finished = mem::take(&mut self.tallies);
        }
        self.stage = next.unwrap_or_default();
        Ok(next.is_none())
    }

    fn count_messages(&mut self, state: &mut State, from: Slot) -> Result<Stage> {
        let (mut rows, mut next) = (Vec::new(), None);
        state.tables.scan(&keys::slot(from)[..]..&[keys::SLOTS + 1][..], |key, value| {
            let slot = keys::parse_slot(key)?;
            if slot.stream == from.stream && rows.len() < ROWS_AT_ONCE {
                rows.push((slot, SlotRow::decode(value)?));
            } else {
                next = Some(slot);
            }
            Ok(next.is_none())
        })?;
        for (slot, row) in rows.into_iter().filter(|&(slot, _)| state.ledger.is_pending(slot)) {
            let mut add =
                |segment| self.holdings.entry(segment).or_default().add_message(slot.lane, slot.number);
            match row {
                SlotRow::Sole(stored) => add(stored.location.segment),
                SlotRow::Shared(id) => {
                    state.tables.referenced(id)?.locations().for_each(|at| add(at.segment))
                }
            }
        }
        Ok(match next {
            Some(next) if next.stream == from.stream || self.holdings.is_empty() => {
                Stage::Messages { from: next }
            }
            None if self.holdings.is_empty() => Stage::Holds { from: (0, 0) },
            _ => Stage::Readers { stream: from.stream, from: SubscriptionId(0) },
        })
    }

    fn count_readers(&mut self, state: &State, stream: StreamId, from: SubscriptionId) -> Stage {
        let mut readers = state.ledger.readers(stream, from);
        for reader in readers.by_ref().take((ROWS_AT_ONCE / self.holdings.len().max(1)).max(1)) {
            let Some(name) = state.ledger.name_of(reader) else { continue };
            for holding in self.holdings.values_mut() {
                holding.add_reader(name, |lane| state.ledger.acked(reader, lane));
            }
        }
        if let Some(from) = readers.next() {
            return Stage::Readers { stream, from };
        }
        let holdings = mem::take(&mut self.holdings);
        if let Some(destination) = state.ledger.key_of(stream).map(|key| key.destination.to_string()) {
            for (segment, holding) in holdings {
                self.tallies.entry(segment).or_default().add(&destination, holding);
            }
        }
        stream.0.checked_add(1).map_or(Stage::Holds { from: (0, 0) }, Stage::start_of)
    }

    fn count_holds(&mut self, state: &mut State, from: (u64, u64)) -> Result<Option<Stage>> {
        let mut holds = state.holds(from, ROWS_AT_ONCE + 1)?;
        let next = holds.get(ROWS_AT_ONCE).map(|&from| Stage::Holds { from });
        holds.truncate(ROWS_AT_ONCE);
        for (_, id) in holds {
            let mut segments: Vec<_> =
                state.tables.referenced(id)?.locations().map(|at| at.segment).collect();
            segments.dedup();
            segments.into_iter().for_each(|segment| self.tallies.entry(segment).or_default().held += 1);
        }
        Ok(next)
    }
}

impl JournalStore {
    pub(super) fn totals(&self) -> Result<StoreStatus> {
        let (journal_bytes, segments) = (self.journal.disk_bytes(), self.journal.segments().len() as u64);
        let state = self.state()?;
        Ok(StoreStatus {
            used_bytes: journal_bytes + state.tables.index.stats().file_bytes + state.books.snapshot_bytes,
            live_bytes: state.books.live.values().sum(),
            limit_bytes: Some(self.config.store_limit).filter(|&limit| limit != u64::MAX),
            damage: state.books.damaged.len() as u64,
            segments,
            ..StoreStatus::new("journal")
        })
    }

    pub(super) fn step_census(&self) -> Result<bool> {
        let (mut census, mut state) = (self.census.lock(), self.state()?);
        let is_finished = census.step(&mut state);
        // A commit that waits comes before the next step.
        MutexGuard::unlock_fair(state);
        is_finished
    }

    pub(super) fn describe_segments(&self, from: u64, count: usize) -> Result<Vec<SegmentStatus>> {
        let (census, segments) = (self.census.lock(), self.journal.segments());
        let describe = |segment: cairn_journal::Segment| {
            let (live_bytes, is_damaged) = self.state().map(|state| {
                (state.books.live_bytes(segment.number), state.books.damaged.contains(&segment.number))
            })?;
            let tally = census.finished.get(&segment.number).filter(|_| live_bytes > 0);
            let Tally { holders, more_holders, held } = tally.cloned().unwrap_or_default();
            Ok(SegmentStatus {
                number: segment.number,
                bytes: segment.file_bytes,
                live_bytes,
                is_head: !segment.is_sealed,
                is_damaged,
                holders,
                more_holders,
                held_messages: held,
            })
        };
        segments.into_iter().filter(|segment| segment.number >= from).take(count).map(describe).collect()
    }
}
