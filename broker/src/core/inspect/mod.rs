//! Describes the core to an operator.
//!
//! Invariant: one call does a bounded amount of work, however many things there are, since senders wait for it.

mod describe;
mod rolls;

use std::ops::Bound::{Excluded, Unbounded};

pub(crate) use describe::{Oldest, QueueSight, SubscriptionSight};
pub(super) use rolls::Rolls;

use super::Core;
use super::state::LinkId;
use crate::monitor::{ConnectionStatus, Cursor, Overview, Presence, Search, TopicStatus};
use crate::store::SubscriptionId;

/// The work of one call, in items or their equal in time.
const EFFORT: usize = 512;
/// A search reads so much of a name in the time that one item takes.
const BYTES_PER_EFFORT: usize = 64;

/// A walk along one list, which takes as many calls as it needs.
#[derive(Default)]
pub(crate) struct Walk {
    /// The last item that it has looked at.
    pub(crate) after: Option<Cursor>,
    pub(crate) is_finished: bool,
    /// How many more items it wants.
    pub(crate) wanted: usize,
    search: Search,
    effort: usize,
}

impl Walk {
    pub(crate) fn new(after: Option<Cursor>, wanted: usize, search: &str) -> Self {
        Self { after, wanted, search: Search::new(search), ..Self::default() }
    }

    fn advance<V, T>(
        &mut self,
        roll: &rolls::Roll<V>,
        mut describe: impl FnMut(&mut Self, &Cursor, &V) -> Option<T>,
    ) -> Vec<T> {
        let mut rest = roll.range((self.after.as_ref().map_or(Unbounded, Excluded), Unbounded));
        let (mut found, mut last) = (Vec::new(), None);
        self.effort = 0;
        while found.len() < self.wanted
            && self.effort < EFFORT
            && let Some((cursor, value)) = rest.next()
        {
            self.effort += 1;
            found.extend(describe(self, cursor, value));
            last = Some(cursor);
        }
        self.wanted -= found.len();
        self.is_finished = rest.next().is_none();
        self.after = last.cloned().or(self.after.take());
        found
    }

    fn wants<'a>(&mut self, names: impl IntoIterator<Item = Option<&'a str>>) -> bool {
        self.search.is_empty()
            || names.into_iter().flatten().any(|name| {
                self.effort += name.len() / BYTES_PER_EFFORT;
                self.search.is_in(name)
            })
    }
}

impl Core {
    pub(crate) fn overview(&self) -> Overview {
        let rolls = &self.rolls;
        Overview {
            queues: rolls.queues.len(),
            topics: rolls.topics.len(),
            connections: rolls.connections.len(),
            consumers: self.consumers.len(),
            active: rolls.subscriptions(Presence::Active).len(),
            offline: rolls.subscriptions(Presence::Offline).len(),
            non_durable: rolls.subscriptions(Presence::NonDurable).len(),
            enqueued: rolls.enqueued,
            dequeued: rolls.dequeued,
            memory_bytes: self.usage.memory + self.usage.counted,
            memory_limit: self.config.memory_limit,
            temp_bytes: self.usage.temp,
            store_full: self.pipeline.fullness().map(str::to_owned),
            ..Overview::default()
        }
    }

    pub(crate) fn walk_queues(&self, walk: &mut Walk) -> Vec<QueueSight> {
        walk.advance(&self.rolls.queues, |walk, _, queue| {
            walk.wants([Some(queue.name())]).then(|| self.describe_queue(queue, &mut walk.effort))?
        })
    }

    pub(crate) fn walk_topics(&self, walk: &mut Walk) -> Vec<TopicStatus> {
        walk.advance(&self.rolls.topics, |walk, _, topic| {
            walk.wants([Some(topic.name())]).then(|| self.describe_topic(topic))?
        })
    }

    pub(crate) fn walk_subscriptions(&self, presence: Presence, walk: &mut Walk) -> Vec<SubscriptionSight> {
        walk.advance(self.rolls.subscriptions(presence), |walk, cursor, _| {
            let id = SubscriptionId(cursor.id);
            let subscription = self.subscriptions.get(&id)?;
            let names = [
                self.client_id_of(subscription).map(|it| &**it),
                subscription.name.as_ref().map(|it| &*it.name),
                Some(self.streams[subscription.stream].key.destination.name()),
            ];
            walk.wants(names).then(|| self.describe_subscription(id, &mut walk.effort))?
        })
    }

    /// Each subscription with what is pending for it, which costs far less than describing it.
    pub(crate) fn walk_pending(&self, presence: Presence, walk: &mut Walk) -> Vec<(SubscriptionId, u64)> {
        walk.advance(self.rolls.subscriptions(presence), |walk, cursor, _| {
            let id = SubscriptionId(cursor.id);
            let subscription = self.subscriptions.get(&id)?;
            Some((id, self.depth(subscription) + self.in_flight(id, subscription, &mut walk.effort)))
        })
    }

    pub(crate) fn walk_connections(&self, walk: &mut Walk) -> Vec<ConnectionStatus> {
        walk.advance(&self.rolls.connections, |walk, cursor, &connected_at| {
            let connection = self.connections.get(&LinkId(cursor.id))?;
            let spec = connection.spec.as_ref()?;
            let user = spec.principal.as_ref().map(|it| &it.name).or(spec.user_name.as_ref());
            let names = [Some(&spec.id), user, spec.client_id.as_ref(), Some(&spec.address)];
            let names = names.map(|name| name.map(|it| &**it)).into_iter().chain([Some(spec.protocol)]);
            walk.wants(names).then(|| ConnectionStatus {
                id: spec.id.clone(),
                protocol: spec.protocol,
                user: user.cloned(),
                client_id: spec.client_id.clone(),
                address: spec.address.clone(),
                connected_at,
                consumers: connection.consumers.len(),
                producers: connection.producers.len(),
                transactions: connection.transactions.len(),
            })
        })
    }
}
