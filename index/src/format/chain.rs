//! Bytes too long for a cell, in linked pages.
//!
//! ```text
//! checksum u32 | kind u8 | 3 zero bytes | next page u32 | bytes
//! ```
//!
//! Invariant: each page's version is one more than the one before it, so a chain cannot loop.

use byteorder::{ByteOrder, LittleEndian as Le};

use super::{Address, Page, Problem};
use crate::PAGE_BYTES;

const KIND: u8 = 2;
const HEADER_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chain {
    pub(crate) first: Address,
    pub(crate) bytes: usize,
}

impl Chain {
    pub(super) const BYTES: usize = Address::BYTES + 8;
    pub(crate) const BYTES_PER_PAGE: usize = PAGE_BYTES - HEADER_BYTES;

    pub(super) fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        self.first.encode(&mut bytes);
        Le::write_u64(&mut bytes[Address::BYTES..], self.bytes as u64);
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Self {
        let length = Le::read_u64(&bytes[Address::BYTES..]);
        Self { first: Address::decode(bytes), bytes: length.try_into().unwrap_or(usize::MAX) }
    }

    /// The pages that hold `bytes` at `addresses`.
    pub(crate) fn pages<'a>(
        addresses: &'a [Address],
        bytes: &'a [u8],
    ) -> impl Iterator<Item = (Address, Page)> {
        bytes.chunks(Self::BYTES_PER_PAGE).enumerate().map(|(index, part)| {
            let mut page = [0; PAGE_BYTES];
            page[4] = KIND;
            Le::write_u32(&mut page[8..], addresses.get(index + 1).map_or(0, |next| next.page));
            page[HEADER_BYTES..][..part.len()].copy_from_slice(part);
            (addresses[index], page)
        })
    }

    /// The bytes in the chain's first page, and the chain that remains.
    pub(crate) fn split_first(self, page: &Page) -> Result<(&[u8], Self), Problem> {
        if page[4] != KIND {
            return Err("the page is not part of a chain");
        }
        let length = self.bytes.min(Self::BYTES_PER_PAGE);
        let next = Address { page: Le::read_u32(&page[8..]), version: self.first.version.wrapping_add(1) };
        Ok((&page[HEADER_BYTES..][..length], Self { first: next, bytes: self.bytes - length }))
    }
}
