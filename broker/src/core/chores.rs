//! What the core does because time has passed.

use super::Core;
use crate::config::millis;
use crate::message::Millis;

/// How often failed reads are tried again, and held requests, which may time out.
const HELD_MILLIS: Millis = 100;

/// Something that happens now and then.
#[derive(Clone, Copy, Default)]
pub(super) struct Timer {
    last: Millis,
}

impl Timer {
    pub(super) fn due(self, period: Millis) -> Millis {
        self.last.saturating_add(period.max(1))
    }

    /// Whether it is time, which it also is when the clock has been set back.
    pub(super) fn fires(&mut self, period: Millis, now: Millis) -> bool {
        let fires = now >= self.due(period) || now < self.last;
        if fires {
            self.last = now;
        }
        fires
    }
}

#[derive(Default)]
pub(super) struct Chores {
    held: Timer,
    abandoned: Timer,
    inactive: Timer,
    complaint: Timer,
}

impl Chores {
    /// Keeps a lasting shortage to one log line every half minute.
    pub(super) fn may_complain(&mut self, now: Millis) -> bool {
        self.complaint.fires(30_000, now)
    }
}

impl Core {
    pub(super) fn next_chore(&self) -> Option<Millis> {
        let schedule = millis(self.config.offline_subscriber_schedule);
        let is_short = !self.waiting.is_empty() || self.operations.wait_for_room();
        let held = (is_short || !self.failed_reads.is_empty() || !self.deferred.is_empty())
            .then(|| self.chores.held.due(HELD_MILLIS));
        let abandoned = self.config.offline_subscriber_timeout.map(|_| self.chores.abandoned.due(schedule));
        let inactive = self.purge_period().map(|period| self.chores.inactive.due(period));
        [held, self.sweeps.due(), self.slow_consumers.due(), inactive, abandoned, self.idle.due]
            .into_iter()
            .flatten()
            .min()
    }

    fn purge_period(&self) -> Option<Millis> {
        let for_orphans = self.config.allow_temp_auto_creation.then_some(super::limits::ORPHAN_LIFE);
        self.config.purge_period.or(for_orphans).filter(|_| !self.stopping).map(millis)
    }

    pub(super) fn do_chores(&mut self) {
        if self.purge_period().is_some_and(|period| self.chores.inactive.fires(period, self.now)) {
            self.collect_inactive();
        }
        if self.chores.held.fires(HELD_MILLIS, self.now) {
            self.room_changed = true;
            self.retry_reads();
            self.retry_deferred();
        }
        self.sweep_if_due();
        self.check_slow_consumers();
        self.end_idle_subscriptions();
        if let Some(timeout) = self.config.offline_subscriber_timeout
            && self.chores.abandoned.fires(millis(self.config.offline_subscriber_schedule), self.now)
            && !self.stopping
        {
            self.end_abandoned_subscriptions(millis(timeout));
        }
    }

    fn end_abandoned_subscriptions(&mut self, timeout: Millis) {
        let is_abandoned = |since: Millis| self.now.saturating_sub(since) >= timeout;
        let offline = self.subscriptions.iter().filter(|(_, it)| it.offline_since.is_some_and(is_abandoned));
        let mut abandoned: Vec<_> = offline.filter_map(|(&id, it)| Some((id, it.name.clone()?))).collect();
        abandoned.sort_unstable();
        for (id, name) in abandoned {
            tracing::info!(
                "removed the durable subscription {:?} of client {:?} with its messages: it has been offline for \
                 longer than offlineDurableSubscriberTimeout ({timeout} ms)",
                name.name,
                name.client_id
            );
            self.end_subscription(id);
        }
    }
}
