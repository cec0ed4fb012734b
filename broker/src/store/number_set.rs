//! A set of message numbers that is mostly a prefix of 1, 2, 3...

use roaring::RoaringTreemap;

use super::codec::{DecodeError, put, take};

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

    /// How many of the numbers from 1 to `last` are in neither set.
    pub(crate) fn count_in_neither(&self, other: &Self, last: u64) -> u64 {
        let (low, high) = if self.highest <= other.highest { (self, other) } else { (other, self) };
        let above_both = last.saturating_sub(high.highest);
        if high.gaps.is_empty() {
            return above_both;
        }
        let above_low = high.gaps.rank(last).saturating_sub(high.gaps.rank(low.highest));
        let in_both = match low.highest <= last {
            true => low.gaps.intersection_len(&high.gaps),
            false => (&low.gaps & &high.gaps).rank(last),
        };
        above_both + above_low + in_both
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

    /// The runs of numbers from `first` to `last` that are not in the set, in order and inclusive.
    pub fn missing_runs(&self, first: u64, last: u64) -> impl Iterator<Item = (u64, u64)> {
        let gaps = self.gaps.bitmaps().flat_map(move |(high, bitmap)| {
            let base = u64::from(high) << 32;
            let mut numbers = u32::try_from(first.saturating_sub(base)).ok().map(|from| bitmap.range(from..));
            std::iter::from_fn(move || numbers.as_mut()?.next_range())
                .map(move |run| (base + u64::from(*run.start()), base + u64::from(*run.end())))
        });
        let beyond = self.highest.checked_add(1).map(|next| (next.max(first), u64::MAX));
        gaps.chain(beyond).take_while(move |run| run.0 <= last).map(move |run| (run.0, run.1.min(last)))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let mut gaps = Vec::new();
        if !self.gaps.is_empty() {
            self.gaps.serialize_into(&mut gaps).expect("a vector takes every write");
        }
        put(out, (self.highest, gaps.as_slice()));
    }

    pub(super) fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let (highest, gaps): (u64, &[u8]) = take(input)?;
        if gaps.is_empty() {
            return Ok(Self::through(highest));
        }
        let gaps = RoaringTreemap::deserialize_from(gaps).or(Err(DecodeError::Malformed))?;
        if gaps.contains(0) || gaps.max() > Some(highest) {
            return Err(DecodeError::Malformed);
        }
        Ok(Self { highest, gaps })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn counts_what_two_sets_both_lack() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [one, other] = [(); 2].map(|()| {
                let mut set = NumberSet::through(random.u64(0..20));
                (0..random.u8(0..8)).for_each(|_| _ = set.insert(random.u64(1..40)));
                set
            });
            let last = random.u64(0..50);
            let lacking = (1..=last).filter(|&number| !one.contains(number) && !other.contains(number));
            assert_eq!(one.count_in_neither(&other, last), lacking.count() as u64, "seed {seed}");
        }
    }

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
                let runs = set.missing_runs(probe, probe + 20).flat_map(|(first, last)| first..=last);
                assert!(
                    runs.eq((probe..=probe + 20).filter(|number| !model.contains(number))),
                    "seed {seed}"
                );
            }
        }
    }
}
