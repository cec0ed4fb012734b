//! The directory that a backup goes to.
//!
//! Invariant: nothing is replaced or removed here unless the manifest shows that a backup of this store put
//! it there, and that no broker has added a record since. While files change, the manifest says so.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cairn_disk::{Access, Disk, File, Lock};
use cairn_journal::{Item, Position, Survey};

use super::error::{BackupError, Result, failed};
use super::manifest::{self, Manifest};
use super::{SNAPSHOT, verify};
use crate::store::journal::offline::view::{COPY_BYTES, META, READERS_LOCK, is_segment};

const LOCK: &str = "lock";
const STAGED: &str = ".partial";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// What a backup consists of.
    Data,
    Staged,
    /// What a broker leaves beside the data, and can do without.
    Leftover,
    /// It is left alone.
    Harmless,
    Foreign,
}

fn role(name: &str) -> Role {
    let is_data = |name| is_segment(name) || [META, SNAPSHOT].contains(&name);
    let leftovers = ["journal.spare-", "journal.reserve-", "journal.trimmed"];
    match name {
        _ if is_data(name) => Role::Data,
        _ if name.strip_suffix(STAGED).is_some_and(|name| is_data(name) || name == manifest::NAME) => {
            Role::Staged
        }
        _ if leftovers.iter().any(|prefix| name.starts_with(prefix)) => Role::Leftover,
        "index" | "index.new" | "snapshot.new" => Role::Leftover,
        manifest::NAME | LOCK | READERS_LOCK | "temp" | "lost+found" => Role::Harmless,
        _ => Role::Foreign,
    }
}

pub(super) struct Target {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
    manifest: Manifest,
    /// The earlier backup's segments, unless not even their headers can be read.
    survey: Option<Survey>,
    /// In the order in which they get their names.
    staged: Vec<String>,
    /// The earlier backup's head, the store's file of that name, and the range to append.
    extension: Option<(String, Box<dyn File>, Range<u64>)>,
    _locks: Vec<Box<dyn Lock>>,
}

impl Target {
    /// Locks the directory, if it is new, empty or an untouched backup of this store.
    pub(super) fn claim(disk: Arc<dyn Disk>, directory: &Path, store_id: u64) -> Result<Self> {
        disk.create_dir(directory).map_err(failed("create", directory))?;
        let manifest = Manifest { store_id, end: Position::START, is_whole: false };
        let directory = directory.to_owned();
        let mut target = Self {
            disk,
            directory,
            manifest,
            survey: None,
            staged: Vec::new(),
            extension: None,
            _locks: Vec::new(),
        };
        let names = target.names()?;
        let has = |name: &str| names.iter().any(|own| own == name);
        if !has(LOCK) {
            // A directory that is refused gets no new file.
            target.admit()?;
        }
        // Both, as a broker takes them.
        for name in [LOCK].into_iter().chain(has(META).then_some(META)) {
            let path = target.directory.join(name);
            let lock = target.disk.try_lock(&path).map_err(failed("lock", &path))?;
            target._locks.push(lock.ok_or_else(|| BackupError::InUse(target.directory.clone()))?);
        }
        target.admit().map(|()| target)
    }

    fn admit(&mut self) -> Result<()> {
        let (names, directory) = (self.names()?, self.directory.clone());
        let has = |wanted| names.iter().any(|name| role(name) == wanted);
        let found = self.read_manifest()?;
        if found.is_none() && has(Role::Data) {
            return Err(BackupError::NotABackup(directory));
        }
        let is_foreign = |name: &&String| match found {
            Some(_) => role(name) == Role::Foreign,
            None => {
                ![LOCK, "lost+found"].contains(&name.as_str())
                    && name.strip_suffix(STAGED) != Some(manifest::NAME)
            }
        };
        if let Some(name) = names.iter().find(is_foreign) {
            return Err(BackupError::OtherThings(directory, name.clone()));
        }
        let Some(found) = found else { return Ok(()) };
        self.survey = Survey::open(self.disk.clone(), &directory, Some(found.store_id)).ok();
        let ids = [Some(found.store_id), self.survey.as_ref().map(Survey::store_id)];
        if ids.into_iter().flatten().any(|id| id != self.manifest.store_id) {
            return Err(BackupError::OtherStore(directory));
        }
        self.manifest = found;
        let has_own_life =
            if found.is_whole { self.has_records_after(found.end)? } else { has(Role::Leftover) };
        if has_own_life { Err(BackupError::Started(directory)) } else { Ok(()) }
    }

    fn read_manifest(&self) -> Result<Option<Manifest>> {
        let (path, mut bytes) = (self.directory.join(manifest::NAME), [0; manifest::BYTES_MAX]);
        match self.disk.open(&path, Access::Read).and_then(|file| file.read_at(&mut bytes, 0)) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => Ok(None),
            read => Ok(Manifest::decode(&bytes[..read.map_err(failed("read", &path))?])),
        }
    }

    fn has_records_after(&self, end: Position) -> Result<bool> {
        let Some(survey) = &self.survey else { return Ok(false) };
        let mut scan = survey.scan(end);
        while let Some(item) = scan.next_item()? {
            if matches!(item, Item::Group(_) | Item::Fragment(_)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Where the earlier backup ends.
    pub(super) fn end(&self) -> Position {
        self.manifest.end
    }

    pub(super) fn other_history(&self) -> BackupError {
        BackupError::OtherHistory(self.directory.clone())
    }

    /// Whether the earlier backup's segment verifies.
    pub(super) fn is_sound(&self, segment: u64) -> bool {
        self.survey.as_ref().is_some_and(|survey| matches!(verify(survey, segment), Ok(Ok(_))))
    }

    /// The size of a file, or else of what an interrupted backup has staged of it.
    pub(super) fn bytes_of(&self, name: &str) -> u64 {
        let size = |name: &str| self.disk.open(&self.directory.join(name), Access::Read)?.size();
        size(name).or_else(|_| size(&staged(name))).unwrap_or(0)
    }

    pub(super) fn ensure_room(&self, needed: u64) -> Result<()> {
        match self.disk.free_bytes(&self.directory).map_err(failed("measure", &self.directory))? {
            free if free < needed => Err(BackupError::NoRoom { into: self.directory.clone(), needed, free }),
            _ => Ok(()),
        }
    }

    /// A first backup gets its `journal.meta` at once. That names a head which is not there yet, so no broker
    /// takes the unfinished directory for an empty store.
    pub(super) fn begin(&mut self, meta: &dyn File, length: u64) -> Result<()> {
        if self.manifest.end == Position::START {
            self.write_manifest(self.manifest)?;
            self.stage(META, meta, length)?;
            self.name_staged()?;
        }
        Ok(())
    }

    /// The first offset below `length` at which a file here is not the same as `source`, or cannot be read.
    pub(super) fn difference(&self, name: &str, source: &dyn File, length: u64) -> Result<Option<u64>> {
        let Ok(file) = self.disk.open(&self.directory.join(name), Access::Read) else { return Ok(Some(0)) };
        let (mut wanted, mut found) = (Vec::new(), Vec::new());
        for piece in pieces(0..length) {
            read(name, source, piece.clone(), &mut wanted)?;
            found.resize(wanted.len(), 0);
            let read = file.read_at(&mut found, piece.start).unwrap_or(0);
            if found[..read] != wanted {
                let same =
                    found[..read].iter().zip(&wanted).take_while(|(found, wanted)| found == wanted).count();
                return Ok(Some(piece.start + same as u64));
            }
        }
        Ok(None)
    }

    /// Copies a file to a name beside its own, as far as an interrupted backup has not. Returns the bytes
    /// that it wrote.
    pub(super) fn stage(&mut self, name: &str, source: &dyn File, length: u64) -> Result<u64> {
        let start = self.difference(&staged(name), source, length)?.unwrap_or(length);
        self.write(&staged(name), source, start..length)?;
        self.staged.push(name.to_owned());
        Ok(length - start)
    }

    /// Has the earlier backup's head continued in place, when the backup is published. Returns the bytes that
    /// this will write.
    pub(super) fn extend(&mut self, name: &str, source: Box<dyn File>, range: Range<u64>) -> Result<u64> {
        if self.bytes_of(name) == range.end && self.difference(name, &*source, range.end)?.is_none() {
            return Ok(0);
        }
        let bytes = range.end.saturating_sub(range.start);
        self.extension = Some((name.to_owned(), source, range));
        Ok(bytes)
    }

    /// Gives back the space of a backup that has failed. What stays is removed by the next.
    pub(super) fn discard_staged(&self) {
        for name in self.names().unwrap_or_default().iter().filter(|name| role(name) == Role::Staged) {
            let _ = self.disk.remove(&self.directory.join(name));
        }
    }

    /// Makes `names` the backup, durably. Returns how many segments it dropped.
    ///
    /// The journal grows in its own order, and loses segments only once the snapshot that omits them is there.
    pub(super) fn publish(mut self, names: &BTreeSet<String>, end: Position) -> Result<u64> {
        self.remove(|name| role(name) == Role::Leftover)?;
        self.write_manifest(Manifest { is_whole: false, ..self.manifest })?;
        if let Some((name, source, range)) = self.extension.take() {
            self.write(&name, &*source, range)?;
        }
        self.name_staged()?;
        let dropped = self.remove(|name| is_segment(name) && !names.contains(name))?;
        self.remove(|name| matches!(role(name), Role::Data | Role::Staged) && !names.contains(name))?;
        self.write_manifest(Manifest { end, is_whole: true, ..self.manifest })?;
        Ok(dropped)
    }

    /// Makes a file end with this range of `source`, syncs it, and reads all of it back.
    fn write(&self, name: &str, source: &dyn File, range: Range<u64>) -> Result<()> {
        let (path, mut buffer) = (self.directory.join(name), Vec::new());
        let file = self.disk.open(&path, Access::Create).map_err(failed("create", &path))?;
        for piece in pieces(range.clone()) {
            read(name, source, piece.clone(), &mut buffer)?;
            file.write_at(&buffer, piece.start).map_err(failed("write", &path))?;
        }
        file.set_size(range.end).and_then(|()| file.sync()).map_err(failed("write", &path))?;
        self.difference(name, source, range.end)?.map_or(Ok(()), |_| Err(BackupError::BadCopy(path)))
    }

    fn write_manifest(&mut self, manifest: Manifest) -> Result<()> {
        let (path, text) = (self.directory.join(staged(manifest::NAME)), manifest.encode());
        let write = || {
            let file = self.disk.open(&path, Access::Create)?;
            file.write_at(text.as_bytes(), 0)?;
            file.set_size(text.len() as u64)?;
            file.sync()?;
            self.disk.rename(&path, &self.directory.join(manifest::NAME))
        };
        write().map_err(failed("write", &path))?;
        self.manifest = manifest;
        self.sync()
    }

    fn name_staged(&mut self) -> Result<()> {
        for name in std::mem::take(&mut self.staged) {
            let path = self.directory.join(staged(&name));
            self.disk.rename(&path, &self.directory.join(name)).map_err(failed("rename", &path))?;
        }
        self.sync()
    }

    fn remove(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<u64> {
        let mut count = 0;
        for path in
            self.names()?.iter().filter(|name| is_unwanted(name)).map(|name| self.directory.join(name))
        {
            self.disk.remove(&path).map_err(failed("remove", &path))?;
            count += 1;
        }
        if count > 0 { self.sync().map(|()| count) } else { Ok(0) }
    }

    fn names(&self) -> Result<Vec<String>> {
        self.disk.list(&self.directory).map_err(failed("list", &self.directory))
    }

    fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.directory).map_err(failed("sync", &self.directory))
    }
}

fn staged(name: &str) -> String {
    format!("{name}{STAGED}")
}

fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(COPY_BYTES).map(move |start| start..(start + COPY_BYTES as u64).min(range.end))
}

fn read(name: &str, source: &dyn File, piece: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.resize((piece.end - piece.start) as usize, 0);
    let cause = match source.read_at(buffer, piece.start) {
        Ok(read) if read == buffer.len() => return Ok(()),
        Ok(_) => ErrorKind::UnexpectedEof.into(),
        Err(cause) => cause,
    };
    Err(BackupError::Unreadable { name: name.trim_end_matches(STAGED).to_owned(), cause })
}
