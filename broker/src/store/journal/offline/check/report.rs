//! What a check has found, and how that reads.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use cairn_journal::{Damage, DamageKind};

use crate::message::Destination;
use crate::store::{DurableName, Lane, StreamId, SubscriptionId};

/// The outcome of [`check`](super::check). Its text form is the details, one to a line; a precision, as in
/// `{:.10}`, shortens each list to that many entries.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckReport {
    /// Each damaged range and missing file. Empty for a sound store.
    pub findings: Vec<Finding>,
    /// What that costs, for each subscription and lane that it costs anything.
    pub costs: Vec<Cost>,
    /// Messages of unfinished transactions and of schedules that are lost. They had no number yet.
    pub lost_held_messages: u64,
    /// Whether records are lost of which nothing else knows. A lane that no [`Cost`] names may then have
    /// begun there, and a subscription or a keyed record may have been made or ended.
    pub has_unknown_losses: bool,
    /// What is left of transactions that lost a part. A repair keeps it.
    pub broken_transactions: Vec<BrokenTransaction>,
    /// What a repair decides where the records of a queue or subscription are lost, in words.
    pub guesses: Vec<String>,
    /// Whether a broker is running on the store. Its index is then not checked.
    pub is_running: bool,
    /// Whether there is no index. That is no damage: the next start builds one.
    pub lacks_index: bool,
    /// The number of segment files that were read.
    pub segments: u64,
    /// The number of intact records.
    pub records: u64,
    /// The intact messages that are pending, each counted once for each stream that has it.
    pub pending_messages: u64,
}

/// One damaged range or missing file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The file.
    pub file: PathBuf,
    /// The segment's number, if the file is a segment.
    pub segment: Option<u64>,
    /// Where the range starts.
    pub offset: u64,
    /// Its length in bytes; 0 if that is unknown.
    pub length: u64,
    /// What is wrong.
    pub kind: FindingKind,
    /// All of this in words.
    pub description: String,
}

/// What is wrong with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// Bytes are not what was written.
    Damaged,
    /// The disk reports an error for these bytes.
    Unreadable,
    /// The file ends too early.
    Truncated,
    /// The file is gone.
    Missing,
    /// The file holds another segment of this store, or belongs to another store.
    Misplaced,
    /// The file verifies, and yet contradicts the journal.
    Inconsistent,
    /// A repair was interrupted, and the directory is no store until it has been run again.
    UnfinishedRepair,
}

/// What damage costs one subscription in one lane.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// The queue or topic.
    pub destination: Destination,
    /// The durable subscription's name; `None` for a queue.
    pub name: Option<DurableName>,
    /// The stream that it reads.
    pub stream: StreamId,
    /// The subscription.
    pub subscription: SubscriptionId,
    /// The lane, within which messages are numbered.
    pub lane: Lane,
    /// The numbers of the pending messages that are lost.
    pub lost: Vec<RangeInclusive<u64>>,
    /// Set if no intact record shows how far the lane went: everything after this number is lost, if there
    /// was anything.
    pub lost_after: Option<u64>,
    /// The numbers of intact messages whose acknowledgement may be lost. They will be delivered.
    pub maybe_redelivered: Vec<RangeInclusive<u64>>,
}

/// Consecutive intact records of a transaction that lost others.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokenTransaction {
    /// The segment's file.
    pub file: PathBuf,
    /// Where the intact records start.
    pub offset: u64,
    /// How many they are.
    pub records: u64,
    /// How many of them are messages.
    pub messages: u64,
}

impl CheckReport {
    /// Whether nothing is damaged.
    pub fn is_sound(&self) -> bool {
        self.findings.is_empty()
    }

    /// The messages that are known to be lost, each counted once for each subscription that waited for it.
    pub fn lost_messages(&self) -> u64 {
        self.costs.iter().map(|cost| count(&cost.lost)).sum::<u64>() + self.lost_held_messages
    }

    /// The messages that may be delivered a second time, counted in the same way.
    pub fn maybe_redelivered_messages(&self) -> u64 {
        self.costs.iter().map(|cost| count(&cost.maybe_redelivered)).sum()
    }

    /// Whether the damage costs nothing at all.
    pub fn is_harmless(&self) -> bool {
        self.costs.is_empty() && self.lost_held_messages == 0 && !self.has_unknown_losses
    }
}

fn count(runs: &[RangeInclusive<u64>]) -> u64 {
    runs.iter().map(|run| run.end() - run.start() + 1).sum()
}

impl Finding {
    pub(super) fn of_file(file: PathBuf, kind: FindingKind, problem: impl fmt::Display) -> Self {
        let description = format!("{} {problem}", file.display());
        Self { file, segment: None, offset: 0, length: 0, kind, description }
    }

    pub(super) fn of_damage(damage: &Damage) -> Self {
        let kind = match damage.kind {
            DamageKind::Unreadable => FindingKind::Unreadable,
            DamageKind::Truncated => FindingKind::Truncated,
            DamageKind::Foreign => FindingKind::Misplaced,
            DamageKind::Missing => FindingKind::Missing,
            _ => FindingKind::Damaged,
        };
        let Damage { segment, offset, length, .. } = *damage;
        let (file, description) = (damage.file.clone(), damage.to_string());
        Self { file, segment: Some(segment), offset, length, kind, description }
    }
}

impl Cost {
    fn owner(&self) -> String {
        let mut text = self.destination.to_string().escape_debug().to_string();
        if let Some(DurableName { client_id, name }) = &self.name {
            text += &format!(", subscription {:?} of client {:?}", &**name, &**client_id);
        }
        format!("{text}, lane {}", self.lane)
    }

    fn line(&self, runs: &[RangeInclusive<u64>], most: usize) -> Option<String> {
        let text = |run: &RangeInclusive<u64>| match run.start() == run.end() {
            true => run.start().to_string(),
            false => format!("{}-{}", run.start(), run.end()),
        };
        let numbers = runs.iter().take(most).map(text).collect::<Vec<_>>().join(", ");
        let more = if runs.len() > most { ", ..." } else { "" };
        match count(runs) {
            0 => None,
            1 => Some(format!("{}: number {numbers}", self.owner())),
            count => Some(format!("{}: {count} messages, numbers {numbers}{more}", self.owner())),
        }
    }
}

fn section(f: &mut fmt::Formatter<'_>, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    let (most, mut lines) = (f.precision().unwrap_or(usize::MAX), lines.peekable());
    if lines.peek().is_some() {
        writeln!(f, "\n{title}:")?;
    }
    lines.by_ref().take(most).try_for_each(|line| writeln!(f, "  {line}"))?;
    match lines.count() {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more"),
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (most, costs) = (f.precision().unwrap_or(usize::MAX), self.costs.iter());
        section(f, "Damage", self.findings.iter().map(|finding| finding.description.clone()))?;

        let held = (self.lost_held_messages > 0)
            .then(|| format!("scheduled or in an unfinished transaction: {}", self.lost_held_messages));
        section(f, "Lost", costs.clone().filter_map(|cost| cost.line(&cost.lost, most)).chain(held))?;

        let unknown = "any queue, subscription or priority that was first used in the lost records";
        let ends = (costs.clone())
            .filter_map(|cost| Some(format!("{}: everything after {}", cost.owner(), cost.lost_after?)));
        let ends = self.has_unknown_losses.then(|| unknown.to_owned()).into_iter().chain(ends);
        section(f, "Lost, if there was any", ends)?;

        let again = costs.filter_map(|cost| cost.line(&cost.maybe_redelivered, most));
        section(f, "May be delivered again, since acknowledgements may be lost", again)?;

        let broken = self.broken_transactions.iter().map(|part| {
            let BrokenTransaction { file, offset, records, messages } = part;
            format!("{} at offset {offset}: records {records}, of which messages {messages}", file.display())
        });
        section(f, "Transactions that lost a part, and what is kept of them", broken)?;
        section(f, "Queues and subscriptions whose own records are lost", self.guesses.iter().cloned())
    }
}
