//! The journal store's settings.

use std::time::Duration;

/// When the journal is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncStrategy {
    /// Before each confirmation.
    Always,
    /// At an interval.
    Periodic,
    /// When the kernel chooses.
    Never,
}

/// The journal store's settings, by ActiveMQ's names.
#[derive(Clone, Debug, PartialEq)]
pub struct JournalStoreConfig {
    pub(super) journal_max_file_length: u64,
    pub(super) journal_disk_sync_strategy: SyncStrategy,
    pub(super) journal_disk_sync_interval: Duration,
    pub(super) index_write_batch_size: usize,
    pub(super) index_cache_size: usize,
    pub(super) checkpoint_interval: Duration,
    pub(super) cleanup_interval: Duration,
}

impl Default for JournalStoreConfig {
    fn default() -> Self {
        Self {
            journal_max_file_length: 32 << 20,
            journal_disk_sync_strategy: SyncStrategy::Always,
            journal_disk_sync_interval: Duration::from_secs(1),
            index_write_batch_size: 1000,
            index_cache_size: 10_000,
            checkpoint_interval: Duration::from_secs(5),
            cleanup_interval: Duration::from_secs(30),
        }
    }
}
