//! The broker's settings. Their names and defaults are ActiveMQ's.

/// How the broker behaves. Where it stores is up to its [`Store`](crate::store::Store).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BrokerConfig {
    /// `brokerName`.
    pub name: String,
    /// `memoryUsage`: the bytes of messages that the broker keeps in memory.
    pub memory_limit: u64,
    /// `maxFailoverProducersToTrack`: for how many producers resent messages are recognised.
    pub max_failover_producers: usize,
    /// `failoverProducersAuditDepth`: how many of each such producer's latest messages are recognised.
    pub failover_audit_depth: u32,
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self {
            name: "localhost".to_owned(),
            memory_limit: 1 << 30,
            max_failover_producers: 64,
            failover_audit_depth: 2048,
        }
    }
}
