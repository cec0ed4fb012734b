//! The frame around each record.
//!
//! Invariant: a frame verifies on its own, and only at the place where it was written. So the search for
//! the next good record costs a constant per offset, and finds neither stale nor embedded records.
//!
//! ```text
//!  0 u32 CRC32 of store id, segment, offset and bytes 4..16
//!  4 u32 CRC32 of the payload and its padding
//!  8 u32 payload length
//! 12 u8  kind    13 u8 version    14 u8 flags    15 u8 0xC5
//! 16     payload, then zeros up to a multiple of 4
//! ```

use byteorder::{ByteOrder, LE};

use crate::{Location, Record, Tag};

pub(crate) const FRAME_BYTES: usize = 16;
/// Keeps a frame's first checksum within one sector, so that two torn writes cannot add up to a frame.
pub(crate) const ALIGNMENT: usize = 4;
pub(crate) const MARKER_BYTES: usize = FRAME_BYTES + 4;
const SIGNATURE: u8 = 0xC5;

const FIRST: u8 = 1;
const LAST: u8 = 2;
const SKIPPABLE: u8 = 4;
/// The journal's own record. Kinds other than the two below are padding.
const CONTROL: u8 = 8;
const MARKER_KIND: u8 = 1;
const SEAL_KIND: u8 = 2;

/// The part of a frame's checksum that a whole segment shares.
#[derive(Clone, Debug)]
pub(crate) struct Seed(crc32fast::Hasher);

impl Seed {
    pub(crate) fn new(store_id: u64, segment: u64) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&store_id.to_le_bytes());
        hasher.update(&segment.to_le_bytes());
        Self(hasher)
    }

    fn check(&self, offset: u32, frame: &[u8]) -> u32 {
        let mut input = [0; FRAME_BYTES];
        input.copy_from_slice(&frame[..FRAME_BYTES]);
        LE::write_u32(&mut input, offset);
        let mut hasher = self.0.clone();
        hasher.update(&input);
        hasher.finalize()
    }

    /// The frame at the start of `bytes`, if it was written at `offset`.
    pub(crate) fn frame(&self, bytes: &[u8], offset: u32) -> Option<Frame> {
        (bytes.len() >= FRAME_BYTES
            && bytes[15] == SIGNATURE
            && LE::read_u32(bytes) == self.check(offset, bytes))
        .then(|| Frame::trusted(bytes))
    }

    /// The first frame that lies wholly in `bytes`, which start at the aligned `offset`.
    pub(crate) fn find(&self, bytes: &[u8], offset: u32) -> Option<usize> {
        const BLOCK_BYTES: usize = 256;
        let mut at = 0;
        while at + FRAME_BYTES <= bytes.len() {
            let stop = (at + BLOCK_BYTES).min(bytes.len() - FRAME_BYTES + 1);
            // Most of what is searched is zeros or text, which `contains` passes over a word at a time.
            if bytes[at + 15..stop + 15].contains(&SIGNATURE) {
                let verifies = |&at: &usize| self.frame(&bytes[at..], offset + at as u32).is_some();
                if let Some(found) = (at..stop).step_by(ALIGNMENT).find(verifies) {
                    return Some(found);
                }
            }
            at += BLOCK_BYTES;
        }
        None
    }

    /// The caller's record that fills `bytes` exactly, if it was written at `location`.
    pub(crate) fn record<'a>(&self, bytes: &'a [u8], location: Location) -> Option<Record<'a>> {
        let frame = self.frame(bytes, location.offset)?;
        (frame.length() == bytes.len() as u64 && !frame.is_control() && frame.verifies(bytes))
            .then(|| frame.record(bytes, location))
    }

    /// Binds the records in `bytes` together as a group, and to their place.
    pub(crate) fn bind_group(&self, bytes: &mut [u8], offset: u32) {
        let mut at = 0;
        while at < bytes.len() {
            let next = at + Frame::trusted(&bytes[at..]).length() as usize;
            bytes[at + 14] |= if at == 0 { FIRST } else { 0 } | if next == bytes.len() { LAST } else { 0 };
            let check = self.check(offset + at as u32, &bytes[at..]);
            LE::write_u32(&mut bytes[at..], check);
            at = next;
        }
    }

    /// Says that this segment was synced up to `synced`.
    pub(crate) fn marker(&self, offset: u32, synced: u32) -> [u8; MARKER_BYTES] {
        let mut bytes = [0; MARKER_BYTES];
        LE::write_u32(&mut bytes[FRAME_BYTES..], synced);
        describe(&mut bytes, 4, [MARKER_KIND, 0, CONTROL]);
        self.bind_group(&mut bytes, offset);
        bytes
    }

    /// Says that this segment's data ends here.
    pub(crate) fn seal(&self, offset: u32) -> [u8; FRAME_BYTES] {
        let mut bytes = [0; FRAME_BYTES];
        describe(&mut bytes, 0, [SEAL_KIND, 0, CONTROL]);
        self.bind_group(&mut bytes, offset);
        bytes
    }
}

/// Pads the record that runs from `start` to the end of `buffer`, and fills in all of its frame that does
/// not depend on its place.
pub(crate) fn complete(buffer: &mut Vec<u8>, start: usize, tag: Tag) {
    let length = buffer.len() - start;
    buffer.resize(start + length.next_multiple_of(ALIGNMENT), 0);
    let flags = if tag.skippable { SKIPPABLE } else { 0 };
    describe(&mut buffer[start..], (length - FRAME_BYTES) as u32, [tag.kind, tag.version, flags]);
}

fn describe(record: &mut [u8], payload_bytes: u32, [kind, version, flags]: [u8; 3]) {
    let checksum = crc32fast::hash(&record[FRAME_BYTES..]);
    LE::write_u32(&mut record[4..], checksum);
    LE::write_u32(&mut record[8..], payload_bytes);
    record[12..FRAME_BYTES].copy_from_slice(&[kind, version, flags, SIGNATURE]);
}

/// A frame that has verified. Its payload has not, until [`Frame::verifies`] says so.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    checksum: u32,
    payload_bytes: u32,
    kind: u8,
    version: u8,
    flags: u8,
}

impl Frame {
    /// Decodes a frame that was verified before, or never left memory.
    pub(crate) fn trusted(bytes: &[u8]) -> Self {
        Self {
            checksum: LE::read_u32(&bytes[4..]),
            payload_bytes: LE::read_u32(&bytes[8..]),
            kind: bytes[12],
            version: bytes[13],
            flags: bytes[14],
        }
    }

    /// Of the whole record.
    pub(crate) fn length(self) -> u64 {
        (FRAME_BYTES as u64 + u64::from(self.payload_bytes)).next_multiple_of(ALIGNMENT as u64)
    }

    pub(crate) fn verifies(self, record: &[u8]) -> bool {
        crc32fast::hash(&record[FRAME_BYTES..]) == self.checksum
    }

    pub(crate) fn record(self, record: &[u8], location: Location) -> Record<'_> {
        let tag = Tag { kind: self.kind, version: self.version, skippable: self.flags & SKIPPABLE != 0 };
        Record { location, tag, payload: &record[FRAME_BYTES..][..self.payload_bytes as usize] }
    }

    pub(crate) fn starts_group(self) -> bool {
        self.flags & (FIRST | CONTROL) != 0
    }

    pub(crate) fn ends_group(self) -> bool {
        self.flags & LAST != 0
    }

    pub(crate) fn is_control(self) -> bool {
        self.flags & CONTROL != 0
    }

    pub(crate) fn is_seal(self) -> bool {
        self.is_control() && self.kind == SEAL_KIND
    }

    pub(crate) fn is_marker(self) -> bool {
        self.is_control() && self.kind == MARKER_KIND && self.payload_bytes == 4
    }
}

/// The offset that a verified marker calls synced.
pub(crate) fn marked_offset(marker: &[u8]) -> u32 {
    LE::read_u32(&marker[FRAME_BYTES..])
}
