//! Applies a record to the state. A commit, a copy and a replay all come through here.
//!
//! Invariant: what a record does depends only on the records before it, and never on how far reaping has
//! come. Redelivery counts and keyed records are written without being read, so that replay repairs
//! whatever a snapshot saw of them too early.

use cairn_journal::Location;

use super::error::Result;
use super::keys;
use super::record::{Envelope, Record};
use super::state::State;
use super::tables::{Shared, SlotRow, Stored};
use crate::store::codec::put;
use crate::store::ledger::{Deaths, Run};
use crate::store::{Expiry, Lane, Slot, Slots, SubscriptionId};

/// What replaying a record costs beyond its bytes.
const WORK_PER_RECORD: u64 = 256;

/// The references to messages that a record has added.
pub(super) type Added = u64;

impl State {
    pub(super) fn apply(&mut self, record: &Record<'_>, location: Location) -> Result<()> {
        self.unsaved_work += u64::from(location.length) + WORK_PER_RECORD;
        if record.changes_catalog() {
            self.books.catalog_changed = location.start();
        }
        let mut deaths = Deaths::new();
        match *record {
            Record::Message(ref copy @ Envelope { moved: Some(_), .. }) => {
                return self.restore(copy, location).map(drop);
            }
            Record::SnapshotPart { .. } => return Ok(()),
            Record::SnapshotEnd(ref summary) => {
                (self.books.snapshot_start, self.books.snapshot_bytes) = (summary.start, summary.bytes);
                return Ok(());
            }
            Record::Message(ref envelope) => self.add(envelope, location)?,
            Record::Place { holder, id, ref slots } => {
                let held = if self.is_held(holder, id)? { self.unplaced(holder, id)? } else { None };
                let pending = self.append(slots, held.is_some());
                if let Some(shared) = held {
                    self.place(shared, &pending, location)?;
                }
            }
            Record::Release { holder } => self.release(holder)?,
            Record::Ack { subscription, lane, first, last } => {
                self.ack(subscription, lane, first.max(1), last, &mut deaths)?;
            }
            Record::Remove(slot) => self.ledger.remove(slot, &mut deaths),
            Record::Redelivered { subscription, lane, number, count } => {
                if self.ledger.backlog(subscription, lane).is_some_and(|backlog| backlog.contains(number)) {
                    self.ledger.note(subscription, lane, number);
                    self.tables
                        .put_with(&keys::redelivery(subscription, lane, number), |out| put(out, count))?;
                }
            }
            Record::Put { key, value } => self.tables.put(&keys::keyed(key), value)?,
            Record::Delete { key } => self.tables.delete(&keys::keyed(key))?,
            Record::OpenStream { stream, ref key } => self.ledger.open_stream(stream, key.clone()),
            Record::CloseStream(stream) => {
                for subscription in self.ledger.close_stream(stream, &mut deaths) {
                    self.forget_redeliveries(subscription, (0, 0), (Lane::MAX, u64::MAX))?;
                }
            }
            Record::Subscribe { subscription, stream, ref name } => {
                self.ledger.subscribe(subscription, stream, name.clone());
            }
            Record::Unsubscribe(subscription) => {
                self.ledger.unsubscribe(subscription, &mut deaths);
                self.forget_redeliveries(subscription, (0, 0), (Lane::MAX, u64::MAX))?;
            }
            Record::Presence { subscription, offline_since } => {
                self.ledger.set_presence(subscription, offline_since);
            }
        }
        self.stirred = true;
        self.bury(&deaths)
    }

    fn add(&mut self, envelope: &Envelope, location: Location) -> Result<()> {
        let highest = envelope.id.max(envelope.holder.unwrap_or(0));
        self.ledger.last_message_id = self.ledger.last_message_id.max(highest);
        if let Some(holder) = envelope.holder {
            self.tables.put(&keys::hold(holder, envelope.id), &[])?;
        }
        let pending = self.append(&envelope.slots, true);
        self.keep(envelope, &pending, envelope.holder.is_some(), location).map(drop)
    }

    /// Uses up the numbers, and returns the places that are now pending.
    fn append(&mut self, slots: &[Slot], has_message: bool) -> Slots {
        slots.iter().copied().filter(|&slot| self.ledger.append(slot, has_message)).collect()
    }

    pub(super) fn pending(&self, slots: &[Slot]) -> Slots {
        slots.iter().copied().filter(|&slot| self.ledger.is_pending(slot)).collect()
    }

    /// Notes that a message whose numbers the ledger already has lies at `location`, wherever it lay before.
    pub(super) fn restore(&mut self, envelope: &Envelope, location: Location) -> Result<Added> {
        let is_held = envelope.holder.map_or(Ok(false), |holder| self.is_held(holder, envelope.id))?;
        self.keep(envelope, &self.pending(&envelope.slots), is_held, location)
    }

    /// Writes a message's rows. One that has had a holder gets its row even if nothing refers to it, since
    /// a rebuild may yet come to its placement.
    fn keep(
        &mut self,
        envelope: &Envelope,
        pending: &[Slot],
        is_held: bool,
        location: Location,
    ) -> Result<Added> {
        let Envelope { id, holder, expiration, moved, .. } = *envelope;
        if pending.is_empty() && holder.is_none() {
            return Ok(0);
        }
        let stored =
            Stored { id, location, origin: moved.map_or(location, |moved| moved.origin), expiration };
        self.books.occupy(location);
        if let Some(slot) = envelope.sole_slot() {
            let earlier = if moved.is_some() { self.tables.slot(slot)? } else { None };
            if let Some(SlotRow::Sole(earlier)) = earlier {
                self.books.vacate(earlier.location);
            }
            self.link(slot, SlotRow::Sole(stored), &stored)?;
            return Ok(earlier.is_none().into());
        }

        let earlier = if moved.is_some() { self.tables.shared(id)? } else { None };
        earlier.iter().flat_map(Shared::locations).for_each(|location| self.books.vacate(location));
        let mut added = u64::from(is_held && earlier.is_none());
        for &slot in pending {
            if earlier.is_none() || !self.tables.contains(&keys::slot(slot))? {
                self.link(slot, SlotRow::Shared(id), &stored)?;
                added += 1;
            }
        }
        let references = earlier.map_or(0, |earlier| earlier.references) + added;
        let placed = moved.is_some_and(|moved| moved.placed);
        self.tables.put_shared(&Shared { stored, references, holder, placed, placement: None })?;
        Ok(added)
    }

    fn link(&mut self, slot: Slot, row: SlotRow, stored: &Stored) -> Result<()> {
        if stored.expiration != 0 {
            self.tables.put(&keys::expiry(Expiry { at: stored.expiration, slot }), &[])?;
        }
        self.tables.put_slot(slot, row)
    }

    /// The message that this holder stored under `id`, unless it has been placed.
    pub(super) fn unplaced(&mut self, holder: u64, id: u64) -> Result<Option<Shared>> {
        Ok(self.tables.shared(id)?.filter(|shared| shared.holder == Some(holder) && !shared.placed))
    }

    pub(super) fn place(&mut self, shared: Shared, pending: &[Slot], location: Location) -> Result<()> {
        for &slot in pending {
            self.link(slot, SlotRow::Shared(shared.stored.id), &shared.stored)?;
        }
        self.books.occupy(location);
        let references = shared.references + pending.len() as u64;
        self.tables.put_shared(&Shared { references, placed: true, placement: Some(location), ..shared })
    }

    fn ack(
        &mut self,
        id: SubscriptionId,
        lane: Lane,
        first: u64,
        last: u64,
        deaths: &mut Deaths,
    ) -> Result<()> {
        let Some(backlog) = self.ledger.backlog(id, lane) else { return Ok(()) };
        let Some(last) = backlog.last_within(first, last) else { return Ok(()) };
        let (run, noted_through) =
            (Run { stream: backlog.stream, lane, first, last }, backlog.noted_through());
        let stored = self.tables.slot(run.slot(last))?.map(|row| self.tables.resolve(row)).transpose()?;
        let passed = self.ledger.ack(id, run, stored.map(|stored| stored.origin), deaths);
        for (first, last) in [(first, last)].into_iter().chain(passed) {
            if first <= noted_through {
                self.forget_redeliveries(id, (lane, first), (lane, last))?;
            }
        }
        Ok(())
    }

    fn forget_redeliveries(
        &mut self,
        id: SubscriptionId,
        first: (Lane, u64),
        last: (Lane, u64),
    ) -> Result<()> {
        self.tables
            .delete_range(&keys::redelivery(id, first.0, first.1), &keys::redelivery(id, last.0, last.1))
    }
}
