//! Gives a chosen message to its consumer.

use super::pipeline::Effect;
use super::route::readdressed;
use super::state::{Consumer, ConsumerId, InFlight, LinkId, Place};
use super::{Core, next};
use crate::link::{Delivery, Event};
use crate::message::Message;
use crate::store::Entry;

impl Core {
    pub(super) fn deliver(&mut self, id: ConsumerId, place: Place, entry: Entry) {
        let delivery = self.take_for(id, place, entry);
        self.pass_on(id, delivery);
    }

    /// Makes the message the consumer's, which has yet to be told.
    pub(super) fn take_for(&mut self, id: ConsumerId, place: Place, entry: Entry) -> Delivery {
        let subscription = &mut self.subscriptions[place.subscription];
        let stream = &mut self.streams[subscription.stream];
        subscription.taken(place.lane).insert(place.number);
        subscription.unload(place.lane, place.number, &mut self.usage.memory);
        let lane = &mut stream.lanes[place.lane];
        if lane.stored || subscription.fleeting {
            lane.release(place.number, &mut self.usage);
            self.room_changed = true;
        }
        let is_recorded = lane.stored && stream.policy.dispatch.persist_redelivered;
        let is_grouped = entry.message.group_id.is_some() && stream.key.destination.is_queue();
        let returned = subscription.redeliveries.remove(&(place.lane, place.number));
        let redeliveries = returned.unwrap_or(entry.redeliveries);
        if is_recorded {
            self.record_redeliveries(place, redeliveries.saturating_add(1));
            self.consumers[id].waits_for_batch = self.pipeline.filling();
        }
        let first_of_group = is_grouped && self.follow_group(id, place, &entry.message);
        self.hand_over(id, place, Entry { redeliveries, ..entry }, first_of_group)
    }

    /// Returns whether the consumer has just been given the message's group.
    fn follow_group(&mut self, id: ConsumerId, place: Place, message: &Message) -> bool {
        let subscription = &mut self.subscriptions[place.subscription];
        let (groups, name) = (subscription.groups.get_or_insert_default(), message.group_id.as_deref());
        let is_first = name.is_some_and(|name| groups.assign(name, id));
        if let Some(name) = name.filter(|_| message.group_sequence < 0) {
            groups.close(name);
            subscription.reconsider_groups();
            self.mark_dirty(place.subscription);
        }
        is_first
    }

    /// Shows a message to a browser, which takes nothing.
    pub(super) fn show(&mut self, turn: usize, place: Place, entry: Entry) {
        let subscription = &mut self.subscriptions[place.subscription];
        let returned = subscription.redeliveries.get(&(place.lane, place.number)).copied();
        let reader = &mut subscription.readers[turn];
        reader.pass(place.lane, place.number);
        let (id, redeliveries) = (reader.consumer, returned.unwrap_or(entry.redeliveries));
        let delivery = self.hand_over(id, place, Entry { redeliveries, ..entry }, false);
        self.pass_on(id, delivery);
    }

    fn hand_over(&mut self, id: ConsumerId, place: Place, entry: Entry, first_of_group: bool) -> Delivery {
        let Entry { id: serial, mut message, redeliveries, .. } = entry;
        let bytes = message.size();
        let destination =
            self.streams[self.subscriptions[place.subscription].stream].source_of(&message).clone();
        if message.destination != destination {
            message = readdressed(&message, destination.clone());
        }
        self.cancel_pull(id);
        let watched = self.advise_dispatched(&destination, &message, id);
        let tag = next(&mut self.ids.tag);
        let consumer = &mut self.consumers[id];
        consumer.push(InFlight {
            tag,
            id: message.id.clone(),
            place,
            bytes: bytes as u64,
            redeliveries,
            rollbacks: 0,
            received: false,
            watched,
        });
        self.connections[consumer.link].outbox_bytes += bytes;
        let redeliveries = redeliveries.saturating_add(message.redeliveries);
        let (consumer, twins) = (consumer.key, Vec::new());
        Delivery { consumer, tag, message, destination, redeliveries, first_of_group, serial, twins }
    }

    fn pass_on(&mut self, id: ConsumerId, delivery: Delivery) {
        let Consumer { link, waits_for_batch, .. } = self.consumers[id];
        // Acknowledgements name ranges in the order of delivery, so none may pass one that waits.
        self.emit_after(waits_for_batch, link, Event::Deliver(delivery));
    }

    pub(super) fn emit_after(&mut self, batch: u64, link: LinkId, event: Event) {
        if self.pipeline.is_durable(batch) {
            self.emit(link, event);
        } else {
            self.pipeline.after(batch, Effect::Emit(link, event));
        }
    }
}
