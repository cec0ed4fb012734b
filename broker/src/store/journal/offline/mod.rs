//! What is done to a store from outside its broker.

mod backup;
mod check;
mod consumed;
pub mod inspect;
mod overlay;
mod read_only;
mod reader_disk;
mod repair;
mod view;

pub use backup::Backup;

pub use check::{BrokenTransaction, CheckReport, Cost, Finding, FindingKind, check};
pub use consumed::{History, Trace};
pub use repair::{RepairAction, RepairPlan, RepairReport, repair};
