//! Who keeps a segment on disk. A running store and an inspection count that alike.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use super::inspect::{HolderReport, ShareReport};
use crate::store::{DurableName, Lane, NumberSet};

const HOLDERS_MAX: usize = 20;
const SHARES_MAX: usize = 3;

/// What keeps one segment.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub(super) holders: Vec<HolderReport>,
    pub(super) more_holders: u64,
    pub(super) held: u64,
}

/// One stream's part in one segment.
#[derive(Debug, Default)]
pub(super) struct Holding {
    /// The pending numbers that need a record there, and how many they are.
    lanes: BTreeMap<Lane, (RoaringTreemap, u64)>,
    largest: Vec<(DurableName, u64)>,
    more_subscriptions: u64,
}

impl Holding {
    pub(super) fn add_message(&mut self, lane: Lane, number: u64) {
        let (numbers, count) = self.lanes.entry(lane).or_default();
        *count += u64::from(numbers.insert(number));
    }

    /// Call it once the messages are added.
    pub(super) fn add_reader<'a>(
        &mut self,
        name: &DurableName,
        acked: impl Fn(Lane) -> Option<&'a NumberSet>,
    ) {
        let waiting = self.lanes.iter().filter_map(|(&lane, (set, count))| {
            let (first, last) = (set.min()?, set.max()?);
            Some(match acked(lane).filter(|acked| acked.highest() >= first) {
                Some(acked) => {
                    acked.missing_runs(first, last).map(|run| set.rank(run.1) - set.rank(run.0 - 1)).sum()
                }
                None => *count,
            })
        });
        let messages: u64 = waiting.sum();
        if messages > 0 {
            let share = || (name.clone(), messages);
            self.more_subscriptions +=
                keep_largest(&mut self.largest, SHARES_MAX, messages, share, |it| it.1);
        }
    }
}

impl Tally {
    pub(super) fn add(&mut self, destination: &str, holding: Holding) {
        let messages = holding.lanes.values().map(|lane| lane.1).sum();
        let share = |(name, messages): (DurableName, u64)| ShareReport {
            client_id: name.client_id.to_string(),
            name: name.name.to_string(),
            messages,
        };
        let holder = || HolderReport {
            destination: destination.to_owned(),
            messages,
            subscriptions: holding.largest.into_iter().map(share).collect(),
            more_subscriptions: holding.more_subscriptions,
        };
        self.more_holders += keep_largest(&mut self.holders, HOLDERS_MAX, messages, holder, |it| it.messages);
    }
}

/// Adds an item of this size to a list in descending order, and returns how many fell off its end.
fn keep_largest<T>(
    list: &mut Vec<T>,
    length: usize,
    size: u64,
    item: impl FnOnce() -> T,
    size_of: impl Fn(&T) -> u64,
) -> u64 {
    let at = list.partition_point(|other| size_of(other) >= size);
    if at >= length {
        return 1;
    }
    list.insert(at, item());
    list.drain(length.min(list.len())..).count() as u64
}
