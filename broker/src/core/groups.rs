//! Message groups: all messages with one `JMSXGroupID` go to one consumer, until it leaves or the group is closed.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use super::state::ConsumerId;

/// Beyond this many open groups on a queue, further ones share buckets. They stay whole, but move together.
const EXACT_GROUPS: usize = 100_000;
const BUCKETS: u64 = 1_024;

/// The owners of one queue's groups, by the hashes of their names.
#[derive(Default)]
pub(super) struct Groups {
    exact: BTreeMap<u64, ConsumerId>,
    buckets: BTreeMap<u64, ConsumerId>,
    /// A consumer has passed over a message because another owned its group.
    pub(super) were_passed_over: bool,
}

fn hash(group: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(group)
}

impl Groups {
    pub(super) fn owner(&self, group: &str) -> Option<ConsumerId> {
        let hash = hash(group);
        self.exact.get(&hash).or_else(|| self.buckets.get(&(hash % BUCKETS))).copied()
    }

    /// Returns whether the group had no owner.
    pub(super) fn assign(&mut self, group: &str, consumer: ConsumerId) -> bool {
        let is_new = self.owner(group).is_none();
        if is_new && self.exact.len() < EXACT_GROUPS {
            self.exact.insert(hash(group), consumer);
        } else if is_new {
            self.buckets.insert(hash(group) % BUCKETS, consumer);
        }
        is_new
    }

    pub(super) fn close(&mut self, group: &str) {
        self.exact.remove(&hash(group));
    }

    pub(super) fn release(&mut self, consumer: ConsumerId) {
        self.exact.retain(|_, owner| *owner != consumer);
        self.buckets.retain(|_, owner| *owner != consumer);
    }
}
