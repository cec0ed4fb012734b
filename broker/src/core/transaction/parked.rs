//! The sends of a transaction that are no longer in memory.
//!
//! What is to be stored goes to the store at once, held but in no stream, and the commit only places it.
//! What is not goes to a stream of the transaction's own, which spills like any other, and is forwarded
//! from there after the commit. Either way a message's streams are chosen when it is parked.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Transaction;
use crate::core::admission::Stop;
use crate::core::pipeline::Effect;
use crate::core::state::{LinkId, Place};
use crate::core::{Core, limits, next};
use crate::message::{Message, MessageId, Text};
use crate::store::{Change, Commit, Entry, Slots, StreamId, SubscriptionId};

/// The first byte of the keyed records that name the holders of open transactions, so that a start can
/// release them. The holder follows.
pub(in crate::core) const KEY_PREFIX: u8 = b't';

fn key(holder: u64) -> Bytes {
    [KEY_PREFIX].into_iter().chain(holder.to_be_bytes()).collect()
}

/// The changes that let go of what a transaction has in the store.
pub(in crate::core) fn release(holder: u64) -> [Change; 2] {
    [Change::Release { holder }, Change::Delete { key: key(holder) }]
}

#[derive(Default)]
pub(in crate::core) struct Parked {
    holder: Option<u64>,
    held: Vec<Held>,
    staging: Option<SubscriptionId>,
    /// Of all that was parked, for recognising resends.
    pub(super) ids: Vec<MessageId>,
}

struct Held {
    id: u64,
    bytes: u64,
    streams: Arc<[StreamId]>,
}

/// The unstored part of a committed transaction, on its way to its streams.
pub(in crate::core) struct Forwarding {
    staging: SubscriptionId,
    link: LinkId,
    sender: Option<Text>,
    /// It may begin when this batch is durable.
    batch: u64,
}

impl Parked {
    /// What placing it costs the store.
    pub(super) fn cost(&self) -> u64 {
        self.held.iter().map(|held| Change::cost_of_placing(held.streams.len())).sum()
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = StreamId> {
        let distinct = self.held.chunk_by(|one, other| Arc::ptr_eq(&one.streams, &other.streams));
        distinct.flat_map(|run| run[0].streams.iter().copied())
    }
}

impl Core {
    /// Moves a transaction's sends out of memory, as far as there is room.
    pub(super) fn park(&mut self, link: LinkId, transaction: &mut Transaction) -> Result<(), Stop> {
        let sender = self.sender(link);
        while let Some(message) = transaction.sends.front().cloned() {
            if !self.is_resent(link, &message) {
                self.park_one(&mut transaction.parked, &message, sender.as_ref())?;
            }
            transaction.parked.ids.push(message.id.clone());
            transaction.sends.pop_front();
            transaction.bytes -= message.size() as u64;
            self.usage.memory -= message.size() as u64;
        }
        Ok(())
    }

    fn park_one(
        &mut self,
        parked: &mut Parked,
        message: &Arc<Message>,
        sender: Option<&Text>,
    ) -> Result<(), Stop> {
        let routed = self.route(message, sender)?;
        let mut staging = None;
        if !routed.unstored.is_empty() {
            let subscription = *parked.staging.get_or_insert_with(|| self.open_staging());
            let stream = *staging.insert(self.subscriptions[subscription].stream);
            // It is in memory already, so it takes none.
            self.admit_to_memory(stream, 0)?;
        }
        if !routed.stored.is_empty() {
            self.pipeline.admit(routed.cost())?;
            let mut commit = Commit::new();
            let holder = *parked.holder.get_or_insert_with(|| {
                let holder = next(&mut self.ids.message);
                commit.push(Change::Put { key: key(holder), value: Bytes::new() });
                holder
            });
            let id = next(&mut self.ids.message);
            commit.push(Change::Hold { holder, id, message: routed.message.clone() });
            self.pipeline.commit(commit);
            let same = parked.held.last().map(|held| &held.streams).filter(|it| it[..] == routed.stored[..]);
            let streams = same.cloned().unwrap_or_else(|| routed.stored[..].into());
            parked.held.push(Held { id, bytes: message.size() as u64, streams });
        }
        if let Some(stream) = staging {
            let id = next(&mut self.ids.message);
            self.append_unstored(stream, id, &routed.message);
        }
        Ok(())
    }

    /// Adds to `commit` what gives the held messages their places. Returns the newest place in each lane.
    pub(super) fn place_parked(&mut self, parked: &Parked, commit: &mut Commit) -> Option<Effect> {
        let holder = parked.holder?;
        let mut newest = BTreeMap::new();
        for held in &parked.held {
            let mut slots = Slots::new();
            for &stream in held.streams.iter() {
                if self.streams.contains_key(&stream) {
                    let slot = self.assign(stream, Message::DEFAULT_PRIORITY, held.bytes);
                    newest.insert((stream, slot.lane), slot);
                    slots.push(slot);
                }
            }
            commit.extend((!slots.is_empty()).then_some(Change::Place { holder, id: held.id, slots }));
        }
        commit.extend(release(holder));
        Some(Effect::Reveal(newest.into_values().collect()))
    }

    /// Starts to forward the unstored part, once the connection's commits so far are durable.
    pub(super) fn forward_parked(&mut self, link: LinkId, parked: &Parked) {
        let Some(staging) = parked.staging else { return };
        let (sender, connection) = (self.sender(link), &mut self.connections[link]);
        connection.is_forwarding = true;
        self.subscriptions[staging].is_forwarded = true;
        self.forwardings.push(Forwarding { staging, link, sender, batch: connection.last_send_batch });
    }

    pub(super) fn discard_parked(&mut self, parked: &Parked) {
        for change in parked.holder.into_iter().flat_map(release) {
            self.pipeline.commit_lazily(change, self.now);
        }
        parked.staging.into_iter().for_each(|staging| self.end_subscription(staging));
    }

    pub(in crate::core) fn forward(&mut self) {
        for forwarding in std::mem::take(&mut self.forwardings) {
            if !self.pipeline.is_durable(forwarding.batch) || !self.forward_all(&forwarding) {
                self.forwardings.push(forwarding);
                continue;
            }
            self.end_subscription(forwarding.staging);
            if let Some(connection) = self.connections.get_mut(&forwarding.link) {
                connection.is_forwarding = false;
            }
        }
    }

    /// Returns whether nothing is left.
    fn forward_all(&mut self, Forwarding { staging, sender, .. }: &Forwarding) -> bool {
        loop {
            let subscription = &self.subscriptions[*staging];
            let stream = subscription.stream;
            let Some(lane) = self.streams[stream].lanes.first() else { return true };
            let number = subscription.next_available(0, lane, 1);
            if number > lane.last {
                return true;
            }
            let Some(Entry { id, message, .. }) = subscription.find(0, lane, number).cloned() else {
                self.load(Place { subscription: *staging, lane: 0, number }, limits::PAGE_MESSAGES);
                return false;
            };
            let targets = self.collectors(&message, sender.as_ref()).unstored;
            if targets.iter().any(|&target| self.admit_to_memory(target, message.size() as u64).is_err()) {
                return false;
            }
            targets.into_iter().for_each(|target| self.append_unstored(target, id, &message));
            let subscription = &mut self.subscriptions[*staging];
            subscription.taken(0).insert(number);
            subscription.unload(0, number, &mut self.usage.memory);
            self.streams[stream].lanes[0].release(number, &mut self.usage);
        }
    }
}
