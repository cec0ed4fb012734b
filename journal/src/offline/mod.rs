//! Reads a journal's directory with plain reads, and changes nothing.

mod cursor;
mod hold;
mod scan;
mod survey;
mod walk;

pub use hold::Hold;
pub use scan::{Group, Item, Scan};
pub use survey::{Condition, End, SegmentInfo, Survey};
