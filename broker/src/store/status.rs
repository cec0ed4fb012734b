//! What a running store tells an operator.

use super::inspect::HolderReport;

/// A store's totals.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreStatus {
    /// One word for the kind of store.
    pub kind: &'static str,
    /// The size of its files.
    pub used_bytes: u64,
    /// What pending and held messages take of that.
    pub live_bytes: u64,
    /// The most that its files may take.
    pub limit_bytes: Option<u64>,
    /// How many of its parts are known to be damaged, and wait for repair.
    pub damage: u64,
    /// How many segments it has.
    pub segments: u64,
}

impl StoreStatus {
    /// That of a store which has no files.
    pub fn new(kind: &'static str) -> Self {
        Self { kind, used_bytes: 0, live_bytes: 0, limit_bytes: None, damage: 0, segments: 0 }
    }
}

/// One segment of a journal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SegmentStatus {
    /// Its number.
    pub number: u64,
    /// Its file's size.
    pub bytes: u64,
    /// What pending and held messages take of that.
    pub live_bytes: u64,
    /// Whether it is being written.
    pub is_head: bool,
    /// Whether damage was met in it.
    pub is_damaged: bool,
    /// Who waits for messages in it: the twenty that wait for most, in that order.
    pub holders: Vec<HolderReport>,
    /// How many holders are left out.
    pub more_holders: u64,
    /// The messages in it that open or prepared transactions hold.
    pub held_messages: u64,
}
