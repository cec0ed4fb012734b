//! Turns the oldest writes into one commit for the database, without the messages that are consumed already.
//!
//! Invariant: every lane's newest number and the highest id end up as if nothing had been left out. A message
//! may be left out for an acknowledgement that follows the batch, since the journal has that for good.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use super::unflushed::Unflushed;
use crate::message::Message;
use crate::store::{Change, Commit, Lane, Slot, Slots, StreamId, SubscriptionId};

#[derive(Default)]
struct Batch<'a> {
    commit: Commit,
    /// The newest number of each lane in which the database has yet to learn of it.
    skipped: BTreeMap<(StreamId, Lane), u64>,
    /// The highest id, if its message was left out.
    skipped_id: Option<(u64, &'a Arc<Message>)>,
    acks: Vec<(SubscriptionId, Lane, u64, u64)>,
}

/// The commit that stands for the first `count` writes.
pub(super) fn condense(unflushed: &Unflushed, count: usize) -> Commit {
    let changes = || unflushed.writes.iter().take(count).flat_map(|write| &write.changes);
    let is_pending = |slot: &Slot| unflushed.pending.contains_key(slot);

    // Messages that are held, released and consumed, as after a transaction.
    let (mut held, mut spent) = (BTreeSet::new(), BTreeSet::new());
    for change in changes() {
        match *change {
            Change::Hold { holder, id, .. } => _ = held.insert((holder, id)),
            Change::Place { holder, id, ref slots } if slots.iter().any(is_pending) => {
                held.remove(&(holder, id));
            }
            Change::Release { holder } => {
                spent.extend(held.extract_if((holder, 0)..=(holder, u64::MAX), |_| true));
            }
            _ => {}
        }
    }

    let mut batch = Batch::default();
    for change in changes() {
        match *change {
            Change::Add { id, ref message, ref slots } => {
                batch.skip(slots);
                let slots = Slots::from_iter(slots.iter().copied().filter(is_pending));
                batch.skipped_id = slots.is_empty().then_some((id, message));
                if !slots.is_empty() {
                    batch.fill(&slots);
                    batch.commit.push(Change::Add { id, message: message.clone(), slots });
                }
            }
            Change::Hold { holder, id, ref message } => {
                batch.skipped_id = spent.contains(&(holder, id)).then_some((id.max(holder), message));
                if batch.skipped_id.is_none() {
                    batch.commit.push(change.clone());
                }
            }
            Change::Place { holder, id, ref slots } if spent.contains(&(holder, id)) => batch.skip(slots),
            Change::Place { ref slots, .. } => {
                batch.fill(slots);
                batch.commit.push(change.clone());
            }
            Change::Ack { subscription, lane, first, last } => {
                batch.acks.extend((first <= last).then_some((subscription, lane, first, last)));
            }
            Change::Subscribe { .. } => {
                batch.use_up_skipped();
                batch.commit.push(change.clone());
            }
            _ => batch.commit.push(change.clone()),
        }
    }
    batch.finish()
}

impl Batch<'_> {
    fn skip(&mut self, slots: &[Slot]) {
        self.skipped.extend(slots.iter().map(|slot| ((slot.stream, slot.lane), slot.number)));
    }

    /// A store counts the numbers before a new message as removed, so these lanes need nothing more.
    fn fill(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|slot| _ = self.skipped.remove(&(slot.stream, slot.lane)));
    }

    /// Placing a message that does not exist uses up its numbers. No message has the id 0.
    fn use_up_skipped(&mut self) {
        for ((stream, lane), number) in mem::take(&mut self.skipped) {
            self.commit.push(Change::Place {
                holder: 0,
                id: 0,
                slots: [Slot { stream, lane, number }].into(),
            });
        }
    }

    fn finish(mut self) -> Commit {
        self.use_up_skipped();
        if let Some((id, message)) = self.skipped_id {
            // Without a place, only its id is kept.
            self.commit.push(Change::Add { id, message: message.clone(), slots: Slots::new() });
        }
        self.acks.sort_unstable();
        self.acks.dedup_by(|next, run| {
            let joins = (next.0, next.1) == (run.0, run.1) && next.2 - 1 <= run.3;
            if joins {
                run.3 = run.3.max(next.3);
            }
            joins
        });
        let ack = |(subscription, lane, first, last)| Change::Ack { subscription, lane, first, last };
        self.commit.extend(self.acks.into_iter().map(ack));
        self.commit
    }
}
