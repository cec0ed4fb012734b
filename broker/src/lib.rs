//! CairnMQ's routing, dispatch and message stores.

mod config;
mod link;
mod message;
pub mod store;

pub use config::BrokerConfig;
pub use link::{
    Ack, AckKind, Command, ConnectionSpec, ConsumerKey, ConsumerSpec, Delivered, Delivery, Event, Refusal,
    RefusalKind, Reply, Request, Seen, TransactionId, Wait, Xid,
};
pub use message::{
    Blob, BodyKind, Destination, DestinationKind, EndpointId, Message, MessageId, Millis, Properties, Text,
    Value,
};
pub use message::{PropertiesError, Property, java_text};
