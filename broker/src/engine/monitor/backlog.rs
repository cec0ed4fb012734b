//! Adds up what waits in every queue and subscription, and finds those where most does.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::{Monitor, Pace};
use crate::core::{Core, Walk};
use crate::monitor::{Backlog, Presence};
use crate::store::StoreError;

const QUEUES_KEPT: usize = 1_000;
const SUBSCRIPTIONS_KEPT: usize = 100;

pub(super) struct Survey {
    pace: Pace,
    last: Arc<Backlog>,
}

impl Survey {
    pub(super) fn new() -> Self {
        Self { pace: Pace::new(Duration::from_millis(20)), last: Arc::default() }
    }
}

/// Cuts a list down to its largest items. Equal ones keep their order, so that the choice is steady.
fn keep_largest<T>(items: &mut Vec<T>, count: usize, size: impl Fn(&T) -> u64) {
    items.sort_by_key(|item| Reverse(size(item)));
    items.truncate(count);
}

impl Monitor<'_> {
    /// What waits in the whole broker. It takes a look at everything, so in a large broker the answer is
    /// given again for some seconds.
    pub fn backlog(&self) -> Result<Arc<Backlog>, StoreError> {
        let Survey { pace, last } = &mut *self.0.findings.backlog.lock();
        if let Some(backlog) = pace.spend(|| self.survey()) {
            *last = Arc::new(backlog?);
        }
        Ok(last.clone())
    }

    fn survey(&self) -> Result<Backlog, StoreError> {
        let (mut backlog, mut queues, mut laggards) = (Backlog::default(), Vec::new(), Vec::new());
        self.walk_all(Core::walk_queues, |found| {
            backlog.in_queues += found.iter().map(|it| it.status.depth).sum::<u64>();
            queues.extend(found.into_iter().filter(|it| !it.status.destination.is_temporary()));
            keep_largest(&mut queues, QUEUES_KEPT, |it| it.status.depth + it.status.in_flight);
        });
        for presence in [Presence::Offline, Presence::Active, Presence::NonDurable] {
            let step = |core: &Core, walk: &mut Walk| core.walk_pending(presence, walk);
            self.walk_all(step, |found| {
                backlog.in_subscriptions += found.iter().map(|it| it.1).sum::<u64>();
                if presence != Presence::NonDurable {
                    laggards.extend(found);
                    keep_largest(&mut laggards, SUBSCRIPTIONS_KEPT, |it| it.1);
                }
            });
        }
        for queue in queues {
            backlog.queues.push(self.with_age(queue)?);
        }
        for (id, _) in laggards {
            if let Some(sight) = self.look(|core| core.describe_subscription(id, &mut 0)) {
                backlog.subscriptions.push(self.with_location(sight)?);
            }
        }
        Ok(backlog)
    }

    fn walk_all<T>(&self, step: impl Fn(&Core, &mut Walk) -> Vec<T>, mut take: impl FnMut(Vec<T>)) {
        let mut walk = Walk::new(None, usize::MAX, "");
        while !walk.is_finished {
            take(self.look(|core| step(core, &mut walk)));
        }
    }
}
