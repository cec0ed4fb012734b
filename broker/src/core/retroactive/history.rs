//! The recent messages of topics.
//!
//! Invariant: all of them together stay within one limit. Beyond it the topic that holds most gives up its
//! oldest, so a busy topic does not cost a quiet one its last message.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use crate::config::{Policy, Recovery, millis};
use crate::message::{Destination, Message, Millis, Value};

/// What a topic's own bookkeeping counts for.
const TOPIC_BYTES: u64 = 384;
const RETAIN: &str = "ActiveMQ.Retain";
const RETAINED: &str = "ActiveMQ.Retained";

#[derive(Clone)]
pub(super) struct Kept {
    pub(super) id: u64,
    pub(super) message: Arc<Message>,
    since: Millis,
}

pub(super) struct History {
    pub(super) policy: Arc<Policy>,
    recent: VecDeque<Kept>,
    recent_bytes: u64,
    retained: Option<Kept>,
}

impl History {
    /// Oldest first, and each once.
    pub(super) fn messages(&self) -> impl Iterator<Item = &Kept> {
        let retained = self.retained.as_ref();
        let others =
            self.recent.iter().filter(move |it| retained.is_none_or(|retained| retained.id != it.id));
        retained.into_iter().chain(others)
    }

    fn bytes(&self) -> u64 {
        TOPIC_BYTES + self.recent_bytes + self.retained.as_ref().map_or(0, |it| it.message.size() as u64)
    }

    /// When its oldest message is too old.
    fn deadline(&self) -> Option<Millis> {
        let Recovery::Age(age) = self.policy.retroactive.recovery else { return None };
        Some(self.recent.front()?.since.saturating_add(millis(age)))
    }

    fn add(&mut self, kept: Kept) {
        let (policy, message) = (self.policy.clone(), &kept.message);
        if policy.retroactive.retains && asks_to_be_retained(message) {
            // One without a body only withdraws the last.
            let has_body = message.body.as_ref().is_some_and(|body| !body.is_empty());
            self.retained = has_body.then(|| Kept { message: Arc::new(as_retained(message)), ..kept });
        }
        let (count, bytes) = match &policy.retroactive.recovery {
            Recovery::Nothing => return,
            Recovery::Query(query) if !super::picks(query, message) => return,
            Recovery::Size(bytes) => (usize::MAX, *bytes),
            Recovery::Count(count) => (*count, u64::MAX),
            Recovery::Age(_) | Recovery::Query(_) => (usize::MAX, u64::MAX),
        };
        let bytes = bytes.min(policy.memory_limit.unwrap_or(u64::MAX));
        self.recent_bytes += message.size() as u64;
        self.recent.push_back(kept);
        while self.recent.len() > count || self.recent_bytes > bytes {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        match self.recent.pop_front() {
            Some(oldest) => self.recent_bytes -= oldest.message.size() as u64,
            None => self.retained = None,
        }
        if self.recent.len() < self.recent.capacity() / 4 {
            self.recent.shrink_to(self.recent.len() * 2);
        }
    }
}

fn asks_to_be_retained(message: &Message) -> bool {
    match message.properties.get(RETAIN).ok().flatten().and_then(|it| it.value().ok()) {
        Some(Value::Bool(asks)) => asks,
        Some(Value::String(text)) => text.eq_ignore_ascii_case("true"),
        _ => false,
    }
}

fn as_retained(message: &Message) -> Message {
    let marked = message.properties.without(RETAIN).and_then(|it| it.with(RETAINED, &Value::Bool(true)));
    Message { properties: marked.unwrap_or_else(|_| message.properties.clone()), ..message.clone() }
}

#[derive(Default)]
pub(super) struct Histories {
    /// None is empty.
    topics: HashMap<Destination, History>,
    by_bytes: BTreeSet<(u64, Destination)>,
    by_deadline: BTreeSet<(Millis, Destination)>,
    bytes: u64,
}

impl Histories {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        self.by_deadline.first().map(|(deadline, _)| *deadline)
    }

    /// Those of a topic, or of all that fit a pattern.
    pub(super) fn of(&self, name: &Destination) -> Vec<&History> {
        if !name.is_pattern() {
            return self.topics.get(name).into_iter().collect();
        }
        self.topics.iter().filter(|(topic, _)| name.matches(topic)).map(|(_, history)| history).collect()
    }

    pub(super) fn add(&mut self, id: u64, message: &Arc<Message>, policy: &Arc<Policy>, now: Millis) {
        let (topic, mut history) = self.take(&message.destination).unwrap_or_else(|| {
            let empty =
                History { policy: policy.clone(), recent: VecDeque::new(), recent_bytes: 0, retained: None };
            (message.destination.clone(), empty)
        });
        history.add(Kept { id, message: message.clone(), since: now });
        self.put(topic, history);
    }

    pub(super) fn remove(&mut self, topic: &Destination) {
        self.take(topic);
    }

    pub(super) fn trim(&mut self, limit: u64) {
        while self.bytes > limit
            && let Some((_, heaviest)) = self.by_bytes.last().cloned()
        {
            self.drop_oldest(&heaviest);
        }
    }

    pub(super) fn age(&mut self, now: Millis) {
        while let Some((_, topic)) =
            self.by_deadline.first().filter(|(deadline, _)| *deadline <= now).cloned()
        {
            self.drop_oldest(&topic);
        }
    }

    fn drop_oldest(&mut self, topic: &Destination) {
        if let Some((topic, mut history)) = self.take(topic) {
            history.drop_oldest();
            self.put(topic, history);
        }
    }

    fn take(&mut self, topic: &Destination) -> Option<(Destination, History)> {
        let (topic, history) = self.topics.remove_entry(topic)?;
        self.bytes -= history.bytes();
        self.by_bytes.remove(&(history.bytes(), topic.clone()));
        if let Some(deadline) = history.deadline() {
            self.by_deadline.remove(&(deadline, topic.clone()));
        }
        Some((topic, history))
    }

    fn put(&mut self, topic: Destination, history: History) {
        if history.recent.is_empty() && history.retained.is_none() {
            return;
        }
        self.bytes += history.bytes();
        self.by_bytes.insert((history.bytes(), topic.clone()));
        self.by_deadline.extend(history.deadline().map(|deadline| (deadline, topic.clone())));
        self.topics.insert(topic, history);
    }
}
