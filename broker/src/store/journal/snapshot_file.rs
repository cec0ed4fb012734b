//! The file `snapshot`: the records of the newest snapshot once more, outside the journal.
//!
//! Invariant: the file has its name only once it is whole and synced, and the journal too.

use std::io;
use std::path::{Path, PathBuf};

use byteorder::{ByteOrder, LE};
use cairn_disk::{Access, Disk, File};
use cairn_journal::Tag;

use super::record::Record;

const NAME: &str = "snapshot";
const UNFINISHED_NAME: &str = "snapshot.new";
const MAGIC: &[u8; 8] = b"CAIRNSN1";
/// A checksum, the payload's length, and the record's kind and version.
const FRAME_BYTES: usize = 10;

pub(super) fn path(directory: &Path) -> PathBuf {
    directory.join(NAME)
}

/// Binds a frame, less its first four bytes, to its store and its place.
fn checksum(store_id: u64, offset: u64, frame: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&store_id.to_le_bytes());
    hasher.update(&offset.to_le_bytes());
    hasher.update(&frame[4..]);
    hasher.finalize()
}

#[derive(Debug)]
pub(super) struct SnapshotFile {
    file: Box<dyn File>,
    store_id: u64,
    offset: u64,
    frame: Vec<u8>,
}

impl SnapshotFile {
    pub(super) fn create(disk: &dyn Disk, directory: &Path, store_id: u64) -> io::Result<Self> {
        let file = disk.open(&directory.join(UNFINISHED_NAME), Access::Create)?;
        file.set_size(0)?;
        file.write_at(MAGIC, 0)?;
        Ok(Self { file, store_id, offset: MAGIC.len() as u64, frame: Vec::new() })
    }

    pub(super) fn append(&mut self, record: &Record<'_>) -> io::Result<()> {
        let frame = &mut self.frame;
        frame.clear();
        frame.resize(FRAME_BYTES, 0);
        let tag = record.encode(frame);
        let length = (frame.len() - FRAME_BYTES) as u32;
        LE::write_u32(&mut frame[4..], length);
        (frame[8], frame[9]) = (tag.kind, tag.version);
        let checksum = checksum(self.store_id, self.offset, frame);
        LE::write_u32(frame, checksum);
        self.file.write_at(frame, self.offset)?;
        self.offset += frame.len() as u64;
        Ok(())
    }

    /// Durably puts this file in the place of the last.
    pub(super) fn publish(self, disk: &dyn Disk, directory: &Path) -> io::Result<()> {
        self.file.sync()?;
        disk.rename(&directory.join(UNFINISHED_NAME), &path(directory))?;
        disk.sync_dir(directory)
    }

    /// Gives back the space of a file that will not be finished. One that stays is overwritten by the next.
    pub(super) fn abandon(disk: &dyn Disk, directory: &Path) {
        let _ = disk.remove(&directory.join(UNFINISHED_NAME));
    }

    pub(super) fn open(disk: &dyn Disk, directory: &Path, store_id: u64) -> io::Result<Self> {
        let file = disk.open(&path(directory), Access::Read)?;
        let mut reader = Self { file, store_id, offset: 0, frame: Vec::new() };
        reader.load(MAGIC.len())?;
        if reader.frame != MAGIC {
            return Err(reader.damaged());
        }
        reader.offset = MAGIC.len() as u64;
        Ok(reader)
    }

    pub(super) fn next_record(&mut self) -> io::Result<Record<'_>> {
        self.load(FRAME_BYTES)?;
        self.load(FRAME_BYTES + LE::read_u32(&self.frame[4..]) as usize)?;
        let damaged = self.damaged();
        if LE::read_u32(&self.frame) != checksum(self.store_id, self.offset, &self.frame) {
            return Err(damaged);
        }
        self.offset += self.frame.len() as u64;
        let tag = Tag::new(self.frame[8], self.frame[9]);
        Record::decode(tag, &mut &self.frame[FRAME_BYTES..]).ok().flatten().ok_or(damaged)
    }

    fn load(&mut self, length: usize) -> io::Result<()> {
        if self.offset + length as u64 > self.file.size()? {
            return Err(self.damaged());
        }
        self.frame.resize(length, 0);
        self.file.read_at(&mut self.frame, self.offset).map(drop)
    }

    fn damaged(&self) -> io::Error {
        let text = format!("it is damaged at offset {}, or belongs to another store", self.offset);
        io::Error::new(io::ErrorKind::InvalidData, text)
    }
}
