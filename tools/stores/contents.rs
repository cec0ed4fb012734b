//! Tells from the names in a directory whose store it holds, so that none is taken for empty.

use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cairn_broker::store::LsmStore;
use cairn_server::config::{Config, StoreChoice};

use super::{SQLITE_FILE, sql_config};

const KAHADB: &str = "KahaDB store";

/// A store of ours that lives in a directory, or has a part there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Journal,
    Lsm,
    /// The journal in front of a database.
    DatabaseJournal,
    Sqlite,
}

impl Kind {
    fn name_and_flag(self) -> (&'static str, &'static str) {
        match self {
            Self::Journal => ("a journal store", "journal"),
            Self::Lsm => ("an LSM store", "lsm"),
            Self::DatabaseJournal => ("the journal of a SQL store", "journal+URL"),
            Self::Sqlite => ("a SQLite store", "sqlite"),
        }
    }
}

pub(super) fn kinds_in(directory: &Path) -> Result<Vec<Kind>> {
    let has_segments =
        |folder: &Path| anyhow::Ok(names_in(folder)?.iter().any(|name| name.starts_with("segment-")));
    let found = [
        (Kind::Journal, has_segments(directory)?),
        (Kind::Lsm, LsmStore::is_in(directory)),
        (Kind::DatabaseJournal, has_segments(&directory.join("journal"))?),
        (Kind::Sqlite, directory.join(SQLITE_FILE).exists()),
    ];
    Ok(found.into_iter().filter_map(|(kind, is_there)| is_there.then_some(kind)).collect())
}

/// Fails if the chosen store would overlook the messages of another.
pub(super) fn refuse_others(config: &Config) -> Result<()> {
    let directory = &config.store.directory;
    let is_own = |kind| match (&config.store_choice, kind) {
        (StoreChoice::Journal, Kind::Journal) | (StoreChoice::Lsm, Kind::Lsm) => true,
        // Without its journal, the database itself tells whether that still holds anything.
        (StoreChoice::Sql(_) | StoreChoice::JournaledSql(_), Kind::DatabaseJournal) => true,
        (StoreChoice::Sql(url) | StoreChoice::JournaledSql(url), Kind::Sqlite) => {
            let chosen =
                sql_config(config, url.as_ref()).url.file().and_then(|file| file.canonicalize().ok());
            chosen == directory.join(SQLITE_FILE).canonicalize().ok()
        }
        _ => false,
    };
    if config.store_choice == StoreChoice::Memory {
        return Ok(());
    }
    if let Some(kind) = kinds_in(directory)?.into_iter().find(|&kind| !is_own(kind)) {
        let (name, flag) = kind.name_and_flag();
        bail!(
            "{directory:?} holds {name}, whose messages the store `{}` would overlook. Start with --store {flag}, \
             or name another directory with --data-dir. `cairnmq dump` and `cairnmq load` move messages between \
             stores",
            config.store_choice
        );
    }
    super::migration::refuse(config)?;
    let mut folders = vec![directory.clone(), directory.join("journal")];
    for root in &config.activemq_stores {
        folders.push(root.clone());
        folders.extend(names_in(root)?.iter().map(|name| root.join(name)));
    }
    folders.iter().try_for_each(|folder| refuse_activemq(folder))
}

fn refuse_activemq(folder: &Path) -> Result<()> {
    let mut names = names_in(folder)?;
    names.sort();
    let found = names.iter().find_map(|name| Some((activemq_store(name)?, folder.join(name))));
    let Some((store, file)): Option<(_, PathBuf)> = found else { return Ok(()) };
    let (verdict, advice) = match store {
        KAHADB => ("does not run on", "Carry its messages over with `cairnmq import`"),
        _ => ("cannot read", "Let ActiveMQ deliver what it holds"),
    };
    bail!(
        "{file:?} belongs to ActiveMQ's {store}, which CairnMQ {verdict}. Nothing was changed. {advice} and move \
         it away, or name a new directory with --data-dir"
    )
}

/// Which of ActiveMQ's stores has a file of this name.
fn activemq_store(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let between = |start, end| name.strip_prefix(start).and_then(|rest: &str| rest.strip_suffix(end));
    let numbered = |start, end| between(start, end).is_some_and(|it| it.parse::<u64>().is_ok());
    let positioned =
        |end| between("", end).is_some_and(|it| it.len() == 16 && u64::from_str_radix(it, 16).is_ok());
    Some(match &*name {
        "db.data" | "db.redo" => KAHADB,
        _ if numbered("db-", ".log") => KAHADB,
        "dirty.index" | "store-version.txt" => "LevelDB store",
        _ if positioned(".log") || positioned(".index") || numbered("manifest-", "") => "LevelDB store",
        "kr-store" | "data-control" => "AMQ store",
        _ if numbered("data-", "") => "AMQ store",
        _ if numbered("log-", ".dat") => "journal for JDBC",
        "service.properties" => "Derby database",
        _ => return None,
    })
}

/// Empty if it is no directory.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        Err(cause) if cause.kind() == PermissionDenied && folder.ends_with("lost+found") => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| {
                entries.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect()
            })
            .with_context(|| format!("cannot list {folder:?}")),
    }
}
