//! Consumers: joining subscriptions, leaving them, and asking for messages.

use std::sync::Arc;

use super::state::{Consumer, ConsumerId, LinkId, Reader};
use super::{Core, limits, next};
use crate::link::{ConsumerKey, ConsumerSpec, Event, Refusal, RefusalKind, Seen, Wait};
use crate::message::{Destination, Millis, Text};
use crate::store::{Change, DurableName, StreamKey, SubscriptionId};

impl Core {
    pub(super) fn add_consumer(
        &mut self,
        link: LinkId,
        key: ConsumerKey,
        spec: &ConsumerSpec,
    ) -> Result<(), Refusal> {
        let connection = &mut self.connections[link];
        if connection.consumers.contains_key(&key) {
            return Ok(());
        }
        limits::check(
            connection.consumers.len(),
            limits::CONSUMERS_PER_CONNECTION,
            "consumers on a connection",
        )?;
        if spec.selector.as_ref().is_some_and(|it| !it.trim().is_empty()) || spec.browser || spec.exclusive {
            let reason = "selectors, queue browsers and exclusive consumers are not supported";
            return Err(Refusal::new(RefusalKind::Unsupported, reason));
        }
        let id = ConsumerId(next(&mut self.ids.consumer));
        connection.consumers.insert(key, id);
        self.consumers.insert(id, Consumer::new(link, key, Arc::new(spec.clone()), self.ids.tag + 1));
        self.join(id).inspect_err(|_| self.remove_consumer(link, key, Seen::Nothing))
    }

    fn join(&mut self, id: ConsumerId) -> Result<(), Refusal> {
        let Consumer { spec, link, .. } = &self.consumers[id];
        let (spec, link) = (spec.clone(), *link);
        let client = self.connections[link].spec.clone().expect("only a connected client makes requests");
        let key_of = |destination: &Destination| StreamKey {
            no_local: spec.no_local.then(|| client.identity().clone()),
            ..StreamKey::new(destination.clone())
        };
        if let Some(name) = spec.subscription_name.as_ref().filter(|_| !spec.destination.is_queue()) {
            self.check_plain(&spec.destination)?;
            let subscription = self.durable(client.client_id.as_ref(), name, key_of(&spec.destination))?;
            self.attach(id, subscription);
            return Ok(());
        }
        for (count, member) in spec.destination.members().enumerate() {
            limits::check(count, limits::COMPOSITE_MEMBERS, "members of a composite destination")?;
            self.check_plain(&member)?;
            let subscription = if member.is_queue() {
                self.queue(&member)?
            } else {
                let subscription = self.subscribe(key_of(&member), None, false)?;
                self.subscriptions[subscription].fleeting = true;
                subscription
            };
            self.attach(id, subscription);
        }
        Ok(())
    }

    /// The durable subscription of this name, which starts over if it collected something else.
    fn durable(
        &mut self,
        client_id: Option<&Text>,
        name: &Text,
        key: StreamKey,
    ) -> Result<SubscriptionId, Refusal> {
        let Some(client_id) = client_id else {
            let reason = "a durable subscription needs a client ID; set one on the connection";
            return Err(Refusal::new(RefusalKind::InvalidClientId, reason));
        };
        limits::check_name(name, "a subscription's name", RefusalKind::InvalidDestination)?;
        let name = DurableName { client_id: client_id.clone(), name: name.clone() };
        if let Some(&id) = self.names.durables.get(&name) {
            let subscription = &self.subscriptions[id];
            if subscription.readers.is_empty() && self.streams[subscription.stream].key == key {
                return Ok(id);
            }
            if let Some(reason) = self.pipeline.exhaustion() {
                return Err(Refusal::new(
                    RefusalKind::NoSpace,
                    format!("cannot change a subscription: {reason}"),
                ));
            }
            self.unsubscribe(&name)?;
        }
        self.subscribe(key, Some(name), true)
    }

    fn attach(&mut self, consumer: ConsumerId, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id];
        if subscription.readers.iter().any(|reader| reader.consumer == consumer) {
            return;
        }
        subscription.readers.push_back(Reader::new(consumer));
        self.consumers[consumer].subscriptions.push_back(id);
        self.streams[subscription.stream].active.insert(id);
        if subscription.offline_since.take().is_some() {
            self.pipeline.commit_lazily(Change::Presence { subscription: id, offline_since: None }, self.now);
        }
        self.mark_dirty(id);
    }

    pub(super) fn remove_consumer(&mut self, link: LinkId, key: ConsumerKey, seen: Seen) {
        let Some(id) = self.connections[link].consumers.remove(&key) else { return };
        self.cancel_pull(id);
        let Some(mut consumer) = self.consumers.remove(&id) else { return };
        for subscription in std::mem::take(&mut consumer.subscriptions) {
            self.detach(id, subscription);
        }
        for delivery in consumer.into_unacked() {
            let was_seen = match seen {
                Seen::Nothing => false,
                Seen::Through(tag) => delivery.tag <= tag,
                Seen::All => true,
            };
            self.give_back(&delivery, was_seen);
        }
    }

    fn detach(&mut self, consumer: ConsumerId, id: SubscriptionId) {
        let subscription = &mut self.subscriptions[id];
        subscription.readers.retain(|reader| reader.consumer != consumer);
        if !subscription.readers.is_empty() {
            return;
        }
        subscription.unload_distant(0, &mut self.usage.memory);
        self.streams[subscription.stream].active.remove(&id);
        self.grown.insert(subscription.stream);
        if subscription.fleeting {
            self.end_subscription(id);
        } else if subscription.name.is_some() {
            subscription.offline_since = Some(self.now);
            let change = Change::Presence { subscription: id, offline_since: Some(self.now) };
            self.pipeline.commit_lazily(change, self.now);
        }
    }

    pub(super) fn set_prefetch(&mut self, link: LinkId, key: ConsumerKey, prefetch: u32) {
        if let Some(&id) = self.connections[link].consumers.get(&key) {
            self.consumers[id].prefetch = prefetch;
            self.wake_consumer(id);
        }
    }

    /// The consumer may have room again. Its subscriptions take turns at being first.
    pub(super) fn wake_consumer(&mut self, id: ConsumerId) {
        let subscriptions = &mut self.consumers[id].subscriptions;
        let count = subscriptions.len();
        subscriptions.rotate_left(count.min(1));
        for index in 0..count {
            self.mark_dirty(self.consumers[id].subscriptions[index]);
        }
    }

    pub(super) fn pull(&mut self, link: LinkId, key: ConsumerKey, wait: Wait) {
        let Some(&id) = self.connections[link].consumers.get(&key) else { return };
        if self.consumers[id].prefetch > 0 {
            return;
        }
        let until = match wait {
            Wait::No => self.now,
            Wait::For(millis) => self.now.saturating_add(millis),
            Wait::Forever => Millis::MAX,
        };
        self.cancel_pull(id);
        self.consumers[id].pull = Some(until);
        self.pulls.insert((until, id));
        self.wake_consumer(id);
    }

    pub(super) fn cancel_pull(&mut self, id: ConsumerId) {
        if let Some(until) = self.consumers[id].pull.take() {
            self.pulls.remove(&(until, id));
        }
    }

    pub(super) fn next_pull_timeout(&self) -> Option<Millis> {
        // One that is overdue waits for a read or for its socket, and either of those settles.
        self.pulls.range((self.now + 1, ConsumerId(0))..).next().map(|&(until, _)| until)
    }

    /// Tells pulls whose time is up that there is nothing, unless something is on its way.
    pub(super) fn end_pulls(&mut self) {
        let overdue = self.pulls.iter().take_while(|(until, _)| *until <= self.now);
        for id in overdue.map(|&(_, id)| id).collect::<Vec<_>>() {
            let consumer = &self.consumers[id];
            let (link, key) = (consumer.link, consumer.key);
            let is_loading = |&id: &SubscriptionId| !self.subscriptions[id].loading.is_empty();
            if !consumer.starved && !consumer.subscriptions.iter().any(is_loading) {
                self.cancel_pull(id);
                self.emit(link, Event::Exhausted(key));
            }
        }
    }
}
