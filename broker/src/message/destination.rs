//! Names of queues and topics, and patterns over them.

use std::fmt;

use super::Text;

/// Whether each message goes to one consumer or to all, and whether the name outlives its creator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DestinationKind {
    /// Each message goes to one consumer.
    Queue,
    /// Each message goes to every subscriber.
    Topic,
    /// A queue that ends with the connection that made it.
    TempQueue,
    /// A topic that ends with the connection that made it.
    TempTopic,
}

impl DestinationKind {
    const ALL: [Self; 4] = [Self::Queue, Self::Topic, Self::TempQueue, Self::TempTopic];

    fn prefix(self) -> &'static str {
        match self {
            Self::Queue => "queue://",
            Self::Topic => "topic://",
            Self::TempQueue => "temp-queue://",
            Self::TempTopic => "temp-topic://",
        }
    }
}

/// A queue or topic. Its name may be a pattern (`*` for one dot-separated part, `>` for the rest) or a
/// comma-separated list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Destination {
    kind: DestinationKind,
    name: Text,
}

impl Destination {
    /// A destination of any kind.
    pub fn new(kind: DestinationKind, name: impl Into<Text>) -> Self {
        Self { kind, name: name.into() }
    }

    /// A queue.
    pub fn queue(name: impl Into<Text>) -> Self {
        Self::new(DestinationKind::Queue, name)
    }

    /// A topic.
    pub fn topic(name: impl Into<Text>) -> Self {
        Self::new(DestinationKind::Topic, name)
    }

    /// Reads `queue://name` and its kin. Text with no such prefix names a destination of kind `default`.
    pub fn parse(text: &str, default: DestinationKind) -> Self {
        let prefixed = |kind: DestinationKind| Some(Self::new(kind, text.strip_prefix(kind.prefix())?));
        DestinationKind::ALL.into_iter().find_map(prefixed).unwrap_or_else(|| Self::new(default, text))
    }

    /// Its kind.
    pub fn kind(&self) -> DestinationKind {
        self.kind
    }

    /// Its name, without the kind's prefix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is a queue, temporary or not.
    pub fn is_queue(&self) -> bool {
        matches!(self.kind, DestinationKind::Queue | DestinationKind::TempQueue)
    }

    /// Whether it is a comma-separated list.
    pub(crate) fn is_list(&self) -> bool {
        self.name.contains(',')
    }

    pub(crate) fn is_pattern(&self) -> bool {
        self.name.split('.').any(|part| part == "*" || part == ">")
    }

    /// The members of a comma-separated list, or else itself.
    pub(crate) fn members(&self) -> impl Iterator<Item = Self> {
        let is_list = self.is_list();
        let listed = self.name.split(',').map(str::trim).filter(move |name| is_list && !name.is_empty());
        listed.map(|name| Self::parse(name, self.kind)).chain((!is_list).then(|| self.clone()))
    }

    /// Whether `other` is of the same kind and its name fits this pattern. `a.>` also matches `a`.
    pub fn matches(&self, other: &Self) -> bool {
        let mut parts = other.name.split('.');
        for pattern in self.name.split('.') {
            match (pattern, parts.next()) {
                (">", _) => return self.kind == other.kind,
                ("*", Some(_)) => {}
                (literal, Some(part)) if literal == part => {}
                _ => return false,
            }
        }
        self.kind == other.kind && parts.next().is_none()
    }

    /// Orders patterns that match the same name: the lower one is the more specific.
    pub(crate) fn vagueness(&self) -> Vec<u8> {
        self.name.split('.').map(|part| u8::from(part == "*") + 2 * u8::from(part == ">")).collect()
    }

    /// Whether it ends with the connection that made it.
    pub fn is_temporary(&self) -> bool {
        matches!(self.kind, DestinationKind::TempQueue | DestinationKind::TempTopic)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.kind.prefix(), self.name)
    }
}
