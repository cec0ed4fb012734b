//! Who a client is, and what its groups may do.

use std::fmt;

use crate::link::{Refusal, RefusalKind};
use crate::message::{Destination, Text};

/// The group that every user is in.
const EVERYONE: &str = "*";

/// A user who has logged in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Principal {
    /// The user's name.
    pub name: Text,
    /// The groups through which it has rights.
    pub groups: Vec<Text>,
}

impl Principal {
    /// A user in these groups.
    pub fn new(name: impl Into<Text>, groups: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Self { name: name.into(), groups: groups.into_iter().map(Into::into).collect() }
    }
}

/// What a user may do with a destination. None includes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Right {
    /// Consume and browse.
    Read,
    /// Send.
    Write,
    /// Create and remove.
    Admin,
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

/// What the broker does with the [`Principal`] of a connection. One without is trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessConfig {
    /// `authorizationPlugin`. Without it, every user may do everything.
    pub rights: Option<Rights>,
    /// `populateJMSXUserID`: whether each message names the user who sent it.
    pub populate_user_id: bool,
}

/// Which groups have which right where. Grants add up, and what none gives is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    named: Vec<(Destination, Grant)>,
    /// With none of these, every user has every right on temporary destinations.
    temporary: Vec<Grant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Grant {
    right: Right,
    groups: Vec<Text>,
}

impl Grant {
    fn new(right: Right, groups: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Self { right, groups: groups.into_iter().map(Into::into).collect() }
    }

    fn gives(&self, user: &Principal, right: Right) -> bool {
        self.right == right && self.groups.iter().any(|it| &**it == EVERYONE || user.groups.contains(it))
    }
}

impl Rights {
    /// Gives groups a right on a destination, pattern or list. The group `*` is everyone.
    #[must_use]
    pub fn grant(
        mut self,
        on: Destination,
        right: Right,
        groups: impl IntoIterator<Item = impl Into<Text>>,
    ) -> Self {
        let grant = Grant::new(right, groups);
        self.named.extend(on.members().map(|member| (member, grant.clone())));
        self
    }

    /// Gives groups a right on temporary destinations, which are open to every user until this is called.
    #[must_use]
    pub fn grant_temporary(
        mut self,
        right: Right,
        groups: impl IntoIterator<Item = impl Into<Text>>,
    ) -> Self {
        self.temporary.push(Grant::new(right, groups));
        self
    }

    /// Whether the user has the right on one name, or on every name that a pattern can match.
    pub(crate) fn allows(&self, user: &Principal, right: Right, on: &Destination) -> bool {
        if on.is_temporary() {
            return self.temporary.is_empty() || self.temporary.iter().any(|it| it.gives(user, right));
        }
        self.named.iter().any(|(pattern, grant)| grant.gives(user, right) && covers(pattern, on))
    }

    /// Refuses unless the user has the right on each member of `on`.
    pub(crate) fn check(&self, user: &Principal, right: Right, on: &Destination) -> Result<(), Refusal> {
        let Some(denied) = on.members().find(|member| !self.allows(user, right, member)) else {
            return Ok(());
        };
        let deed = match right {
            Right::Read => "read from",
            Right::Write => "write to",
            Right::Admin => "create or remove",
        };
        let reason = format!(
            "the user {:?} is not authorized to {deed} {:?}: none of its groups has the {right} right there",
            user.name,
            denied.to_string()
        );
        Err(Refusal::new(RefusalKind::Forbidden, reason))
    }

    /// Whether the user has the right on every queue and topic.
    pub(crate) fn allows_everywhere(&self, user: &Principal, right: Right) -> bool {
        [Destination::queue(">"), Destination::topic(">")].iter().all(|all| self.allows(user, right, all))
    }
}

/// Whether `pattern` matches every name that `wanted` does.
fn covers(pattern: &Destination, wanted: &Destination) -> bool {
    if pattern.kind() != wanted.kind() {
        return false;
    }
    let mut parts = wanted.name().split('.');
    for own in pattern.name().split('.') {
        match (own, parts.next()) {
            (">", _) => return true,
            (_, None | Some(">")) => return false,
            (own, Some(part)) if own == "*" || own == part => {}
            _ => return false,
        }
    }
    parts.next().is_none()
}
