//! A consumer's way through one subscription.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;
use smallvec::SmallVec;

use super::{ConsumerId, LaneIndex, LinkId};
use crate::selector::Selector;

pub(in crate::core) struct Reader {
    pub(in crate::core) consumer: ConsumerId,
    /// Readers of higher rank are served first.
    pub(in crate::core) rank: i16,
    pub(in crate::core) exclusive: bool,
    /// The connection on which it is merged with others.
    pub(in crate::core) merged_on: Option<LinkId>,
    /// Of a queue's consumer. That of a topic's is part of its stream.
    pub(in crate::core) selector: Option<Arc<Selector>>,
    /// Of a browser: each lane's newest number when it began.
    pub(in crate::core) ends: Option<Vec<u64>>,
    /// Numbers to look at apart from the cursors: for a browser those that other consumers hold, and for a
    /// selector those that came back, so that it passes over each message only once.
    revisits: BTreeMap<LaneIndex, RoaringTreemap>,
    /// For each lane, the number below which nothing else is left for this consumer.
    cursors: SmallVec<[u64; 2]>,
}

impl Reader {
    pub(in crate::core) fn new(consumer: ConsumerId, rank: i16, selector: Option<Arc<Selector>>) -> Self {
        let (revisits, cursors) = Default::default();
        Self { consumer, rank, exclusive: false, merged_on: None, selector, ends: None, revisits, cursors }
    }

    pub(in crate::core) fn is_browser(&self) -> bool {
        self.ends.is_some()
    }

    pub(in crate::core) fn cursor(&self, lane: LaneIndex) -> u64 {
        self.cursors.get(lane).copied().unwrap_or(1)
    }

    pub(in crate::core) fn set_cursor(&mut self, lane: LaneIndex, number: u64) {
        if self.cursors.len() <= lane {
            self.cursors.resize(lane + 1, 1);
        }
        self.cursors[lane] = number;
    }

    pub(in crate::core) fn first_revisit(&self, lane: LaneIndex) -> Option<u64> {
        self.revisits.get(&lane)?.min()
    }

    pub(in crate::core) fn revisit(&mut self, lane: LaneIndex, number: u64) {
        self.revisits.entry(lane).or_default().insert(number);
    }

    pub(super) fn revisits(&self, lane: LaneIndex, number: u64) -> bool {
        self.revisits.get(&lane).is_some_and(|numbers| numbers.contains(number))
    }

    /// It has seen this message, and does not come back to it.
    pub(in crate::core) fn pass(&mut self, lane: LaneIndex, number: u64) {
        self.forget(lane, &(number..number + 1));
        if self.cursor(lane) == number {
            self.set_cursor(lane, number + 1);
        }
    }

    pub(super) fn forget(&mut self, lane: LaneIndex, numbers: &Range<u64>) {
        if let Some(revisits) = self.revisits.get_mut(&lane) {
            revisits.remove_range(numbers.clone());
        }
    }

    /// A message is available again.
    pub(super) fn look_again(&mut self, lane: LaneIndex, number: u64) {
        if self.is_browser() || number >= self.cursor(lane) {
            return;
        }
        if self.selector.is_some() {
            self.revisit(lane, number);
        } else {
            self.set_cursor(lane, number);
        }
    }

    /// What it has passed over may be for it after all.
    pub(in crate::core) fn rewind(&mut self) {
        if !self.is_browser() {
            self.cursors.clear();
            self.revisits.clear();
        }
    }

    /// Whether it reaches a message within the next `ahead` numbers.
    pub(super) fn is_near(&self, lane: LaneIndex, number: u64, ahead: u64) -> bool {
        let mut starts = self.first_revisit(lane).into_iter().chain([self.cursor(lane)]);
        starts.any(|start| number.checked_sub(start).is_some_and(|gap| gap < ahead))
    }
}
