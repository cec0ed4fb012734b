//! Hands a subscription's messages to its consumers.
//!
//! Each consumer in turn takes the oldest message that is left for it, so a slow or choosy one never
//! stands in another's way.

use super::dead_letter::Cause;
use super::state::{ConsumerId, InFlight, LaneIndex, Place};
use super::{Core, limits, next};
use crate::link::{Delivery, Event};
use crate::store::{Entry, SubscriptionId};

/// What comes next for one consumer.
enum Next {
    Message(Place, Entry),
    /// It must be read from the store first.
    Absent(Place),
    Nothing,
}

impl Core {
    pub(super) fn dispatch(&mut self, id: SubscriptionId) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        subscription.dirty = false;
        // Those before `turn` can take nothing, and nothing in this loop changes that.
        let mut turn = 0;
        while let Some(reader) = self.subscriptions[id].readers.get(turn) {
            let consumer = reader.consumer;
            if !self.can_take(consumer) {
                turn += 1;
                continue;
            }
            match self.next_for(id, turn) {
                Next::Message(place, entry) if entry.message.has_expired(self.now) => {
                    self.condemn(place, Cause::Expired);
                }
                Next::Message(place, entry) => {
                    self.deliver(consumer, place, entry);
                    let readers = &mut self.subscriptions[id].readers;
                    let served = readers.remove(turn);
                    readers.extend(served);
                }
                Next::Absent(place) => {
                    let wanted = (self.consumers[consumer].prefetch as usize).saturating_mul(2);
                    self.load(place, wanted.clamp(16, limits::PAGE_MESSAGES));
                    turn += 1;
                }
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
            connection.starved.push(id);
        }
        !connection.is_congested()
    }

    fn is_drained(&self, id: SubscriptionId) -> bool {
        let subscription = &self.subscriptions[id];
        let mut lanes = self.streams[subscription.stream].lanes.iter().enumerate();
        lanes.all(|(index, lane)| subscription.next_available(index, lane, 1) > lane.last)
    }

    /// Merges the lanes: the message with the lowest id comes first.
    fn next_for(&mut self, id: SubscriptionId, turn: usize) -> Next {
        let subscription = &mut self.subscriptions[id];
        let lanes = &self.streams[subscription.stream].lanes;
        for (index, lane) in lanes.iter().enumerate() {
            let number = subscription.next_available(index, lane, subscription.readers[turn].cursor(index));
            subscription.readers[turn].set_cursor(index, number);
        }
        let place = |lane: LaneIndex, number| Place { subscription: id, lane, number };
        let mut best: Option<(LaneIndex, &Entry)> = None;
        for (index, lane) in lanes.iter().enumerate() {
            let number = subscription.readers[turn].cursor(index);
            if number > lane.last {
                continue;
            }
            let Some(entry) = subscription.find(index, lane, number) else {
                return Next::Absent(place(index, number));
            };
            if best.is_none_or(|(_, best)| entry.id < best.id) {
                best = Some((index, entry));
            }
        }
        best.map_or(Next::Nothing, |(index, entry)| Next::Message(place(index, entry.number), entry.clone()))
    }

    fn deliver(&mut self, id: ConsumerId, place: Place, entry: Entry) {
        let subscription = &mut self.subscriptions[place.subscription];
        let stream = &mut self.streams[subscription.stream];
        subscription.taken(place.lane).insert(place.number);
        subscription.unload(place.lane, place.number, &mut self.usage.memory);
        let lane = &mut stream.lanes[place.lane];
        if lane.stored || subscription.fleeting {
            lane.release(place.number, &mut self.usage);
            self.room_changed = true;
        }
        let redeliveries =
            subscription.redeliveries.remove(&(place.lane, place.number)).unwrap_or(entry.redeliveries);
        let message = entry.message;
        let destination = stream.source_of(&message).clone();

        self.cancel_pull(id);
        let tag = next(&mut self.ids.tag);
        let consumer = &mut self.consumers[id];
        consumer.push(InFlight {
            tag,
            id: message.id.clone(),
            place,
            bytes: message.size() as u64,
            redeliveries,
            rollbacks: 0,
            received: false,
        });
        let (link, key) = (consumer.link, consumer.key);
        self.connections[link].outbox_bytes += message.size();
        let redeliveries = redeliveries.saturating_add(message.redeliveries);
        let delivery =
            Delivery { consumer: key, tag, message, destination, redeliveries, first_of_group: false };
        self.emit(link, Event::Deliver(delivery));
    }
}
