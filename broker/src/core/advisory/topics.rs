//! The names of the advisory topics, which are ActiveMQ's.

use crate::message::{Destination, DestinationKind};

const PREFIX: &str = "ActiveMQ.Advisory.";

/// The part of a topic's name that follows the prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Connection,
    Queue,
    Topic,
    TempQueue,
    TempTopic,
    Producer,
    Consumer,
    Expired,
    DeadLetter,
    NoConsumer,
    Delivered,
    Dispatched,
    Consumed,
    Discarded,
    SlowConsumer,
    FastProducer,
    Full,
}

impl Family {
    /// In the order of declaration.
    pub(super) const ALL: [(Self, &str); 17] = [
        (Self::Connection, "Connection"),
        (Self::Queue, "Queue"),
        (Self::Topic, "Topic"),
        (Self::TempQueue, "TempQueue"),
        (Self::TempTopic, "TempTopic"),
        (Self::Producer, "Producer"),
        (Self::Consumer, "Consumer"),
        (Self::Expired, "Expired"),
        (Self::DeadLetter, "MessageDLQd"),
        (Self::NoConsumer, "NoConsumer"),
        (Self::Delivered, "MessageDelivered"),
        (Self::Dispatched, "MessageDispatched"),
        (Self::Consumed, "MessageConsumed"),
        (Self::Discarded, "MessageDiscarded"),
        (Self::SlowConsumer, "SlowConsumer"),
        (Self::FastProducer, "FastProducer"),
        (Self::Full, "FULL"),
    ];

    /// The one that tells of destinations of this kind.
    pub(super) fn of(kind: DestinationKind) -> Self {
        match kind {
            DestinationKind::Queue => Self::Queue,
            DestinationKind::Topic => Self::Topic,
            DestinationKind::TempQueue => Self::TempQueue,
            DestinationKind::TempTopic => Self::TempTopic,
        }
    }

    fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Its topic for what concerns this destination, or none.
    pub(super) fn topic(self, about: Option<&Destination>) -> Destination {
        let family = self.name();
        Destination::topic(match about {
            None if self == Self::Producer => format!("{PREFIX}{family}.Anonymous"),
            None => format!("{PREFIX}{family}"),
            Some(about) => {
                let kind = match self {
                    // These do not tell temporary destinations from others.
                    Self::Producer | Self::Consumer | Self::Expired | Self::NoConsumer => {
                        if about.is_queue() { Self::Queue } else { Self::Topic }
                    }
                    _ => Self::of(about.kind()),
                };
                format!("{PREFIX}{family}.{}.{}", kind.name(), about.name().replace(',', "&sbquo;"))
            }
        })
    }
}

/// A set of families.
#[derive(Clone, Copy, Default)]
pub(super) struct Families(u32);

impl Families {
    pub(super) const TEMPORARY: Self = Self(1 << Family::TempQueue as u32 | 1 << Family::TempTopic as u32);

    /// Those with a topic that a consumer of this name or pattern may hear.
    pub(super) fn heard_by(pattern: &Destination) -> Self {
        if pattern.kind() != DestinationKind::Topic {
            return Self::default();
        }
        let may_hear = |family: &str| {
            let mut parts = pattern.name().split('.');
            for wanted in PREFIX.split_terminator('.').chain([family]) {
                match parts.next() {
                    Some(">") => return true,
                    Some(part) if part == "*" || part == wanted => {}
                    _ => return false,
                }
            }
            true
        };
        Self(Family::ALL.iter().map(|&(family, name)| u32::from(may_hear(name)) << family as u32).sum())
    }

    pub(super) fn contains(self, family: Family) -> bool {
        self.0 & 1 << family as u32 != 0
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Whether it is an advisory topic, or a list that has one.
pub(in crate::core) fn is_advisory(destination: &Destination) -> bool {
    destination.members().any(|it| it.kind() == DestinationKind::Topic && it.name().starts_with(PREFIX))
}
