//! The messages of one subscription that wait to be buried.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use super::Cause;
use crate::core::limits;
use crate::core::state::LaneIndex;
use crate::message::Text;

/// While burials fall behind, further messages become dead letters without their consumer's reason.
const REASONS_MAX: usize = 1_024;

#[derive(Default)]
pub(in crate::core) struct Condemned {
    numbers: BTreeMap<LaneIndex, RoaringTreemap>,
    /// The others have expired.
    poisoned: BTreeMap<LaneIndex, RoaringTreemap>,
    reasons: BTreeMap<(LaneIndex, u64), Text>,
    /// Its subscription waits for its turn at burying.
    pub(super) is_queued: bool,
}

impl Condemned {
    pub(in crate::core) fn contains(&self, lane: LaneIndex, number: u64) -> bool {
        self.numbers.get(&lane).is_some_and(|numbers| numbers.contains(number))
    }

    pub(in crate::core) fn of(&self, lane: LaneIndex) -> impl Iterator<Item = u64> {
        self.numbers.get(&lane).into_iter().flatten()
    }

    pub(super) fn insert(&mut self, lane: LaneIndex, number: u64, cause: Cause) {
        self.numbers.entry(lane).or_default().insert(number);
        if let Cause::Poison(reason) = cause {
            self.poisoned.entry(lane).or_default().insert(number);
            let kept = reason.filter(|_| self.reasons.len() < REASONS_MAX);
            self.reasons.extend(kept.map(|reason| ((lane, number), reason)));
        }
    }

    pub(super) fn first(&self) -> Option<(LaneIndex, u64, Cause)> {
        let (&lane, numbers) = self.numbers.first_key_value()?;
        let number = numbers.min()?;
        let is_poison = self.poisoned.get(&lane).is_some_and(|numbers| numbers.contains(number));
        let cause = if is_poison {
            Cause::Poison(self.reasons.get(&(lane, number)).cloned())
        } else {
            Cause::Expired
        };
        Some((lane, number, cause))
    }

    /// How many messages are worth reading from `first` on: a long run of living ones ends the page.
    pub(super) fn span(&self, lane: LaneIndex, first: u64) -> usize {
        const LONGEST_GAP: u64 = 16;
        let mut last = first;
        for number in self.of(lane) {
            if number > last + LONGEST_GAP || number >= first + limits::PAGE_MESSAGES as u64 {
                break;
            }
            last = number;
        }
        (last - first + 1) as usize
    }

    pub(in crate::core) fn remove(&mut self, lane: LaneIndex, first: u64, last: u64) {
        for lanes in [&mut self.numbers, &mut self.poisoned] {
            let Some(numbers) = lanes.get_mut(&lane) else { return };
            numbers.remove_range(first..=last);
            if numbers.is_empty() {
                lanes.remove(&lane);
            }
        }
        self.reasons.extract_if((lane, first)..=(lane, last), |_, _| true).for_each(drop);
    }
}
