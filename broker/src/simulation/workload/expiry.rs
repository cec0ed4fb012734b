//! Messages that expire. The broker may move each to the dead-letter queue at any time, in one act.

use std::sync::Arc;

use super::sending;
use crate::simulation::client::Turn;
use crate::simulation::model::{CLIENTS, Inbox, Model, Serial, Stage, Target};
use crate::simulation::process::pick;

pub(super) fn send(turn: &mut Turn<'_>) {
    sending::send_with(turn, |turn, serial| {
        let sent = &mut turn.model.sent[serial];
        // The model has room for one dead letter of each message, and for no expiry of a subscriber's own.
        if matches!((sent.target, sent.message.persistent), (Target::Queue(_), _) | (Target::Topic(_), true))
        {
            Arc::make_mut(&mut sent.message).expiration =
                turn.core.now() - 2 + pick(turn.rng, &[0, 5, 50, 400]);
            turn.model.allow_expiry(serial);
        }
    });
}

impl Model {
    /// Adds the act by which a message that is or will be in its inboxes expires, if it can.
    pub(in crate::simulation) fn allow_expiry(&mut self, serial: Serial) {
        let (sent, letter) = (&self.sent[serial], (Inbox::DeadLetters, serial));
        if sent.message.expiration == 0
            || self.put_by.contains_key(&letter)
            || self.at_start.contains(&letter)
        {
            return;
        }
        let (target, is_persistent) = (sent.target, sent.message.persistent);
        let act = self.begin(Stage::Repeated);
        match target {
            Target::Queue(queue) => self.take(act, (Inbox::Queue(queue), serial)),
            Target::Topic(topic) => {
                (0..CLIENTS)
                    .for_each(|client| self.take(act, (Inbox::Subscription { client, topic }, serial)));
                self.acts[act].takes_what_is_left = true;
            }
            _ => unreachable!("only a message to one destination is given an expiration"),
        }
        if is_persistent {
            self.put(act, letter);
        }
    }
}
