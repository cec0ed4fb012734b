//! Finds consumers that do not keep up, and closes them as their `slowConsumerStrategy` says.
//!
//! A check compares each watched consumer with what it was at the check before. So it needs no event from a
//! consumer that is wholly stuck, and costs a delivery nothing. Time is counted in checks, so a clock that is
//! set forward closes nobody.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use super::Core;
use super::advisory::is_advisory;
use super::chores::Timer;
use super::eviction::pending;
use super::state::{Consumer, ConsumerId};
use crate::config::{AbortStrategy, millis};
use crate::link::{Event, Refusal, RefusalKind, Seen};
use crate::message::Millis;
use crate::store::SubscriptionId;

/// For `advisoryForSlowConsumers` without a strategy.
const ADVISORY_CHECK_PERIOD: Duration = Duration::from_secs(1);

/// The watched consumers by their `checkPeriod`.
#[derive(Default)]
pub(super) struct SlowConsumers(BTreeMap<Millis, Round>);

#[derive(Default)]
struct Round {
    timer: Timer,
    watches: BTreeMap<ConsumerId, Watch>,
}

struct Watch {
    /// The first of its subscriptions whose policy asked for this.
    subscription: SubscriptionId,
    strategy: AbortStrategy,
    /// Its latest delivery and its count of acknowledgements at the last check.
    progress: Option<(u64, u64)>,
    /// For how long it has acknowledged nothing.
    silent: Millis,
    /// How many checks in a row have found it slow.
    slow_checks: u32,
}

impl SlowConsumers {
    pub(super) fn due(&self) -> Option<Millis> {
        self.0.iter().map(|(&period, round)| round.timer.due(period)).min()
    }

    pub(super) fn forget(&mut self, consumer: ConsumerId) {
        self.0.retain(|_, round| {
            round.watches.remove(&consumer);
            !round.watches.is_empty()
        });
    }
}

impl Core {
    /// Watches a consumer that has just joined this subscription, if its policy says so.
    pub(super) fn watch_consumer(&mut self, consumer: ConsumerId, subscription: SubscriptionId) {
        // Every Java connection has one of these, and acknowledges only after hundreds of advisories.
        if is_advisory(&self.consumers[consumer].spec.destination) {
            return;
        }
        let policy = &self.streams[self.subscriptions[subscription].stream].policy;
        let only_advises = policy.advisories.slow_consumers.then(|| AbortStrategy {
            check_period: ADVISORY_CHECK_PERIOD,
            max_slow_duration: None,
            ..AbortStrategy::default()
        });
        let Some(strategy) = policy.slow_consumers.abort.clone().or(only_advises) else { return };
        let round = self.slow_consumers.0.entry(millis(strategy.check_period)).or_default();
        let watch = Watch { subscription, strategy, progress: None, silent: 0, slow_checks: 0 };
        round.watches.entry(consumer).or_insert(watch);
    }

    pub(super) fn check_slow_consumers(&mut self) {
        if self.slow_consumers.0.is_empty() {
            return;
        }
        let mut rounds = mem::take(&mut self.slow_consumers);
        let mut doomed = Vec::new();
        for (&period, round) in &mut rounds.0 {
            if round.timer.fires(period, self.now) {
                for (&id, watch) in &mut round.watches {
                    let verdict = self.check_consumer(id, watch, period);
                    doomed.extend(verdict.map(|reason| (id, reason, watch.strategy.abort_connection)));
                }
            }
        }
        self.slow_consumers = rounds;
        for (id, reason, with_connection) in doomed {
            self.close_slow(id, &reason, with_connection);
        }
    }

    /// Says why the consumer must go, if it must.
    fn check_consumer(&mut self, id: ConsumerId, watch: &mut Watch, period: Millis) -> Option<String> {
        let Some(symptom) = self.symptom(&self.consumers[id], watch, period) else {
            watch.slow_checks = 0;
            return None;
        };
        watch.slow_checks = watch.slow_checks.saturating_add(1);
        let source =
            self.streams[self.subscriptions.get(&watch.subscription)?.stream].key.destination.clone();
        if watch.slow_checks == 1 {
            self.advise_slow_consumer(&source, id);
        }
        let (strategy, slow_for) = (&watch.strategy, period.saturating_mul(watch.slow_checks.into()));
        let limit = if let Some(most) = strategy.max_slow_duration.map(millis).filter(|&it| slow_for >= it) {
            format!("maxSlowDuration ({most} ms)")
        } else {
            format!("maxSlowCount ({})", strategy.max_slow_count.filter(|&it| watch.slow_checks >= it)?)
        };
        Some(format!("it has reached {limit} on {:?}: {symptom}", source.to_string()))
    }

    /// What shows that a consumer has been slow since the last check, if anything does.
    fn symptom(&self, consumer: &Consumer, watch: &mut Watch, period: Millis) -> Option<&'static str> {
        let (last_tag, acks) = watch.progress.replace((consumer.last_tag, consumer.acks))?;
        let is_idle = consumer.places().next().is_none() && !consumer.starved;
        if let Some(patience) = watch.strategy.acks {
            let is_excused = consumer.acks != acks || (is_idle && patience.ignore_idle_consumers);
            watch.silent = if is_excused { 0 } else { watch.silent.saturating_add(period) };
            return (watch.silent > millis(patience.max_time_since_last_ack))
                .then_some("it has acknowledged nothing for longer than maxTimeSinceLastAck");
        }
        if (consumer.last_tag, consumer.acks) == (last_tag, acks) && !is_idle {
            if self.connections[consumer.link].outbox_bytes > 0 {
                return Some("its socket takes nothing");
            }
            if consumer.prefetch > 0 && !consumer.has_room() {
                return Some("its prefetch is full, and it acknowledges nothing");
            }
        }
        // A stored backlog is nobody's fault, but this one takes memory for the subscriber alone.
        let subscription = self.subscriptions.get(&watch.subscription).filter(|it| it.fleeting)?;
        (pending(&self.streams[subscription.stream].lanes) > consumer.prefetch as usize
            && consumer.prefetch > 0)
            .then_some("more messages wait for it than its prefetch holds")
    }

    fn close_slow(&mut self, id: ConsumerId, reason: &str, with_connection: bool) {
        // It may have gone with the connection of another.
        let Some(&Consumer { link, key, .. }) = self.consumers.get(&id) else { return };
        let who = self.describe_consumer(id);
        if with_connection {
            tracing::warn!("closed the connection of the slow {who}, as {reason}");
            let reason = format!("a consumer of this connection is too slow: {reason}");
            return self.close(link, Refusal::new(RefusalKind::TooSlow, reason));
        }
        tracing::warn!("closed the slow {who}, as {reason}");
        self.remove_consumer(link, key, Seen::All);
        // Its messages have just been given back, and must not arrive twice.
        let connection = &mut self.connections[link];
        connection.outbox.retain(|event| !matches!(event, Event::Deliver(it) if it.consumer == key));
        self.emit(link, Event::ConsumerClosed(key));
    }

    /// Names a consumer for the log.
    pub(super) fn describe_consumer(&self, id: ConsumerId) -> String {
        let consumer = &self.consumers[id];
        let name = consumer.spec.id.to_string();
        match &self.connections[consumer.link].spec {
            Some(client) => format!("consumer {name:?} at {}", client.address),
            None => format!("consumer {name:?}"),
        }
    }
}
