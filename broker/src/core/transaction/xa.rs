//! XA branches, which belong to the broker: any connection may join one, prepare it or settle it.
//!
//! An open branch is kept among the transactions of the connection that began it, its host.
//!
//! Invariant: no answer about a branch leaves before every prepare and settlement so far is durable. A
//! manager that hears "unknown" forgets its decision, so a crash must not bring the branch back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Transaction;
use super::prepared::Prepared;
use crate::core::admission::Stop;
use crate::core::pipeline::Shortage;
use crate::core::state::LinkId;
use crate::core::{Core, limits};
use crate::link::{Refusal, RefusalKind, Reply, TransactionId, XaStep, Xid};

/// Open and prepared ones together. OpenWire can list 32,767.
const BRANCHES: usize = 30_000;
/// Each of an id's two parts. XA itself allows 64.
const XID_PART_BYTES: usize = 256;

#[derive(Default)]
pub(in crate::core) struct Branches {
    open: BTreeMap<Arc<Xid>, Open>,
    pub(super) prepared: BTreeMap<Arc<Xid>, Prepared>,
    /// The last number under which a branch was stored.
    pub(super) last_number: u64,
    /// What the records of all prepared branches cost the store.
    pub(super) record_bytes: u64,
    /// The last batch that prepares or settles a branch.
    pub(super) last_batch: u64,
}

struct Open {
    host: LinkId,
    /// The connections that have worked on it, and whether each has said that it is done.
    members: BTreeMap<LinkId, bool>,
}

impl Branches {
    /// The work of the prepared ones, which no connection keeps.
    pub(in crate::core) fn transactions(&self) -> impl Iterator<Item = &Transaction> {
        self.prepared.values().map(|branch| &branch.work)
    }

    /// The connection that keeps an open branch.
    pub(in crate::core) fn host_of(&self, xid: &Xid) -> Option<LinkId> {
        self.open.get(xid).map(|open| open.host)
    }

    pub(in crate::core) fn is_prepared(&self, id: &TransactionId) -> bool {
        matches!(id, TransactionId::Xa(xid) if self.prepared.contains_key(xid))
    }

    /// The connection that keeps a transaction which `link` names.
    pub(super) fn host(&self, link: LinkId, id: &TransactionId) -> LinkId {
        match id {
            TransactionId::Local(_) => link,
            TransactionId::Xa(xid) => self.open.get(xid).map_or(link, |open| open.host),
        }
    }

    /// Notes that a connection works on an open branch.
    pub(super) fn join(&mut self, link: LinkId, id: &TransactionId) {
        if let TransactionId::Xa(xid) = id
            && let Some(open) = self.open.get_mut(xid)
        {
            open.members.entry(link).or_insert(false);
        }
    }

    /// Notes that a connection starts or resumes work on a branch, which is opened if it is new.
    pub(super) fn start(&mut self, link: LinkId, xid: &Arc<Xid>) -> Result<(), Refusal> {
        if !self.open.contains_key(xid) {
            if xid.global.len().max(xid.branch.len()) > XID_PART_BYTES {
                let reason = format!("each part of an XA id may take {XID_PART_BYTES} bytes");
                return Err(Refusal::new(RefusalKind::IllegalState, reason));
            }
            limits::check(self.open.len() + self.prepared.len(), BRANCHES, "unsettled XA transactions")?;
        }
        let open = self.open.entry(xid.clone()).or_insert(Open { host: link, members: BTreeMap::new() });
        open.members.insert(link, false);
        Ok(())
    }

    pub(super) fn close(&mut self, id: &TransactionId) {
        if let TransactionId::Xa(xid) = id {
            self.open.remove(xid);
        }
    }
}

pub(super) fn out_of_turn(xid: &Xid, state: &str) -> Refusal {
    Refusal::new(RefusalKind::IllegalState, format!("XA transaction {xid} {state}"))
}

impl Core {
    pub(super) fn step_branch(&mut self, link: LinkId, step: Step, xid: &Arc<Xid>) -> Result<Reply, Stop> {
        let id = TransactionId::Xa(xid.clone());
        self.await_branches(link, &id);
        let is_prepared = self.branches.prepared.contains_key(xid);
        let Some(open) = self.branches.open.get_mut(xid) else {
            match step {
                Step::Xa(XaStep::End) => {}
                _ if !is_prepared => {
                    let reason = format!("{id} was never begun, or has ended");
                    return Err(Refusal::new(RefusalKind::UnknownTransaction, reason).into());
                }
                Step::Xa(XaStep::Prepare) => return Ok(Reply::Prepared),
                Step::Xa(XaStep::Commit) | Step::CommitInOnePhase => self.commit_prepared(link, xid)?,
                Step::Xa(XaStep::Forget) => {
                    tracing::warn!("rolled back the prepared {id}, which a client asked to forget");
                    self.roll_back_prepared(xid);
                }
                Step::Rollback => self.roll_back_prepared(xid),
            }
            return Ok(Reply::Ok);
        };
        match step {
            Step::Xa(XaStep::End) => drop(open.members.insert(link, true)),
            Step::Xa(XaStep::Forget) | Step::Rollback => self.abort(link, &id),
            Step::Xa(XaStep::Commit) => return Err(out_of_turn(xid, "has not been prepared").into()),
            // Sends of that connection may still be on their way.
            _ if open.members.iter().any(|(&member, &has_ended)| member != link && !has_ended) => {
                return Err(out_of_turn(xid, "is still in use on another connection; end it there").into());
            }
            Step::Xa(XaStep::Prepare) => return self.prepare(link, xid),
            Step::CommitInOnePhase => self.conclude(link, &id, Self::try_commit)?,
        }
        Ok(Reply::Ok)
    }

    pub(in crate::core) fn xa(&mut self, link: LinkId, step: XaStep, xid: &Arc<Xid>) -> Result<Reply, Stop> {
        self.step_branch(link, Step::Xa(step), xid)
    }

    /// Makes the connection's next answer wait for all that it may depend on.
    pub(super) fn await_branches(&mut self, link: LinkId, id: &TransactionId) {
        let batch = self.connections[self.branches.host(link, id)].last_batch.max(self.branches.last_batch);
        let connection = &mut self.connections[link];
        connection.last_batch = connection.last_batch.max(batch);
    }

    pub(in crate::core) fn recover(&mut self, link: LinkId) -> Result<Reply, Stop> {
        let connection = &mut self.connections[link];
        // A short request has a long answer, so the client must read one before it gets the next.
        if connection.unread_bytes >= limits::INBOX_BYTES && !connection.abandoned {
            return Err(Shortage::Busy.into());
        }
        connection.unread_bytes += self.branches.prepared.len() * limits::REQUEST_BYTES;
        connection.last_batch = connection.last_batch.max(self.branches.last_batch);
        Ok(Reply::InDoubt(self.own_branches(link, self.branches.prepared.keys())))
    }

    /// Takes a departing connection out of the open branches. Those that it hosts, or leaves unfinished,
    /// roll back. They stay known while they have members, or one could begin anew and commit a part.
    pub(in crate::core) fn leave_branches(&mut self, link: LinkId) {
        let connection = &self.connections[link];
        let will_replay = (connection.abandoned || connection.closed)
            && connection.spec.as_ref().is_some_and(|spec| spec.resends);
        let mut lost = Vec::new();
        self.branches.open.retain(|xid, open| {
            let Some(has_ended) = open.members.remove(&link) else { return true };
            let heir = open.members.keys().next().copied();
            if open.host == link || !has_ended || will_replay {
                lost.push((TransactionId::Xa(xid.clone()), open.host, heir));
                open.host = heir.unwrap_or(link);
            }
            heir.is_some()
        });
        for (id, host, heir) in lost {
            self.connections[host].transactions.remove(&id).into_iter().for_each(|work| self.undo(work));
            if let Some(heir) = heir {
                let doom = Some("a connection that worked on it has gone".to_owned());
                self.connections[heir].transactions.insert(id, Transaction { doom, ..Default::default() });
            }
        }
    }
}

/// What a connection can ask of a branch.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Xa(XaStep),
    CommitInOnePhase,
    Rollback,
}
