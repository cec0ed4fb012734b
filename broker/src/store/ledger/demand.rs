//! Counts, for every number of a lane, the subscriptions that have yet to acknowledge it.
//!
//! The count is a step function, so a publish does not touch it, and an acknowledgement touches only the
//! steps within its run, however many subscriptions there are.

use std::collections::BTreeMap;

use crate::store::NumberSet;

/// Each entry gives the count from its number up to the next entry's. Before the first it is 0.
#[derive(Debug)]
pub(super) struct Demand(BTreeMap<u64, u64>);

impl Demand {
    /// The demand of subscriptions that have acknowledged these numbers. `None` stands for no numbers.
    pub(super) fn of<'a>(subscriptions: impl Iterator<Item = Option<&'a NumberSet>>) -> Self {
        let nothing = NumberSet::default();
        let mut changes = BTreeMap::<u64, i64>::new();
        for acked in subscriptions {
            for (first, last) in acked.unwrap_or(&nothing).missing_runs(1, u64::MAX) {
                *changes.entry(first).or_default() += 1;
                if let Some(next) = last.checked_add(1) {
                    *changes.entry(next).or_default() -= 1;
                }
            }
        }
        let steps =
            changes.into_iter().filter(|&(_, change)| change != 0).scan(0u64, |count, (at, change)| {
                *count = count.wrapping_add_signed(change);
                Some((at, *count))
            });
        Self(steps.collect())
    }

    /// One more subscription wants every number from `first` on.
    pub(super) fn raise_from(&mut self, first: u64) {
        self.split(first);
        self.0.range_mut(first..).for_each(|(_, count)| *count += 1);
        self.join(first);
    }

    /// One subscription fewer wants these numbers. Reports each run that nobody wants now.
    pub(super) fn lower(&mut self, first: u64, last: u64, mut unwanted: impl FnMut(u64, u64)) {
        let next = last.checked_add(1);
        self.split(first);
        next.inspect(|&next| self.split(next));
        let mut steps = self.0.range_mut(first..=last).peekable();
        while let Some((&at, count)) = steps.next() {
            *count -= 1;
            if *count == 0 {
                unwanted(at, steps.peek().map_or(last, |(following, _)| **following - 1));
            }
        }
        self.join(first);
        next.inspect(|&next| self.join(next));
    }

    fn before(&self, number: u64) -> u64 {
        self.0.range(..number).next_back().map_or(0, |(_, &count)| count)
    }

    fn split(&mut self, at: u64) {
        let count = self.before(at);
        self.0.entry(at).or_insert(count);
    }

    fn join(&mut self, at: u64) {
        if self.0.get(&at) == Some(&self.before(at)) {
            self.0.remove(&at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stuck_message_keeps_only_itself_and_a_few_steps() {
        let mut demand = Demand::of([None, None].into_iter());
        let mut unwanted = Vec::new();
        demand.lower(1, 1000, |first, last| unwanted.push((first, last)));
        for number in 2..=1000 {
            demand.lower(number, number, |first, last| unwanted.push((first, last)));
        }
        assert!(unwanted.into_iter().eq((2..=1000).map(|number| (number, number))));
        assert_eq!(demand.0, BTreeMap::from([(1, 1), (2, 0), (1001, 2)]));
    }
}
