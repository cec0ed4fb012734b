//! Finds the policy of a destination.

use std::sync::Arc;

use crate::config::Policy;
use crate::message::Destination;

#[derive(Default)]
pub(super) struct Policies {
    /// The most specific first.
    entries: Vec<(Destination, Arc<Policy>)>,
    default: Arc<Policy>,
}

impl Policies {
    pub(super) fn new(configured: &[(Destination, Policy)]) -> Self {
        let mut entries = Vec::new();
        // Of two entries for the same destination the later one wins.
        for (destinations, policy) in configured.iter().rev() {
            let policy = Arc::new(policy.clone());
            entries.extend(destinations.members().map(|pattern| (pattern, policy.clone())));
        }
        entries.sort_by_cached_key(|(pattern, _)| pattern.vagueness());
        Self { entries, default: Arc::default() }
    }

    pub(super) fn of(&self, destination: &Destination) -> &Arc<Policy> {
        let entry = self.entries.iter().find(|(pattern, _)| pattern.matches(destination));
        entry.map_or(&self.default, |(_, policy)| policy)
    }
}
