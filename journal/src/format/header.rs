//! The two fixed blocks: a segment's header, and the content of `journal.meta`.
//!
//! ```text
//!  0 [8] magic          8 u32 format version    12 u32 zero
//! 16 u64 store id      24 u64 segment number
//! 32 u32 in a header, where the previous segment's data ends; in journal.meta, the synced offset
//! 36 u32 in a header, zero; in journal.meta, the reach
//! 40     zeros         60 u32 CRC32 of bytes 0..60
//! ```

use std::path::Path;

use byteorder::{ByteOrder, LE};
use cairn_disk::File;

use crate::{Error, Position, Result};

pub(crate) const HEADER_BYTES: u32 = 64;
/// Far beyond any real number, and far enough from overflow to count on from.
pub(crate) const MAX_SEGMENT: u64 = 1 << 62;
const VERSION: u32 = 1;
const SEGMENT_MAGIC: &[u8; 8] = b"CAIRNSEG";
const META_MAGIC: &[u8; 8] = b"CAIRNJNL";

type Block = [u8; HEADER_BYTES as usize];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) store_id: u64,
    pub(crate) segment: u64,
    /// 0 if unknown.
    pub(crate) previous_end: u32,
}

impl Header {
    pub(crate) fn encode(self) -> Block {
        encode(SEGMENT_MAGIC, self.store_id, self.segment, [self.previous_end, 0])
    }

    /// `None` if it is damaged or unreadable.
    pub(crate) fn read(file: &dyn File, path: &Path) -> Result<Option<Self>> {
        let fields = read(SEGMENT_MAGIC, file, path)?;
        Ok(fields.map(|(store_id, segment, [previous_end, _])| Self { store_id, segment, previous_end }))
    }
}

/// What is known about the newest segment, kept outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Meta {
    pub(crate) store_id: u64,
    /// The newest segment, and an offset up to which it was synced.
    pub(crate) synced: Position,
    /// No record has been written at or beyond this offset, so recovery need not look there.
    pub(crate) reach: u32,
}

impl Meta {
    pub(crate) fn encode(self) -> Block {
        encode(META_MAGIC, self.store_id, self.synced.segment, [self.synced.offset, self.reach])
    }

    /// `None` if it is damaged or unreadable.
    pub(crate) fn read(file: &dyn File, path: &Path) -> Result<Option<Self>> {
        Ok(read(META_MAGIC, file, path)?.map(|(store_id, segment, [offset, reach])| Self {
            store_id,
            synced: Position { segment, offset },
            reach,
        }))
    }
}

fn encode(magic: &[u8; 8], store_id: u64, segment: u64, offsets: [u32; 2]) -> Block {
    let mut block = [0; HEADER_BYTES as usize];
    block[..8].copy_from_slice(magic);
    LE::write_u32(&mut block[8..], VERSION);
    LE::write_u64_into(&[store_id, segment], &mut block[16..32]);
    LE::write_u32_into(&offsets, &mut block[32..40]);
    let checksum = crc32fast::hash(&block[..60]);
    LE::write_u32(&mut block[60..], checksum);
    block
}

fn read(magic: &[u8; 8], file: &dyn File, path: &Path) -> Result<Option<(u64, u64, [u32; 2])>> {
    let mut block = [0; HEADER_BYTES as usize];
    // A second try, so that a passing read error is not reported as damage.
    if !file
        .read_at(&mut block, 0)
        .or_else(|_| file.read_at(&mut block, 0))
        .is_ok_and(|read| read == block.len())
        || &block[..8] != magic
        || LE::read_u32(&block[60..]) != crc32fast::hash(&block[..60])
    {
        return Ok(None);
    }
    let version = LE::read_u32(&block[8..]);
    if version != VERSION {
        return Err(Error::UnknownFormat { file: path.to_owned(), version });
    }
    let segment = LE::read_u64(&block[24..]);
    let offsets = [LE::read_u32(&block[32..]), LE::read_u32(&block[36..])];
    Ok((1..MAX_SEGMENT).contains(&segment).then(|| (LE::read_u64(&block[16..]), segment, offsets)))
}
