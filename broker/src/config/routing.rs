//! Settings that decide where a message goes, and which consumer gets it.

use std::time::Duration;

use crate::message::{Destination, Text};
use crate::selector::Selector;

/// A name that passes what is sent to it on to other destinations.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum VirtualDestination {
    /// `virtualTopic`.
    Topic(VirtualTopic),
    /// `compositeQueue` or `compositeTopic`.
    Composite(Composite),
}

/// Topics whose messages also go to every queue that is named after them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VirtualTopic {
    /// `name`: the pattern of the topics.
    pub name: Text,
    /// `prefix`: the pattern that comes before the topic's name in that of a queue.
    pub prefix: Text,
    /// `postfix`: the pattern that comes after it.
    pub postfix: Text,
    /// `selectorAware`: a queue gets only what one of its present consumers selects.
    pub selector_aware: bool,
}

impl Default for VirtualTopic {
    fn default() -> Self {
        Self { name: ">".into(), prefix: "Consumer.*.".into(), postfix: "".into(), selector_aware: false }
    }
}

/// A queue or topic whose messages are forwarded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Composite {
    /// Its name or pattern.
    pub name: Destination,
    /// `forwardTo`: each destination, and for a `filteredDestination` what a message must match.
    pub forward_to: Vec<(Destination, Option<Selector>)>,
    /// `forwardOnly`: it keeps nothing for consumers of its own.
    pub forward_only: bool,
}

impl Composite {
    /// One that forwards to nothing yet.
    pub fn new(name: Destination) -> Self {
        Self { name, forward_to: Vec::new(), forward_only: true }
    }
}

/// How a destination's messages are handed to its consumers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DispatchPolicy {
    /// `prioritizedMessages`: a message of higher priority passes those that wait.
    pub prioritized_messages: bool,
    /// `useConsumerPriority`: a queue serves consumers of higher priority first.
    pub use_consumer_priority: bool,
    /// `strictOrderDispatch`: a queue fills one consumer's prefetch before it turns to the next.
    pub strict_order: bool,
    /// `allConsumersExclusiveByDefault`.
    pub all_consumers_exclusive: bool,
    /// `persistJMSRedelivered`: a delivery is stored before it is made, so it is marked even after a crash.
    pub persist_redelivered: bool,
    /// `consumersBeforeDispatchStarts`: a queue that had no consumer waits for this many.
    pub consumers_before_start: u32,
    /// `timeBeforeDispatchStarts`: how long it waits. Zero means a second if it waits for consumers.
    pub time_before_start: Duration,
    /// `queuePrefetch`. Each of these four replaces the prefetch of a client that asks for its default.
    pub queue_prefetch: Option<u32>,
    /// `queueBrowserPrefetch`.
    pub browser_prefetch: Option<u32>,
    /// `topicPrefetch`.
    pub topic_prefetch: Option<u32>,
    /// `durableTopicPrefetch`.
    pub durable_prefetch: Option<u32>,
}

impl Default for DispatchPolicy {
    fn default() -> Self {
        Self {
            prioritized_messages: false,
            use_consumer_priority: true,
            strict_order: false,
            all_consumers_exclusive: false,
            persist_redelivered: false,
            consumers_before_start: 0,
            time_before_start: Duration::ZERO,
            queue_prefetch: None,
            browser_prefetch: None,
            topic_prefetch: None,
            durable_prefetch: None,
        }
    }
}
