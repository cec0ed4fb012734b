//! One client's connection.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::ConsumerId;
use crate::core::access::Cleared;
use crate::core::limits;
use crate::core::merge::Merge;
use crate::core::transaction::Transaction;
use crate::link::{ConnectionSpec, ConsumerKey, Event, Request, TransactionId};
use crate::message::{Destination, EndpointId, Millis};

/// Names a link for as long as the process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LinkId(pub(in crate::core) u64);

/// Something that a held request has in common with later ones, which therefore wait behind it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::core) enum Hindrance {
    Producer(Arc<EndpointId>),
    Destination(Destination),
    Transaction(TransactionId),
    Record(bytes::Bytes),
}

#[derive(Default)]
pub(in crate::core) struct Connection {
    /// Set between `Connect` and the end.
    pub(in crate::core) spec: Option<Arc<ConnectionSpec>>,
    /// The broker has closed it, and it may do nothing more.
    pub(in crate::core) closed: bool,
    /// Its link is gone, and it stays only until its held requests have run.
    pub(in crate::core) abandoned: bool,
    pub(in crate::core) consumers: BTreeMap<ConsumerKey, ConsumerId>,
    pub(in crate::core) merge: Option<Box<Merge>>,
    pub(in crate::core) cleared: Option<Box<Cleared>>,
    pub(in crate::core) producers: BTreeMap<Arc<EndpointId>, Option<Destination>>,
    /// It has announced one, so a producer that is not listed has closed.
    pub(in crate::core) announces_producers: bool,
    pub(in crate::core) temporaries: BTreeSet<Destination>,
    pub(in crate::core) transactions: BTreeMap<TransactionId, Transaction>,

    pub(in crate::core) outbox: Vec<Event>,
    /// The size of the deliveries in the outbox, and of its other events.
    pub(in crate::core) outbox_bytes: usize,
    pub(in crate::core) unread_bytes: usize,
    /// Consumers that were passed over because the outbox was full, oldest first.
    pub(in crate::core) starved: Vec<ConsumerId>,
    /// When the first of those was.
    pub(in crate::core) congested_since: Millis,

    /// Requests that could not run yet, in order, each with the time at which it came.
    pub(in crate::core) held: VecDeque<(Millis, Request)>,
    pub(in crate::core) hindrances: foldhash::HashSet<Hindrance>,
    /// Every further request waits behind the held ones.
    pub(in crate::core) stalled: bool,
    /// The size of its held requests and of its answers that wait for the disk.
    pub(in crate::core) inbox_bytes: usize,
    /// How much of that does not count towards a pause.
    pub(in crate::core) excused_bytes: usize,
    pub(in crate::core) paused: bool,

    /// The last batch with a change of this connection's, which its answers wait for.
    pub(in crate::core) last_batch: u64,
    /// The last batch with a message of this connection's, which its later messages must not pass.
    pub(in crate::core) last_send_batch: u64,
    /// Unstored messages of its last transaction are still on their way, and its later ones must not pass.
    pub(in crate::core) is_forwarding: bool,
}

impl Connection {
    /// What its requests take while they wait, and their answers until they are read.
    pub(in crate::core) fn burden(&self) -> usize {
        self.inbox_bytes + self.unread_bytes - self.excused_bytes
    }

    pub(in crate::core) fn is_congested(&self) -> bool {
        self.outbox_bytes >= limits::OUTBOX_BYTES
    }
}
