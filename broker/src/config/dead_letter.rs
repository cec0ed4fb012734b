//! Where rejected and expired messages go.

use std::time::Duration;

use crate::message::Destination;

/// A `deadLetterStrategy`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterStrategy {
    /// Where dead letters go.
    pub target: DeadLetterTarget,
    /// `processExpired`: whether an expired message becomes a dead letter, or is dropped.
    pub process_expired: bool,
    /// `processNonPersistent`: whether a non-persistent one does.
    pub process_non_persistent: bool,
    /// `expiration`: a dead letter is dropped after this long.
    pub expiration: Option<Duration>,
}

impl Default for DeadLetterStrategy {
    fn default() -> Self {
        Self {
            target: DeadLetterTarget::Shared(default_dead_letter_queue()),
            process_expired: true,
            process_non_persistent: false,
            expiration: None,
        }
    }
}

pub(crate) fn default_dead_letter_queue() -> Destination {
    Destination::queue("ActiveMQ.DLQ")
}

/// The kinds of [`DeadLetterStrategy`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeadLetterTarget {
    /// `sharedDeadLetterStrategy`: all go to this destination.
    Shared(Destination),
    /// `individualDeadLetterStrategy`: each destination has its own.
    Individual(IndividualDeadLetters),
    /// `discarding`: none is kept.
    Discard,
}

/// How a destination's own dead-letter destination is named.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndividualDeadLetters {
    /// For a queue's messages.
    pub queues: DeadLetterName,
    /// For a topic's messages.
    pub topics: DeadLetterName,
    /// `destinationPerDurableSubscriber`: `.clientId:subscriptionName` follows the topic's name.
    pub per_durable_subscriber: bool,
}

impl Default for IndividualDeadLetters {
    fn default() -> Self {
        let name =
            |prefix: &str| DeadLetterName { prefix: prefix.into(), suffix: String::new(), is_queue: true };
        Self {
            queues: name("ActiveMQ.DLQ.Queue."),
            topics: name("ActiveMQ.DLQ.Topic."),
            per_durable_subscriber: false,
        }
    }
}

/// What surrounds a destination's name in that of its dead-letter destination.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterName {
    /// `queuePrefix` or `topicPrefix`.
    pub prefix: String,
    /// `queueSuffix` or `topicSuffix`.
    pub suffix: String,
    /// `useQueueForQueueMessages` or `useQueueForTopicMessages`. Otherwise it is a topic.
    pub is_queue: bool,
}
