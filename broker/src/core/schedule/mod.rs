//! Scheduled messages.
//!
//! A send that asks for a later time is stored in a stream that no client can name, and so is a request to
//! the management topic. Both are thereby confirmed, and part of their transaction, like any other send.
//! The scheduler follows that stream, and files each job under its due time in keyed records. It works in
//! rounds: it reads a page, acts on it, and waits until the store has what it changed.
//!
//! Invariant: a round reads only what is durable, and a firing shares a commit with the end or advance of its
//! job. So nothing fires twice or is lost, and no more than one page of jobs is in memory.

pub(crate) mod adoption;
mod fire;
mod follow;
mod inquiry;
mod intake;
mod job;
mod manage;
mod query;
mod records;
mod redelivery;
mod timing;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::tz::TimeZone;

pub(crate) use job::is_job_queue;
pub(super) use manage::is_management;
pub(super) use query::{Findings, Query};

use super::Core;
use super::errand::Task;
use super::state::Stream;
use crate::message::{EndpointId, MessageId, Millis};
use crate::store::{StreamId, SubscriptionId};
use fire::{Firing, Firings};
use follow::{Follower, Following};
use manage::{Browse, Listing, Removing};
use query::{Found, Search};

/// How long whatever found no room waits before it tries again.
const RETRY_MILLIS: Millis = 100;

#[derive(Default)]
pub(super) struct Schedule {
    /// The stream of jobs, once there has been one.
    stream: Option<StreamId>,
    /// That of cron entries, if not UTC.
    pub(super) zone: Option<TimeZone>,
    round: Round,
    /// The next round waits for this batch.
    batch: u64,
    /// Counts through the kinds of round, so that none starves.
    turn: usize,
    follower: Follower,
    firings: Firings,
    browses: VecDeque<Browse>,
    inquiries: VecDeque<inquiry::Inquiry>,
    /// Of the last message that the scheduler named itself.
    last_id: Option<MessageId>,
    /// When the last round found the store nearly full.
    nearly_full: Option<Millis>,
    has_warned: bool,
}

#[derive(Default)]
enum Round {
    #[default]
    Idle,
    Reading(Purpose),
    Following(Following),
    Firing(Firing),
    Listing(Listing),
    Removing(Removing),
}

enum Purpose {
    Follow,
    Fire(fire::Scope),
    List(Browse),
    Remove,
    Measure,
    Answer(super::manage::Asker),
}

/// When something that found no room at `since` is next tried, which is now if the clock has been set back.
fn retry_time(since: Millis, now: Millis) -> Millis {
    if now < since { now } else { since + RETRY_MILLIS }
}

impl Schedule {
    /// Whether this is the stream of jobs, which no name leads to and no policy applies to.
    pub(super) fn adopts(&mut self, id: StreamId, stream: &mut Stream) -> bool {
        let adopts = job::is_job_queue(&stream.key.destination);
        if adopts {
            (self.stream, stream.policy) = (Some(id), Arc::default());
        }
        adopts
    }

    /// An id that no client has seen, since clients drop a message whose id they know.
    fn fresh_id(&mut self, now: Millis) -> MessageId {
        let id = self.last_id.get_or_insert_with(|| {
            let connection = format!("ID:cairnmq-scheduler-{now}").into();
            MessageId { producer: Arc::new(EndpointId { connection, session: 1, value: 1 }), sequence: 0 }
        });
        id.sequence += 1;
        id.clone()
    }
}

impl Core {
    fn job_subscription(&self) -> Option<SubscriptionId> {
        self.streams[self.schedule.stream?].subscriptions.first().copied()
    }

    /// The number of the newest job or request that is durable.
    fn last_job(&self) -> u64 {
        self.schedule.stream.and_then(|id| self.streams[id].lanes.first()).map_or(0, |lane| lane.last)
    }

    fn is_scheduling(&self) -> bool {
        self.schedule.stream.is_some() && self.config.scheduler.enabled && !self.stopping
    }

    fn is_between_rounds(&self) -> bool {
        matches!(self.schedule.round, Round::Idle) && self.pipeline.is_durable(self.schedule.batch)
    }

    /// When the scheduler next has work that neither the reader nor the writer will bring.
    pub(super) fn next_scheduled(&self) -> Option<Millis> {
        if !self.is_scheduling() || !self.is_between_rounds() {
            return None;
        }
        let Schedule { follower, firings, browses, .. } = &self.schedule;
        let browse = browses.iter().map(|browse| browse.due(self.now)).min();
        let measure = self.schedule.nearly_full.map(|since| retry_time(since, self.now));
        [measure, follower.due(self.now), firings.due(self.now), browse].into_iter().flatten().min()
    }

    pub(super) fn run_schedule(&mut self) {
        if !self.is_scheduling() {
            return;
        }
        self.note_new_jobs();
        let changes = self.pipeline.changes_so_far();
        self.schedule.round = match std::mem::take(&mut self.schedule.round) {
            Round::Following(following) => self.follow(following).map_or(Round::Idle, Round::Following),
            Round::Firing(firing) => self.fire_page(firing).map_or(Round::Idle, Round::Firing),
            Round::Listing(listing) => self.list_page(listing).map_or(Round::Idle, Round::Listing),
            Round::Removing(removing) => self.remove_page(removing).map_or(Round::Idle, Round::Removing),
            waiting => waiting,
        };
        if self.pipeline.changes_so_far() != changes {
            self.schedule.batch = self.pipeline.filling();
        }
        if self.is_between_rounds() {
            self.begin_round();
        }
    }

    fn begin_round(&mut self) {
        type Plan = fn(&mut Core) -> Option<(Purpose, Search)>;
        const PLANS: [Plan; 5] = [
            Core::plan_measuring,
            Core::plan_following,
            Core::plan_listing,
            Core::plan_firing,
            Core::plan_inquiry,
        ];
        let Some(subscription) = self.job_subscription() else { return };
        for _ in PLANS {
            self.schedule.turn = (self.schedule.turn + 1) % PLANS.len();
            if let Some((purpose, search)) = PLANS[self.schedule.turn](self) {
                self.schedule.round = Round::Reading(purpose);
                return self.errands.push_back(Task::Jobs(Query { subscription, search }));
            }
        }
    }

    pub(super) fn found_jobs(&mut self, Findings { found, is_nearly_full }: Findings) {
        self.schedule.nearly_full = is_nearly_full.then_some(self.now);
        let Round::Reading(purpose) = std::mem::take(&mut self.schedule.round) else { return };
        self.schedule.round = match (purpose, found) {
            (Purpose::Answer(asker), found) => {
                self.answer_inquiry(asker, found);
                Round::Idle
            }
            (_, Found::Arrivals(arrivals, through)) => Round::Following(Following::new(arrivals, through)),
            (Purpose::Fire(scope), Found::Jobs(page)) => {
                Round::Firing(self.schedule.firings.begin(scope, page))
            }
            (Purpose::List(browse), Found::Jobs(page)) => Round::Listing(Listing { browse, page }),
            (Purpose::Remove, Found::Jobs(page)) => Round::Removing(Removing(page)),
            (Purpose::Follow | Purpose::Measure, _) | (_, Found::Nothing | Found::Job(..)) => Round::Idle,
        };
    }
}
