//! The journal store's settings.

use std::path::PathBuf;
use std::time::Duration;

/// What a confirmed commit survives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SyncStrategy {
    /// Power loss: every commit waits for a sync.
    #[default]
    Always,
    /// The death of the process at once, and power loss after the sync interval.
    Periodic,
    /// The death of the process.
    Never,
}

/// The settings of a [`JournalStore`](super::JournalStore), named after ActiveMQ's. They may differ from
/// one start to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalStoreConfig {
    /// Where the files are. It is created if need be. The default is `cairnmq-data`.
    pub directory: PathBuf,
    /// The length of a segment in bytes, from 4 KiB to 2 GiB. The default is 32 MiB.
    pub journal_max_file_length: u64,
    /// When commits are synced. The default is always.
    pub journal_disk_sync_strategy: SyncStrategy,
    /// The time between syncs under [`SyncStrategy::Periodic`]. The default is 1 s.
    pub journal_disk_sync_interval: Duration,
    /// How many changes gather before they reach the index's tree. The default is 1,000.
    pub index_write_batch_size: usize,
    /// How many pages of the index stay in memory. The default is 10,000.
    pub index_cache_size: usize,
    /// The longest time between checkpoints of a changing index. The default is 5 s.
    pub checkpoint_interval: Duration,
    /// The longest time between cleanups of a changing store. The default is 30 s.
    pub cleanup_interval: Duration,
    /// Where cleaned segments go. By default they are deleted or reused.
    pub directory_archive: Option<PathBuf>,
    /// `storeUsage`: the bytes that the store's files may take. Messages are refused early enough to leave
    /// cleanup its room. The default is 100 GiB.
    pub store_limit: u64,
}

impl Default for JournalStoreConfig {
    fn default() -> Self {
        Self {
            directory: "cairnmq-data".into(),
            journal_max_file_length: 32 << 20,
            journal_disk_sync_strategy: SyncStrategy::Always,
            journal_disk_sync_interval: Duration::from_secs(1),
            index_write_batch_size: 1_000,
            index_cache_size: 10_000,
            checkpoint_interval: Duration::from_secs(5),
            cleanup_interval: Duration::from_secs(30),
            directory_archive: None,
            store_limit: 100 << 30,
        }
    }
}

impl JournalStoreConfig {
    pub(super) fn journal_options(&self, store_id: Option<u64>) -> cairn_journal::Options {
        let mut options = cairn_journal::Options::default();
        options.segment_bytes = self.journal_max_file_length;
        options.sync = match self.journal_disk_sync_strategy {
            SyncStrategy::Always => cairn_journal::SyncStrategy::Always,
            SyncStrategy::Periodic => cairn_journal::SyncStrategy::Periodic(self.journal_disk_sync_interval),
            SyncStrategy::Never => cairn_journal::SyncStrategy::Never,
        };
        options.store_id = store_id;
        options.reserve_bytes = Some(self.reserve_bytes());
        options
    }

    pub(super) fn index_options(&self) -> cairn_index::Options {
        cairn_index::Options::default()
            .with_write_batch_size(self.index_write_batch_size)
            .with_cache_size(self.index_cache_size)
    }

    pub(super) fn index_file(&self) -> PathBuf {
        self.directory.join("index")
    }

    /// The room kept for acknowledgements and snapshots on a full disk.
    pub(super) fn reserve_bytes(&self) -> u64 {
        self.journal_max_file_length.saturating_mul(4).min(4 << 20)
    }

    /// The most that one step of background work appends, unless a single record is larger.
    pub(super) fn step_bytes(&self) -> usize {
        (self.journal_max_file_length / 4).min(256 << 10) as usize
    }
}
