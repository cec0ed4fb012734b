//! The bytes of the index file. Nothing here does I/O, and every decoder accepts any input.
//!
//! Invariant: a page's checksum covers its number and version, which the page does not hold and its
//! reader must expect. A stale or misplaced page therefore fails like a damaged one.

mod catalog;
mod cells;
mod chain;
mod node;
mod slot;

use byteorder::{ByteOrder, LittleEndian as Le};

pub(crate) use catalog::Catalog;
pub(crate) use cells::Cells;
pub(crate) use chain::Chain;
pub(crate) use node::{CELL_BYTES_MAX, Cell, Child, NODE_CAPACITY, Node, Value, cell_bytes};
pub(crate) use slot::{Root, SLOT_BYTES, Slot, SlotError};

use crate::PAGE_BYTES;

pub(crate) type Page = [u8; PAGE_BYTES];

/// Pages 0 and 1 hold the root slots.
pub(crate) const FIRST_PAGE: u32 = 2;
const CHECKSUM_BYTES: usize = 4;

/// What is wrong with some bytes.
pub(crate) type Problem = &'static str;

/// One version of one page. No two writes of different content have the same address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) page: u32,
    pub(crate) version: u64,
}

impl Address {
    const BYTES: usize = 12;

    fn encode(self, bytes: &mut [u8]) {
        Le::write_u32(bytes, self.page);
        Le::write_u64(&mut bytes[4..], self.version);
    }

    fn decode(bytes: &[u8]) -> Self {
        Self { page: Le::read_u32(bytes), version: Le::read_u64(&bytes[4..]) }
    }

    fn checksum(self, page: &[u8]) -> u32 {
        let mut address = [0; Self::BYTES];
        self.encode(&mut address);
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&address);
        hasher.update(&page[CHECKSUM_BYTES..]);
        hasher.finalize()
    }

    pub(crate) fn seal(self, page: &mut [u8]) {
        let checksum = self.checksum(page);
        Le::write_u32(page, checksum);
    }

    pub(crate) fn is_sealed(self, page: &Page) -> bool {
        Le::read_u32(page) == self.checksum(page)
    }
}
