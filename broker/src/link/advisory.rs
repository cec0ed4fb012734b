//! What the broker's own messages on `ActiveMQ.Advisory.*` are about.

use std::sync::Arc;

use super::{ConnectionSpec, ConsumerSpec};
use crate::message::{Destination, EndpointId, Message, Text};
use crate::store::DurableName;

/// The subject of an advisory, which each protocol shows in its own way. It is never stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advisory {
    /// A connection that is open.
    Connection(Arc<ConnectionSpec>),
    /// The connection with this id has ended.
    ConnectionRemoved(Text),
    /// A producer that is open, with its destination if it has one.
    Producer(Arc<EndpointId>, Option<Destination>),
    /// A producer has closed.
    ProducerRemoved(Arc<EndpointId>),
    /// A consumer that is open, with the client ID of its connection.
    Consumer(Arc<ConsumerSpec>, Option<Text>),
    /// A consumer has closed.
    ConsumerRemoved(Arc<EndpointId>),
    /// A client has ended a durable subscription.
    Unsubscribed(DurableName),
    /// A destination that exists.
    Destination(Destination),
    /// A destination is gone.
    DestinationRemoved(Destination),
    /// A destination has no room.
    Full(Destination),
    /// A message, to which the advisory's topic says what happened.
    Message(Arc<Message>),
}

impl Advisory {
    /// The bytes that it keeps alive.
    pub(crate) fn size(&self) -> usize {
        const FIXED_BYTES: usize = 256;
        let length = |text: &Option<Text>| text.as_deref().map_or(0, str::len);
        FIXED_BYTES
            + match self {
                Self::Connection(spec) => spec.id.len() + length(&spec.client_id) + length(&spec.user_name),
                Self::ConnectionRemoved(id) => id.len(),
                Self::Producer(id, to) => id.connection.len() + to.as_ref().map_or(0, |it| it.name().len()),
                Self::ProducerRemoved(id) | Self::ConsumerRemoved(id) => id.connection.len(),
                Self::Consumer(spec, client_id) => {
                    let texts = [&spec.selector, &spec.subscription_name, client_id];
                    spec.id.connection.len()
                        + spec.destination.name().len()
                        + texts.into_iter().map(length).sum::<usize>()
                }
                Self::Unsubscribed(name) => name.client_id.len() + name.name.len(),
                Self::Destination(it) | Self::DestinationRemoved(it) | Self::Full(it) => it.name().len(),
                Self::Message(message) => message.size(),
            }
    }
}
