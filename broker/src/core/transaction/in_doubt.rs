//! An operator's view of the prepared XA branches, and decision about one whose manager is gone.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use crate::core::Core;
use crate::core::admission::Stop;
use crate::core::pipeline::Shortage;
use crate::core::state::LinkId;
use crate::link::{PreparedBranch, Refusal, RefusalKind, Reply, TransactionId, Xid};

impl Core {
    pub(in crate::core) fn list_branches(
        &mut self,
        link: LinkId,
        after: Option<&Arc<Xid>>,
        limit: usize,
    ) -> Reply {
        let connection = &mut self.connections[link];
        connection.last_batch = connection.last_batch.max(self.branches.last_batch);
        let mut rest =
            self.branches.prepared.range::<Arc<Xid>, _>((after.map_or(Unbounded, Excluded), Unbounded));
        let page = rest.by_ref().take(limit).map(|(xid, branch)| PreparedBranch {
            xid: xid.clone(),
            prepared_at: branch.prepared_at,
            sends: branch.work.parked.held.len(),
            acknowledgements: branch.work.acks.len() + branch.work.locks.len(),
        });
        let page: Vec<_> = page.collect();
        let next = rest.next().and(page.last()).map(|last| last.xid.clone());
        Reply::Branches(page, next)
    }

    /// An operator does not wait for room: the branch then stays prepared.
    pub(in crate::core) fn decide_branch(
        &mut self,
        link: LinkId,
        xid: &Arc<Xid>,
        commits: bool,
    ) -> Result<(), Stop> {
        let id = TransactionId::Xa(xid.clone());
        self.await_branches(link, &id);
        if !self.branches.is_prepared(&id) {
            let reason = format!("{id} is not prepared; it may have been settled already");
            return Err(Refusal::new(RefusalKind::UnknownTransaction, reason).into());
        }
        if commits {
            self.commit_prepared(link, xid).map_err(|stop| match stop {
                Stop::Short(Shortage::Full(reason)) => {
                    Refusal::new(RefusalKind::NoSpace, format!("{id} stays prepared: {reason}")).into()
                }
                other => other,
            })?;
        } else {
            self.roll_back_prepared(xid);
        }
        tracing::warn!(
            "an operator has {} the prepared {id}",
            if commits { "committed" } else { "rolled back" }
        );
        Ok(())
    }
}
