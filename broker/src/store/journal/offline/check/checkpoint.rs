//! The store's index: its pages, and whether it says what the journal does.

use std::hash::BuildHasher;
use std::path::Path;

use cairn_disk::Disk;
use cairn_index::Index;
use foldhash::quality::FixedState;

use super::{CheckReport, Finding, FindingKind, INDEX};
use crate::store::journal::error::{Error, Result};
use crate::store::journal::keys;
use crate::store::journal::state::{Books, State};
use crate::store::journal::tables::{Shared, Tables};
use crate::store::ledger::Ledger;

/// 8 MiB for each index.
const CACHE_PAGES: usize = 2_048;

pub(super) fn index_options() -> cairn_index::Options {
    cairn_index::Options::default().with_cache_size(CACHE_PAGES)
}

/// The index as of its last checkpoint.
pub(super) struct Checkpoint {
    pub(super) tables: Tables,
    pub(super) books: Books,
}

fn finding(directory: &Path, error: &Error) -> Finding {
    use cairn_index::Error::{Damaged, ForeignFormat, Io};
    let damaged = |offset: u64, problem: &str| {
        let problem = format!("is damaged at offset {offset}: {problem}");
        Finding { offset, ..Finding::of_file(directory.join(INDEX), FindingKind::Damaged, problem) }
    };
    match error {
        Error::Index(Damaged { offset, problem, .. }) => damaged(*offset, problem),
        Error::Index(ForeignFormat { offset, .. }) => damaged(*offset, "this is no header of an index"),
        Error::Index(Io { cause, .. }) => Finding::of_file(
            directory.join(INDEX),
            FindingKind::Unreadable,
            format!("cannot be read: {cause}"),
        ),
        other => damaged(0, &other.to_string()),
    }
}

impl Checkpoint {
    /// Where there is none to use, the report is told why.
    pub(super) fn open(disk: &dyn Disk, directory: &Path, report: &mut CheckReport) -> Result<Option<Self>> {
        let open = || {
            let index = Index::open_read_only(disk, &directory.join(INDEX), index_options())?;
            Ok(Self { books: Books::decode(index.metadata())?, tables: Tables::new(index) })
        };
        match open() {
            Ok(checkpoint) => return Ok(Some(checkpoint)),
            Err(Error::Index(cairn_index::Error::NoCheckpoint { .. })) => report.lacks_index = true,
            // A missing permission says nothing about the file.
            Err(error @ Error::Index(cairn_index::Error::Io { action: "open", .. })) => return Err(error),
            Err(error) => report.findings.push(finding(directory, &error)),
        }
        Ok(None)
    }

    pub(super) fn verifies(&self, directory: &Path, report: &mut CheckReport) -> bool {
        let outcome = self.tables.index.verify();
        outcome.map_err(|error| report.findings.push(finding(directory, &error.into()))).is_ok()
    }

    /// What it says differently from `state`, which is that of the journal at the same point. The tables that
    /// a snapshot reads late are compared only if replay `has_caught_up` with that.
    pub(super) fn contradiction(
        &mut self,
        state: &mut State,
        has_caught_up: bool,
    ) -> Result<Option<&'static str>> {
        while state.reap()? {}
        match self.compare(state, has_caught_up) {
            Err(Error::Row(_)) => Ok(Some("the form of a row")),
            outcome => outcome,
        }
    }

    fn compare(&mut self, state: &mut State, has_caught_up: bool) -> Result<Option<&'static str>> {
        if Ledger::load(&mut self.tables)?.catalog() != state.ledger.catalog() {
            return Ok(Some("the subscriptions and what they have acknowledged"));
        }
        let tables = [
            (keys::HOLDS, "held messages", true),
            (keys::REDELIVERIES, "redelivery counts", has_caught_up),
            (keys::KEYED, "keyed records", has_caught_up),
            (keys::SLOTS, "where messages lie", true),
            (keys::EXPIRIES, "when messages expire", true),
        ];
        for (table, what, _) in tables.into_iter().filter(|table| table.2) {
            if digest(&mut self.tables, table, &state.ledger, &self.books)?
                != digest(&mut state.tables, table, &state.ledger, &state.books)?
            {
                return Ok(Some(what));
            }
        }
        // The index may count references that it has yet to reap.
        let mut agrees = Ok(true);
        state.tables.scan(&[keys::SHARED][..]..&[keys::SHARED + 1][..], |_, value| {
            let Shared { stored, references, .. } = Shared::decode(value)?;
            let same = |row: Shared| row.stored == stored && row.references >= references;
            agrees = self.tables.shared(stored.id).map(|row| references == 0 || row.is_some_and(same));
            Ok(matches!(agrees, Ok(true)))
        })?;
        Ok((!agrees?).then_some("where messages lie"))
    }
}

/// A hash of a table's rows, without those that only wait to be reaped.
fn digest(tables: &mut Tables, table: u8, ledger: &Ledger, books: &Books) -> Result<u64> {
    let (hasher, mut digest) = (FixedState::default(), 0);
    tables.scan(&[table][..]..&[table + 1][..], |key, value| {
        let counts = match table {
            keys::HOLDS => keys::last_number(key)? > books.released_through(keys::first_number(key)?),
            keys::SLOTS => ledger.is_pending(keys::parse_slot(key)?),
            keys::EXPIRIES => ledger.is_pending(keys::parse_expiry(key)?.slot),
            _ => true,
        };
        if counts {
            digest = hasher.hash_one((digest, key, value));
        }
        Ok(true)
    })?;
    Ok(digest)
}
