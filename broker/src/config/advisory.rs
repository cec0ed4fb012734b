//! Which advisories the broker sends.

/// The advisories that concern the whole broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdvisoryConfig {
    /// `advisorySupport`. Temporary destinations are announced even without, since replies depend on that.
    pub enabled: bool,
    /// `anonymousProducerAdvisorySupport`: whether producers that have no destination are announced.
    pub anonymous_producers: bool,
}

impl Default for AdvisoryConfig {
    fn default() -> Self {
        Self { enabled: true, anonymous_producers: false }
    }
}

/// The advisories that a destination sends only if asked to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdvisoryPolicy {
    /// `advisoryForDelivery`: a message has reached the destination.
    pub delivered: bool,
    /// `advisoryForDispatched`: a message has left for a consumer.
    pub dispatched: bool,
    /// `advisoryForConsumed`: a message was acknowledged.
    pub consumed: bool,
    /// `advisoryForDiscardingMessages`: a slow subscriber has lost a message.
    pub discarded: bool,
    /// `advisoryForSlowConsumers`.
    pub slow_consumers: bool,
    /// `advisoryForFastProducers`: a producer has found no room.
    pub fast_producers: bool,
    /// `advisoryWhenFull`.
    pub full: bool,
    /// `sendAdvisoryIfNoConsumers`: a non-persistent message has found no consumer.
    pub no_consumers: bool,
    /// `includeBodyForAdvisory`: whether an advisory about a message has that message's body.
    pub include_body: bool,
}
