//! Reads what Apache ActiveMQ Classic has stored, and carries it over into a store of CairnMQ's.

mod frames;
pub mod jdbc;
pub mod kahadb;
mod source;
mod transfer;

pub(crate) use frames::Frames;
pub use source::{Item, Job, Outline, Pending, PreparedAck, Source, SourceError, Subscription};
pub use transfer::{Count, Report, transfer};
