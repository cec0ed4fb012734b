//! Turns commits into one batch of rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::backend::{Backend, Batch, HoldRow, PlaceRow, Result};
use super::state::State;
use super::{RowStore, Writer};
use crate::message::{DestinationKind, Message, Millis};
use crate::store::ledger::{Deaths, Run};
use crate::store::{Change, Commit, Lane, Slot, StreamId, StreamKey, SubscriptionId};

/// The most places that one batch deletes. The sweep takes the rest, so that a purge holds up no send.
const DROPPED_MAX: u64 = 20_000;
/// The most rows that one look-up fetches ahead.
const AHEAD_MAX: usize = 1024;
/// How many topic places the writer remembers the message id of.
const RECENT_MAX: usize = 1 << 16;

type Holds = BTreeMap<(u64, u64), HoldRow>;

/// A batch in the making.
#[derive(Default)]
struct Draft {
    batch: Batch,
    /// The holds that these commits make or place, while they last.
    holds: Holds,
    /// Those of them that differ from their rows.
    changed_holds: Holds,
    dropped: Vec<Run>,
    dropped_count: u64,
    /// The highest number that a topic's subscription has acknowledged in a lane.
    acked: HashMap<(SubscriptionId, Lane), Slot>,
    /// Whether acknowledged topic rows wait for the cleanup period.
    defers: bool,
    has_deferred: bool,
    has_overflowed: bool,
}

fn is_topic(key: Option<&StreamKey>) -> bool {
    key.is_some_and(|key| key.destination.kind() == DestinationKind::Topic)
}

impl<B: Backend> RowStore<B> {
    pub(super) fn write(&self, writer: &mut Writer, commits: &[Commit]) -> Result<()> {
        let holds = self.holds_to_place(commits)?;
        let mut draft = Draft { holds, defers: self.cleanup_period > 0, ..Draft::default() };
        if writer.recent.len() > RECENT_MAX {
            writer.recent.clear();
        }
        {
            let mut state = self.state.lock();
            commits.iter().flatten().for_each(|change| draft.apply(&mut state, change));
            let topical =
                draft.batch.places.iter().filter(|row| is_topic(state.ledger.key_of(row.slot.stream)));
            writer.recent.extend(topical.map(|row| (row.slot, row.id)));
        }
        let mut acked_ids = Vec::with_capacity(draft.acked.len());
        for (&(subscription, _), &slot) in &draft.acked {
            acked_ids.extend(self.id_at(writer, slot)?.map(|id| (subscription, id)));
        }

        let mut batch = draft.batch;
        batch.holds = draft.changed_holds.into_values().collect();
        {
            let mut state = self.state.lock();
            for (subscription, id) in acked_ids {
                state.last_acked_ids.entry(subscription).and_modify(|last| *last = id.max(*last));
            }
            state.drop_runs(draft.dropped, &mut batch);
            state.save(&mut batch);
        }
        self.backend.write(&batch)?;
        self.state.lock().unwritten.clear();
        self.sweep.note(draft.has_deferred, draft.has_overflowed);
        Ok(())
    }

    /// Fetches the stored holds that these commits place.
    fn holds_to_place(&self, commits: &[Commit]) -> Result<Holds> {
        let stored = self.state.lock().ledger.last_message_id;
        let placed = commits.iter().flatten().filter_map(|change| match *change {
            Change::Place { holder, id, .. } if id <= stored => Some((holder, id)),
            _ => None,
        });
        let mut wanted = Vec::from_iter(placed);
        wanted.sort_unstable();
        let (mut rest, mut holds) = (&wanted[..], Holds::new());
        while let Some(&first) = rest.first() {
            let rows = self.backend.holds(first, rest.len().min(AHEAD_MAX))?;
            let Some(last) = rows.last().map(|row| (row.holder, row.id)) else { break };
            holds.extend(rows.into_iter().map(|row| ((row.holder, row.id), row)));
            rest = &rest[rest.partition_point(|&hold| hold <= last).max(1)..];
        }
        Ok(holds)
    }

    fn id_at(&self, writer: &mut Writer, slot: Slot) -> Result<Option<u64>> {
        if !writer.recent.contains_key(&slot) {
            let room = (2 * RECENT_MAX).saturating_sub(writer.recent.len());
            let rows = self.backend.places(slot, room.clamp(1, AHEAD_MAX))?;
            writer.recent.extend(rows.into_iter().map(|row| (row.slot, row.id)));
        }
        Ok(writer.recent.get(&slot).copied())
    }
}

impl Draft {
    fn apply(&mut self, state: &mut State, change: &Change) {
        let (ledger, mut deaths) = (&mut state.ledger, Deaths::new());
        match *change {
            Change::OpenStream { stream, ref key } => ledger.open_stream(stream, key.clone()),
            Change::CloseStream(stream) => drop(ledger.close_stream(stream, &mut deaths)),
            Change::Subscribe { subscription, stream, ref name } => {
                ledger.subscribe(subscription, stream, name.clone());
                if is_topic(ledger.key_of(stream)) {
                    state.last_acked_ids.entry(subscription).or_insert(ledger.last_message_id);
                }
            }
            Change::Unsubscribe(subscription) => ledger.unsubscribe(subscription, &mut deaths),
            Change::Presence { subscription, offline_since } => {
                ledger.set_presence(subscription, offline_since)
            }
            Change::Add { id, ref message, ref slots } => {
                ledger.last_message_id = ledger.last_message_id.max(id);
                if self.place(state, slots, Some((id, message.expiration))) {
                    self.batch.messages.push((id, message.clone()));
                }
            }
            Change::Hold { holder, id, ref message } => {
                ledger.last_message_id = ledger.last_message_id.max(id).max(holder);
                self.hold(holder, id, message);
            }
            Change::Place { holder, id, ref slots } => {
                let held = self.holds.get_mut(&(holder, id)).filter(|row| !row.placed).map(|row| {
                    row.placed = true;
                    self.changed_holds.insert((holder, id), *row);
                    (id, row.expiration)
                });
                self.place(state, slots, held);
            }
            Change::Release { holder } => {
                self.holds.extract_if((holder, 0)..=(holder, u64::MAX), |_, _| true).for_each(drop);
                self.batch.releases.insert(holder, ledger.last_message_id);
            }
            Change::Ack { subscription, lane, first, last } => {
                let stream = self.ack(state, subscription, lane, first.max(1), last, &mut deaths);
                if self.defers && stream.is_some_and(|stream| is_topic(state.ledger.key_of(stream))) {
                    self.has_deferred |= !deaths.is_empty();
                    return;
                }
            }
            Change::Remove(slot) => ledger.remove(slot, &mut deaths),
            Change::Redelivered { subscription, lane, number, count } => {
                let backlog = ledger.backlog(subscription, lane).filter(|backlog| backlog.contains(number));
                let Some(stream) = backlog.map(|backlog| backlog.stream) else { return };
                ledger.note(subscription, lane, number);
                let through = state.counted_through.entry(stream).or_default();
                *through = number.max(*through);
                self.batch.counts.insert((Slot { stream, lane, number }, subscription), count);
            }
            Change::Put { ref key, ref value } => {
                drop(self.batch.keyed.insert(key.clone(), Some(value.clone())))
            }
            Change::Delete { ref key } => drop(self.batch.keyed.insert(key.clone(), None)),
        }
        deaths.into_iter().filter(|run| run.first <= run.last).for_each(|run| self.bury(run));
    }

    fn hold(&mut self, holder: u64, id: u64, message: &Arc<Message>) {
        let row = HoldRow { holder, id, expiration: message.expiration, placed: false };
        self.holds.insert((holder, id), row);
        self.changed_holds.insert((holder, id), row);
        self.batch.messages.push((id, message.clone()));
    }

    /// Uses up the numbers, for a message's id and expiration or for none. Returns whether any is pending.
    fn place(&mut self, state: &mut State, slots: &[Slot], message: Option<(u64, Millis)>) -> bool {
        let before = self.batch.places.len();
        for &slot in slots {
            if state.ledger.append(slot, message.is_some())
                && let Some((id, expiration)) = message
            {
                state.unwritten.entry((slot.stream, slot.lane)).or_insert(slot.number);
                self.batch.places.push(PlaceRow { slot, id, expiration });
            }
        }
        self.batch.places.len() > before
    }

    /// Returns the stream, if anything was pending.
    fn ack(
        &mut self,
        state: &mut State,
        subscription: SubscriptionId,
        lane: Lane,
        first: u64,
        last: u64,
        deaths: &mut Deaths,
    ) -> Option<StreamId> {
        let backlog = state.ledger.backlog(subscription, lane)?;
        let run = Run { stream: backlog.stream, lane, first, last: backlog.last_within(first, last)? };
        state.ledger.ack(subscription, run, None, deaths);
        if is_topic(state.ledger.key_of(run.stream)) {
            let highest = self.acked.entry((subscription, lane)).or_insert(run.slot(run.last));
            highest.number = highest.number.max(run.last);
        }
        Some(run.stream)
    }

    fn bury(&mut self, run: Run) {
        let count = self.dropped_count.saturating_add(run.last - run.first + 1);
        if count <= DROPPED_MAX {
            self.dropped_count = count;
            self.dropped.push(run);
        } else {
            self.has_overflowed = true;
        }
    }
}
