//! The nodes in memory, and the clock that picks which to evict. It does no I/O.

use std::sync::Arc;

use foldhash::HashMap;

use crate::format::{Address, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Clean,
    Dirty,
    /// The running checkpoint is writing it. It keeps its place, since evicting it would free no memory.
    Lent,
    /// Lent, and no longer part of the tree.
    LentAndReleased,
}

pub(super) struct Entry {
    pub(super) address: Address,
    pub(super) node: Arc<Node>,
    pub(super) state: State,
    pub(super) used_lately: bool,
}

#[derive(Default)]
pub(crate) struct Cache {
    ring: Vec<Option<Entry>>,
    vacant: Vec<usize>,
    places: HashMap<u32, usize>,
    hand: usize,
}

impl Cache {
    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn peak(&self) -> usize {
        self.ring.len()
    }

    pub(super) fn get(&mut self, page: u32) -> Option<&mut Entry> {
        self.ring[*self.places.get(&page)?].as_mut()
    }

    pub(super) fn insert(&mut self, address: Address, node: Arc<Node>, state: State) {
        let place = *self.places.entry(address.page).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.ring.push(None);
                self.ring.len() - 1
            })
        });
        self.ring[place] = Some(Entry { address, node, state, used_lately: true });
    }

    pub(super) fn remove(&mut self, page: u32) {
        if let Some(place) = self.places.remove(&page) {
            self.ring[place] = None;
            self.vacant.push(place);
        }
    }

    /// The pages in a state, ascending.
    pub(super) fn pages(&self, state: State) -> Vec<u32> {
        let entries = self.ring.iter().flatten().filter(|entry| entry.state == state);
        let mut pages: Vec<u32> = entries.map(|entry| entry.address.page).collect();
        pages.sort_unstable();
        pages
    }

    /// A page that has not been used for a turn of the clock.
    pub(super) fn victim(&mut self, may_be_dirty: bool) -> Option<(u32, State)> {
        for _ in 0..2 * self.ring.len() {
            self.hand = if self.hand + 1 < self.ring.len() { self.hand + 1 } else { 0 };
            let Some(entry) = &mut self.ring[self.hand] else { continue };
            let evictable = entry.state == State::Clean || (may_be_dirty && entry.state == State::Dirty);
            if evictable && !std::mem::take(&mut entry.used_lately) {
                return Some((entry.address.page, entry.state));
            }
        }
        None
    }
}
