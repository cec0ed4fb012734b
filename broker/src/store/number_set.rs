//! A set of message numbers that is mostly a prefix of 1, 2, 3...

use roaring::RoaringTreemap;

/// Every number from 1 to `highest`, except the gaps.
///
/// Keeping the gaps rather than the members means that one stuck message costs one entry, however
/// many are acknowledged after it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NumberSet {
    highest: u64,
    gaps: RoaringTreemap,
}

impl NumberSet {
    /// The numbers from 1 to `highest`.
    pub fn through(highest: u64) -> Self {
        Self { highest, gaps: RoaringTreemap::new() }
    }

    /// The last number up to which nothing is missing.
    pub fn floor(&self) -> u64 {
        self.gaps.min().map_or(self.highest, |gap| gap - 1)
    }

    /// No number above this is in the set.
    pub fn highest(&self) -> u64 {
        self.highest
    }

    /// How many numbers are in the set.
    pub fn count(&self) -> u64 {
        self.highest - self.gaps.len()
    }

    /// Whether `number` is in the set. Numbers start at 1, so 0 always counts as in.
    pub fn contains(&self, number: u64) -> bool {
        number <= self.highest && !self.gaps.contains(number)
    }

    /// Adds a number, and returns whether it was missing.
    pub fn insert(&mut self, number: u64) -> bool {
        if number <= self.highest {
            return self.gaps.remove(number);
        }
        self.insert_range(number, number);
        true
    }

    /// Adds the numbers from `first` to `last`, inclusive.
    pub fn insert_range(&mut self, first: u64, last: u64) {
        if first > last {
            return;
        }
        if first <= self.highest {
            self.gaps.remove_range(first..=last.min(self.highest));
        } else if first - 1 > self.highest {
            self.gaps.insert_range(self.highest + 1..first);
        }
        self.highest = self.highest.max(last);
    }

    /// Takes a number out.
    pub fn remove(&mut self, number: u64) {
        if (1..=self.highest).contains(&number) {
            self.gaps.insert(number);
        }
    }

    /// The first number from `from` on that is not in the set.
    pub fn next_missing(&self, from: u64) -> u64 {
        if from > self.highest {
            return from;
        }
        let gap = match self.gaps.min() {
            Some(gap) if gap < from => {
                let mut gaps = self.gaps.iter();
                gaps.advance_to(from);
                gaps.next()
            }
            first => first,
        };
        gap.unwrap_or(self.highest.saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_plain_set() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (NumberSet::default(), BTreeSet::new());
            for _ in 0..200 {
                let number = random.u64(1..80);
                match random.u8(0..4) {
                    0 => {
                        set.remove(number);
                        model.remove(&number);
                    }
                    1 => {
                        let last = number + random.u64(0..6);
                        set.insert_range(number, last);
                        model.extend(number..=last);
                    }
                    _ => assert_eq!(set.insert(number), model.insert(number), "seed {seed}"),
                }
                let missing = |from| (from..).find(|number| !model.contains(number)).unwrap();
                let probe = random.u64(1..90);
                assert_eq!(set.next_missing(probe), missing(probe), "seed {seed}");
                assert_eq!(set.floor(), missing(1) - 1, "seed {seed}");
                assert_eq!(set.contains(probe), model.contains(&probe), "seed {seed}");
                assert_eq!(set.count(), model.len() as u64, "seed {seed}");
            }
        }
    }
}
