//! Faults that tests plant in the broker, to prove that the simulation notices them.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Planted {
    NoSyncBeforeConfirming,
    NoDirectorySync,
    DeletionBeforeSnapshot,
    CheckpointAheadOfJournal,
}

thread_local! {
    /// A simulation has one thread, so no other test meets its fault.
    static ACTIVE: Cell<Option<Planted>> = const { Cell::new(None) };
}

impl Planted {
    pub(crate) fn is_active(self) -> bool {
        ACTIVE.get() == Some(self)
    }

    pub(super) fn during<T>(self, run: impl FnOnce() -> T) -> T {
        ACTIVE.set(Some(self));
        let outcome = run();
        ACTIVE.set(None);
        outcome
    }
}
