//! The simulated directories: the names that calls see, those on the platter, and the changes between.
//!
//! Invariant: a rename is one change, so no power loss leaves a file with neither of its names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

pub(super) type Inode = u64;

struct Change {
    inode: Inode,
    remove: Option<PathBuf>,
    add: Option<PathBuf>,
}

impl Change {
    fn apply(self, files: &mut BTreeMap<PathBuf, Inode>) {
        if let Some(path) = self.remove.filter(|path| files.get(path) == Some(&self.inode)) {
            files.remove(&path);
        }
        if let Some(path) = self.add {
            files.insert(path, self.inode);
        }
    }
}

#[derive(Default)]
pub(super) struct Names {
    dirs: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Inode>,
    platter: BTreeMap<PathBuf, Inode>,
    unsynced: Vec<Change>,
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

impl Names {
    pub(super) fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        if path.ancestors().any(|dir| self.files.contains_key(dir)) {
            return Err(ErrorKind::NotADirectory.into());
        }
        self.dirs.extend(path.ancestors().map(Path::to_owned));
        Ok(())
    }

    pub(super) fn require_dir(&self, dir: &Path) -> io::Result<()> {
        let exists = dir.parent().is_none() || self.dirs.contains(dir);
        if exists { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    pub(super) fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.require_dir(dir)?;
        let children = self.files.keys().chain(&self.dirs).filter(|path| path.parent() == Some(dir));
        let mut names: Vec<String> =
            children.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect();
        names.sort();
        Ok(names)
    }

    pub(super) fn find(&self, path: &Path) -> io::Result<Inode> {
        self.files.get(path).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub(super) fn add(&mut self, path: &Path, inode: Inode) -> io::Result<()> {
        self.change(inode, None, Some(path))
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.change(self.find(path)?, Some(path), None)
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(self.find(from)?, Some(from), Some(to))
    }

    fn change(&mut self, inode: Inode, remove: Option<&Path>, add: Option<&Path>) -> io::Result<()> {
        if let Some(path) = add {
            self.require_dir(parent(path))?;
            if self.dirs.contains(path) {
                return Err(ErrorKind::IsADirectory.into());
            }
        }
        let change = || Change { inode, remove: remove.map(Path::to_owned), add: add.map(Path::to_owned) };
        change().apply(&mut self.files);
        self.unsynced.push(change());
        Ok(())
    }

    pub(super) fn sync(&mut self, dir: &Path) {
        // A file that moved out of a synced directory must be findable where it went.
        let mut dirs = BTreeSet::from([dir.to_owned()]);
        while let Some(target) = self.unsynced.iter().find_map(|change| {
            let (from, to) = (parent(change.remove.as_ref()?), parent(change.add.as_ref()?));
            (dirs.contains(from) && !dirs.contains(to)).then_some(to)
        }) {
            dirs.insert(target.to_owned());
        }
        self.unsynced.retain_mut(|change| {
            let take = |half: &mut Option<PathBuf>| half.take_if(|path| dirs.contains(parent(path)));
            let (remove, add) = (take(&mut change.remove), take(&mut change.add));
            Change { inode: change.inode, remove, add }.apply(&mut self.platter);
            change.remove.is_some() || change.add.is_some()
        });
    }

    /// Keeps each unsynced change with chance `keep`.
    pub(super) fn lose_power(&mut self, keep: f32, rng: &mut Rng) {
        for change in self.unsynced.drain(..).filter(|_| rng.f32() < keep) {
            change.apply(&mut self.platter);
        }
        self.files = self.platter.clone();
    }

    pub(super) fn is_named(&self, inode: Inode) -> bool {
        self.files.values().any(|&named| named == inode)
    }

    /// The files that have a name now, or could have one after a power loss.
    pub(super) fn reachable(&self) -> BTreeSet<Inode> {
        let named = self.files.values().chain(self.platter.values()).copied();
        named.chain(self.unsynced.iter().map(|change| change.inode)).collect()
    }
}
