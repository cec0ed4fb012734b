//! Expands composite and virtual destinations into the queues and topics that get a message.

use super::name_tree::NameTree;
use super::{Core, limits};
use crate::config::{BrokerConfig, VirtualDestination, VirtualTopic};
use crate::link::Refusal;
use crate::message::{Destination, Message};
use crate::store::StreamId;

#[derive(Default)]
pub(super) struct Virtuals {
    all: Vec<VirtualDestination>,
    by_name: NameTree<usize>,
}

impl Virtuals {
    pub(super) fn new(config: &BrokerConfig) -> Self {
        let mut all = config.virtual_destinations.clone();
        if all.is_empty() && config.use_virtual_topics {
            all.push(VirtualDestination::Topic(VirtualTopic {
                name: "VirtualTopic.>".into(),
                ..Default::default()
            }));
        }
        let mut by_name = NameTree::default();
        for (index, entry) in all.iter().enumerate() {
            let name = match entry {
                VirtualDestination::Topic(topic) => &Destination::topic(topic.name.clone()),
                VirtualDestination::Composite(composite) => &composite.name,
            };
            name.members().for_each(|member| by_name.insert(&member, index));
        }
        Self { all, by_name }
    }

    pub(super) fn is_virtual(&self, destination: &Destination) -> bool {
        !self.by_name.overlapping(destination).is_empty()
    }

    /// Every name that a send to these may pass, whatever its message. Virtual topics' queues are left out.
    pub(super) fn reach(&self, mut pending: Vec<Destination>) -> Vec<Reached> {
        let (mut all, mut seen) = (Vec::new(), foldhash::HashSet::default());
        while let Some(destination) = pending.pop() {
            if !seen.insert(destination.clone()) {
                continue;
            }
            let mut keeps = true;
            for index in self.by_name.overlapping(&destination) {
                let VirtualDestination::Composite(composite) = &self.all[index] else { continue };
                let targets = || composite.forward_to.iter().flat_map(|(target, _)| target.members());
                // A circle keeps the message where it closes.
                keeps &= !composite.forward_only || targets().any(|target| seen.contains(&target));
                pending.extend(targets());
            }
            all.push(Reached { destination, keeps });
        }
        all
    }

    /// The virtual topics, or patterns of them, whose messages a queue of this name gets.
    pub(super) fn topics_that_feed(&self, queue: &Destination) -> impl Iterator<Item = Destination> {
        self.all.iter().filter_map(move |entry| {
            let VirtualDestination::Topic(rule) = entry else { return None };
            let parts: Vec<_> = queue.name().split('.').collect();
            let end = parts.len().checked_sub(rule.postfix.matches('.').count())?;
            let middle = parts.get(rule.prefix.matches('.').count()..end)?.join(".");
            let name = middle.strip_prefix(rule.prefix.rsplit('.').next()?)?;
            let name = name.strip_suffix(rule.postfix.split('.').next()?)?;
            let group = Destination::queue(format!("{}{name}{}", rule.prefix, rule.postfix));
            let topic = Destination::topic(name);
            let is_virtual = Destination::topic(rule.name.clone()).members().any(|it| it.matches(&topic));
            (group.matches(queue) && (is_virtual || topic.is_pattern())).then_some(topic)
        })
    }

    /// Whether a pattern of queues is one group's, for several virtual topics: `Consumer.A.VirtualTopic.>`.
    /// It is then a queue of its own.
    pub(super) fn is_group_of_topics(&self, pattern: &Destination) -> bool {
        let parts: Vec<_> = pattern.name().split('.').collect();
        self.all.iter().any(|entry| {
            let VirtualDestination::Topic(topic) = entry else { return false };
            let prefix = Destination::queue(topic.prefix.trim_end_matches('.'));
            let Some((group, topics)) = parts.split_at_checked(prefix.name().split('.').count()) else {
                return false;
            };
            let group = Destination::queue(group.join("."));
            !group.is_pattern()
                && prefix.matches(&group)
                && Destination::topic(topic.name.clone()).matches(&Destination::topic(topics.join(".")))
        })
    }
}

/// A name on a message's way.
pub(super) struct Reached {
    pub(super) destination: Destination,
    /// Whether the message may stay there, and not only be forwarded.
    pub(super) keeps: bool,
}

/// Where a message goes in the end.
#[derive(Default)]
pub(super) struct Expansion {
    /// Each is made if it does not exist.
    pub(super) destinations: Vec<Destination>,
    /// The queues of virtual topics.
    pub(super) groups: Vec<StreamId>,
    /// All that were met, so that forwarding in a circle ends.
    visited: Vec<Destination>,
    met_twice: Option<Destination>,
}

impl Core {
    pub(super) fn expand(&self, message: &Message) -> Result<Expansion, Refusal> {
        let mut expansion = Expansion::default();
        self.expand_into(&message.destination, message, &mut expansion)?;
        if expansion.visited.is_empty() {
            self.members(&message.destination)?;
        }
        // A circle with no way out keeps the message where it closes.
        if expansion.destinations.is_empty() && expansion.groups.is_empty() {
            expansion.destinations.extend(expansion.met_twice.take());
        }
        Ok(expansion)
    }

    fn expand_into(
        &self,
        list: &Destination,
        message: &Message,
        into: &mut Expansion,
    ) -> Result<(), Refusal> {
        for destination in list.members() {
            if into.visited.contains(&destination) {
                into.met_twice.get_or_insert(destination);
                continue;
            }
            limits::check(
                into.visited.len(),
                limits::COMPOSITE_MEMBERS,
                "members of a composite destination",
            )?;
            self.check_single(&destination)?;
            into.visited.push(destination.clone());
            let mut keeps = true;
            for index in self.virtuals.by_name.overlapping(&destination) {
                match &self.virtuals.all[index] {
                    VirtualDestination::Topic(topic) => self.add_groups(topic, &destination, message, into),
                    VirtualDestination::Composite(composite) => {
                        let is_own_target =
                            composite.forward_to.iter().any(|(target, _)| *target == destination);
                        keeps &= !composite.forward_only || is_own_target;
                        for (target, filter) in &composite.forward_to {
                            // Properties that cannot be read must not make a message vanish.
                            if filter
                                .as_ref()
                                .is_none_or(|it| it.matches(message, &destination, 0) != Ok(false))
                            {
                                self.expand_into(target, message, into)?;
                            }
                        }
                    }
                }
            }
            into.destinations.extend(keeps.then_some(destination));
        }
        Ok(())
    }

    fn add_groups(&self, rule: &VirtualTopic, topic: &Destination, message: &Message, into: &mut Expansion) {
        let pattern = Destination::queue(format!("{}{}{}", rule.prefix, topic.name(), rule.postfix));
        let is_wanted = |&id: &StreamId| {
            let stream = &self.streams[id];
            let mut readers = stream.active.iter().flat_map(|&id| &self.subscriptions[id].readers);
            readers.any(|reader| {
                let selects =
                    |it: &std::sync::Arc<crate::Selector>| it.matches(message, topic, 0) != Ok(false);
                !reader.is_browser() && reader.selector.as_ref().is_none_or(selects)
            })
        };
        let queues = self.names.queues.overlapping(&pattern).into_iter();
        into.groups.extend(queues.filter(|id| !rule.selector_aware || is_wanted(id)));
    }
}
