//! What an operator can see of a running broker. [`Broker::monitor`](crate::Broker::monitor) gives it.

mod latency;
mod paging;
mod status;

pub use latency::Latencies;
pub(crate) use latency::LatencyCounter;
pub(crate) use paging::Search;
pub use paging::{Cursor, Listing, Query};
pub use status::{
    Backlog, ConnectionStatus, Overview, Presence, QueueStatus, SubscriptionStatus, TopicStatus,
};

pub use crate::engine::Monitor;
