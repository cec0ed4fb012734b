//! Hands a subscription's messages to its consumers.
//!
//! Each consumer in turn takes the first message that is left for it, so a slow or choosy one never
//! stands in another's way.

use super::choose::Next;
use super::state::ConsumerId;
use super::{Core, limits};
use crate::store::SubscriptionId;

/// How long a consumer whose socket is behind keeps its messages from those of lower priority.
const CONGESTION_GRACE_MILLIS: u64 = 1_000;

impl Core {
    pub(super) fn dispatch(&mut self, id: SubscriptionId) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        subscription.dirty = false;
        if let Some(link) = subscription.merged_on() {
            return self.reconsider_merged(link, id);
        }
        // Those before `turn` can take nothing, and whatever changes that marks the subscription again.
        let mut turn = 0;
        let mut least_rank = i16::MIN;
        while let Some(subscription) = self.subscriptions.get(&id)
            && let Some(reader) = subscription.readers.get(turn)
        {
            let (consumer, rank, is_browser) = (reader.consumer, reader.rank, reader.is_browser());
            if !is_browser && (rank < least_rank || self.now < subscription.starts_at) {
                self.deferred.insert(id);
                return;
            }
            let is_outranked = subscription.exclusive.is_some_and(|chosen| chosen != consumer);
            let is_standby = !is_browser && (subscription.paused || is_outranked);
            let is_choosy = reader.selector.is_some();
            if is_standby || !self.can_take(consumer) {
                if !is_standby && !is_browser && self.is_catching_up(consumer) {
                    least_rank = rank;
                }
                turn += 1;
                continue;
            }
            match self.choose(id, turn) {
                Next::Message(place, entry) if is_browser => self.show(turn, place, entry),
                Next::Message(place, entry) => {
                    self.deliver(consumer, place, entry);
                    self.pass_the_turn(id, turn);
                }
                Next::Absent(place) => {
                    let wanted = (self.consumers[consumer].prefetch as usize).saturating_mul(2);
                    let least = if is_choosy { limits::PAGE_MESSAGES } else { 16 };
                    self.load(place, wanted.clamp(least, limits::PAGE_MESSAGES));
                    turn += 1;
                }
                Next::Nothing if is_browser => self.end_browsing(consumer, id),
                Next::Nothing if self.is_drained(id) => return,
                Next::Nothing => turn += 1,
            }
        }
    }

    fn can_take(&mut self, id: ConsumerId) -> bool {
        let consumer = &mut self.consumers[id];
        if !consumer.has_room() {
            return false;
        }
        let connection = &mut self.connections[consumer.link];
        if connection.is_congested() && !std::mem::replace(&mut consumer.starved, true) {
            if connection.starved.is_empty() {
                connection.congested_since = self.now;
            }
            connection.starved.push(id);
        }
        !connection.is_congested()
    }

    /// Whether a consumer has room, and only waits for its socket to take a burst.
    fn is_catching_up(&self, id: ConsumerId) -> bool {
        let consumer = &self.consumers[id];
        consumer.has_room()
            && self.now.abs_diff(self.connections[consumer.link].congested_since) < CONGESTION_GRACE_MILLIS
    }

    /// Moves a consumer that has been served behind the others of its rank.
    fn pass_the_turn(&mut self, id: SubscriptionId, turn: usize) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        if turn + 1 < subscription.readers.len()
            && !self.streams[subscription.stream].policy.dispatch.strict_order
            && let Some(served) = subscription.readers.remove(turn)
        {
            subscription.enqueue(served);
        }
    }

    fn is_drained(&self, id: SubscriptionId) -> bool {
        let subscription = &self.subscriptions[id];
        let mut lanes = self.streams[subscription.stream].lanes.iter().enumerate();
        lanes.all(|(index, lane)| subscription.next_available(index, lane, 1) > lane.last)
    }

    /// Dispatches what was put off for a while.
    pub(super) fn retry_deferred(&mut self) {
        for id in std::mem::take(&mut self.deferred) {
            self.mark_dirty(id);
        }
    }
}
