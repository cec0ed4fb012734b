//! Advisories about what happens to messages. `source` is always the queue or topic that one is in.

use std::sync::Arc;

use foldhash::HashMap;

use super::is_advisory;
use super::topics::Family;
use crate::core::Core;
use crate::core::route::Routed;
use crate::core::state::{ConsumerId, InFlight};
use crate::link::Advisory;
use crate::message::{Destination, EndpointId, Message, Millis, Properties, Value};
use crate::store::StreamId;

/// A shortage has ended when nobody has met it for this long. Held sends meet theirs more often.
const SHORTAGE_MILLIS: Millis = 1_000;

/// What a delivery keeps of its message, for the advisory that tells of its acknowledgement.
#[derive(Debug)]
pub(in crate::core) struct Watched {
    source: Destination,
    message: Message,
}

/// When each destination, and each producer there, last found no room.
#[derive(Default)]
pub(super) struct Shortages {
    met: HashMap<(Destination, Option<Arc<EndpointId>>), Millis>,
    swept: Millis,
}

impl Shortages {
    fn begins(&mut self, at: &Destination, producer: Option<&Arc<EndpointId>>, now: Millis) -> bool {
        let is_over = |met: Millis| now.abs_diff(met) >= SHORTAGE_MILLIS;
        if is_over(self.swept) {
            self.met.retain(|_, met| !is_over(*met));
            self.swept = now;
        }
        self.met.insert((at.clone(), producer.cloned()), now).is_none_or(is_over)
    }
}

impl Core {
    /// Whether someone may listen to this family, and the destination's policy asks for it.
    #[inline]
    fn advises(&self, family: Family, source: &Destination) -> bool {
        self.is_heard(family) && self.is_asked_for(family, source)
    }

    fn is_asked_for(&self, family: Family, source: &Destination) -> bool {
        let policy = &self.policies.of(source).advisories;
        !is_advisory(source)
            && match family {
                Family::Delivered => policy.delivered,
                Family::Dispatched => policy.dispatched,
                Family::Consumed => policy.consumed,
                Family::Discarded => policy.discarded,
                Family::SlowConsumer => policy.slow_consumers,
                Family::FastProducer => policy.fast_producers,
                Family::Full => policy.full,
                Family::NoConsumer => policy.no_consumers,
                _ => true,
            }
    }

    /// Whether anyone listens for [`Self::advise_arrival`].
    pub(in crate::core) fn advises_arrivals(&self) -> bool {
        self.is_heard(Family::Delivered) || self.is_heard(Family::NoConsumer)
    }

    /// Whether it may have anything to say of this message.
    pub(in crate::core) fn advises_arrival(&self, routed: &Routed) -> bool {
        let streams = routed.stored.iter().chain(&routed.unstored);
        let mut sources =
            streams.map(|&id| &self.streams[id].key.destination).chain([&routed.message.destination]);
        self.advises_arrivals()
            && sources.any(|it| self.advises(Family::Delivered, it) || self.advises(Family::NoConsumer, it))
    }

    /// A message has been published to these streams, and to its topic if `is_on_topic`.
    pub(in crate::core) fn advise_arrival(
        &mut self,
        message: &Message,
        is_on_topic: bool,
        streams: &[StreamId],
    ) {
        let mut has_subscriber = false;
        for id in streams {
            let Some(stream) = self.streams.get(id) else { continue };
            let (source, has_consumer) = (stream.key.destination.clone(), !stream.active.is_empty());
            if source.is_queue() {
                self.advise_arrival_in(&source, message, has_consumer);
            } else {
                has_subscriber = true;
            }
        }
        if is_on_topic {
            self.advise_arrival_in(&message.destination, message, has_subscriber);
        }
    }

    fn advise_arrival_in(&mut self, source: &Destination, message: &Message, has_consumer: bool) {
        if self.advises(Family::Delivered, source) {
            self.advise_of(Family::Delivered, source, message, Vec::new());
        }
        if !has_consumer && !message.persistent && self.advises(Family::NoConsumer, source) {
            let destination = Family::NoConsumer.topic(Some(source));
            let audience = self.advisories.listeners.of(&destination);
            let original_destination = Some(source.clone());
            self.tell(&audience, &Arc::new(Message { destination, original_destination, ..message.clone() }));
        }
    }

    /// A message is leaving for a consumer. Returns what its delivery must keep for [`Self::advise_consumed`].
    pub(in crate::core) fn advise_dispatched(
        &mut self,
        source: &Destination,
        message: &Message,
        to: ConsumerId,
    ) -> Option<Box<Watched>> {
        let (now, later) = (self.advises(Family::Dispatched, source), self.advises(Family::Consumed, source));
        if !(now || later) || self.consumers[to].spec.browser {
            return None;
        }
        if now {
            self.advise_of(Family::Dispatched, source, message, vec![self.consumer_property(to)]);
        }
        later.then(|| Box::new(Watched { source: source.clone(), message: self.excerpt(source, message) }))
    }

    pub(in crate::core) fn advise_consumed(&mut self, delivery: &InFlight) {
        if let Some(watched) = &delivery.watched {
            self.advise_of(Family::Consumed, &watched.source, &watched.message, Vec::new());
        }
    }

    pub(in crate::core) fn advise_expired(&mut self, source: &Destination, message: &Message) {
        if self.advises(Family::Expired, source) {
            self.advise_of(Family::Expired, source, message, Vec::new());
        }
    }

    pub(in crate::core) fn advise_dead_letter(&mut self, source: &Destination, message: &Message) {
        if self.advises(Family::DeadLetter, source) {
            self.advise_of(Family::DeadLetter, source, message, Vec::new());
        }
    }

    pub(in crate::core) fn advise_discarded(
        &mut self,
        source: &Destination,
        message: &Message,
        consumer: ConsumerId,
        discarded_so_far: u64,
    ) {
        if self.advises(Family::Discarded, source) {
            let count = ("discardedCount", Value::Int(discarded_so_far.try_into().unwrap_or(i32::MAX)));
            self.advise_of(Family::Discarded, source, message, vec![self.consumer_property(consumer), count]);
        }
    }

    pub(in crate::core) fn advise_slow_consumer(&mut self, source: &Destination, consumer: ConsumerId) {
        if self.advises(Family::SlowConsumer, source) {
            let topic = Family::SlowConsumer.topic(Some(source));
            self.advise(topic, self.consumer_subject(consumer), vec![self.consumer_property(consumer)]);
        }
    }

    /// A send has found no room. Each shortage is told once, however often it is met.
    pub(in crate::core) fn advise_full(&mut self, message: &Message, reason: &str) {
        let producer = &message.id.producer;
        for at in message.destination.members() {
            if self.advises(Family::Full, &at) && self.advisories.shortages.begins(&at, None, self.now) {
                let used = (self.usage.memory + self.usage.counted).cast_signed();
                let usage =
                    vec![("usageName", Value::String(reason.into())), ("usageCount", Value::Long(used))];
                self.advise(Family::Full.topic(Some(&at)), Advisory::Full(at.clone()), usage);
            }
            if self.advises(Family::FastProducer, &at)
                && self.advisories.shortages.begins(&at, Some(producer), self.now)
            {
                let subject = Advisory::Producer(producer.clone(), Some(at.clone()));
                let properties = vec![("producerId", Value::String(producer.to_string()))];
                self.advise(Family::FastProducer.topic(Some(&at)), subject, properties);
            }
        }
    }

    fn consumer_property(&self, id: ConsumerId) -> (&'static str, Value) {
        ("consumerId", Value::String(self.consumers[id].spec.id.to_string()))
    }

    fn excerpt(&self, source: &Destination, message: &Message) -> Message {
        let mut excerpt = message.clone();
        if !self.policies.of(source).advisories.include_body {
            (excerpt.body, excerpt.compressed) = (None, false);
            // They may share one allocation with the body.
            let properties = bytes::Bytes::copy_from_slice(message.properties.encoded());
            excerpt.properties = Properties::from_encoded(properties);
        }
        excerpt
    }

    fn advise_of(
        &mut self,
        family: Family,
        source: &Destination,
        message: &Message,
        mut properties: Vec<(&str, Value)>,
    ) {
        let id = message.id_text.as_deref().map_or_else(|| message.id.to_string(), str::to_owned);
        // Applications read these names as ActiveMQ spells them.
        properties.push(("orignalMessageId", Value::String(id)));
        properties.push(("orignalDestination", Value::String(source.to_string())));
        let subject = Advisory::Message(Arc::new(self.excerpt(source, message)));
        self.advise(family.topic(Some(source)), subject, properties);
    }
}
