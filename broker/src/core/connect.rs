//! The beginning and end of connections.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::state::{Connection, LinkId};
use super::{Core, limits, next};
use crate::link::{Command, ConnectionSpec, Event, Refusal, RefusalKind, Request, Seen};
use crate::message::Text;

/// The connections by their names.
#[derive(Default)]
pub(super) struct Clients {
    by_id: HashMap<Text, LinkId>,
    by_client_id: HashMap<Text, LinkId>,
}

impl Clients {
    /// The connections that have the same id or client ID.
    pub(super) fn rivals(&self, spec: &ConnectionSpec) -> impl Iterator<Item = LinkId> {
        let by_client_id = spec.client_id.as_ref().and_then(|it| self.by_client_id.get(it));
        self.by_id.get(&spec.id).into_iter().chain(by_client_id).copied()
    }

    pub(super) fn holder_of(&self, client_id: &Text) -> Option<LinkId> {
        self.by_client_id.get(client_id).copied()
    }
}

impl Core {
    pub(crate) fn open_link(&mut self) -> LinkId {
        let link = LinkId(next(&mut self.ids.link));
        self.connections.insert(link, Connection::default());
        if self.stopping {
            self.close(link, Refusal::new(RefusalKind::Stopping, "the broker is stopping"));
        }
        link
    }

    /// The link is gone. What it had submitted still runs, unless that has to wait for something full.
    pub(crate) fn close_link(&mut self, link: LinkId) {
        let connection = &mut self.connections[link];
        connection.abandoned = true;
        connection.outbox.clear();
        // Its consumers will never read their outbox.
        connection.outbox_bytes = limits::OUTBOX_BYTES;
        self.submit(link, [Request { token: None, command: Command::Disconnect(Seen::All) }].into_iter());
        if self.connections[link].held.is_empty() {
            self.connections.remove(&link);
        } else {
            self.room_changed = true;
        }
    }

    pub(crate) fn is_closed(&self, link: LinkId) -> bool {
        self.connections[link].closed
    }

    pub(crate) fn has_events(&self, link: LinkId) -> bool {
        !self.connections[link].outbox.is_empty()
    }

    /// Moves a link's events to `events`, and returns whether that leaves something to settle.
    pub(crate) fn take_events(&mut self, link: LinkId, events: &mut Vec<Event>) -> bool {
        let connection = &mut self.connections[link];
        if events.is_empty() {
            mem::swap(events, &mut connection.outbox);
        } else {
            events.append(&mut connection.outbox);
        }
        (connection.outbox_bytes, connection.unread_bytes) = (0, 0);
        let mut starved = mem::take(&mut connection.starved);
        self.resume_if_drained(link);
        // The first may fill the outbox alone, so another is first next time.
        starved.sort_by_key(|id| self.consumers.get(id).map(|consumer| consumer.last_tag));
        for id in starved {
            if let Some(consumer) = self.consumers.get_mut(&id) {
                consumer.starved = false;
                self.wake_consumer(id);
            }
        }
        self.resume_merge(link);
        !self.dirty.is_empty() || !self.merges.is_empty()
    }

    /// Closes every connection. The writer then gets what is left without delay.
    pub(crate) fn stop(&mut self, reason: &str) {
        self.stopping = true;
        let mut links: Vec<_> = self.connections.keys().copied().collect();
        links.sort_unstable();
        for link in links {
            self.close(link, Refusal::new(RefusalKind::Stopping, reason));
        }
    }

    pub(super) fn connect(&mut self, link: LinkId, spec: &ConnectionSpec) -> Result<(), Refusal> {
        if let Some(known) = &self.connections[link].spec {
            if known.id == spec.id {
                return Ok(());
            }
            return Err(Refusal::new(RefusalKind::IllegalState, "one socket carries only one connection"));
        }
        let replaced = self.clients.by_id.get(&spec.id).copied();
        let mut rival = None;
        if let Some(client_id) = &spec.client_id {
            limits::check_name(client_id, "a client ID", RefusalKind::InvalidClientId)?;
            rival = self.clients.by_client_id.get(client_id).copied().filter(|it| Some(*it) != replaced);
            if let Some(rival) = rival.map(|it| &self.connections[it])
                && let Some(holder) = rival.spec.as_ref().filter(|_| !spec.steals_link && !rival.abandoned)
            {
                let reason =
                    format!("the client ID {client_id:?} is already connected from {}", holder.address);
                return Err(Refusal::new(RefusalKind::InvalidClientId, reason));
            }
        }
        for old in [replaced, rival].into_iter().flatten() {
            let reason = format!("the same client has connected again from {}", spec.address);
            self.close(old, Refusal::new(RefusalKind::Replaced, reason));
        }
        self.clients.by_id.insert(spec.id.clone(), link);
        self.clients.by_client_id.extend(spec.client_id.clone().map(|client_id| (client_id, link)));
        let spec = Arc::new(spec.clone());
        self.rolls.add_connection(link, self.now);
        self.advise_connected(&spec);
        self.connections[link].spec = Some(spec);
        Ok(())
    }

    pub(super) fn disconnect(&mut self, link: LinkId, seen: Seen) {
        self.leave_branches(link);
        let connection = &mut self.connections[link];
        let Some(spec) = connection.spec.take() else { return };
        let transactions = mem::take(&mut connection.transactions);
        connection.cleared = None;
        let consumers: Vec<_> = connection.consumers.keys().copied().collect();
        for transaction in transactions.into_values() {
            self.undo(transaction);
        }
        for key in consumers {
            self.remove_consumer(link, key, seen);
        }
        for producer in mem::take(&mut self.connections[link].producers).into_keys() {
            self.advise_producer_removed(&producer);
            // After a goodbye nothing is sent again.
            if !self.connections[link].abandoned && !self.connections[link].closed {
                self.resends.finish(&producer);
            }
        }
        for temporary in mem::take(&mut self.connections[link].temporaries) {
            self.destroy(&temporary);
        }
        self.rolls.remove_connection(link);
        self.advise_disconnected(&spec);
        self.clients.by_id.remove(&spec.id);
        if let Some(client_id) = &spec.client_id {
            self.clients.by_client_id.remove(client_id);
        }
    }

    /// Ends a connection against its will. Its held requests are dropped: none was confirmed.
    pub(super) fn close(&mut self, link: LinkId, why: Refusal) {
        self.connections[link].closed = true;
        self.disconnect(link, Seen::All);
        let connection = &mut self.connections[link];
        connection.held.clear();
        // Their messages have just been given back, and must not arrive twice.
        connection.outbox.retain(|event| !matches!(event, Event::Deliver(_)));
        self.room_changed = true;
        self.emit(link, Event::Closed(why));
        // A link that has left earlier events waiting is not woken by this one.
        self.woken.push(link);
    }
}
