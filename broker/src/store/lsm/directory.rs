//! The store's directory: whose it is, its lock, and the file that names its format.

use std::fmt::Display;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use cairn_disk::{Disk, Lock, RealDisk};

use super::Result;
use crate::store::StoreError;

const MARKER: &str = "lsm-store";
const TREE: &str = "lsm";
const FORMAT: &str = "CairnMQ LSM store ";
const VERSION: &str = "1";
const LOCK_POLL: Duration = Duration::from_millis(100);
/// Where ActiveMQ puts its stores within a data directory.
const FOLDERS: [&str; 4] = ["leveldb", "kahadb", "journal", "localhost"];

pub(super) fn has_store(directory: &Path) -> bool {
    directory.join(MARKER).exists() || directory.join(TREE).join("version").exists()
}

/// Whose file this is, if another store's.
fn owner(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let is_numbered = |prefix: &str, suffix: &str| {
        let number = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        number.is_some_and(|number| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    match &*name {
        "db.data" | "db.redo" => Some("KahaDB"),
        "kr-store" | "data-control" => Some("AMQ"),
        "current" | "dirty.index" | "store-version.txt" => Some("LevelDB"),
        _ if is_numbered("db-", ".log") => Some("KahaDB"),
        _ if is_numbered("data-", "") => Some("AMQ"),
        _ if is_numbered("segment-", ".log") => Some("CairnMQ journal"),
        _ if is_numbered("manifest-", "") => Some("LevelDB"),
        _ => [".log", ".index", ".sst", ".ldb"]
            .iter()
            .any(|suffix| is_numbered("", suffix))
            .then_some("LevelDB"),
    }
}

fn failure(verb: &str, path: &Path, cause: impl Display) -> StoreError {
    StoreError::new(format!(
        "cannot {verb} the LSM store in {}: {cause}. Check the disk, its free space and the directory's \
         permissions. If a file is damaged, restore the directory from a backup",
        path.display()
    ))
}

fn refuse_other_stores(directory: &Path, depth: u8) -> Result<()> {
    let mut names = match RealDisk.list(directory) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(()),
        names => names.map_err(|error| failure("open", directory, error))?,
    };
    names.sort();
    for name in names {
        let path = directory.join(&name);
        if let Some(owner) = owner(&name) {
            let advice = match owner {
                "CairnMQ journal" => "move its messages with `cairnmq dump` and `cairnmq load`",
                _ => "let ActiveMQ deliver or forward what is in it",
            };
            return Err(StoreError::new(format!(
                "{} belongs to a store of another kind, {owner}, which the LSM store cannot read. Nothing was \
                 changed. Choose an empty directory, and {advice}",
                path.display()
            )));
        }
        if depth > 0 && FOLDERS.iter().any(|folder| name.eq_ignore_ascii_case(folder)) {
            refuse_other_stores(&path, depth - 1)?;
        }
    }
    Ok(())
}

pub(super) struct Directory {
    path: PathBuf,
    lock: Box<dyn Lock>,
    /// How many writes the marker said that the tree had, at opening.
    least_writes: u64,
}

impl Directory {
    pub(super) fn open(path: &Path, waits: bool) -> Result<Self> {
        let failed = |error: io::Error| failure("open", path, error);
        if !has_store(path) {
            refuse_other_stores(path, 2)?;
        }
        RealDisk.create_dir(path).map_err(failed)?;
        let try_lock = || RealDisk.try_lock(&path.join("lock")).map_err(failed);
        let mut lock = try_lock()?;
        if waits && lock.is_none() {
            tracing::info!(
                "another process has the lock on {}. This broker is a slave, and starts when the lock is free",
                path.display()
            );
            while lock.is_none() {
                std::thread::sleep(LOCK_POLL);
                lock = try_lock()?;
            }
        }
        let lock = lock.ok_or_else(|| {
            StoreError::new(format!(
                "the LSM store in {} is locked: another process has it open. Stop that one, or choose another \
                 directory",
                path.display()
            ))
        })?;
        let mut directory = Self { path: path.to_owned(), lock, least_writes: 0 };
        match fs::read(path.join(MARKER)) {
            Ok(text) => directory.least_writes = directory.parse(&String::from_utf8_lossy(&text))?,
            Err(error) if error.kind() == NotFound => directory.note_writes(0)?,
            Err(error) => return Err(failed(error)),
        }
        Ok(directory)
    }

    fn parse(&self, marker: &str) -> Result<u64> {
        let mut lines = marker.lines();
        let version = lines.next().and_then(|line| line.strip_prefix(FORMAT));
        if let Some(version) = version.filter(|&version| version != VERSION) {
            return Err(StoreError::new(format!(
                "the LSM store in {} has format {version:.20}, and this CairnMQ reads format {VERSION}. Nothing \
                 was changed. Use the CairnMQ that wrote it",
                self.path.display()
            )));
        }
        let writes = version.and_then(|_| lines.next()?.strip_prefix("writes ")?.parse().ok());
        writes.ok_or_else(|| self.error("open", format_args!("its file {MARKER} is damaged")))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn tree(&self) -> PathBuf {
        self.path.join(TREE)
    }

    pub(super) fn error(&self, verb: &str, cause: impl Display) -> StoreError {
        failure(verb, &self.path, cause)
    }

    /// fjall takes damage in its log for a torn end, and drops what follows. This keeps that from passing
    /// in silence.
    pub(super) fn check_writes(&self, writes: u64) -> Result<()> {
        if writes >= self.least_writes {
            return Ok(());
        }
        Err(StoreError::new(format!(
            "the LSM store in {} has lost confirmed data: it had {} writes, and has {writes}. A file is damaged \
             or missing. Restore the directory from a backup, or accept the loss by deleting the file {MARKER}",
            self.path.display(),
            self.least_writes
        )))
    }

    /// Records that this many writes are durable.
    pub(super) fn note_writes(&self, writes: u64) -> Result<()> {
        let (marker, new) = (self.path.join(MARKER), self.path.join(format!("{MARKER}.new")));
        let replace = || {
            let mut file = fs::File::create(&new)?;
            io::Write::write_all(&mut file, format!("{FORMAT}{VERSION}\nwrites {writes}\n").as_bytes())?;
            file.sync_all()?;
            fs::rename(&new, marker)?;
            RealDisk.sync_dir(&self.path)
        };
        replace().map_err(|error| self.error("write to", error))
    }

    pub(super) fn check_lock(&self) -> Result<()> {
        if self.lock.is_held().map_err(|error| self.error("lock", error))? {
            return Ok(());
        }
        Err(StoreError::new(format!(
            "the lock file of the LSM store in {} was deleted or replaced, so this broker has stopped writing. \
             Make sure that no other broker uses the directory, and start it again",
            self.path.display()
        )))
    }
}
