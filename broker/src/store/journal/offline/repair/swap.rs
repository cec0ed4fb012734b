//! Puts a new store in the place of the old one, file by file.
//!
//! Invariant: a marker is durable from before the first file moves until after the last has. It says which way
//! files are moving, so each step can be repeated.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cairn_disk::{Access, Disk};

use super::{LOCK, READERS_LOCK, REPORT};
use crate::store::journal::error::{Error, Result};
use crate::store::journal::offline::view::is_segment;
use crate::store::journal::recovery::unfinished::PREFIX;

#[derive(Clone, Copy)]
pub(super) enum Marker {
    /// A store is being written here from another directory.
    Copying,
    /// The new store is whole, and the originals are going to the folder with this number.
    MovingOut(u32),
    /// They are all there, and the new store is coming in.
    MovingIn(u32),
}

impl Marker {
    pub(super) fn name(self) -> String {
        match self {
            Self::Copying => format!("{PREFIX}copy"),
            Self::MovingOut(number) => format!("{PREFIX}out-{number}"),
            Self::MovingIn(number) => format!("{PREFIX}in-{number}"),
        }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let number = name.rsplit('-').next()?.parse().unwrap_or(0);
        [Self::Copying, Self::MovingOut(number), Self::MovingIn(number)]
            .into_iter()
            .find(|it| it.name() == name)
    }

    pub(super) fn number(self) -> Option<u32> {
        match self {
            Self::Copying => None,
            Self::MovingOut(number) | Self::MovingIn(number) => Some(number),
        }
    }
}

/// The locks are not among these: they stay, so that they go on keeping others out.
fn is_store_file(name: &str) -> bool {
    is_segment(name)
        || name.starts_with("journal.")
        || matches!(name, "index" | "index.new" | "snapshot" | "snapshot.new" | "backup")
}

#[derive(Clone, Copy)]
pub(super) struct Folder<'a> {
    pub(super) disk: &'a dyn Disk,
    pub(super) path: &'a Path,
}

impl Folder<'_> {
    /// Where the new store is written.
    pub(super) fn workshop(self) -> PathBuf {
        self.path.join("repair.new")
    }

    pub(super) fn aside(self, number: u32) -> PathBuf {
        self.path.join(format!("set-aside-{number}"))
    }

    /// The first folder that holds no originals.
    pub(super) fn free_number(self) -> Result<u32> {
        let mut number = 1;
        while (Folder { path: &self.aside(number), ..self }).names()?.iter().any(|name| name != REPORT) {
            number += 1;
        }
        Ok(number)
    }

    pub(super) fn can_take_copy(self) -> Result<bool> {
        let names = self.names()?;
        Ok(names.contains(&Marker::Copying.name()) || names.iter().all(|it| it == LOCK || it == "lost+found"))
    }

    /// The free space here, with what an interrupted repair took. That lies in the workshop if it was
    /// `in_place`.
    pub(super) fn room(self, in_place: bool) -> Result<u64> {
        let mut existing = self.path.ancestors().chain([Path::new(".")]);
        let existing = existing.find(|path| self.disk.list(path).is_ok()).unwrap_or(self.path);
        let free = self.disk.free_bytes(existing).map_err(Error::io("measure the disk of", existing))?;
        let is_copy = self.names()?.contains(&Marker::Copying.name());
        let path = if is_copy && !in_place { self.path.to_owned() } else { self.workshop() };
        let files = Folder { path: &path, ..self }.store_files()?;
        let sizes =
            files.iter().filter_map(|it| self.disk.open(&path.join(it), Access::Read).ok()?.size().ok());
        Ok(free.saturating_add(sizes.sum()))
    }

    /// Removes what an interrupted repair wrote here.
    pub(super) fn clear(self) -> Result<()> {
        self.store_files()?.iter().try_for_each(|name| self.remove(name))?;
        self.sync()
    }

    pub(super) fn mark(self, marker: Marker) -> Result<()> {
        write_file(self.disk, &self.path.join(marker.name()), "")
    }

    pub(super) fn unmark(self, marker: Marker) -> Result<()> {
        self.remove(&marker.name())?;
        self.sync()
    }

    /// Goes on from where `marker` says.
    pub(super) fn swap(self, marker: Marker) -> Result<()> {
        let Some(number) = marker.number() else { return Ok(()) };
        // A process that was killed may have left the marker readable, but not durable.
        self.sync()?;
        if let Marker::MovingOut(_) = marker {
            self.move_files(self.store_files()?, &self.aside(number))?;
            let from = self.path.join(marker.name());
            let to = self.path.join(Marker::MovingIn(number).name());
            self.disk.rename(&from, &to).map_err(Error::io("rename", &from))?;
            self.sync()?;
        }
        let workshop = Folder { path: &self.workshop(), ..self };
        [LOCK, READERS_LOCK].into_iter().try_for_each(|name| workshop.remove(name))?;
        workshop.move_files(workshop.store_files()?, self.path)?;
        self.unmark(Marker::MovingIn(number))
    }

    pub(super) fn move_files(self, names: BTreeSet<String>, to: &Path) -> Result<()> {
        for name in names {
            let from = self.path.join(&name);
            self.disk.rename(&from, &to.join(name)).map_err(Error::io("move", &from))?;
        }
        Folder { path: to, ..self }.sync()?;
        self.sync()
    }

    fn names(self) -> Result<Vec<String>> {
        match self.disk.list(self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(Error::io("list", self.path)),
        }
    }

    fn store_files(self) -> Result<BTreeSet<String>> {
        Ok(self.names()?.into_iter().filter(|name| is_store_file(name)).collect())
    }

    fn remove(self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        match self.disk.remove(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(Error::io("remove", &path)),
        }
    }

    pub(super) fn sync(self) -> Result<()> {
        self.disk.sync_dir(self.path).map_err(Error::io("sync", self.path))
    }
}

/// Writes a file durably, and its folder if need be.
pub(super) fn write_file(disk: &dyn Disk, path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        disk.create_dir(folder)?;
        let file = disk.open(path, Access::Create)?;
        file.set_size(0)?;
        file.write_at(text.as_bytes(), 0)?;
        file.sync()?;
        disk.sync_dir(folder)
    };
    write().map_err(Error::io("write", path))
}
