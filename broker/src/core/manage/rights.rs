//! Who may carry out which action.

use std::sync::Arc;

use crate::config::{Principal, Right};
use crate::core::Core;
use crate::core::state::LinkId;
use crate::link::{Action, Backlog, Fate, Refusal, RefusalKind};
use crate::message::Destination;

impl Core {
    pub(super) fn actor(&self, link: LinkId) -> Option<Arc<Principal>> {
        self.connections[link].spec.as_ref()?.principal.clone()
    }

    /// Taking a message needs the right that consuming it does.
    pub(super) fn authorize_action(&self, link: LinkId, action: &Action) -> Result<(), Refusal> {
        let (Some(rights), Some(user)) = (&self.config.access.rights, self.actor(link)) else {
            return Ok(());
        };
        let as_operator = || {
            let reason = format!("the user {:?} needs the admin right on every queue and topic", user.name);
            let refusal = Refusal::new(RefusalKind::Forbidden, reason);
            rights.allows_everywhere(&user, Right::Admin).then_some(()).ok_or(refusal)
        };
        match action {
            Action::Create(it) | Action::Remove(it) | Action::Pause(it) | Action::Resume(it) => {
                rights.check(&user, Right::Admin, it)
            }
            Action::Browse { backlog: Backlog::Queue(queue), .. } => rights.check(&user, Right::Read, queue),
            Action::Browse { backlog: Backlog::Subscription(name), .. } => {
                match self.names.durables.get(name) {
                    Some(&id) => rights.check(
                        &user,
                        Right::Read,
                        &self.streams[self.subscriptions[id].stream].key.destination,
                    ),
                    None => as_operator(),
                }
            }
            Action::Take { queue, fate, .. } => {
                rights.check(&user, Right::Read, queue)?;
                let Fate::Move(target) = fate else { return Ok(()) };
                self.authorize_arrival(Some(&user), target)?;
                // Where else a virtual one leads depends on each message.
                if self.virtuals.is_virtual(target) {
                    as_operator()?;
                    [Destination::queue(">"), Destination::topic(">")]
                        .iter()
                        .try_for_each(|all| rights.check(&user, Right::Write, all))?;
                }
                Ok(())
            }
            Action::ListJobs { .. }
            | Action::CancelJob(_)
            | Action::ListBranches { .. }
            | Action::CommitBranch(_)
            | Action::RollBackBranch(_) => as_operator(),
        }
    }

    /// Whether the user may put a message there, and make the queue if that is missing.
    pub(super) fn authorize_arrival(
        &self,
        user: Option<&Principal>,
        at: &Destination,
    ) -> Result<(), Refusal> {
        let (Some(rights), Some(user)) = (&self.config.access.rights, user) else { return Ok(()) };
        rights.check(user, Right::Write, at)?;
        if !at.is_queue() || self.is_known(at) {
            return Ok(());
        }
        rights.check(user, Right::Admin, at)?;
        self.virtuals.topics_that_feed(at).try_for_each(|topic| rights.check(user, Right::Read, &topic))
    }
}
