//! One connection's handle on the broker.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::shared::Shared;
use crate::core::LinkId;
use crate::link::{Event, Flow, Request};

/// A connection to a [`Broker`](crate::Broker). Dropping it disconnects.
///
/// No call waits for a disk, so any executor can drive it.
pub struct Link {
    shared: Arc<Shared>,
    id: LinkId,
}

impl Link {
    pub(super) fn open(shared: Arc<Shared>) -> Self {
        let id = shared.change(|state| state.core.open_link());
        Self { shared, id }
    }

    /// Hands over all of `requests`. The more there are at once, the less each costs.
    pub fn submit(&mut self, requests: &mut Vec<Request>) -> Flow {
        self.shared.change(|state| state.core.submit(self.id, requests.drain(..)))
    }

    /// Appends the events that are waiting: about 256 KiB of messages at most, plus one of any size.
    ///
    /// Consumers get more only as their events are taken, so call this when there is room for them.
    pub fn poll_events(&mut self, context: &mut Context<'_>, events: &mut Vec<Event>) -> Poll<()> {
        let mut state = self.shared.lock();
        if !state.core.has_events(self.id) {
            state.wakers.insert(self.id, context.waker().clone());
            return Poll::Pending;
        }
        if state.core.take_events(self.id, events) {
            drop(state);
            self.shared.change(|_| {});
        }
        Poll::Ready(())
    }

    /// Is ready once the broker has closed the connection, for a caller that has no room for events. Those that
    /// then wait hold no message, and include [`Event::Closed`].
    pub fn poll_closed(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.shared.lock();
        if state.core.is_closed(self.id) {
            return Poll::Ready(());
        }
        state.wakers.insert(self.id, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.change(|state| {
            state.wakers.remove(&self.id);
            state.core.close_link(self.id);
        });
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Link").field(&self.id).finish()
    }
}
