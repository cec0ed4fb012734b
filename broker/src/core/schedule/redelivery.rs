//! The `redeliveryPlugin`: a queue's message that its consumer has rejected becomes a job for that queue.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{job, timing};
use crate::config::{Redelivery, RedeliveryPolicy, millis};
use crate::core::Core;
use crate::core::admission::Stop;
use crate::core::state::Place;
use crate::message::{Destination, Message, Millis, PropertiesError, Value};
use crate::store::Commit;

/// Tells consumers how long the message has waited.
const DELAY: &str = "redeliveryDelay";

/// What becomes of a rejected message that is not to be a dead letter.
pub(in crate::core) enum Retry {
    Later(Box<Message>),
    Never,
}

fn policy_of<'a>(plugin: &'a Redelivery, queue: &Destination) -> Option<&'a RedeliveryPolicy> {
    let entries = plugin.policies.iter().rev();
    let patterns = entries.flat_map(|(list, policy)| list.members().map(move |pattern| (pattern, policy)));
    let best = patterns.filter(|(it, _)| it.matches(queue)).min_by_key(|(it, _)| it.vagueness());
    best.map(|(_, policy)| policy)
}

/// The wait of a message that has been redelivered `message.redeliveries` times.
fn delay(policy: &RedeliveryPolicy, message: &Message) -> Millis {
    let (initial, usual) = (millis(policy.initial_delay), millis(policy.delay));
    let Some(further) = message.redeliveries.checked_sub(1) else { return initial };
    let mut delay = usual as f64;
    if let Some(factor) = policy.back_off.filter(|&factor| factor > 1.0) {
        let second = if initial > 0 { initial as f64 * factor } else { delay };
        let most = policy.maximum_delay.map_or(Millis::MAX, |most| millis(most).max(usual));
        delay = (second * factor.powf(further.into()).min(f64::MAX)).min(most as f64);
    }
    // From -1 to 1. A hash spreads messages as well as chance does, and a simulation can repeat it.
    let chance = FixedState::default().hash_one((&message.id, further)) as i32;
    let spread = f64::from(policy.spread_percent) / 100.0 * f64::from(chance) / f64::from(i32::MAX);
    (delay * (1.0 + spread)) as Millis
}

fn job_for(message: &Message, queue: &Destination, delay: Millis) -> Result<Message, PropertiesError> {
    let mut retry = message.clone();
    if retry.destination != *queue {
        let original = std::mem::replace(&mut retry.destination, queue.clone());
        retry.original_destination.get_or_insert(original);
    }
    retry.redeliveries = retry.redeliveries.saturating_add(1);
    job::remove(&mut retry, &timing::PROPERTIES);
    let delay = Value::Long(delay.try_into().unwrap_or(i64::MAX));
    retry.properties = retry.properties.with(DELAY, &delay)?.with(timing::DELAY, &delay)?;
    job::wrap(retry, true)
}

impl Core {
    /// What the plugin makes of a message that was rejected in `source`. `None` leaves it a dead letter.
    pub(in crate::core) fn retry_of(&self, message: &Message, source: &Destination) -> Option<Retry> {
        let scheduler = &self.config.scheduler;
        let plugin = scheduler.redelivery.as_ref().filter(|_| scheduler.enabled)?;
        if !source.is_queue() || message.has_expired(self.now) {
            return None;
        }
        let Some(policy) = policy_of(plugin, source) else {
            return (!plugin.fallback_to_dead_letter).then_some(Retry::Never);
        };
        if policy.maximum_redeliveries.is_some_and(|most| message.redeliveries >= most) {
            return (!plugin.dead_letter_when_exhausted).then_some(Retry::Never);
        }
        // Properties that cannot be read cannot take a delay either.
        let mut job = job_for(message, source, delay(policy, message)).ok()?;
        job.arrival = self.now;
        Some(Retry::Later(Box::new(job)))
    }

    /// Consumes a rejected message of this size, in the same commit that schedules its return.
    pub(in crate::core) fn retry(&mut self, place: Place, bytes: u64, retry: Retry) -> Result<(), Stop> {
        let Retry::Later(job) = retry else {
            self.consume_lazily(place, bytes);
            return Ok(());
        };
        let routed = self.route_job(*job)?;
        self.pipeline.admit_move(routed.cost())?;
        let mut commit = Commit::new();
        let publication = self.place(routed, &mut commit);
        commit.extend(self.consume(place, bytes));
        self.pipeline.commit(commit);
        self.publish_after(self.pipeline.filling(), publication);
        Ok(())
    }
}
