//! What happens to consumers that do not keep up.

use std::time::Duration;

/// The part of a `policyEntry` that concerns slow consumers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SlowConsumerPolicy {
    /// `pendingMessageLimitStrategy`. It applies only to non-durable subscribers.
    pub pending_limit: Option<PendingLimit>,
    /// `messageEvictionStrategy`.
    pub eviction: Eviction,
    /// `slowConsumerStrategy`.
    pub abort: Option<AbortStrategy>,
}

/// How many messages may wait for a subscriber beyond its prefetch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PendingLimit {
    /// `constantPendingMessageLimitStrategy`.
    Constant(u32),
    /// `prefetchRatePendingMessageLimitStrategy`: this multiple of its prefetch.
    PrefetchRate(f64),
}

/// Which messages a subscriber loses at its [`PendingLimit`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// `oldestMessageEvictionStrategy`.
    #[default]
    Oldest,
    /// `oldestMessageWithLowestPriorityEvictionStrategy`.
    LowestPriority,
    /// `uniquePropertyMessageEvictionStrategy`: all for which a newer one has the same value of this property,
    /// and then the oldest.
    UniqueProperty(String),
}

/// `abortSlowConsumerStrategy`, or with `acks` `abortSlowAckConsumerStrategy`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AbortStrategy {
    /// `checkPeriod`.
    pub check_period: Duration,
    /// `maxSlowDuration`: a consumer that stays slow for this long is closed.
    pub max_slow_duration: Option<Duration>,
    /// `maxSlowCount`: so is one that this many checks in a row find slow.
    pub max_slow_count: Option<u32>,
    /// `abortConnection`: its whole connection is.
    pub abort_connection: bool,
    /// Judges a consumer by its acknowledgements, and not by whether it takes messages.
    pub acks: Option<AckPatience>,
}

impl Default for AbortStrategy {
    fn default() -> Self {
        Self {
            check_period: Duration::from_secs(30),
            max_slow_duration: Some(Duration::from_secs(30)),
            max_slow_count: None,
            abort_connection: false,
            acks: None,
        }
    }
}

/// When a consumer that acknowledges nothing is slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AckPatience {
    /// `maxTimeSinceLastAck`.
    pub max_time_since_last_ack: Duration,
    /// `ignoreIdleConsumers`: whether one that has nothing to acknowledge is spared.
    pub ignore_idle_consumers: bool,
}

impl Default for AckPatience {
    fn default() -> Self {
        Self { max_time_since_last_ack: Duration::from_secs(30), ignore_idle_consumers: true }
    }
}
