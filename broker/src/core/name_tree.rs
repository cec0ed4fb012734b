//! Finds values by destination where either side may be a pattern, without looking at every name.

use std::collections::BTreeMap;

use crate::message::{Destination, DestinationKind};

pub(super) struct NameTree<T> {
    roots: BTreeMap<DestinationKind, Node<T>>,
}

/// Its depth is bounded by [`limits::NAME_PARTS`](super::limits::NAME_PARTS), so it is walked recursively.
struct Node<T> {
    values: Vec<T>,
    children: BTreeMap<Box<str>, Node<T>>,
}

impl<T> Default for NameTree<T> {
    fn default() -> Self {
        Self { roots: BTreeMap::new() }
    }
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Self { values: Vec::new(), children: BTreeMap::new() }
    }
}

/// Nothing counts after `>`.
fn parts(destination: &Destination) -> impl Iterator<Item = &str> + Clone {
    let name = destination.name();
    name.split('.').take(name.split('.').position(|part| part == ">").map_or(usize::MAX, |at| at + 1))
}

impl<T: Copy + PartialEq> NameTree<T> {
    pub(super) fn insert(&mut self, name: &Destination, value: T) {
        let root = self.roots.entry(name.kind()).or_default();
        parts(name).fold(root, |node, part| node.children.entry(part.into()).or_default()).values.push(value);
    }

    pub(super) fn remove(&mut self, name: &Destination, value: T) {
        if self.roots.get_mut(&name.kind()).is_some_and(|root| root.remove(parts(name), value)) {
            self.roots.remove(&name.kind());
        }
    }

    /// The values under every name that has some destination in common with `name`.
    pub(super) fn overlapping(&self, name: &Destination) -> Vec<T> {
        let mut found = Vec::new();
        if let Some(root) = self.roots.get(&name.kind()) {
            root.collect(name.name().split('.'), &mut found);
        }
        found
    }
}

impl<T: Copy + PartialEq> Node<T> {
    /// Returns whether that leaves it empty.
    fn remove<'a>(&mut self, mut parts: impl Iterator<Item = &'a str>, value: T) -> bool {
        match parts.next() {
            None => self.values.retain(|other| *other != value),
            Some(part) => {
                if self.children.get_mut(part).is_some_and(|child| child.remove(parts, value)) {
                    self.children.remove(part);
                }
            }
        }
        self.values.is_empty() && self.children.is_empty()
    }

    fn collect<'a>(&self, mut parts: impl Iterator<Item = &'a str> + Clone, found: &mut Vec<T>) {
        let part = parts.next();
        if part == Some(">") {
            return self.collect_all(found);
        }
        found.extend(self.children.get(">").into_iter().flat_map(|rest| &rest.values));
        match part {
            None => found.extend(&self.values),
            Some("*") => {
                let children = self.children.iter().filter(|(name, _)| &***name != ">");
                children.for_each(|(_, child)| child.collect(parts.clone(), found));
            }
            Some(literal) => {
                let children = [literal, "*"].into_iter().filter_map(|name| self.children.get(name));
                children.for_each(|child| child.collect(parts.clone(), found));
            }
        }
    }

    fn collect_all(&self, found: &mut Vec<T>) {
        found.extend(&self.values);
        self.children.values().for_each(|child| child.collect_all(found));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_matching_each_name_from_either_side() {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut name = |alphabet: &[&str]| {
                let parts: Vec<_> =
                    (0..random.usize(1..4)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
                Destination::topic(parts.join("."))
            };
            let plain: Vec<_> = (0..20).map(|_| name(&["a", "b", ""])).collect();
            let patterns: Vec<_> = (0..20).map(|_| name(&["a", "b", "*", ">"])).collect();
            for (stored, asked, stores_patterns) in [(&plain, &patterns, false), (&patterns, &plain, true)] {
                let mut tree = NameTree::default();
                stored.iter().enumerate().for_each(|(index, name)| tree.insert(name, index));
                for query in asked {
                    let matches = |it: &Destination| {
                        if stores_patterns { it.matches(query) } else { query.matches(it) }
                    };
                    let expected: Vec<_> =
                        (0..stored.len()).filter(|&index| matches(&stored[index])).collect();
                    let mut found = tree.overlapping(query);
                    found.sort_unstable();
                    assert_eq!(found, expected, "seed {seed}: {query}");
                }
                stored.iter().enumerate().for_each(|(index, name)| tree.remove(name, index));
                assert!(tree.roots.is_empty(), "seed {seed}");
            }
        }
    }
}
