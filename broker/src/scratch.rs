//! Files for messages that do not fit in memory and need not survive a restart.
//!
//! Each page of messages is a file of its own, so a stuck consumer holds back only its own bytes. Nothing
//! is synced, and a start removes what the last run left.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use cairn_disk::{Access, Disk};

use crate::store::{Entry, codec};

const SUFFIX: &str = ".scratch";
/// Left free on the volume, which the store may share.
const SPARED_BYTES: u64 = 96 << 20;

#[derive(Debug)]
pub(crate) struct Scratch {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
}

impl Scratch {
    /// Removes earlier files. The directory is only made when it is needed.
    pub(crate) fn open(disk: Arc<dyn Disk>, directory: PathBuf) -> Self {
        let scratch = Self { disk, directory };
        scratch.clear();
        scratch
    }

    pub(crate) fn clear(&self) {
        let names = self.disk.list(&self.directory).unwrap_or_default();
        names
            .iter()
            .filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok())
            .for_each(|file| self.remove(file));
    }

    fn path(&self, file: u64) -> PathBuf {
        self.directory.join(format!("{file}{SUFFIX}"))
    }

    /// Writes a page, or says why not and leaves nothing behind.
    pub(crate) fn write(&self, file: u64, entries: &[Entry]) -> Result<(), String> {
        let mut page = vec![0; 4];
        for entry in entries {
            page.put_u64(entry.number);
            page.put_u64(entry.id);
            let start = page.len() + 8;
            page.put_u64(0);
            codec::encode_message(&entry.message, &mut page);
            let length = (page.len() - start) as u64;
            page[start - 8..start].copy_from_slice(&length.to_be_bytes());
        }
        let checksum = checksum(file, &page[4..]);
        page[..4].copy_from_slice(&checksum.to_be_bytes());
        self.create(file, &page).map_err(|error| {
            self.remove(file);
            format!("cannot write a temporary file in {}: {error}", self.directory.display())
        })
    }

    fn create(&self, file: u64, page: &[u8]) -> io::Result<()> {
        let free = self.disk.free_bytes(&self.directory).or_else(|_| {
            self.disk.create_dir(&self.directory)?;
            self.disk.free_bytes(&self.directory)
        })?;
        if free < SPARED_BYTES + page.len() as u64 {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is nearly full"));
        }
        self.disk.open(&self.path(file), Access::Create)?.write_at(page, 0)
    }

    /// Reads a page of at most `bytes`. One that is damaged is logged, and counts as empty. `None` means that
    /// it cannot be read just now, as when the process is out of file handles.
    pub(crate) fn read(&self, file: u64, bytes: u64) -> Option<Vec<Entry>> {
        let (path, mut page) = (self.path(file), vec![0; bytes as usize]);
        let read = match self.disk.open(&path, Access::Read) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::debug!("cannot open {}: {error}", path.display());
                return None;
            }
            opened => opened.and_then(|opened| opened.read_at(&mut page, 0)),
        };
        let decoded =
            |length| decode(file, &page[..length]).ok_or_else(|| io::Error::other("wrong checksum"));
        Some(read.and_then(decoded).unwrap_or_else(|error| {
            tracing::error!(
                "{} is damaged ({error}), and its non-persistent messages are lost",
                path.display()
            );
            Vec::new()
        }))
    }

    pub(crate) fn remove(&self, file: u64) {
        match self.disk.remove(&self.path(file)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", self.path(file).display());
            }
            _ => {}
        }
    }
}

fn checksum(file: u64, content: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&file.to_be_bytes());
    hasher.update(content);
    hasher.finalize()
}

fn decode(file: u64, mut page: &[u8]) -> Option<Vec<Entry>> {
    if page.try_get_u32().ok()? != checksum(file, page) {
        return None;
    }
    let mut entries = Vec::new();
    while !page.is_empty() {
        let (number, id) = (page.try_get_u64().ok()?, page.try_get_u64().ok()?);
        let length = usize::try_from(page.try_get_u64().ok()?).ok()?;
        let message = codec::decode_message(page.split_off(..length)?).ok()?;
        entries.push(Entry::new(number, id, Arc::new(message)));
    }
    Some(entries)
}
