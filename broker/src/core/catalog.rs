//! Streams and subscriptions: making them, finding them by name, and ending them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::name_tree::NameTree;
use super::state::{ConsumerId, LinkId, Stream, Subscription};
use super::{Core, limits, next};
use crate::link::{Refusal, RefusalKind};
use crate::message::{Destination, Text};
use crate::store::{Change, DurableName, NumberSet, StreamId, StreamKey, SubscriptionId};

#[derive(Default)]
pub(super) struct Names {
    /// The streams that collect what is sent to a destination. A queue has one.
    routes: HashMap<Destination, Vec<StreamId>>,
    /// The streams that durable subscriptions share.
    shared: HashMap<StreamKey, StreamId>,
    /// The streams of subscriptions to patterns of topics.
    pub(super) patterns: NameTree<StreamId>,
    /// The queues that are not temporary.
    pub(super) queues: NameTree<StreamId>,
    /// The consumers of patterns of queues.
    pub(super) watchers: NameTree<ConsumerId>,
    pub(super) durables: BTreeMap<DurableName, SubscriptionId>,
}

impl Names {
    pub(super) fn streams_of(&self, destination: &Destination) -> &[StreamId] {
        self.routes.get(destination).map_or(&[], Vec::as_slice)
    }
}

impl Core {
    /// Starts a subscription after the newest message, on a shared stream if it is a durable one.
    pub(super) fn subscribe(
        &mut self,
        key: StreamKey,
        name: Option<DurableName>,
        stored: bool,
    ) -> Result<SubscriptionId, Refusal> {
        limits::check(self.subscriptions.len(), limits::SUBSCRIPTIONS, "subscriptions")?;
        if stored && let Some(reason) = self.pipeline.exhaustion() {
            return Err(Refusal::new(
                RefusalKind::NoSpace,
                format!("cannot set up {}: {reason}", key.destination),
            ));
        }
        let mut commit = Vec::new();
        let stream = match self.names.shared.get(&key).filter(|_| name.is_some()) {
            Some(&stream) => stream,
            None => {
                limits::check(self.streams.len(), limits::STREAMS, "queues and distinct subscriptions")?;
                let stream = StreamId(next(&mut self.ids.stream));
                commit.push(Change::OpenStream { stream, key: key.clone() });
                let policy = self.policies.of(&key.destination).clone();
                self.insert_stream(stream, Stream::new(key, policy, stored));
                stream
            }
        };
        let id = SubscriptionId(next(&mut self.ids.subscription));
        if stored {
            commit.push(Change::Subscribe { subscription: id, stream, name: name.clone() });
            self.pipeline.commit(commit);
        }
        let taken = self.streams[stream].lanes.iter().map(|lane| NumberSet::through(lane.assigned)).collect();
        self.insert_subscription(id, Subscription::new(stream, name, taken));
        Ok(id)
    }

    /// A stream that nothing is routed to, and its subscription.
    pub(super) fn open_staging(&mut self) -> SubscriptionId {
        let (stream, id) =
            (StreamId(next(&mut self.ids.stream)), SubscriptionId(next(&mut self.ids.subscription)));
        self.streams
            .insert(stream, Stream::new(StreamKey::new(Destination::topic("")), Arc::default(), false));
        self.insert_subscription(id, Subscription::new(stream, None, Vec::new()));
        id
    }

    pub(super) fn insert_stream(&mut self, id: StreamId, mut stream: Stream) {
        if self.schedule.adopts(id, &mut stream) {
            self.streams.insert(id, stream);
            return;
        }
        for member in stream.key.destination.members() {
            if member.is_queue() && stream.stored {
                self.names.queues.insert(&member, id);
            }
            if !member.is_queue() && member.is_pattern() {
                self.names.patterns.insert(&member, id);
            } else if self.names.streams_of(&member).last() != Some(&id) {
                self.names.routes.entry(member).or_default().push(id);
            }
        }
        if stream.stored && !stream.key.destination.is_queue() {
            self.names.shared.insert(stream.key.clone(), id);
        }
        self.streams.insert(id, stream);
    }

    pub(super) fn insert_subscription(&mut self, id: SubscriptionId, subscription: Subscription) {
        self.streams[subscription.stream].subscriptions.insert(id);
        self.names.durables.extend(subscription.name.clone().map(|name| (name, id)));
        self.subscriptions.insert(id, subscription);
        self.enrol(id);
    }

    pub(super) fn subscription_names(&self, link: LinkId) -> Vec<Text> {
        let spec = self.connections[link].spec.as_ref();
        let Some(client_id) = spec.and_then(|spec| spec.client_id.as_ref()) else { return Vec::new() };
        let from = self.names.durables.range(DurableName { client_id: client_id.clone(), name: "".into() }..);
        from.take_while(|(it, _)| it.client_id == *client_id).map(|(it, _)| it.name.clone()).collect()
    }

    pub(super) fn unsubscribe(&mut self, name: &DurableName) -> Result<(), Refusal> {
        let described = format!("the durable subscription {:?} of client {:?}", name.name, name.client_id);
        let Some(&id) = self.names.durables.get(name) else {
            return Err(Refusal::new(RefusalKind::InvalidDestination, format!("{described} does not exist")));
        };
        if !self.subscriptions[id].readers.is_empty() {
            let reason = format!("{described} has a consumer; close that first");
            return Err(Refusal::new(RefusalKind::IllegalState, reason));
        }
        let topic = self.streams[self.subscriptions[id].stream].key.destination.clone();
        self.end_subscription(id);
        self.advise_unsubscribed(&topic, name);
        Ok(())
    }

    /// Ends a subscription that has no consumer, and its stream if it is the last.
    pub(super) fn end_subscription(&mut self, id: SubscriptionId) {
        let stream_id = self.subscriptions[id].stream;
        let stream = &mut self.streams[stream_id];
        if stream.subscriptions.len() == 1 {
            return self.close_stream(stream_id);
        }
        stream.subscriptions.remove(&id);
        let subscription = &self.subscriptions[id];
        for (index, lane) in stream.lanes.iter_mut().enumerate().filter(|(_, lane)| !lane.stored) {
            let mut number = subscription.next_available(index, lane, 1);
            while number <= lane.last {
                lane.release(number, &mut self.usage);
                number = subscription.next_available(index, lane, number + 1);
            }
            if lane.has_messages() {
                // Taken, and not yet consumed. Whatever ends their wait will find the subscription gone.
                let transactions = self.connections.values().flat_map(|it| it.transactions.values());
                let acked =
                    transactions.chain(self.branches.transactions()).flat_map(|it| it.acked_in(id, index));
                acked
                    .chain(subscription.condemned.of(index))
                    .for_each(|it| lane.release(it, &mut self.usage));
            }
        }
        self.strike_off(id);
        self.forget_subscription(id);
        self.pipeline.commit(vec![Change::Unsubscribe(id)]);
    }

    fn forget_subscription(&mut self, id: SubscriptionId) {
        let Some(subscription) = self.subscriptions.remove(&id) else { return };
        self.usage.memory -= subscription.loaded_bytes;
        self.readers -= subscription.readers.len();
        self.room_changed = true;
        if let Some(name) = &subscription.name {
            self.names.durables.remove(name);
            self.release_client_id(&name.client_id);
            self.set_idle_timeout(id, 0);
        }
    }

    pub(super) fn close_stream(&mut self, id: StreamId) {
        let ending = self.streams.get(&id).map(|stream| stream.subscriptions.clone());
        ending.into_iter().flatten().for_each(|subscription| self.strike_off(subscription));
        let Some(mut stream) = self.streams.remove(&id) else { return };
        stream.lanes.iter_mut().for_each(|lane| lane.clear(&mut self.usage));
        self.usage.counted -= stream.counted;
        stream.subscriptions.iter().for_each(|&subscription| self.forget_subscription(subscription));
        for member in stream.key.destination.members() {
            if member.is_queue() { &mut self.names.queues } else { &mut self.names.patterns }
                .remove(&member, id);
            if let Some(routes) = self.names.routes.get_mut(&member) {
                routes.retain(|&other| other != id);
                if routes.is_empty() {
                    self.names.routes.remove(&member);
                }
            }
        }
        if stream.stored {
            self.names.shared.remove(&stream.key);
            self.pipeline.commit(vec![Change::CloseStream(id)]);
        }
    }
}
