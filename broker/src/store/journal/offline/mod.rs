//! What is done to a store from outside its broker.

mod backup;
pub mod inspect;
mod overlay;
mod read_only;
mod reader_disk;
mod view;

pub use backup::Backup;
