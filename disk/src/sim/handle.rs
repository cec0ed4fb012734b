//! Open files and locks of a simulated disk.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::machine::{Machine, fault};
use super::names::Inode;
use crate::{File, Lock, Window};

/// Keeps the block table of a sparse file within memory.
const FILE_BYTES_MAX: u64 = 1 << 36;

pub(super) struct SimFile {
    pub(super) machine: Arc<Mutex<Machine>>,
    pub(super) inode: Inode,
    pub(super) life: u64,
    pub(super) writable: bool,
}

impl SimFile {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.machine.lock();
        if machine.life == self.life { Ok(machine) } else { Err(fault("crash")) }
    }

    fn change(&self, end: u64, call: impl FnOnce(&mut Machine) -> io::Result<()>) -> io::Result<()> {
        let mut machine = self.machine()?;
        if !self.writable {
            return Err(ErrorKind::PermissionDenied.into());
        }
        if end > FILE_BYTES_MAX {
            return Err(ErrorKind::FileTooLarge.into());
        }
        machine.operate(call)
    }
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.machine()?.node(self.inode).content.size() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut machine = self.machine()?;
        machine.counters.reads += 1;
        let end = offset.saturating_add(buffer.len() as u64);
        let mut bad_ranges = machine.faults.unreadable.iter().filter(|(inode, _)| *inode == self.inode);
        let unreadable = bad_ranges.any(|(_, bad)| bad.start < end && offset < bad.end);
        if machine.faults.read.fires() || unreadable {
            return Err(fault("read error"));
        }
        let read = machine.node(self.inode).content.read(buffer, offset as usize);
        machine.counters.bytes_read += read as u64;
        Ok(read)
    }

    fn write_at(&self, data: &[u8], offset: u64) -> io::Result<()> {
        self.change(offset.saturating_add(data.len() as u64), |machine| {
            let (mut length, mut result) = machine.fitting(self.inode, offset as usize, data.len());
            if machine.faults.write.fires() {
                (length, result) = (machine.rng.usize(..=length), Err(fault("write error")));
            }
            machine.counters.writes += 1;
            machine.counters.bytes_written += length as u64;
            machine.node(self.inode).content.write(&data[..length], offset as usize);
            result
        })
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.change(size, |machine| {
            machine.node(self.inode).content.set_size(size as usize);
            Ok(())
        })
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.change(size, |machine| {
            // Like ext4, a claim that fails keeps what it got.
            let (length, result) = machine.fitting(self.inode, 0, size as usize);
            machine.node(self.inode).content.allocate(length);
            result
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.machine()?.operate(|machine| {
            machine.counters.syncs += 1;
            if machine.faults.sync.fires() {
                machine.node(self.inode).content.drop_unsynced_writes();
                return Err(fault("sync error"));
            }
            if !machine.skip_file_syncs {
                machine.node(self.inode).content.sync();
            }
            Ok(())
        })
    }

    fn map(&self, offset: u64, length: usize) -> io::Result<Window> {
        if offset.saturating_add(length as u64) > self.size()? {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; length];
        self.read_at(&mut bytes, offset)?;
        Ok(Box::new(bytes))
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        if let Ok(mut machine) = self.machine() {
            machine.node(self.inode).handles -= 1;
        }
    }
}

impl fmt::Debug for SimFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SimFile").field("inode", &self.inode).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(super) struct SimLock {
    pub(super) file: SimFile,
    pub(super) path: PathBuf,
}

impl Lock for SimLock {
    fn is_held(&self) -> io::Result<bool> {
        Ok(self.file.machine()?.names.find(&self.path).ok() == Some(self.file.inode))
    }
}

impl Drop for SimLock {
    fn drop(&mut self) {
        if let Ok(mut machine) = self.file.machine() {
            machine.locked.remove(&self.file.inode);
        }
    }
}
