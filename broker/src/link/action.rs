//! What an operator does to the broker, and what comes of it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{Refusal, RefusalKind, Xid};
use crate::message::{Destination, Message, Millis, Text};
use crate::store::{DurableName, Lane};

/// An operator's request. The answer to one that reads or takes messages may come after those of later requests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Makes one queue or topic, unless it exists.
    Create(Destination),
    /// Removes one queue or topic that has no consumer, with its messages and durable subscriptions.
    Remove(Destination),
    /// Stops a queue's deliveries, even across a restart. It still takes messages.
    Pause(Destination),
    /// Ends a pause.
    Resume(Destination),
    /// Reads a page of messages in the order of delivery, and takes none.
    Browse {
        /// Whose messages.
        backlog: Backlog,
        /// Which of them.
        pick: Pick,
        /// Where the page before ended.
        after: Cursor,
        /// The most messages.
        limit: usize,
    },
    /// Takes messages out of a queue, each atomically. It leaves those that arrive meanwhile, and those that a
    /// consumer or a transaction holds. It goes on if the connection ends.
    Take {
        /// The queue.
        queue: Destination,
        /// Which of its messages.
        pick: Pick,
        /// What becomes of them.
        fate: Fate,
    },
    /// Reads a page of scheduled messages, in order of due time.
    ListJobs {
        /// The [`Reply::Jobs`](super::Reply::Jobs) cursor of the page before.
        from: Option<(Millis, u64)>,
        /// The most jobs.
        limit: usize,
    },
    /// Ends the scheduled job with this id. Once that is answered, the job does not fire.
    CancelJob(Text),
    /// Reads a page of prepared XA branches, in order of id.
    ListBranches {
        /// The last of the page before.
        after: Option<Arc<Xid>>,
        /// The most branches.
        limit: usize,
    },
    /// Commits a prepared XA branch in its manager's place.
    CommitBranch(Arc<Xid>),
    /// Rolls a prepared XA branch back in its manager's place.
    RollBackBranch(Arc<Xid>),
}

/// Where messages wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// A queue.
    Queue(Destination),
    /// A durable subscription.
    Subscription(DurableName),
}

/// Which messages an action is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// Every one.
    All,
    /// Those that match a selector.
    Matching(Text),
    /// One that was listed.
    One(Handle),
}

/// What becomes of a message that an operator takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is gone.
    Discard,
    /// It is sent to this queue.
    Move(Destination),
    /// A dead letter returns to the one queue or durable subscription in which it failed.
    Retry,
}

/// What [`Action::Take`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The messages that it took.
    pub taken: u64,
    /// Those that it left with consumers and transactions.
    pub held: u64,
    /// Those that it left because they have nowhere to go.
    pub skipped: u64,
}

/// A message in a backlog.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// Names it in [`Pick::One`].
    pub handle: Handle,
    /// The message.
    pub message: Arc<Message>,
    /// How often it has come back from consumers.
    pub redeliveries: u32,
    /// Whether a consumer or a transaction has it.
    pub is_held: bool,
    /// Where it failed, if it is a dead letter.
    pub origin: Option<Destination>,
}

/// A scheduled message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduledJob {
    /// Its `scheduledJobId`.
    pub id: Text,
    /// When it fires next.
    pub due: Millis,
    /// How many firings of its series follow that one, or negative for no end.
    pub repeats: i64,
    /// The time between those.
    pub period: Millis,
    /// The entry that starts each series.
    pub cron: Option<Text>,
    /// The message as it was sent.
    pub message: Arc<Message>,
}

impl ScheduledJob {
    /// A job that fires once.
    pub fn new(id: Text, due: Millis, message: Arc<Message>) -> Self {
        Self { id, due, repeats: 0, period: 0, cron: None, message }
    }
}

/// An XA branch that waits for its manager's decision.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PreparedBranch {
    /// Its id.
    pub xid: Arc<Xid>,
    /// When it voted.
    pub prepared_at: Millis,
    /// The persistent messages that its commit sends.
    pub sends: usize,
    /// The messages that its commit consumes.
    pub acknowledgements: usize,
}

/// A number in one of a backlog's lanes. Its text stays valid across a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) stored: bool,
    pub(crate) priority: Lane,
    pub(crate) number: u64,
}

impl Mark {
    fn parse(text: &str) -> Option<Self> {
        let (lane, number) = text.split_once('-')?;
        let (kind, priority) = lane.split_at_checked(1)?;
        let stored = [("s", true), ("m", false)].into_iter().find(|it| it.0 == kind)?.1;
        Some(Self { stored, priority: priority.parse().ok()?, number: number.parse().ok()? })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}-{}", if self.stored { 's' } else { 'm' }, self.priority, self.number)
    }
}

/// Finds one message of a backlog without a search. It is written and read as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    pub(crate) mark: Mark,
    /// Tells it from a message with the same number in another queue, or after a restart.
    pub(crate) check: u64,
}

impl fmt::Display for Handle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{:x}", self.mark, self.check)
    }
}

impl FromStr for Handle {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let read = |(mark, check)| {
            Some(Self { mark: Mark::parse(mark)?, check: u64::from_str_radix(check, 16).ok()? })
        };
        text.rsplit_once('-').and_then(read).ok_or_else(|| {
            Refusal::new(RefusalKind::NotFound, "no message has this id; use one from a list of messages")
        })
    }
}

/// Where a page of messages ended, or by default the beginning. It is written and read as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub(crate) Vec<Mark>);

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(Mark::to_string).collect::<Vec<_>>().join("."))
    }
}

impl FromStr for Cursor {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        /// A stored and an unstored one for each priority.
        const LANES: usize = 20;
        let marks = text.splitn(LANES, '.').map(Mark::parse).collect::<Option<_>>();
        marks.map(Self).ok_or_else(|| {
            Refusal::new(RefusalKind::Unsupported, "the cursor is not one that a page of messages gave")
        })
    }
}
