//! Consumers whose prefetch is 0, and which ask for each message.

use super::Core;
use super::state::{ConsumerId, LinkId};
use crate::link::{ConsumerKey, Event, Wait};
use crate::message::Millis;
use crate::store::SubscriptionId;

impl Core {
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
