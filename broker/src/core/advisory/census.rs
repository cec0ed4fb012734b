//! Counts the producers or consumers of each destination, for as long as someone listens.

use std::hash::Hash;

use foldhash::HashMap;

use crate::message::Destination;

pub(super) struct Census<K> {
    members: HashMap<K, Option<Destination>>,
    plain: HashMap<Destination, usize>,
    patterns: HashMap<Destination, usize>,
}

impl<K> Default for Census<K> {
    fn default() -> Self {
        Self { members: HashMap::default(), plain: HashMap::default(), patterns: HashMap::default() }
    }
}

impl<K: Hash + Eq> Census<K> {
    /// Returns whether it is new.
    pub(super) fn add(&mut self, key: K, destination: Option<&Destination>) -> bool {
        if self.members.contains_key(&key) {
            return false;
        }
        self.members.insert(key, destination.cloned());
        for member in destination.into_iter().flat_map(Destination::members) {
            *self.counts(&member).entry(member).or_default() += 1;
        }
        true
    }

    /// Returns its destination, if it was counted.
    pub(super) fn remove(&mut self, key: &K) -> Option<Option<Destination>> {
        let destination = self.members.remove(key)?;
        for member in destination.iter().flat_map(Destination::members) {
            let counts = self.counts(&member);
            match counts.get_mut(&member) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(counts.remove(&member)),
            }
        }
        Some(destination)
    }

    /// How many share a destination with this name, pattern or list.
    pub(super) fn count(&self, destination: Option<&Destination>) -> i32 {
        let mut total = 0;
        for member in destination.into_iter().flat_map(Destination::members) {
            let overlapping = |counts: &HashMap<Destination, usize>| -> usize {
                let shared = counts.iter().filter(|(it, _)| it.matches(&member) || member.matches(it));
                shared.map(|(_, count)| count).sum()
            };
            total += overlapping(&self.patterns);
            total += match member.is_pattern() {
                true => overlapping(&self.plain),
                false => self.plain.get(&member).copied().unwrap_or(0),
            };
        }
        total.try_into().unwrap_or(i32::MAX)
    }

    fn counts(&mut self, member: &Destination) -> &mut HashMap<Destination, usize> {
        if member.is_pattern() { &mut self.patterns } else { &mut self.plain }
    }
}
