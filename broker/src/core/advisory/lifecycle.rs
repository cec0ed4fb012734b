//! Advisories about connections, producers, consumers and destinations, as they come and go.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::census::Census;
use super::is_advisory;
use super::topics::{Families, Family};
use crate::core::Core;
use crate::core::state::ConsumerId;
use crate::link::{Advisory, ConnectionSpec, ConsumerSpec};
use crate::message::{Destination, DestinationKind, EndpointId, Message, Value};
use crate::store::DurableName;

impl Core {
    pub(in crate::core) fn advise_connected(&mut self, spec: &Arc<ConnectionSpec>) {
        if self.is_heard(Family::Connection) {
            self.announce(Advisory::Connection(spec.clone()));
        }
    }

    pub(in crate::core) fn advise_disconnected(&mut self, spec: &ConnectionSpec) {
        if self.is_heard(Family::Connection) {
            self.announce(Advisory::ConnectionRemoved(spec.id.clone()));
        }
    }

    pub(in crate::core) fn advise_destination_added(&mut self, destination: &Destination) {
        if destination.is_temporary() {
            self.advisories.temporaries.insert(destination.clone());
        }
        if self.is_heard(Family::of(destination.kind())) && !is_advisory(destination) {
            self.announce(Advisory::Destination(destination.clone()));
        }
    }

    pub(in crate::core) fn advise_destination_removed(&mut self, destination: &Destination) {
        self.advisories.temporaries.remove(destination);
        if self.is_heard(Family::of(destination.kind())) && !is_advisory(destination) {
            self.announce(Advisory::DestinationRemoved(destination.clone()));
        }
    }

    pub(in crate::core) fn advise_producer_added(&mut self, id: &Arc<EndpointId>, to: Option<&Destination>) {
        if self.is_heard(Family::Producer)
            && self.is_announced(to)
            && self.advisories.producers.add(id.clone(), to)
        {
            self.announce(Advisory::Producer(id.clone(), to.cloned()));
        }
    }

    pub(in crate::core) fn advise_producer_removed(&mut self, id: &Arc<EndpointId>) {
        if let Some(to) = self.advisories.producers.remove(id) {
            let (topic, count) = (Family::Producer.topic(to.as_ref()), self.producer_count(to.as_ref()));
            self.advise(topic, Advisory::ProducerRemoved(id.clone()), count);
        }
    }

    /// A consumer has joined its destinations. It may be a listener, and others may listen for it.
    pub(in crate::core) fn advise_consumer_added(&mut self, id: ConsumerId) {
        let spec = self.consumers[id].spec.clone();
        if self.is_heard(Family::Consumer) && !is_advisory(&spec.destination) {
            self.advisories.consumers.add(id, Some(&spec.destination));
            self.announce(self.consumer_subject(id));
        }
        self.listen(id, &spec);
    }

    pub(in crate::core) fn advise_consumer_removed(&mut self, id: ConsumerId, spec: &ConsumerSpec) {
        if self.advisories.listeners.remove(id) {
            if !self.is_heard(Family::Consumer) {
                self.advisories.consumers = Census::default();
            }
            if !self.is_heard(Family::Producer) {
                self.advisories.producers = Census::default();
            }
        }
        if self.advisories.consumers.remove(&id).is_some() {
            self.advise_of_consumers(&spec.destination, Advisory::ConsumerRemoved(spec.id.clone()));
        }
    }

    pub(in crate::core) fn advise_unsubscribed(&mut self, topic: &Destination, name: &DurableName) {
        if self.is_heard(Family::Consumer) && !is_advisory(topic) {
            self.advise_of_consumers(topic, Advisory::Unsubscribed(name.clone()));
        }
    }

    fn advise_of_consumers(&mut self, destination: &Destination, subject: Advisory) {
        self.advise(Family::Consumer.topic(Some(destination)), subject, self.consumer_count(destination));
    }

    pub(super) fn consumer_subject(&self, id: ConsumerId) -> Advisory {
        let consumer = &self.consumers[id];
        let client = self.connections[consumer.link].spec.as_ref();
        Advisory::Consumer(consumer.spec.clone(), client.and_then(|it| it.client_id.clone()))
    }

    fn consumer_count(&self, destination: &Destination) -> Vec<(&'static str, Value)> {
        vec![("consumerCount", Value::Int(self.advisories.consumers.count(Some(destination))))]
    }

    fn producer_count(&self, destination: Option<&Destination>) -> Vec<(&'static str, Value)> {
        vec![("producerCount", Value::Int(self.advisories.producers.count(destination)))]
    }

    /// Whether a producer with this destination is.
    fn is_announced(&self, destination: Option<&Destination>) -> bool {
        destination.map_or(self.config.advisories.anonymous_producers, |it| !is_advisory(it))
    }

    fn announce(&mut self, subject: Advisory) {
        let counts = self.counts_of(&subject);
        self.advise(topic_of(&subject), subject, counts);
    }

    /// The advisory that [`Self::announce`] would send.
    pub(super) fn announcement(&mut self, subject: Advisory) -> Arc<Message> {
        let counts = self.counts_of(&subject);
        self.advisory(topic_of(&subject), subject, counts)
    }

    fn counts_of(&self, subject: &Advisory) -> Vec<(&'static str, Value)> {
        match subject {
            Advisory::Producer(_, to) => self.producer_count(to.as_ref()),
            Advisory::Consumer(spec, _) => self.consumer_count(&spec.destination),
            _ => Vec::new(),
        }
    }

    /// Makes a consumer a listener if it names any advisory topic, and tells it what exists.
    fn listen(&mut self, id: ConsumerId, spec: &ConsumerSpec) {
        let heard = |topic: &Destination| match self.config.advisories.enabled {
            true => Families::heard_by(topic),
            false => Families::heard_by(topic).and(Families::TEMPORARY),
        };
        let topics: Vec<_> = spec.destination.members().filter(|it| !heard(it).is_empty()).collect();
        let families = topics.iter().map(heard).fold(Families::default(), Families::or);
        if families.is_empty() {
            return;
        }
        self.advisories.listeners.add(id, topics, families);

        let mut existing = self.existing(families);
        let listeners = &mut self.advisories.listeners;
        existing.retain(|subject| listeners.listens_to(id, &topic_of(subject)));
        let mut unheard = BTreeSet::new();
        for kind in [DestinationKind::TempQueue, DestinationKind::TempTopic] {
            if listeners.listens_to(id, &Family::of(kind).topic(None)) {
                unheard.extend(self.advisories.temporaries.iter().filter(|it| it.kind() == kind).cloned());
            }
        }
        listeners.brief(id, unheard, existing);
        self.resume_advisories(id);
    }

    /// All but the temporary destinations. Producers and consumers are counted from now on.
    fn existing(&mut self, families: Families) -> Vec<Advisory> {
        let mut existing = Vec::new();
        let mut links = Vec::new();
        if families.contains(Family::Connection) || families.contains(Family::Producer) {
            links.extend(self.connections.keys().copied());
            links.sort_unstable();
        }
        if families.contains(Family::Connection) {
            let specs = links.iter().filter_map(|&link| self.connections[link].spec.clone());
            existing.extend(specs.map(Advisory::Connection));
        }
        if families.contains(Family::Queue) || families.contains(Family::Topic) {
            let lasting =
                self.known_destinations().into_iter().filter(|it| !it.is_temporary() && !is_advisory(it));
            existing.extend(lasting.map(Advisory::Destination));
        }
        if families.contains(Family::Producer) {
            for (id, to) in links.iter().flat_map(|&link| &self.connections[link].producers) {
                if self.is_announced(to.as_ref()) {
                    self.advisories.producers.add(id.clone(), to.as_ref());
                    existing.push(Advisory::Producer(id.clone(), to.clone()));
                }
            }
        }
        if families.contains(Family::Consumer) {
            for id in self.consumers.keys().copied().collect::<BTreeSet<_>>() {
                let destination = &self.consumers[id].spec.destination;
                if !is_advisory(destination) {
                    self.advisories.consumers.add(id, Some(destination));
                    existing.push(self.consumer_subject(id));
                }
            }
        }
        existing
    }
}

/// The topic of a connection or destination, or of a producer or consumer that is open.
fn topic_of(subject: &Advisory) -> Destination {
    match subject {
        Advisory::Producer(_, to) => Family::Producer.topic(to.as_ref()),
        Advisory::Consumer(spec, _) => Family::Consumer.topic(Some(&spec.destination)),
        Advisory::Destination(it) | Advisory::DestinationRemoved(it) => Family::of(it.kind()).topic(None),
        _ => Family::Connection.topic(None),
    }
}
