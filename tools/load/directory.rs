//! Loads a file into a directory.
//!
//! Invariant: a new store is built beside its place, and gets its name only when it is whole and synced.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cairn_broker::store::{Catalog, JournalStore, JournalStoreConfig, LsmStore, LsmStoreConfig, Store};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::input::Input;
use super::plan::Plan;
use super::{Summary, Wanted, add, fill};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Journal,
    Lsm,
}

fn open(directory: &Path, kind: Kind) -> Result<Box<dyn Store>> {
    if let Kind::Lsm = kind {
        return Ok(Box::new(LsmStore::open(LsmStoreConfig::new(directory))?));
    }
    let mut config = JournalStoreConfig::default();
    config.directory = directory.to_owned();
    // The limit is the broker's setting, which is not known here.
    config.store_limit = u64::MAX >> 2;
    Ok(Box::new(JournalStore::open(config)?))
}

fn is_store_file(name: &str) -> bool {
    ["segment-", "journal.", "index", "snapshot"].iter().any(|start| name.starts_with(start))
        || ["lock", "readers.lock", "temp", "lsm", "lsm-store"].contains(&name)
}

pub(super) fn load(
    directory: &Path,
    kind: Kind,
    plan: &mut Plan,
    input: &mut Input,
    wanted: Wanted,
    summary: &mut Summary,
) -> Result<()> {
    let names: Vec<_> = match fs::read_dir(directory) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries
            .and_then(|entries| {
                entries.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect()
            })
            .with_context(|| format!("cannot list {directory:?}"))?,
    };
    if names.is_empty() {
        return build(directory, kind, false, plan, input, wanted, summary);
    }
    let (is_store, name) = match kind {
        Kind::Journal => (names.iter().any(|name| name.starts_with("segment-")), "a CairnMQ store"),
        Kind::Lsm => (LsmStore::is_in(directory), "an LSM store"),
    };
    ensure!(is_store, "{directory:?} is neither empty nor {name}. Name a new directory");
    let store = open(directory, kind)?;
    if store.catalog()? == Catalog::default() && names.iter().all(|name| is_store_file(name)) {
        // Its lock is kept until it has been replaced.
        return build(directory, kind, true, plan, input, wanted, summary);
    }
    add(&*store, plan, input, wanted, summary)
}

fn build(
    directory: &Path,
    kind: Kind,
    replaces_unused_store: bool,
    plan: &mut Plan,
    input: &mut Input,
    wanted: Wanted,
    summary: &mut Summary,
) -> Result<()> {
    let directory = fs::canonicalize(directory).or_else(|_| std::path::absolute(directory))?;
    let parent = directory.parent().context("a store needs a directory of its own")?;
    let aside =
        fs::create_dir_all(parent).and_then(|()| tempfile::TempDir::with_prefix_in("partial-load-", parent));
    let aside = aside.with_context(|| format!("cannot build the store in {parent:?}"))?;
    if let Ok(existing) = fs::metadata(&directory) {
        fs::set_permissions(aside.path(), existing.permissions())?;
    }
    let store = open(aside.path(), kind)?;
    fill(&*store, plan, input, wanted, summary)?;
    store.close()?;
    drop(store);
    let renamed = match replaces_unused_store {
        true => renameat_with(CWD, aside.path(), CWD, &directory, RenameFlags::EXCHANGE).map_err(Into::into),
        false => fs::rename(aside.path(), &directory),
    };
    renamed.with_context(|| {
        format!(
            "cannot move the new store to {directory:?}. If that is a mount point, name a directory inside it"
        )
    })?;
    summary.new_store = true;
    if let Err(cause) = File::open(parent).and_then(|parent| parent.sync_all()) {
        tracing::warn!("all is loaded, but {parent:?} could not be synced: {cause}. Run `sync`");
    }
    Ok(())
}
