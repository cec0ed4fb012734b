//! Empties a queue without reading it: each run of waiting messages takes one acknowledgement.

use super::walk::Walk;
use crate::core::Core;
use crate::core::state::LaneIndex;
use crate::link::Tally;
use crate::store::{Change, SubscriptionId};

/// The runs in one commit, few enough for the reserve of a full store.
const RUNS: usize = 512;
/// The non-persistent messages in one turn.
const UNSTORED: u64 = 16_384;

impl Core {
    /// Takes one turn, and returns whether the queue is done.
    pub(super) fn purge(&mut self, walk: &mut Walk, tally: &mut Tally) -> bool {
        let id = walk.subscription;
        let Some(track) = walk.tracks.iter_mut().find(|track| track.unread.number <= track.end) else {
            tally.held = walk.tracks.iter().map(|track| self.held_in(id, track.lane)).sum();
            return true;
        };
        let subscription = &mut self.subscriptions[id];
        let lane = &mut self.streams[subscription.stream].lanes[track.lane];
        let from = subscription.next_available(track.lane, lane, track.unread.number);
        let mut through = if lane.stored { track.end } else { track.end.min(from + UNSTORED) };
        let untaken = subscription.taken(track.lane).missing_runs(from, through);
        let waiting = untaken.flat_map(|(first, last)| lane.removed.missing_runs(first, last));
        let runs: Vec<_> = waiting.filter(|(first, last)| first <= last).take(RUNS).collect();
        if let Some(&(_, last)) = runs.get(RUNS - 1) {
            through = last;
        }
        track.unread.number = through + 1;

        let (mut commit, before) = (Vec::new(), tally.taken);
        for (first, last) in runs {
            subscription.taken(track.lane).insert_range(first, last);
            let counts = (track.lane, first)..=(track.lane, last);
            subscription.redeliveries.extract_if(counts, |_, _| true).for_each(drop);
            tally.taken += last - first + 1;
            if lane.stored {
                lane.consumed += last - first + 1;
                commit.push(Change::Ack { subscription: id, lane: lane.priority, first, last });
            } else {
                (first..=last).for_each(|number| lane.release(number, &mut self.usage));
            }
        }
        subscription.unload_distant(0, &mut self.usage.memory);
        if !commit.is_empty() {
            lane.trim(0, &mut self.usage);
            self.pipeline.commit(commit);
        }
        self.rolls.count_departures(&mut self.streams[subscription.stream], tally.taken - before);
        self.room_changed = true;
        self.mark_dirty(id);
        false
    }

    /// How many of a lane's messages are taken, and neither consumed nor condemned.
    fn held_in(&mut self, id: SubscriptionId, index: LaneIndex) -> u64 {
        let subscription = &mut self.subscriptions[id];
        let lane = &self.streams[subscription.stream].lanes[index];
        let gone = if lane.stored { lane.consumed } else { lane.last.saturating_sub(lane.len() as u64) };
        let condemned = subscription.condemned.of(index).count() as u64;
        subscription.taken(index).count().saturating_sub(gone + condemned)
    }
}
