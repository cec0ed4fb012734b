//! A segmented append-only log with group commit.
//!
//! Records are appended in atomic groups and found again by [`Location`]. The journal knows nothing of
//! what they mean, starts no thread and reads no clock.
//!
//! ```
//! use std::sync::Arc;
//! use cairn_journal::{Item, Options, Position, Recovery, Tag, Urgency};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! const ORDER: Tag = Tag::new(1, 0);
//! let disk = Arc::new(cairn_disk::RealDisk);
//!
//! let journal = Arc::new(Recovery::begin(disk.clone(), dir.path(), Options::default())?.finish()?);
//! let maintenance = journal.maintain_in_background()?;
//!
//! let mut group = journal.group();
//! let first = group.push(ORDER, &[b"order ", b"1"]);
//! group.push(ORDER, &[b"order 2"]);
//! let appended = group.finish(Urgency::Ordinary)?;
//! journal.commit(appended.end())?; // Both orders now survive power loss.
//!
//! let mut buffer = Vec::new();
//! assert_eq!(journal.read(appended.location(first), &mut buffer)?.payload, b"order 1");
//! drop((maintenance, journal));
//!
//! // The next start replays what it needs before anything is changed.
//! let recovery = Recovery::begin(disk, dir.path(), Options::default())?;
//! let mut scan = recovery.survey().scan(Position::START);
//! let mut orders = 0;
//! while let Some(item) = scan.next_item()? {
//!     match item {
//!         Item::Group(group) => orders += group.records().count(),
//!         Item::Damage(damage) => return Err(damage.into()),
//!         Item::Fragment(_) | Item::Gap(_) => {}
//!     }
//! }
//! assert_eq!(orders, 2);
//! recovery.finish()?.close()?;
//! # Ok(())
//! # }
//! ```
//!
//! - [`Recovery`] opens a journal for writing, in two phases.
//! - [`Journal`] appends, commits, reads, claims space and retires segments.
//! - [`Survey`] lists and scans a directory without changing or locking it.

mod error;
mod format;
mod live;
mod offline;
mod options;
mod record;
mod recovery;

pub use error::{Damage, DamageKind, Error, Result};
pub use live::{
    Appended, Counters, Disposal, GroupWriter, Journal, Maintenance, Payload, Pin, Segment, Slot, Urgency,
};
pub use offline::{Condition, End, Group, Hold, Item, Scan, SegmentInfo, Survey};
pub use options::{Options, SyncStrategy};
pub use record::{Location, Position, Record, Tag};
pub use recovery::Recovery;
