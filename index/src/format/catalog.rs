//! What a checkpoint stores beside the tree.
//!
//! ```text
//! metadata length u32 | metadata | runs of free pages: first u32, last u32
//! ```

use byteorder::{ByteOrder, LittleEndian as Le};
use roaring::RoaringBitmap;

use super::{FIRST_PAGE, Problem};

pub(crate) struct Catalog {
    pub(crate) metadata: Vec<u8>,
    /// The pages that the tree does not use. The catalog's own may be among them.
    pub(crate) free: RoaringBitmap,
}

impl Catalog {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = (self.metadata.len() as u32).to_le_bytes().to_vec();
        bytes.extend_from_slice(&self.metadata);
        let mut pages = self.free.iter();
        while let Some(run) = pages.next_range() {
            bytes.extend_from_slice(&run.start().to_le_bytes());
            bytes.extend_from_slice(&run.end().to_le_bytes());
        }
        bytes
    }

    /// Leaves out the free pages from `page_count` on, which the file need no longer have.
    pub(crate) fn decode(bytes: &[u8], page_count: u32) -> Result<Self, Problem> {
        const MALFORMED: Problem = "the free list is malformed";
        let (length, rest) = bytes.split_at_checked(4).ok_or(MALFORMED)?;
        let (metadata, runs) = rest.split_at_checked(Le::read_u32(length) as usize).ok_or(MALFORMED)?;
        let (mut free, mut previous) = (RoaringBitmap::new(), FIRST_PAGE - 1);
        for run in runs.chunks(8) {
            let run = run.get(..8).ok_or(MALFORMED)?;
            let (first, last) = (Le::read_u32(run), Le::read_u32(&run[4..]));
            if first <= previous || last < first {
                return Err(MALFORMED);
            }
            free.insert_range(first.min(page_count)..last.saturating_add(1).min(page_count));
            previous = last;
        }
        Ok(Self { metadata: metadata.to_vec(), free })
    }
}
