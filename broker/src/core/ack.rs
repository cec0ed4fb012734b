//! Acknowledgements, and the return of what was not acknowledged.

use super::Core;
use super::dead_letter::Cause;
use super::state::{InFlight, LinkId, Place, Subscription};
use crate::link::{Ack, AckKind, Refusal};
use crate::store::Change;

impl Core {
    pub(super) fn ack(&mut self, link: LinkId, ack: &Ack) -> Result<(), Refusal> {
        let id = self.connections[link].consumers.get(&ack.consumer).copied();
        // A browser's acknowledgements only make room for more.
        let is_browser = id.is_some_and(|id| self.consumers[id].spec.browser);
        let transaction = ack.transaction.as_ref().filter(|_| ack.kind == AckKind::Consumed && !is_browser);
        if let Some(transaction) = transaction {
            self.open_late(link, transaction)?;
        }
        let found = id.and_then(|id| self.consumers[id].find(ack));
        if let Some(transaction) = transaction
            && !matches!(found, Some((_, true)))
        {
            self.doubt_ack(link, transaction, &ack.last);
        }
        // Anything else is a repeat, or names deliveries from before a reconnect.
        let (Some(id), Some((range, _))) = (id, found) else { return Ok(()) };

        let mut deliveries = std::mem::take(&mut self.acked);
        match ack.kind {
            AckKind::Received | AckKind::Redelivered => self.consumers[id].mark_received(range),
            _ => self.consumers[id].take(range, &mut deliveries),
        }
        if let Some(transaction) = transaction {
            self.ack_in_transaction(link, transaction, id, deliveries.drain(..));
        }
        for delivery in deliveries.drain(..).filter(|_| !is_browser) {
            match &ack.kind {
                AckKind::Poison(cause) => self.condemn_delivered(id, delivery, Cause::Poison(cause.clone())),
                AckKind::Expired => self.condemn_delivered(id, delivery, Cause::Expired),
                _ => {
                    self.consume_lazily(delivery.place, delivery.bytes);
                    self.advise_consumed(&delivery);
                }
            }
        }
        self.acked = deliveries;
        self.wake_consumer(id);
        Ok(())
    }

    /// A subscription is done with a message that it had taken. Returns what the store must be told.
    pub(super) fn consume(&mut self, place: Place, bytes: u64) -> Option<Change> {
        let Place { subscription: id, number, .. } = place;
        let &Subscription { stream, fleeting, .. } = self.subscriptions.get(&id)?;
        self.rolls.count_departures(&mut self.streams[stream], 1);
        if fleeting {
            return None;
        }
        let lane = &mut self.streams[stream].lanes[place.lane];
        if lane.stored {
            lane.consumed += 1;
            let ack = Change::Ack { subscription: id, lane: lane.priority, first: number, last: number };
            self.uncount_stored(stream, bytes);
            return Some(ack);
        }
        lane.release(number, &mut self.usage);
        self.room_changed = true;
        None
    }

    pub(super) fn consume_lazily(&mut self, place: Place, bytes: u64) {
        if let Some(change) = self.consume(place, bytes) {
            self.pipeline.commit_lazily(change, self.now);
        }
    }

    /// Returns a delivery to its subscription, counting it as a redelivery if the application had it.
    pub(super) fn give_back(&mut self, delivery: &InFlight, was_seen: bool) {
        let Place { subscription: id, lane, number } = delivery.place;
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        subscription.give_back(lane, number);
        let more = delivery.rollbacks.max(u32::from(was_seen || delivery.received));
        let count = delivery.redeliveries.saturating_add(more);
        // The store may already count this delivery.
        let was_recorded = self.streams[subscription.stream].policy.dispatch.persist_redelivered;
        if count > 0 || was_recorded {
            subscription.redeliveries.insert((lane, number), count);
        }
        if more > delivery.rollbacks || was_recorded {
            self.record_redeliveries(delivery.place, count);
        }
        self.mark_dirty(id);
    }

    pub(super) fn record_redeliveries(&mut self, place: Place, count: u32) {
        let Place { subscription: id, number, .. } = place;
        let Some(subscription) = self.subscriptions.get(&id) else { return };
        let lane = &self.streams[subscription.stream].lanes[place.lane];
        if lane.stored {
            let change = Change::Redelivered { subscription: id, lane: lane.priority, number, count };
            self.pipeline.commit_lazily(change, self.now);
        }
    }
}
