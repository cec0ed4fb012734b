//! CairnMQ's routing, dispatch and message stores. It knows no socket or wire format: a protocol turns
//! frames into [`Request`]s on a [`Link`], and [`Event`]s back into frames.
//!
//! ```
//! use std::sync::Arc;
//! use std::task::{Context, Waker};
//!
//! use cairn_broker::store::MemoryStore;
//! use cairn_broker::*;
//!
//! let broker = Broker::start(Arc::new(MemoryStore::new()), BrokerConfig::default())?;
//! let me = Arc::new(EndpointId { connection: "example".into(), session: 1, value: 1 });
//! let orders = Destination::queue("orders");
//! let mut message = Message::new(MessageId { producer: me.clone(), sequence: 1 }, orders.clone());
//! message.body = Some("two coffees".into());
//!
//! let mut link = broker.link();
//! let commands = [
//!     Command::Connect(Box::new(ConnectionSpec::new("example", "this process"))),
//!     Command::Send { message: Arc::new(message), transaction: None },
//!     Command::AddConsumer(ConsumerKey(1), Box::new(ConsumerSpec::new(me, orders, 10))),
//! ];
//! link.submit(&mut commands.map(|command| Request { token: None, command }).into());
//!
//! // A real program awaits this with `std::future::poll_fn`.
//! let mut events = Vec::new();
//! while link.poll_events(&mut Context::from_waker(Waker::noop()), &mut events).is_pending() {
//!     std::thread::yield_now();
//! }
//! let Event::Deliver(delivery) = &events[0] else { panic!("expected the message") };
//! assert_eq!(delivery.message.body, Some("two coffees".into()));
//! broker.stop()?;
//! # Ok::<(), store::StoreError>(())
//! ```

mod builder;
mod config;
mod core;
mod engine;
mod link;
mod message;
pub mod monitor;
mod scratch;
mod selector;
#[cfg(test)]
mod simulation;
pub mod store;

pub use builder::StoreBuilder;
pub use config::{AbortStrategy, AckPatience, Eviction, PendingLimit, SlowConsumerPolicy};
pub use config::{AccessConfig, Principal, Right, Rights};
pub use config::{AdvisoryConfig, AdvisoryPolicy, Recovery, RetroactivePolicy};
pub use config::{BrokerConfig, Policy, WhenFull};
pub use config::{Composite, DispatchPolicy, VirtualDestination, VirtualTopic};
pub use config::{DeadLetterName, DeadLetterStrategy, DeadLetterTarget, IndividualDeadLetters};
pub use config::{Redelivery, RedeliveryPolicy, SchedulerConfig};
pub use engine::{Broker, Link};
pub use link::Advisory;
pub use link::{
    Ack, AckKind, Command, ConnectionSpec, ConsumerKey, ConsumerSpec, Delivered, Delivery, Event, Flow,
    Refusal, RefusalKind, Reply, Request, Seen, TransactionId, Wait, XaStep, Xid,
};
pub use link::{Action, Backlog, Cursor, Fate, Handle, Listed, Pick, PreparedBranch, ScheduledJob, Tally};
pub use message::{
    Blob, BodyKind, Destination, DestinationKind, EndpointId, Message, MessageId, Millis, Properties, Text,
    Value,
};
pub use message::{PropertiesError, Property, java_text};
pub use selector::{Selector, SelectorError};
