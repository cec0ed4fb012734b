//! Moves poisoned and expired messages to their dead-letter destinations.
//!
//! A message is first condemned, which only hides it from consumers. It is buried when it has been read
//! and there is room: one commit adds the dead letter and takes the original away. So a full store never
//! stalls a consumer behind an expired message, and a crash in between only brings the original back.

mod condemned;
mod origin;
mod strategy;

use std::collections::VecDeque;
use std::sync::Arc;

pub(super) use condemned::Condemned;
pub(super) use origin::Origin;
use strategy::Graveyards;
pub(super) use strategy::is_per_subscriber;

use super::Core;
use super::admission::Stop;
use super::pipeline::Shortage;
use super::route::Routed;
use super::state::{ConsumerId, InFlight, Place};
use crate::config::{BrokerConfig, DeadLetterTarget, default_dead_letter_queue};
use crate::message::{Destination, Message, Text};
use crate::store::{Change, Commit, SubscriptionId};

/// The part of one batch that burials may take. The rest is for producers.
const BATCH_SHARE_BYTES: u64 = 512 << 10;
/// How many subscriptions may each have a page in memory for burying.
const READS_AT_ONCE: usize = 8;

#[derive(Clone, Debug)]
pub(super) enum Cause {
    Expired,
    Poison(Option<Text>),
}

#[derive(Default)]
pub(super) struct Burials {
    graveyards: Graveyards,
    /// Subscriptions that have condemned messages, in the order of their turn.
    queue: VecDeque<SubscriptionId>,
    /// The last batch with a burial, and what burials cost in it.
    batch: u64,
    spent: u64,
}

impl Burials {
    pub(super) fn new(config: &BrokerConfig) -> Self {
        Self { graveyards: Graveyards::new(config), ..Self::default() }
    }

    /// Whether any strategy sends dead letters here.
    pub(super) fn is_graveyard(&self, destination: &Destination) -> bool {
        self.graveyards.contains(destination)
    }
}

/// Why a subscription's turn ends.
enum Pause {
    Done,
    /// It has buried what it had read, and has more.
    PageUsed,
    Reading,
    /// This batch takes no more.
    Busy,
    /// Its next dead letter does not fit, though others may still be dropped.
    Full,
}

impl Core {
    /// Takes an available message away from consumers.
    pub(super) fn condemn(&mut self, place: Place, cause: Cause) {
        let subscription = &mut self.subscriptions[place.subscription];
        if subscription.fleeting {
            if let (Some(message), Cause::Expired) = (self.drop_fleeting(place), cause) {
                self.advise_expired(&message.destination, &message);
            }
            return;
        }
        subscription.taken(place.lane).insert(place.number);
        subscription.redeliveries.remove(&(place.lane, place.number));
        subscription.condemned.insert(place.lane, place.number, cause);
        if !std::mem::replace(&mut subscription.condemned.is_queued, true) {
            self.burials.queue.push_back(place.subscription);
        }
    }

    pub(super) fn condemn_delivered(&mut self, consumer: ConsumerId, delivery: InFlight, cause: Cause) {
        let Some(subscription) = self.subscriptions.get(&delivery.place.subscription) else { return };
        if subscription.fleeting {
            return;
        }
        let stream = &self.streams[subscription.stream];
        if matches!(cause, Cause::Poison(_))
            && stream.policy.dead_letters.target != DeadLetterTarget::Discard
            && self.burials.is_graveyard(&stream.key.destination)
        {
            // It has nowhere to go, and delivering it again at once would never end.
            self.consumers[consumer].rejected.push(delivery);
        } else {
            self.condemn(delivery.place, cause);
        }
    }

    pub(super) fn bury(&mut self) {
        if self.burials.queue.is_empty() || self.stopping {
            return;
        }
        if self.burials.batch != self.pipeline.filling() {
            (self.burials.batch, self.burials.spent) = (self.pipeline.filling(), 0);
        }
        let (mut turn, mut reading) = (0, 0);
        while reading < READS_AT_ONCE
            && let Some(&id) = self.burials.queue.get(turn)
        {
            match self.bury_page(id) {
                Pause::Done => drop(self.burials.queue.remove(turn)),
                Pause::PageUsed => {
                    self.burials.queue.remove(turn);
                    self.burials.queue.push_back(id);
                }
                Pause::Reading => (turn, reading) = (turn + 1, reading + 1),
                Pause::Busy => return,
                Pause::Full => turn += 1,
            }
        }
    }

    fn bury_page(&mut self, id: SubscriptionId) -> Pause {
        let mut has_buried = false;
        while let Some(subscription) = self.subscriptions.get_mut(&id) {
            let Some((index, number, cause)) = subscription.condemned.first() else {
                subscription.condemned.is_queued = false;
                break;
            };
            let place = Place { subscription: id, lane: index, number };
            let lane = &self.streams[subscription.stream].lanes[index];
            if lane.removed.contains(number) {
                // It has expired for the whole stream, which made its one dead letter.
                self.consume_lazily(place, 0);
            } else if let Some(entry) = subscription.find(index, lane, number) {
                let message = entry.message.clone();
                match self.bury_one(place, &message, &cause) {
                    Ok(()) => {}
                    Err(Stop::Short(Shortage::Busy)) => return Pause::Busy,
                    Err(_) => return Pause::Full,
                }
            } else if has_buried {
                return Pause::PageUsed;
            } else {
                if !subscription.loading.contains(&(index, number)) {
                    // A page that cannot be buried would stay in memory.
                    let is_full = self.pipeline.refuses_moves();
                    let count = if is_full { 1 } else { subscription.condemned.span(index, number) };
                    self.load(place, count);
                }
                return Pause::Reading;
            }
            has_buried = true;
            let subscription = &mut self.subscriptions[id];
            subscription.condemned.remove(index, number, number);
            subscription.unload(index, number, &mut self.usage.memory);
        }
        Pause::Done
    }

    fn bury_one(&mut self, place: Place, message: &Arc<Message>, cause: &Cause) -> Result<(), Stop> {
        if self.burials.spent >= BATCH_SHARE_BYTES {
            return Err(Shortage::Busy.into());
        }
        let subscription = &self.subscriptions[place.subscription];
        let stream = &self.streams[subscription.stream];
        let source = stream.source_of(message).clone();
        if matches!(cause, Cause::Poison(_))
            && let Some(retry) = self.retry_of(message, &source)
        {
            return self.retry(place, message.size() as u64, retry);
        }
        let policy =
            if source == stream.key.destination { &stream.policy } else { self.policies.of(&source) };
        let strategy = &policy.dead_letters;
        // A client whose clock is ahead speaks only for its own subscription.
        let is_for_all = matches!(cause, Cause::Expired)
            && message.has_expired(self.now)
            && stream.subscriptions.len() > 1
            && !is_per_subscriber(strategy);
        let target =
            self.burials.graveyards.choose(strategy, message, &source, subscription.name.as_ref(), cause);
        let letter = target.map(|target| {
            let mut letter = strategy::letter(strategy, message, (&source, target), cause, self.now);
            let subscriber = subscription.name.clone().filter(|_| !is_for_all);
            Origin { destination: source.clone(), subscriber }.note_on(&mut letter);
            letter
        });

        let routed = letter.map(|letter| self.route_letter(letter)).transpose()?;
        let cost = routed.as_ref().map_or(0, Routed::cost);
        if cost > 0 {
            self.pipeline.admit_move(cost)?;
        }
        let bytes = message.size() as u64;
        let removal = if is_for_all { self.remove_for_all(place, bytes) } else { self.consume(place, bytes) };
        self.burials.spent += cost + removal.as_ref().map_or(0, Change::cost);
        let is_kept = routed.is_some();
        if let Some(routed) = routed {
            let mut commit = Commit::new();
            let publication = self.place(routed, &mut commit);
            commit.extend(removal);
            self.pipeline.commit(commit);
            self.publish_after(self.pipeline.filling(), publication);
        } else if let Some(removal) = removal {
            self.pipeline.commit_lazily(removal, self.now);
        }
        if matches!(cause, Cause::Expired) {
            self.advise_expired(&source, message);
        }
        if is_kept {
            self.advise_dead_letter(&source, message);
        }
        Ok(())
    }

    /// A letter whose destination cannot be made goes to the default queue.
    fn route_letter(&mut self, letter: Message) -> Result<Routed, Stop> {
        let mut letter = Arc::new(letter);
        let refusal = match self.route(&letter, None) {
            Err(Stop::Refused(refusal)) => refusal,
            outcome => return outcome,
        };
        let fallback = default_dead_letter_queue();
        if self.chores.may_complain(self.now) {
            tracing::warn!(
                "a dead letter goes to {fallback} instead of its own destination: {:?}",
                refusal.reason
            );
        }
        Arc::make_mut(&mut letter).destination = fallback;
        self.route(&letter, None)
    }
}
