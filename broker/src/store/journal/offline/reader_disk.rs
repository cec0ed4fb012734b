//! The real disk as a reader of a live store needs it.
//!
//! Invariant: readers keep the broker from retiring segments, but not each other from reading. Their lock is
//! shared, and takes no permission to write.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cairn_disk::{Access, Disk, File, Lock, RealDisk};

use super::view::READERS_LOCK;

#[derive(Debug)]
pub(super) struct ReaderDisk;

#[derive(Debug)]
struct SharedLock {
    file: fs::File,
    path: PathBuf,
}

impl Disk for ReaderDisk {
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lock>>> {
        if !path.ends_with(READERS_LOCK) {
            return RealDisk.try_lock(path);
        }
        let file = fs::File::open(path)?;
        match file.try_lock_shared() {
            Ok(()) => Ok(Some(Box::new(SharedLock { file, path: path.to_owned() }))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        RealDisk.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        RealDisk.list(dir)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        RealDisk.open(path, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        RealDisk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        RealDisk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        RealDisk.sync_dir(dir)
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        RealDisk.free_bytes(dir)
    }
}

impl Lock for SharedLock {
    fn is_held(&self) -> io::Result<bool> {
        let locked = self.file.metadata()?;
        Ok(fs::metadata(&self.path)
            .is_ok_and(|named| (named.dev(), named.ino()) == (locked.dev(), locked.ino())))
    }
}
