//! What a connection says to the broker, and what it hears back.

mod action;
mod advisory;
mod event;
mod request;

pub(crate) use action::Mark;
pub use action::{Action, Backlog, Cursor, Fate, Handle, Listed, Pick, PreparedBranch, ScheduledJob, Tally};
pub use advisory::Advisory;
pub use event::{Delivery, Event, Flow, Refusal, RefusalKind, Reply};
pub use request::{
    Ack, AckKind, Command, ConnectionSpec, ConsumerKey, ConsumerSpec, Delivered, Request, Seen,
    TransactionId, Wait, XaStep, Xid,
};
