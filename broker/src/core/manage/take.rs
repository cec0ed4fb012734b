//! Deletes, moves and retries messages. One commit adds a message at its new place and takes it from the old.

use std::sync::Arc;

use super::Step;
use super::walk::{Ahead, Found, Standing, Walk};
use crate::config::Principal;
use crate::core::admission::Stop;
use crate::core::dead_letter::Origin;
use crate::core::pipeline::Shortage;
use crate::core::route::Routed;
use crate::core::state::{LinkId, Place};
use crate::core::{Core, limits};
use crate::link::{Fate, Refusal, RefusalKind, Reply, Tally};
use crate::message::{Destination, Message, Millis};
use crate::store::{Change, Commit, SubscriptionId};

/// How long a move waits for room, which cleanup may make out of what it has moved so far.
const PATIENCE_MILLIS: Millis = 10_000;
/// A retry acknowledges its message for each other subscription of the stream, of which there may be this many.
const SIBLINGS: usize = 10_000;

pub(super) struct Taking {
    queue: Destination,
    user: Option<Arc<Principal>>,
    fate: Fate,
    tally: Tally,
    /// The last batch with one of its changes.
    pub(super) batch: u64,
    full_since: Option<Millis>,
}

/// A message on its way, and the one subscription that is to get it, if not all of its stream's.
struct Departure {
    routed: Routed,
    only_for: Option<SubscriptionId>,
}

impl Core {
    pub(super) fn plan_taking(
        &self,
        link: LinkId,
        queue: &Destination,
        fate: &Fate,
    ) -> Result<Taking, Refusal> {
        if let Fate::Move(target) = fate {
            self.check_single(target)?;
            if target == queue || !target.is_queue() || target.is_temporary() {
                let reason =
                    format!("messages of {queue} can move only to another queue that is not temporary");
                return Err(Refusal::new(RefusalKind::InvalidDestination, reason));
            }
        }
        Ok(Taking {
            queue: queue.clone(),
            user: self.actor(link),
            fate: fate.clone(),
            tally: Tally::default(),
            batch: 0,
            full_since: None,
        })
    }

    pub(super) fn take(&mut self, walk: &mut Walk, taking: &mut Taking) -> Step {
        let changes = self.pipeline.changes_so_far();
        let step = self.take_page(walk, taking);
        if self.pipeline.changes_so_far() != changes {
            taking.batch = self.pipeline.filling();
        }
        let count = taking.tally.taken;
        let verb = match taking.fate {
            Fate::Discard => "deleted",
            Fate::Move(_) => "moved",
            Fate::Retry => "retried",
        };
        if count > 0 && matches!(step, Ok(Step::Done(_)) | Err(_)) {
            tracing::info!("an operator has {verb} {count} messages of {:?}", taking.queue.to_string());
        }
        step.unwrap_or_else(|Refusal { kind, reason }| {
            Step::Done(Err(Refusal::new(
                kind,
                format!("stopped after {count} messages were {verb}: {reason}"),
            )))
        })
    }

    fn take_page(&mut self, walk: &mut Walk, taking: &mut Taking) -> Result<Step, Refusal> {
        self.check_walk(walk)?;
        // A backlog that counts as memory is small, and only its messages know their sizes.
        let needs_sizes = self.streams[self.subscriptions[walk.subscription].stream].counts_backlog();
        if taking.fate == Fate::Discard && walk.selector.is_none() && walk.only.is_none() && !needs_sizes {
            let is_done = self.purge(walk, &mut taking.tally);
            return Ok(if is_done { Step::Done(Ok(Reply::Taken(taking.tally))) } else { Step::Yield });
        }
        loop {
            let found = match self.ahead(walk, limits::PAGE_MESSAGES) {
                Ahead::Message(found) => found,
                Ahead::Read(read) => return Ok(Step::Read(read)),
                Ahead::Copied => return Ok(Step::Yield),
                Ahead::End => return Ok(Step::Done(Ok(Reply::Taken(taking.tally)))),
            };
            match found.standing {
                Standing::Other => {}
                Standing::Held => taking.tally.held += 1,
                Standing::Available => match self.take_one(&found, taking) {
                    Ok(true) => (taking.tally.taken, taking.full_since) = (taking.tally.taken + 1, None),
                    Ok(false) => taking.tally.skipped += 1,
                    Err(Stop::Refused(refusal)) => return Err(refusal),
                    Err(Stop::Short(Shortage::Full(reason)))
                        if self.now.abs_diff(*taking.full_since.get_or_insert(self.now))
                            >= PATIENCE_MILLIS =>
                    {
                        return Err(Refusal::new(RefusalKind::NoSpace, reason));
                    }
                    Err(Stop::Short(_)) => return Ok(Step::WaitForRoom),
                },
            }
            walk.pass(found.place);
        }
    }

    /// Returns whether the message had anywhere to go.
    fn take_one(&mut self, found: &Found, taking: &mut Taking) -> Result<bool, Stop> {
        let (place, message) = (found.place, &found.entry.message);
        let departure = match &taking.fate {
            Fate::Discard => {
                if let Some(ack) = self.withdraw(place, message) {
                    self.pipeline.commit_lazily(ack, self.now);
                }
                return Ok(true);
            }
            Fate::Move(target) => {
                let mut moved = Message::clone(message);
                moved.original_destination.get_or_insert_with(|| taking.queue.clone());
                (moved.destination, moved.redeliveries) = (target.clone(), 0);
                Some(Departure { routed: self.route(&Arc::new(moved), None)?, only_for: None })
            }
            Fate::Retry => self.route_home(message, taking)?,
        };
        // A composite queue whose filters all refuse it would drop it.
        let arrives = |it: &Departure| it.routed.all().any(|it| it.stored.len() + it.unstored.len() > 0);
        let Some(Departure { routed, only_for }) = departure.filter(arrives) else { return Ok(false) };

        for copy in routed.all() {
            let counting = copy.stored.iter().copied().filter(|&id| self.streams[id].counts_backlog());
            for id in counting.chain(copy.unstored.iter().copied()).collect::<Vec<_>>() {
                self.admit_to_memory(id, message.size() as u64)?;
            }
        }
        let sharing =
            only_for.map_or(0, |id| self.streams[self.subscriptions[id].stream].subscriptions.len());
        if routed.cost() > 0 {
            self.pipeline.admit_move(routed.cost() + (sharing as u64 + 1) * Change::SMALL_COST)?;
        }
        let (priority, mut commit) = (message.priority, Commit::new());
        let publication = self.place(routed, &mut commit);
        if let Some(id) = only_for {
            self.keep_newest_for(id, priority, &mut commit);
        }
        commit.extend(self.withdraw(place, message));
        if !commit.is_empty() {
            self.pipeline.commit(commit);
            taking.batch = self.pipeline.filling();
        }
        // A non-persistent message does not pass the stored ones before it.
        self.publish_after(taking.batch, publication);
        Ok(true)
    }

    /// Takes an available message as a consumer would, and consumes it.
    fn withdraw(&mut self, place: Place, message: &Message) -> Option<Change> {
        let Place { subscription: id, lane: index, number } = place;
        let subscription = &mut self.subscriptions[id];
        subscription.taken(index).insert(number);
        subscription.unload(index, number, &mut self.usage.memory);
        subscription.redeliveries.remove(&(index, number));
        let lane = &mut self.streams[subscription.stream].lanes[index];
        if lane.stored {
            lane.release(number, &mut self.usage);
        }
        self.mark_dirty(id);
        self.consume(place, message.size() as u64)
    }

    /// Finds the one queue or subscription in which a dead letter failed. Whatever that queue forwards to, and
    /// the topic's other subscribers, have had the message already.
    fn route_home(&mut self, letter: &Message, taking: &Taking) -> Result<Option<Departure>, Stop> {
        let origin = Origin::of(letter, self.burials.is_graveyard(&taking.queue));
        let Some(origin) = origin.filter(|it| it.destination != taking.queue) else { return Ok(None) };
        let home = &origin.destination;
        // A producer can write any origin into a message.
        let subscription = if self.authorize_arrival(taking.user.as_deref(), home).is_err() {
            None
        } else if !home.is_queue() {
            let named = origin.subscriber.as_ref().and_then(|name| self.names.durables.get(name)).copied();
            named.filter(|&id| {
                let stream = &self.streams[self.subscriptions[id].stream];
                stream.subscriptions.len() <= SIBLINGS
                    && letter.persistent
                    && stream.key.destination.members().any(|it| it.matches(home))
            })
        } else if self.is_known(home) || home.is_temporary() || self.check_single(home).is_err() {
            self.find_queue(home)
        } else {
            Some(self.queue(home)?)
        };
        Ok(subscription.map(|id| {
            let (mut routed, stream) =
                (Routed::new(Arc::new(origin.revive(letter))), self.subscriptions[id].stream);
            self.add_stream(&mut routed, stream);
            Departure { routed, only_for: (!home.is_queue()).then_some(id) }
        }))
    }

    /// Acknowledges the message that was just placed in a subscription's stream for all others that share it.
    fn keep_newest_for(&mut self, id: SubscriptionId, priority: u8, commit: &mut Commit) {
        let stream = &mut self.streams[self.subscriptions[id].stream];
        let lane = stream.priority_for(priority);
        let index = stream.lane(lane, true);
        let number = stream.lanes[index].assigned;
        for &subscription in stream.subscriptions.iter().filter(|&&other| other != id) {
            self.subscriptions[subscription].taken(index).insert(number);
            commit.push(Change::Ack { subscription, lane, first: number, last: number });
        }
    }
}
