//! Runs a connection's requests in order, and holds those for which there is no room.
//!
//! Invariant: a request passes a held one only if that waits for something full, and the two have nothing
//! to do with each other. So a full queue slows its own producers, and consumers can always make room.

use std::mem;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::manage::Asker;
use super::pipeline::{Effect, Shortage};
use super::state::{Hindrance, LinkId};
use super::{Core, limits};
use crate::config::{WhenFull, millis};
use crate::link::{Command, Event, Flow, Refusal, RefusalKind, Reply, Request, TransactionId, XaStep};
use crate::message::Millis;

/// Why a request did not run. It has changed nothing that running it again would repeat.
pub(super) enum Stop {
    Refused(Refusal),
    Short(Shortage),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Shortage> for Stop {
    fn from(shortage: Shortage) -> Self {
        Self::Short(shortage)
    }
}

impl Core {
    pub(crate) fn submit(&mut self, link: LinkId, requests: impl Iterator<Item = Request>) -> Flow {
        let was_waiting = !self.connections[link].held.is_empty();
        for mut request in requests {
            if let Command::Send { message, .. } = &mut request.command {
                let message = Arc::make_mut(message);
                message.arrival = self.now;
                self.vouch(link, message);
            }
            self.accept(link, self.now, request);
        }
        let connection = &mut self.connections[link];
        if !was_waiting && !connection.held.is_empty() {
            self.waiting.push_back(link);
        }
        connection.paused |= connection.burden() >= limits::INBOX_BYTES;
        if connection.paused { Flow::Paused } else { Flow::Open }
    }

    fn accept(&mut self, link: LinkId, since: Millis, request: Request) {
        let connection = &self.connections[link];
        if !connection.held.is_empty() {
            if connection.stalled || matches!(request.command, Command::Disconnect(_)) {
                return self.hold(link, since, request, true);
            }
            let is_hindered =
                hindrances(&request.command).iter().any(|it| connection.hindrances.contains(it));
            if is_hindered || matches!(request.command, Command::Flush) {
                return self.hold(link, since, request, false);
            }
        }
        if let (Some(token), Command::ReadRecords { from, until }) = (request.token, &request.command)
            && connection.spec.is_some()
        {
            return self.read_records(link, token, from, until);
        }
        let changes = self.pipeline.changes_so_far();
        let outcome = match (self.execute(link, &request.command), &request.command) {
            (Ok(_), Command::Manage(action)) => self.manage(Asker { link, token: request.token }, action),
            (outcome, _) => outcome.map(Some),
        };
        if outcome.is_ok() {
            self.note_owner(link, &request.command);
        }
        if self.pipeline.changes_so_far() != changes {
            self.connections[link].last_batch = self.pipeline.filling();
        }
        if let Err(Stop::Short(Shortage::Full(reason))) = &outcome
            && self.chores.may_complain(self.now)
        {
            tracing::warn!("a producer has no room: {}", reason.escape_debug());
        }
        if let Err(Stop::Short(Shortage::Full(reason))) = &outcome
            && let Command::Send { message, .. } = &request.command
        {
            self.advise_full(message, reason);
        }
        let outcome = match outcome {
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => {
                self.connections[link].inbox_bytes += request.token.map_or(0, |_| limits::REQUEST_BYTES);
                return;
            }
            Err(Stop::Refused(refusal)) => Err(refusal),
            Err(Stop::Short(Shortage::Busy)) => return self.hold(link, since, request, true),
            Err(Stop::Short(Shortage::Full(reason))) if self.gives_up(link, since, &request.command) => {
                Err(self.give_up(link, &request.command, reason))
            }
            Err(Stop::Short(_)) => return self.hold(link, since, request, false),
        };
        match (request.token, outcome) {
            (Some(token), outcome) => self.answer(link, token, outcome),
            (None, Err(refusal)) => self.emit(link, Event::Failed(refusal)),
            (None, Ok(_)) => {}
        }
    }

    fn execute(&mut self, link: LinkId, command: &Command) -> Result<Reply, Stop> {
        let connection = &self.connections[link];
        let is_out_of_turn = match command {
            Command::Disconnect(_) | Command::Flush => false,
            Command::Connect(_) => connection.closed,
            _ => connection.spec.is_none(),
        };
        if is_out_of_turn {
            let state = if connection.closed { "has been closed" } else { "has not introduced itself" };
            return Err(Refusal::new(RefusalKind::IllegalState, format!("the connection {state}")).into());
        }
        if self.config.access.rights.is_some() {
            self.authorize(link, command)?;
        }
        match command {
            Command::Connect(spec) => self.connect(link, spec)?,
            Command::Disconnect(seen) => self.disconnect(link, *seen),
            // A read that nobody waits for.
            Command::Flush | Command::ReadRecords { .. } => {}
            // It is only checked here, since its answer may come later.
            Command::Manage(_) => {}
            Command::Record { key, value, transaction } => {
                self.set_record(link, key, value.as_ref(), transaction.as_ref())?
            }
            Command::AddProducer { id, destination } => self.add_producer(link, id, destination.as_ref())?,
            Command::RemoveProducer(id) => self.remove_producer(link, id),
            Command::Send { message, transaction: None } => self.send(link, message)?,
            Command::Send { message, transaction: Some(id) } => {
                self.send_in_transaction(link, id, message)?
            }
            Command::AddConsumer(key, spec) => self.add_consumer(link, *key, spec)?,
            Command::RemoveConsumer(key, seen) => self.remove_consumer(link, *key, *seen),
            Command::SetPrefetch(key, prefetch) => self.set_prefetch(link, *key, *prefetch),
            Command::Pull(key, wait) => self.pull(link, *key, *wait),
            Command::Allow(bytes) => self.allow(link, *bytes),
            Command::Ack(ack) => self.ack(link, ack)?,
            Command::ListSubscriptions => return Ok(Reply::Subscriptions(self.subscription_names(link))),
            Command::FindSubscription(name) => return Ok(self.find_subscription(name)),
            Command::Unsubscribe(name) => self.unsubscribe(name)?,
            Command::Begin(id) => self.begin(link, id)?,
            Command::Commit(id) => self.commit(link, id)?,
            Command::Rollback(id) => self.rollback(link, id)?,
            Command::Xa(step, xid) => return self.xa(link, *step, xid),
            Command::Recover => return self.recover(link),
            Command::AddDestination(destination) => self.add_destination(link, destination)?,
            Command::RemoveDestination(destination) => self.remove_destination(link, destination)?,
        }
        Ok(Reply::Ok)
    }

    /// Whether a request that has found no room is to be refused rather than held.
    fn gives_up(&self, link: LinkId, since: Millis, command: &Command) -> bool {
        let connection = &self.connections[link];
        if self.commits_prepared(command) {
            return connection.abandoned;
        }
        let destination = match command {
            Command::Send { message, .. } => Some(&message.destination),
            Command::Commit(id) => self.first_destination(link, id),
            Command::Xa(_, xid) => self.first_destination(link, &TransactionId::Xa(xid.clone())),
            _ => None,
        };
        let when_full = destination.and_then(|it| self.policies.of(it).when_full);
        match when_full.unwrap_or(self.config.when_full) {
            WhenFull::RefuseAfter(patience) if self.now.saturating_sub(since) >= millis(patience) => true,
            _ => connection.abandoned,
        }
    }

    fn give_up(&mut self, link: LinkId, command: &Command, reason: String) -> Refusal {
        if self.connections[link].abandoned {
            tracing::warn!("dropped an unconfirmed request of a connection that is gone: {reason}");
        }
        match command {
            Command::Send { transaction: Some(id), .. } => self.doom(link, id, &reason),
            Command::Commit(id) => self.abort(link, id),
            Command::Xa(XaStep::Prepare, xid) => self.abort(link, &TransactionId::Xa(xid.clone())),
            _ => {}
        }
        Refusal::new(RefusalKind::NoSpace, reason)
    }

    fn hold(&mut self, link: LinkId, since: Millis, request: Request, stall: bool) {
        let connection = &mut self.connections[link];
        connection.stalled |= stall;
        if !connection.stalled {
            // A producer that waits for its answer sends nothing more, so the socket is still read, and
            // with it the acknowledgements that may make room.
            if let (Some(_), Command::Send { message, .. }) = (request.token, &request.command)
                && !connection.hindrances.contains(&Hindrance::Producer(message.id.producer.clone()))
                && connection.excused_bytes < limits::WAITING_SENDS_BYTES
            {
                connection.excused_bytes += message.size();
            }
            connection.hindrances.extend(hindrances(&request.command));
        }
        connection.inbox_bytes += size(&request);
        connection.held.push_back((since, request));
    }

    /// Gives each connection that has held requests a turn.
    pub(super) fn retry_held(&mut self) {
        for link in mem::take(&mut self.waiting) {
            let Some(connection) = self.connections.get_mut(&link) else { continue };
            let mut held = mem::take(&mut connection.held);
            connection.hindrances.clear();
            (connection.stalled, connection.excused_bytes) = (false, 0);
            while !self.connections[link].stalled
                && let Some((since, request)) = held.pop_front()
            {
                self.connections[link].inbox_bytes -= size(&request);
                self.accept(link, since, request);
            }
            let connection = &mut self.connections[link];
            while let Some(request) = connection.held.pop_back() {
                held.push_front(request);
            }
            if !held.is_empty() {
                connection.held = held;
                self.waiting.push_back(link);
            } else if connection.abandoned {
                self.connections.remove(&link);
                continue;
            }
            self.resume_if_drained(link);
        }
        // Whoever was served first goes last next time.
        self.waiting.rotate_left(self.waiting.len().min(1));
    }

    /// Answers once everything that the connection has changed is durable.
    fn answer(&mut self, link: LinkId, token: u64, outcome: Result<Reply, Refusal>) {
        let connection = &mut self.connections[link];
        if self.pipeline.is_durable(connection.last_batch) {
            return self.emit(link, Event::Done(token, outcome));
        }
        connection.inbox_bytes += limits::REQUEST_BYTES;
        self.pipeline.after(connection.last_batch, Effect::Answer(link, token, outcome));
    }

    pub(super) fn answer_now(&mut self, link: LinkId, token: u64, outcome: Result<Reply, Refusal>) {
        let Some(connection) = self.connections.get_mut(&link) else { return };
        connection.inbox_bytes -= limits::REQUEST_BYTES;
        self.emit(link, Event::Done(token, outcome));
        self.resume_if_drained(link);
    }

    pub(super) fn resume_if_drained(&mut self, link: LinkId) {
        let connection = &mut self.connections[link];
        if connection.paused && connection.burden() < limits::INBOX_BYTES / 2 {
            connection.paused = false;
            self.emit(link, Event::Resume);
        }
    }
}

fn size(request: &Request) -> usize {
    match &request.command {
        Command::Send { message, .. } => message.size(),
        Command::Record { key, value, .. } => {
            limits::REQUEST_BYTES + key.len() + value.as_ref().map_or(0, |it| it.len())
        }
        Command::AddConsumer(_, spec) => {
            let texts = [&spec.selector, &spec.subscription_name].into_iter().flatten();
            limits::REQUEST_BYTES + spec.destination.name().len() + texts.map(|it| it.len()).sum::<usize>()
        }
        _ => limits::REQUEST_BYTES,
    }
}

fn hindrances(command: &Command) -> SmallVec<[Hindrance; 3]> {
    match command {
        Command::Send { message, transaction } => {
            let mut all = smallvec![
                Hindrance::Producer(message.id.producer.clone()),
                Hindrance::Destination(message.destination.clone()),
            ];
            Extend::extend(&mut all, transaction.clone().map(Hindrance::Transaction));
            all
        }
        Command::Record { key, transaction, .. } => {
            let transaction = transaction.clone().map(Hindrance::Transaction);
            transaction.into_iter().chain([Hindrance::Record(key.clone())]).collect()
        }
        Command::RemoveProducer(id) => smallvec![Hindrance::Producer(id.clone())],
        Command::RemoveDestination(destination) => smallvec![Hindrance::Destination(destination.clone())],
        Command::Begin(id) | Command::Commit(id) | Command::Rollback(id) => {
            smallvec![Hindrance::Transaction(id.clone())]
        }
        Command::Xa(_, xid) => smallvec![Hindrance::Transaction(TransactionId::Xa(xid.clone()))],
        _ => SmallVec::new(),
    }
}
