//! The names in a journal's directory. Other files may lie beside them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cairn_disk::{Access, Disk, File};

use super::header::MAX_SEGMENT;
use crate::error::Context;
use crate::{Damage, DamageKind, Error, Result};

pub(crate) const LOCK: &str = "lock";
pub(crate) const READERS_LOCK: &str = "readers.lock";
pub(crate) const META: &str = "journal.meta";
pub(crate) const RESERVE_PREFIX: &str = "journal.reserve-";
pub(crate) const TRIMMED: &str = "journal.trimmed";
pub(crate) const TRIMMED_OLD: &str = "journal.trimmed.old";
pub(crate) const SPARE_PREFIX: &str = "journal.spare-";

pub(crate) fn segment_name(number: u64) -> String {
    format!("segment-{number:010}.log")
}

pub(crate) fn segment_number(name: &str) -> Option<u64> {
    let number = name.strip_prefix("segment-")?.strip_suffix(".log")?.parse().ok()?;
    ((1..MAX_SEGMENT).contains(&number) && segment_name(number) == name).then_some(number)
}

#[derive(Clone, Debug)]
pub(crate) struct Directory {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) path: PathBuf,
}

impl Directory {
    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn segment(&self, number: u64) -> PathBuf {
        self.join(&segment_name(number))
    }

    pub(crate) fn list(&self) -> Result<Vec<String>> {
        self.disk.list(&self.path).context("list", &self.path)
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.path).context("sync", &self.path)
    }

    /// `None` if there is no such file.
    pub(crate) fn open_existing(&self, path: &Path, access: Access) -> Result<Option<Box<dyn File>>> {
        match self.disk.open(path, access) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some).context("open", path),
        }
    }

    pub(crate) fn damage(&self, segment: u64, offset: u64, length: u64, kind: DamageKind) -> Damage {
        Damage { file: self.segment(segment), segment, offset, length, kind }
    }

    pub(crate) fn no_segment(&self, segment: u64) -> Error {
        Error::NoSegment { file: self.segment(segment), segment }
    }

    pub(crate) fn full(&self, needed: u64) -> Error {
        Error::Full { dir: self.path.clone(), needed }
    }
}
