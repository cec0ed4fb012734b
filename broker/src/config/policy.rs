//! Settings of single destinations.

use std::time::Duration;

use super::{DeadLetterStrategy, SlowConsumerPolicy};

/// A `policyEntry`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Policy {
    /// `memoryLimit`: the bytes of messages kept in memory for a queue, or for each subscription to a topic.
    pub memory_limit: Option<u64>,
    /// `deadLetterStrategy`.
    pub dead_letters: DeadLetterStrategy,
    /// `expireMessagesPeriod`: expired messages are looked for at least this often. Without it they are found
    /// only on their way to a consumer.
    pub expire_messages_period: Option<Duration>,
    /// What happens to consumers that do not keep up.
    pub slow_consumers: SlowConsumerPolicy,
    /// `vmQueueCursor`: the whole backlog counts against the memory limits, and none goes to temporary files.
    pub backlog_counts_as_memory: bool,
    /// The advisories that it sends only if asked to.
    pub advisories: super::AdvisoryPolicy,
    /// What a topic keeps for retroactive consumers.
    pub retroactive: super::RetroactivePolicy,
    /// `producerFlowControl`: whether producers wait at `memory_limit`. They always do at the broker's limits.
    pub producer_flow_control: bool,
    /// Replaces the broker's own setting.
    pub when_full: Option<WhenFull>,
    /// How messages are handed to consumers.
    pub dispatch: super::DispatchPolicy,
    /// `gcInactiveDestinations` with `inactiveTimeoutBeforeGC`: it is removed when empty and unused this long.
    pub collect_after: Option<Duration>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            memory_limit: None,
            slow_consumers: SlowConsumerPolicy::default(),
            dead_letters: DeadLetterStrategy::default(),
            expire_messages_period: Some(Duration::from_secs(30)),
            backlog_counts_as_memory: false,
            advisories: Default::default(),
            retroactive: Default::default(),
            producer_flow_control: true,
            when_full: None,
            dispatch: super::DispatchPolicy::default(),
            collect_after: None,
        }
    }
}

/// What happens to a send for which there is no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// It waits until there is.
    Wait,
    /// It is refused after this long: `sendFailIfNoSpaceAfterTimeout`, or zero for `sendFailIfNoSpace`.
    RefuseAfter(Duration),
}
