//! Settings of scheduled messages, and of redelivery by the broker.

use std::time::Duration;

use crate::message::Destination;

/// The scheduler.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SchedulerConfig {
    /// `schedulerSupport`: whether messages wait as their `AMQ_SCHEDULED_` properties ask.
    pub enabled: bool,
    /// `maxSchedulerRepeatAllowed`: the highest `AMQ_SCHEDULED_REPEAT`.
    pub max_repeat: u32,
    /// `redeliveryPlugin`, which works only while the scheduler is enabled.
    pub redelivery: Option<Redelivery>,
}

impl Default for SchedulerConfig {
    fn default() -> Self {
        Self { enabled: false, max_repeat: 1_000, redelivery: None }
    }
}

/// The `redeliveryPlugin`: a queue's message that a consumer rejects is sent to that queue again later.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Redelivery {
    /// Queues or patterns with their policies. Only the most specific one applies, and of equals the last.
    pub policies: Vec<(Destination, RedeliveryPolicy)>,
    /// `fallbackToDeadLetter`: a message that has no policy is a dead letter. Otherwise it is discarded.
    pub fallback_to_dead_letter: bool,
    /// `sendToDlqIfMaxRetriesExceeded`: the same for one that has had all its redeliveries.
    pub dead_letter_when_exhausted: bool,
}

impl Default for Redelivery {
    fn default() -> Self {
        Self { policies: Vec::new(), fallback_to_dead_letter: true, dead_letter_when_exhausted: true }
    }
}

/// A `redeliveryPolicy`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RedeliveryPolicy {
    /// `maximumRedeliveries`, or `None` for no end.
    pub maximum_redeliveries: Option<u32>,
    /// `initialRedeliveryDelay`: the wait before the first.
    pub initial_delay: Duration,
    /// `redeliveryDelay`: the wait before each of the others, unless they back off.
    pub delay: Duration,
    /// `backOffMultiplier`, with `useExponentialBackOff`: each wait is this many times the one before.
    pub back_off: Option<f64>,
    /// `maximumRedeliveryDelay`: where backing off ends.
    pub maximum_delay: Option<Duration>,
    /// `collisionAvoidancePercent`, with `useCollisionAvoidance`: how far waits after the first vary.
    pub spread_percent: u8,
}

impl Default for RedeliveryPolicy {
    fn default() -> Self {
        Self {
            maximum_redeliveries: Some(6),
            initial_delay: Duration::from_secs(1),
            delay: Duration::from_secs(1),
            back_off: None,
            maximum_delay: None,
            spread_percent: 0,
        }
    }
}
