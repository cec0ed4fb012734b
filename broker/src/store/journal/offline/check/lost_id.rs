//! Finds an id for a store in which no header is left to name it.
//!
//! The id enters a frame only as the first bytes of a CRC-32. Running that checksum backwards therefore gives
//! an id under which all of the store's frames verify, although it is not the one that they were written with.

use std::collections::BTreeSet;
use std::path::Path;

use cairn_disk::{Access, Disk};

use crate::store::journal::error::{Error, Result};

const FRAME_BYTES: usize = 16;
const FRAME_MARK: u8 = 0xC5;
const BLOCK_BYTES: usize = 1 << 20;
/// Bounds the memory that bytes which only look like frames can take.
const CANDIDATES_MAX: usize = 1 << 16;
const POLYNOMIAL: u32 = 0xEDB8_8320;

/// The first id on which two frames agree. Without two, it is that of any frame.
pub(super) fn from_frames(disk: &dyn Disk, directory: &Path) -> Result<Option<u64>> {
    let (mut candidates, mut block) = (BTreeSet::new(), vec![0; BLOCK_BYTES]);
    for name in disk.list(directory).map_err(Error::io("read the directory", directory))? {
        let number = name.strip_prefix("segment-").and_then(|rest| rest.strip_suffix(".log")?.parse().ok());
        let (Some(segment), path) = (number, directory.join(&name)) else { continue };
        let file = disk.open(&path, Access::Read).map_err(Error::io("open", &path))?;
        let size = file.size().map_err(Error::io("measure", &path))?;
        for start in (0..size).step_by(BLOCK_BYTES) {
            // The pass that follows reports a block that cannot be read.
            let length = file.read_at(&mut block, start).unwrap_or(0);
            for (at, frame) in block[..length].windows(FRAME_BYTES).enumerate().step_by(4) {
                let Some(id) = id_of(frame, segment, (start + at as u64) as u32) else { continue };
                if candidates.contains(&id) {
                    return Ok(Some(id));
                }
                candidates.extend((candidates.len() < CANDIDATES_MAX).then_some(id));
            }
        }
    }
    Ok(candidates.pop_first())
}

/// The id below 2³² under which these bytes are a frame at this place.
fn id_of(frame: &[u8], segment: u64, offset: u32) -> Option<u64> {
    let (checksum, fields) = frame.split_first_chunk().filter(|_| frame.last() == Some(&FRAME_MARK))?;
    let summed = [&[0; 8], &segment.to_le_bytes(), &offset.to_le_bytes()[..], fields].concat();
    // The checksum is linear, so the difference from that of id 0 is the id, shifted through every bit.
    let difference = u32::from_le_bytes(*checksum) ^ crc32fast::hash(&summed);
    let step_back = |state: u32, _| if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
    Some((0..summed.len() * 8).fold(difference, step_back).into())
}
