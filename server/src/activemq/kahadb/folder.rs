//! Which files make up a store, and whether ActiveMQ is using them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::activemq::SourceError;

pub(super) const INDEX: &str = "db.data";
pub(super) const SCHEDULER_INDEX: &str = "scheduleDB.data";
pub(super) const OUTCOMES: &str = "txStore";

/// Whether `directory` holds a KahaDB or mKahaDB message store. A scheduler's store is not one.
pub fn is_kahadb(directory: &Path) -> bool {
    stores(directory).is_ok_and(|stores| !stores.is_empty())
}

pub(super) fn unreadable(path: &Path, cause: &io::Error) -> SourceError {
    SourceError::new(format!("cannot read {}: {cause}. Check the path and its permissions", path.display()))
}

pub(super) fn file_name(number: u32) -> String {
    format!("db-{number}.log")
}

/// The journal's files by number, each with its length.
pub(super) fn journal_files(directory: &Path) -> io::Result<BTreeMap<u32, u64>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let number = name.to_str().and_then(|it| it.strip_prefix("db-")?.strip_suffix(".log")?.parse().ok());
        if let Some(number) = number.filter(|&number| name == *file_name(number)) {
            let metadata = fs::metadata(path)?;
            files.extend(metadata.is_file().then_some((number, metadata.len())));
        }
    }
    Ok(files)
}

fn is_store(directory: &Path) -> io::Result<bool> {
    Ok(!directory.join(SCHEDULER_INDEX).exists()
        && (directory.join(INDEX).is_file() || !journal_files(directory)?.is_empty()))
}

/// `directory` itself, or the parts of an mKahaDB in it, or nothing.
pub(super) fn stores(directory: &Path) -> io::Result<Vec<PathBuf>> {
    if is_store(directory)? {
        return Ok(vec![directory.to_owned()]);
    }
    let (mut parts, mut is_multi) = (Vec::new(), false);
    for entry in fs::read_dir(directory)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if name == OUTCOMES {
            is_multi = true;
        } else if name != "lost+found" && path.is_dir() && is_store(&path)? {
            // mKahaDB names a folder after a destination, and escapes the colon in that.
            is_multi |= name.as_encoded_bytes().contains(&b'#');
            parts.push(path);
        }
    }
    parts.retain(|_| is_multi);
    parts.sort();
    Ok(parts)
}

/// Only asks who holds the lock: a broker stops when its lock file changes, and Java's is not a `flock`.
pub(super) fn refuse_if_open(directory: &Path) -> Result<(), SourceError> {
    let path = directory.join("lock");
    let asked = match fs::metadata(&path) {
        Ok(metadata) if metadata.is_file() => {
            File::open(&path).and_then(|file| Ok(fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))?))
        }
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
        _ => Ok(None),
    };
    let Some(lock) = asked.map_err(|cause| unreadable(&path, &cause))? else { return Ok(()) };
    let process = lock.pid.map(|pid| format!(" (process {})", pid.as_raw_nonzero())).unwrap_or_default();
    Err(SourceError::new(format!(
        "ActiveMQ{process} has {} open. Stop ActiveMQ, and any standby that shares the store, then try again",
        directory.display()
    )))
}
