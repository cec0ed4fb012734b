//! The settings of a journal in front of a database.

use std::path::PathBuf;
use std::time::Duration;

/// The settings of a [`JournaledStore`](super::JournaledStore). They may differ from one start to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournaledStoreConfig {
    /// The journal's files go in `journal` below this, which is created if need be.
    pub directory: PathBuf,
    /// The length of a segment, from 4 KiB to 2 GiB. The default is 32 MiB.
    pub segment_bytes: u32,
    /// How much may wait for the database, in memory and in the journal. Sends are held at this size, and
    /// all other changes at twice as much. The default is 64 MiB.
    pub max_unflushed_bytes: u64,
    /// How long a change stays out of the database, while less than half of that size waits. The default
    /// is 1 s.
    pub flush_delay: Duration,
}

impl JournaledStoreConfig {
    /// The defaults, in this directory.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            segment_bytes: 32 << 20,
            max_unflushed_bytes: 64 << 20,
            flush_delay: Duration::from_secs(1),
        }
    }

    pub(super) fn journal_directory(&self) -> PathBuf {
        self.directory.join("journal")
    }
}
