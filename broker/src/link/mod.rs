//! What a connection says to the broker, and what it hears back.

mod event;
mod request;

pub use event::{Delivery, Event, Flow, Refusal, RefusalKind, Reply};
pub use request::{
    Ack, AckKind, Command, ConnectionSpec, ConsumerKey, ConsumerSpec, Delivered, Request, Seen,
    TransactionId, Wait, XaStep, Xid,
};
