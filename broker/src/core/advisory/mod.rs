//! Advisories: the broker's own messages on `ActiveMQ.Advisory.*`.
//!
//! Invariant: an advisory goes straight to the connections of those who listen, and never enters a stream.
//! So it keeps its place among a connection's answers and deliveries, is never stored or spilled, causes no
//! other advisory, and takes no room that a producer could wait for.

mod census;
mod lifecycle;
mod listeners;
mod messages;
mod topics;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) use messages::Watched;
pub(super) use topics::is_advisory;

use super::Core;
use super::state::ConsumerId;
use crate::link::Advisory;
use crate::message::{Destination, EndpointId, Message, MessageId, Properties, Value};
use census::Census;
use listeners::Listeners;
use messages::Shortages;
use topics::Family;

#[derive(Default)]
pub(super) struct Advisories {
    listeners: Listeners,
    /// Each is empty while nobody listens to its family.
    consumers: Census<ConsumerId>,
    producers: Census<Arc<EndpointId>>,
    /// Every Java client asks for these as it connects, which must not cost a look at all destinations.
    temporaries: BTreeSet<Destination>,
    shortages: Shortages,
    last_id: Option<MessageId>,
}

impl Core {
    fn is_heard(&self, family: Family) -> bool {
        self.advisories.listeners.hear(family)
    }

    fn advise(&mut self, topic: Destination, subject: Advisory, properties: Vec<(&str, Value)>) {
        let audience = self.advisories.listeners.of(&topic);
        if !audience.is_empty() {
            let message = self.advisory(topic, subject, properties);
            self.tell(&audience, &message);
        }
    }

    fn advisory(
        &mut self,
        topic: Destination,
        subject: Advisory,
        mut properties: Vec<(&str, Value)>,
    ) -> Arc<Message> {
        let id = self.advisories.last_id.get_or_insert_with(|| {
            // A client that fails over drops ids that it has seen, so each run has its own.
            let connection = format!("ID:cairnmq-advisory-{}", self.now).into();
            MessageId { producer: Arc::new(EndpointId { connection, session: 0, value: 0 }), sequence: 0 }
        });
        id.sequence += 1;
        properties.push(("originBrokerName", Value::String(self.config.name.clone())));
        Arc::new(Message {
            persistent: false,
            priority: 0,
            arrival: self.now,
            type_name: Some("Advisory".into()),
            properties: Properties::from_pairs(&properties).unwrap_or_default(),
            advisory: Some(Arc::new(subject)),
            ..Message::new(id.clone(), topic)
        })
    }
}
