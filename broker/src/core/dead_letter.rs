//! Moves poisoned and expired messages to the dead-letter queue.
//!
//! A message is first condemned, which only hides it from consumers. It is buried when it has been read
//! and there is room: one commit adds the dead letter and acknowledges the original. So a full store never
//! stalls a consumer behind an expired message, and a crash in between only brings the original back.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::admission::Stop;
use super::state::{ConsumerId, InFlight, LaneIndex, Place};
use super::{Core, limits};
use crate::message::{Destination, Message, Text, Value};
use crate::store::{Commit, SubscriptionId};

const DEAD_LETTER_QUEUE: &str = "ActiveMQ.DLQ";

#[derive(Clone, Debug)]
pub(super) enum Cause {
    Expired,
    Poison(Option<Text>),
}

/// The messages of one subscription that wait to be buried.
#[derive(Default)]
pub(super) struct Condemned {
    numbers: BTreeMap<LaneIndex, RoaringTreemap>,
    /// The others have expired, and there may be millions of those.
    poisoned: BTreeMap<(LaneIndex, u64), Option<Text>>,
}

impl Condemned {
    pub(super) fn contains(&self, lane: LaneIndex, number: u64) -> bool {
        self.numbers.get(&lane).is_some_and(|numbers| numbers.contains(number))
    }

    pub(super) fn of(&self, lane: LaneIndex) -> impl Iterator<Item = u64> {
        self.numbers.get(&lane).into_iter().flatten()
    }

    fn insert(&mut self, lane: LaneIndex, number: u64, cause: Cause) {
        self.numbers.entry(lane).or_default().insert(number);
        if let Cause::Poison(reason) = cause {
            self.poisoned.insert((lane, number), reason);
        }
    }

    fn first(&self) -> Option<(LaneIndex, u64, Cause)> {
        let (&lane, numbers) = self.numbers.first_key_value()?;
        let number = numbers.min()?;
        let cause = self.poisoned.get(&(lane, number)).cloned().map_or(Cause::Expired, Cause::Poison);
        Some((lane, number, cause))
    }

    pub(super) fn remove(&mut self, lane: LaneIndex, first: u64, last: u64) {
        let Some(numbers) = self.numbers.get_mut(&lane) else { return };
        numbers.remove_range(first..=last);
        if numbers.is_empty() {
            self.numbers.remove(&lane);
        }
        self.poisoned.extract_if((lane, first)..=(lane, last), |_, _| true).for_each(drop);
    }
}

impl Core {
    /// Takes an available message away from consumers.
    pub(super) fn condemn(&mut self, place: Place, cause: Cause) {
        let subscription = &mut self.subscriptions[place.subscription];
        subscription.taken(place.lane).insert(place.number);
        subscription.redeliveries.remove(&(place.lane, place.number));
        if subscription.fleeting {
            return self.streams[subscription.stream].lanes[place.lane]
                .release(place.number, &mut self.usage);
        }
        subscription.condemned.insert(place.lane, place.number, cause);
        self.burying.insert(place.subscription);
    }

    pub(super) fn condemn_delivered(&mut self, consumer: ConsumerId, delivery: InFlight, cause: Cause) {
        let Some(subscription) = self.subscriptions.get(&delivery.place.subscription) else { return };
        let source = &self.streams[subscription.stream].key.destination;
        if matches!(cause, Cause::Poison(_)) && source.is_queue() && source.name() == DEAD_LETTER_QUEUE {
            // It has nowhere to go, and delivering it again at once would never end.
            self.consumers[consumer].rejected.push(delivery);
        } else if !subscription.fleeting {
            self.condemn(delivery.place, cause);
        }
    }

    pub(super) fn bury(&mut self) {
        if self.burying.is_empty() || self.stopping {
            return;
        }
        for id in std::mem::take(&mut self.burying) {
            if !self.bury_all(id) {
                self.burying.insert(id);
            }
        }
    }

    /// Returns whether nothing is left to bury.
    fn bury_all(&mut self, id: SubscriptionId) -> bool {
        while let Some(subscription) = self.subscriptions.get(&id)
            && let Some((lane, number, cause)) = subscription.condemned.first()
        {
            let place = Place { subscription: id, lane, number };
            let stream = &self.streams[subscription.stream];
            let Some(entry) = subscription.find(lane, &stream.lanes[lane], number) else {
                self.load(place, limits::PAGE_MESSAGES);
                return false;
            };
            let (source, bytes) = (stream.source_of(&entry.message), entry.message.size() as u64);
            if !entry.message.persistent {
                self.consume_lazily(place, bytes);
            } else if self
                .move_to_dead_letters(place, bytes, dead_letter(&entry.message, source, &cause))
                .is_err()
            {
                return false;
            }
            let subscription = &mut self.subscriptions[id];
            subscription.condemned.remove(lane, number, number);
            subscription.unload(lane, number, &mut self.usage.memory);
        }
        true
    }

    fn move_to_dead_letters(&mut self, place: Place, bytes: u64, letter: Message) -> Result<(), Stop> {
        let routed = self.route(&Arc::new(letter), None)?;
        self.pipeline.admit(routed.cost())?;
        let mut commit = Commit::new();
        let publication = self.place(routed, &mut commit);
        commit.extend(self.consume(place, bytes));
        self.pipeline.commit(commit);
        self.publish_after(self.pipeline.filling(), publication);
        Ok(())
    }
}

fn dead_letter(original: &Message, source: &Destination, cause: &Cause) -> Message {
    let mut letter = original.clone();
    letter.destination = Destination::queue(DEAD_LETTER_QUEUE);
    letter.original_destination.get_or_insert_with(|| source.clone());
    letter.expiration = 0;
    let reason = match cause {
        Cause::Expired => Some(format!("Message Expired. Expiration:{}", original.expiration)),
        Cause::Poison(reason) => reason.as_deref().map(str::to_owned),
    };
    let notes = [
        ("originalExpiration", Some(Value::Long(original.expiration.cast_signed()))),
        ("dlqDeliveryFailureCause", reason.map(Value::String)),
    ];
    for (name, value) in notes {
        // Properties that cannot be read are evidence, and stay as they are.
        if let Some(Ok(properties)) = value.map(|value| letter.properties.with(name, &value)) {
            letter.properties = properties;
        }
    }
    letter
}
