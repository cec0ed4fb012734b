//! Looks at the core and the store for an operator.
//!
//! Invariant: the core's lock is held for one bounded step at a time, and never while the store is asked.

mod backlog;
mod pace;

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use self::pace::Pace;
use super::Running;
use super::shared::wall_clock;
use crate::core::{Core, Oldest, QueueSight, SubscriptionSight, Walk};
use crate::message::{Destination, Millis};
use crate::monitor::{
    ConnectionStatus, Listing, Overview, Presence, Query, QueueStatus, SubscriptionStatus, TopicStatus,
};
use crate::store::{DurableName, Limit, SegmentStatus, Store, StoreError, StoreStatus, SubscriptionId};

/// A search gives up its page after so many steps, which is about 100,000 items.
const STEPS_PER_PAGE: usize = 256;
const ARRIVALS_REMEMBERED: usize = 20_000;

/// A read-only view of a [`Broker`](crate::Broker). Any call may wait for the disk, except
/// [`overview`](Self::overview).
pub struct Monitor<'a>(pub(super) &'a Running);

/// What is costly to find out, and so is kept from one look to the next.
pub(super) struct Findings {
    started_at: Millis,
    /// So that a message which stays first in its queue is read only once.
    arrivals: Mutex<HashMap<Oldest, Millis>>,
    backlog: Mutex<backlog::Survey>,
    /// For counting who holds each segment, and when that was last finished.
    census: Mutex<(Pace, Option<Millis>)>,
}

impl Findings {
    pub(super) fn new() -> Self {
        Self {
            started_at: wall_clock(),
            arrivals: Mutex::default(),
            backlog: Mutex::new(backlog::Survey::new()),
            census: Mutex::new((Pace::new(Duration::from_millis(200)), None)),
        }
    }
}

impl Monitor<'_> {
    /// The totals, which cost next to nothing.
    pub fn overview(&self) -> Overview {
        Overview {
            now: wall_clock(),
            started_at: self.0.findings.started_at,
            syncs: self.0.shared.syncs.read(),
            ..self.look(Core::overview)
        }
    }

    /// The queues, by name.
    pub fn queues(&self, query: &Query) -> Result<Listing<QueueStatus>, StoreError> {
        let Listing { items, next } = self.list(query, Core::walk_queues);
        Ok(Listing { items: items.into_iter().map(|it| self.with_age(it)).collect::<Result<_, _>>()?, next })
    }

    /// One queue, if it exists.
    pub fn queue(&self, queue: &Destination) -> Result<Option<QueueStatus>, StoreError> {
        let sight = self.look(|core| core.describe_queue(queue, &mut 0));
        sight.map(|sight| self.with_age(sight)).transpose()
    }

    /// The topics, by name.
    pub fn topics(&self, query: &Query) -> Listing<TopicStatus> {
        self.list(query, Core::walk_topics)
    }

    /// One topic, if it is listed.
    pub fn topic(&self, topic: &Destination) -> Option<TopicStatus> {
        self.look(|core| core.describe_topic(topic))
    }

    /// Durable subscriptions by client ID, or non-durable ones by age.
    pub fn subscriptions(
        &self,
        presence: Presence,
        query: &Query,
    ) -> Result<Listing<SubscriptionStatus>, StoreError> {
        let Listing { items, next } = self.list(query, |core, walk| core.walk_subscriptions(presence, walk));
        let items = items.into_iter().map(|sight| self.with_location(sight)).collect::<Result<_, _>>()?;
        Ok(Listing { items, next })
    }

    /// One durable subscription, if it exists.
    pub fn subscription(&self, name: &DurableName) -> Result<Option<SubscriptionStatus>, StoreError> {
        self.look(|core| core.describe_durable(name)).map(|sight| self.with_location(sight)).transpose()
    }

    /// The connections, oldest first.
    pub fn connections(&self, query: &Query) -> Listing<ConnectionStatus> {
        self.list(query, Core::walk_connections)
    }

    /// The store's totals.
    pub fn store(&self) -> Result<StoreStatus, StoreError> {
        self.ask(|store| store.status())
    }

    /// Up to `count` of the store's segments from number `from` on, and when their holders were counted.
    ///
    /// Each call counts on for a while, so in a large store the holders are older than the sizes, and
    /// missing at first.
    pub fn segments(
        &self,
        from: u64,
        count: usize,
    ) -> Result<(Vec<SegmentStatus>, Option<Millis>), StoreError> {
        let (pace, counted_at) = &mut *self.0.findings.census.lock();
        while let Some(is_finished) = pace.spend(|| self.ask(|store| store.count_holders())) {
            if is_finished? {
                *counted_at = Some(wall_clock());
                break;
            }
        }
        Ok((self.ask(|store| store.segments(from, count))?, *counted_at))
    }

    fn look<T>(&self, look: impl FnOnce(&Core) -> T) -> T {
        let state = self.0.shared.lock();
        let seen = look(&state.core);
        // Otherwise the next step could take the lock again before a sender that waits for it.
        MutexGuard::unlock_fair(state);
        seen
    }

    /// The lock keeps the store from being closed meanwhile.
    fn ask<T>(&self, ask: impl FnOnce(&dyn Store) -> Result<T, StoreError>) -> Result<T, StoreError> {
        ask(self.0.store.lock().as_deref().ok_or_else(|| StoreError::new("the broker has stopped"))?)
    }

    fn list<T>(&self, query: &Query, step: impl Fn(&Core, &mut Walk) -> Vec<T>) -> Listing<T> {
        let mut walk = Walk::new(query.after.clone(), query.limit.max(1), &query.search);
        let mut items = Vec::new();
        for _ in 0..STEPS_PER_PAGE {
            items.extend(self.look(|core| step(core, &mut walk)));
            if walk.is_finished || walk.wanted == 0 {
                break;
            }
        }
        Listing { items, next: walk.after.filter(|_| !walk.is_finished) }
    }

    fn with_age(&self, QueueSight { mut status, unread }: QueueSight) -> Result<QueueStatus, StoreError> {
        for first in unread {
            let arrival = Some(self.arrival_of(first)?).filter(|&at| at != 0);
            status.oldest = status.oldest.into_iter().chain(arrival).min();
        }
        Ok(status)
    }

    fn arrival_of(&self, first: Oldest) -> Result<Millis, StoreError> {
        let mut arrivals = self.0.findings.arrivals.lock();
        if let Some(&arrival) = arrivals.get(&first) {
            return Ok(arrival);
        }
        let one = Limit { count: 1, bytes: 1 };
        let page = self.ask(|store| store.read(first.subscription, first.lane, first.number, one))?;
        let Some(entry) = page.entries.first() else { return Ok(0) };
        if arrivals.len() >= ARRIVALS_REMEMBERED {
            arrivals.clear();
        }
        arrivals.insert(Oldest { number: entry.number, ..first }, entry.message.age_from());
        Ok(entry.message.age_from())
    }

    fn with_location(&self, sight: SubscriptionSight) -> Result<SubscriptionStatus, StoreError> {
        let SubscriptionSight { mut status, stored_lane } = sight;
        if let Some(lane) = stored_lane {
            let stored = self.ask(|store| Ok(store.ack_position(SubscriptionId(status.id), lane)))?;
            status.ack_position = stored.or(status.ack_position);
        }
        Ok(status)
    }
}

impl std::fmt::Debug for Monitor<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Monitor").field(&self.0.name).finish()
    }
}
