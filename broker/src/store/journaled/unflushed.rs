//! What the journal has and the database does not have yet.
//!
//! Invariant: changes go to the database in order, and stay here until it has them. So in each lane the
//! database has the older pending messages, and this has the newer.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use cairn_journal::Position;

use super::books::Books;
use crate::message::{Message, Millis};
use crate::store::{Change, Expiry, Lane, Slot, StreamId, SubscriptionId};

#[derive(Debug, Default)]
pub(super) struct Unflushed {
    pub(super) books: Books,
    pub(super) writes: VecDeque<Write>,
    /// What the writes cost together.
    pub(super) bytes: u64,
    /// The last time that maintenance was told.
    pub(super) now: Millis,
    /// The places that the writes filled, for as long as someone waits for them.
    pub(super) pending: BTreeMap<Slot, Pending>,
    pub(super) expiries: BTreeSet<Expiry>,
    /// By holder and id. `None` once it is placed.
    held: BTreeMap<(u64, u64), Option<Arc<Message>>>,
    /// Each count with the end of the write that set it.
    pub(super) redeliveries: BTreeMap<(SubscriptionId, Lane, u64), (u32, Position)>,
    /// Each value, or `None` for a deletion, with the end of the write that set it.
    pub(super) keyed: BTreeMap<Bytes, (Option<Bytes>, Position)>,
    /// The end of the last write that held or released a message.
    pub(super) holds_changed: Position,
    /// The end of the last write that placed a message which only the database has.
    pub(super) placed_unseen: Position,
}

/// The changes of one call of `commit`.
#[derive(Debug)]
pub(super) struct Write {
    pub(super) changes: Vec<Change>,
    pub(super) end: Position,
    pub(super) bytes: u64,
    pub(super) at: Millis,
}

#[derive(Debug)]
pub(super) struct Pending {
    pub(super) id: u64,
    /// `None` if it was held so long ago that only the database has it, or knows that it is gone.
    pub(super) message: Option<Arc<Message>>,
    /// How many subscriptions wait for it.
    waiting: usize,
}

fn slots_of(stream: StreamId) -> RangeInclusive<Slot> {
    Slot { stream, lane: 0, number: 0 }..=Slot { stream, lane: Lane::MAX, number: u64::MAX }
}

impl Pending {
    fn expiry(&self, slot: Slot) -> Option<Expiry> {
        let at = self.message.as_ref()?.expiration;
        (at != 0).then_some(Expiry { at, slot })
    }
}

impl Unflushed {
    pub(super) fn new(books: Books) -> Self {
        Self { books, ..Self::default() }
    }

    /// Applies changes that the journal has made durable, up to `end`.
    pub(super) fn push(&mut self, mut changes: Vec<Change>, end: Position) {
        changes.iter_mut().for_each(|change| self.apply(change, end));
        let bytes = changes.iter().map(Change::cost).sum();
        self.bytes += bytes;
        self.writes.push_back(Write { changes, end, bytes, at: self.now });
    }

    /// Takes out the oldest writes, which the database now has.
    pub(super) fn pop(&mut self, count: usize) -> Vec<Write> {
        let writes = Vec::from_iter(self.writes.drain(..count));
        for write in &writes {
            self.bytes -= write.bytes;
            for change in &write.changes {
                match *change {
                    Change::Add { ref slots, .. } | Change::Place { ref slots, .. } => {
                        slots.iter().for_each(|&slot| self.forget(slot));
                    }
                    Change::Hold { holder, id, .. } => drop(self.held.remove(&(holder, id))),
                    Change::Redelivered { subscription, lane, number, .. } => {
                        let key = (subscription, lane, number);
                        if self.redeliveries.get(&key).is_some_and(|&(_, end)| end == write.end) {
                            self.redeliveries.remove(&key);
                        }
                    }
                    Change::Put { ref key, .. } | Change::Delete { ref key }
                        if self.keyed.get(key).is_some_and(|&(_, end)| end == write.end) =>
                    {
                        self.keyed.remove(key);
                    }
                    _ => {}
                }
            }
        }
        writes
    }

    fn apply(&mut self, change: &mut Change, end: Position) {
        match *change {
            Change::OpenStream { stream, .. } => self.books.open(stream),
            Change::CloseStream(stream) => {
                self.books.close(stream);
                let slots = Vec::from_iter(self.pending.range(slots_of(stream)).map(|(&slot, _)| slot));
                slots.into_iter().for_each(|slot| self.forget(slot));
            }
            Change::Subscribe { subscription, stream, .. } => self.books.subscribe(subscription, stream),
            Change::Unsubscribe(subscription) => {
                let Some(stream) = self.books.stream_of(subscription) else { return };
                self.stop_waiting(subscription, slots_of(stream));
                self.books.unsubscribe(subscription);
            }
            Change::Presence { .. } => {}
            Change::Add { id, ref message, ref slots } => self.place(id, Some(message), slots),
            Change::Hold { holder, id, ref message } => {
                self.held.insert((holder, id), Some(message.clone()));
                self.holds_changed = end;
            }
            Change::Place { holder, id, ref slots } => {
                let message = self.held.get_mut(&(holder, id)).and_then(Option::take);
                if message.is_none() {
                    self.placed_unseen = end;
                }
                self.place(id, message.as_ref(), slots);
            }
            Change::Release { holder } => {
                self.held.extract_if((holder, 0)..=(holder, u64::MAX), |_, _| true).for_each(drop);
                self.holds_changed = end;
            }
            Change::Ack { subscription, lane, ref mut first, ref mut last } => {
                // Cut to the numbers that exist now, so that it means the same later in a batch.
                let stream = self.books.stream_of(subscription);
                *first = (*first).max(1);
                *last = (*last).min(stream.map_or(0, |stream| self.books.last(stream, lane)));
                let Some(stream) = stream.filter(|_| first <= last) else { return };
                let slot = |number| Slot { stream, lane, number };
                self.stop_waiting(subscription, slot(*first)..=slot(*last));
                self.books.ack(subscription, lane, *first, *last);
            }
            Change::Remove(slot) => {
                self.books.remove(slot);
                self.forget(slot);
            }
            Change::Redelivered { subscription, lane, number, count } => {
                if self
                    .books
                    .next_pending(subscription, lane, number)
                    .is_some_and(|slot| slot.number == number)
                {
                    self.redeliveries.insert((subscription, lane, number), (count, end));
                }
            }
            Change::Put { ref key, ref value } => {
                drop(self.keyed.insert(key.clone(), (Some(value.clone()), end)))
            }
            Change::Delete { ref key } => drop(self.keyed.insert(key.clone(), (None, end))),
        }
    }

    fn place(&mut self, id: u64, message: Option<&Arc<Message>>, slots: &[Slot]) {
        for &slot in slots {
            let waiting = self.books.extend(slot);
            if waiting > 0 {
                let pending = Pending { id, message: message.cloned(), waiting };
                self.expiries.extend(pending.expiry(slot));
                self.pending.insert(slot, pending);
            }
        }
    }

    fn stop_waiting(&mut self, subscription: SubscriptionId, slots: RangeInclusive<Slot>) {
        let finished = self.pending.extract_if(slots, |&slot, pending| {
            pending.waiting -= usize::from(self.books.waits_for(subscription, slot));
            pending.waiting == 0
        });
        for expiry in finished.filter_map(|(slot, pending)| pending.expiry(slot)) {
            self.expiries.remove(&expiry);
        }
    }

    fn forget(&mut self, slot: Slot) {
        if let Some(expiry) = self.pending.remove(&slot).and_then(|pending| pending.expiry(slot)) {
            self.expiries.remove(&expiry);
        }
    }
}
