//! The damage that a start goes on in spite of, and what it cost.
//!
//! Invariant: damage that may have cost something is passed over only if the settings allow it. Its file is
//! then kept, and gets one line in the log.

use std::collections::{BTreeMap, BTreeSet};

use cairn_journal::{Damage, DamageKind};

use crate::store::journal::JournalStoreConfig;
use crate::store::journal::error::Result;
use crate::store::journal::state::Books;

#[derive(Debug)]
pub(super) struct Losses {
    accepts_missing: bool,
    accepts_damaged: bool,
    files: BTreeMap<u64, Loss>,
    /// Messages of streams whose beginning was lost, by segment.
    strays: BTreeMap<u64, u64>,
}

#[derive(Debug)]
pub(super) struct Loss {
    first: Damage,
    offsets: BTreeSet<u64>,
    pub(super) messages: u64,
    /// Messages that were in this file or another of so many: a rebuild cannot tell which.
    pub(super) joint: Option<(u64, usize)>,
    /// It had to be replayed, so nobody knows all that it said.
    pub(super) was_unread: bool,
}

impl Losses {
    pub(super) fn new(config: &JournalStoreConfig) -> Self {
        let accepts_missing = config.ignore_missing_journal_files;
        Self {
            accepts_missing,
            accepts_damaged: accepts_missing && config.check_for_corrupt_journal_files,
            files: BTreeMap::new(),
            strays: BTreeMap::new(),
        }
    }

    pub(super) fn accepts(&self, damage: &Damage) -> bool {
        if damage.kind == DamageKind::Missing { self.accepts_missing } else { self.accepts_damaged }
    }

    /// Notes damage that has cost nothing so far.
    pub(super) fn note(&mut self, damage: &Damage) -> &mut Loss {
        let loss = self.files.entry(damage.segment).or_insert_with(|| Loss {
            first: damage.clone(),
            offsets: BTreeSet::new(),
            messages: 0,
            joint: None,
            was_unread: false,
        });
        loss.offsets.insert(damage.offset);
        loss
    }

    /// Notes damage that has a cost, or stops the start.
    pub(super) fn accept(&mut self, damage: &Damage) -> Result<&mut Loss> {
        if self.accepts(damage) { Ok(self.note(damage)) } else { Err(damage.clone().into()) }
    }

    pub(super) fn add_stray(&mut self, segment: u64) {
        *self.strays.entry(segment).or_default() += 1;
    }

    /// Logs each file, and keeps from cleanup those that repair may want. Returns whether there were any.
    pub(super) fn report(self, books: &mut Books) -> bool {
        for (&segment, loss) in &self.files {
            let damage = match loss.offsets.len() {
                1 => loss.first.to_string(),
                places => format!("{} ({places} places in all)", loss.first),
            };
            let Some(cost) = loss.cost() else {
                tracing::warn!("{damage}. No pending message was there");
                continue;
            };
            books.damaged.insert(segment);
            let kept =
                if loss.first.kind == DamageKind::Missing { "" } else { ". The file is kept for repair" };
            tracing::error!(
                "{damage}. The store starts without that, by ignoreMissingJournalfiles. {cost}{kept}"
            );
        }
        if let Some(first) = self.strays.keys().next() {
            books.damaged.extend(self.strays.keys());
            tracing::error!(
                "{} intact messages cannot be delivered, because the record that began their queue or \
                 subscription is lost. Their {} segments, from number {first} on, are kept for repair",
                self.strays.values().sum::<u64>(),
                self.strays.len(),
            );
        }
        !self.files.is_empty()
    }
}

impl Loss {
    fn cost(&self) -> Option<String> {
        let mut cost = format!("Messages lost: {}", self.messages);
        match self.joint {
            Some((count, files)) if self.messages == 0 => {
                cost = format!("Messages lost: {count}, in this and {} more files together", files - 1);
            }
            Some((count, files)) => {
                cost += &format!(", and {count} in this and {} more files together", files - 1)
            }
            None if self.messages == 0 && !self.was_unread => return None,
            None => {}
        }
        if self.was_unread {
            cost += ", and any that were the last of their queue or topic. What was acknowledged there is \
                     delivered again";
        }
        Some(cost)
    }
}
