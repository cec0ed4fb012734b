//! A root slot: the one write that makes a checkpoint exist.
//!
//! ```text
//! magic 8 | format u32 | page count u32 | sequence u64 | last version u64 | catalog chain 20
//!   | root child 14 (page 0: an empty tree) | root level u8 | zero u8 | checksum u32
//! ```
//!
//! Invariant: a slot lies within one sector, so a crash cannot tear it, and a bad one counts as damage.

use byteorder::{ByteOrder, LittleEndian as Le};

use super::{Chain, Child, FIRST_PAGE, Problem};
use crate::PAGE_BYTES;

pub(crate) const SLOT_BYTES: usize = 72;
const MAGIC: &[u8; 8] = b"CAIRNIDX";
const FORMAT: u32 = 1;
/// Bounds recursion. No file is large enough for a tree of this height.
const LEVEL_MAX: u8 = 40;
/// Leaves the counters room that no run can use up.
const COUNTER_MAX: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Root {
    pub(crate) child: Child,
    pub(crate) level: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    /// Counts checkpoints from 1.
    pub(crate) sequence: u64,
    pub(crate) page_count: u32,
    pub(crate) last_version: u64,
    pub(crate) catalog: Chain,
    pub(crate) root: Option<Root>,
}

pub(crate) enum SlotError {
    Foreign,
    Damaged(Problem),
}

impl Slot {
    pub(crate) fn offset(&self) -> u64 {
        (self.sequence - 1) % 2 * PAGE_BYTES as u64
    }

    pub(crate) fn encode(&self) -> [u8; SLOT_BYTES] {
        let mut bytes = [0; SLOT_BYTES];
        bytes[..8].copy_from_slice(MAGIC);
        Le::write_u32(&mut bytes[8..], FORMAT);
        Le::write_u32(&mut bytes[12..], self.page_count);
        Le::write_u64(&mut bytes[16..], self.sequence);
        Le::write_u64(&mut bytes[24..], self.last_version);
        bytes[32..52].copy_from_slice(&self.catalog.encode());
        if let Some(root) = self.root {
            bytes[52..66].copy_from_slice(&root.child.encode());
            bytes[66] = root.level;
        }
        let checksum = crc32fast::hash(&bytes[..68]);
        Le::write_u32(&mut bytes[68..], checksum);
        bytes
    }

    /// `None` for a slot that was never written.
    pub(crate) fn decode(bytes: &[u8; SLOT_BYTES]) -> Result<Option<Self>, SlotError> {
        if bytes == &[0; SLOT_BYTES] {
            return Ok(None);
        }
        if &bytes[..8] != MAGIC || Le::read_u32(&bytes[8..]) != FORMAT {
            return Err(SlotError::Foreign);
        }
        if Le::read_u32(&bytes[68..]) != crc32fast::hash(&bytes[..68]) {
            return Err(SlotError::Damaged("a root slot fails its checksum"));
        }
        let root = Root { child: Child::decode(&bytes[52..]), level: bytes[66] };
        let slot = Self {
            page_count: Le::read_u32(&bytes[12..]),
            sequence: Le::read_u64(&bytes[16..]),
            last_version: Le::read_u64(&bytes[24..]),
            catalog: Chain::decode(&bytes[32..]),
            root: (root.child.address.page != 0).then_some(root),
        };
        let possible = (1..COUNTER_MAX).contains(&slot.sequence)
            && slot.last_version < COUNTER_MAX
            && slot.page_count > FIRST_PAGE
            && root.level <= LEVEL_MAX;
        if possible { Ok(Some(slot)) } else { Err(SlotError::Damaged("a root slot holds impossible values")) }
    }
}
