//! What a topic remembers for retroactive consumers.

use std::time::Duration;

use crate::Selector;

/// A `subscriptionRecoveryPolicy`, and who gets what it keeps.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RetroactivePolicy {
    /// Which of each topic's messages are kept.
    pub recovery: Recovery,
    /// `retainedMessageSubscriptionRecoveryPolicy`: so is the last with the property `ActiveMQ.Retain`.
    pub retains: bool,
    /// `alwaysRetroactive`: every new subscription gets them, even without asking.
    pub always: bool,
}

impl RetroactivePolicy {
    pub(crate) fn keeps_any(&self) -> bool {
        self.retains || !matches!(self.recovery, Recovery::Nothing)
    }
}

/// Which of a topic's messages are kept, as far as memory allows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Recovery {
    /// None.
    #[default]
    Nothing,
    /// The newest that fit in this many bytes.
    Size(u64),
    /// This many of the newest.
    Count(usize),
    /// Those that came within this time.
    Age(Duration),
    /// Those that this selector picks.
    Query(Selector),
}
