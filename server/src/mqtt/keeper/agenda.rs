//! Who is connected, and when to look at those who are not.

use std::collections::BTreeSet;

use cairn_broker::{Millis, Text};
use foldhash::HashMap;

/// What the keeper looks at.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::mqtt) enum Subject {
    /// Every record, for what was under way when the broker last stopped.
    Store,
    /// A client ID's session and will.
    Session(Text),
    /// A `$share/` filter.
    Share(Text),
    /// The same, a while after a member has left, in case its request had to wait.
    LeftShare(Text),
}

#[derive(Debug, Default)]
pub(super) struct Agenda {
    /// How many connections have each.
    present: HashMap<Subject, u32>,
    due: HashMap<Subject, Millis>,
    by_time: BTreeSet<(Millis, Subject)>,
    /// How many visits each has under way, and whether a connection has come since the first began.
    visited: HashMap<Subject, (u32, bool)>,
}

impl Agenda {
    pub(super) fn schedule(&mut self, subject: Subject, due: Millis) {
        if !self.present.contains_key(&subject) {
            let due = self.cancel(&subject).map_or(due, |earlier| earlier.min(due));
            self.due.insert(subject.clone(), due);
            self.by_time.insert((due, subject));
        }
    }

    fn cancel(&mut self, subject: &Subject) -> Option<Millis> {
        let due = self.due.remove(subject)?;
        self.by_time.remove(&(due, subject.clone()));
        Some(due)
    }

    pub(super) fn arrive(&mut self, subject: Subject) {
        self.cancel(&subject);
        self.visited.get_mut(&subject).into_iter().for_each(|(_, disturbed)| *disturbed = true);
        *self.present.entry(subject).or_default() += 1;
    }

    pub(super) fn leave(&mut self, subject: &Subject, due: Option<Millis>) {
        let Some(count) = self.present.get_mut(subject) else { return };
        *count -= 1;
        if *count == 0 {
            self.present.remove(subject);
            due.into_iter().for_each(|due| self.schedule(subject.clone(), due));
        }
    }

    /// Begins a visit that is due, or says when the next one is.
    pub(super) fn take_due(&mut self, now: Millis) -> Result<Subject, Millis> {
        match self.by_time.first().cloned() {
            Some((due, subject)) if due <= now => {
                self.cancel(&subject);
                self.visited.entry(subject.clone()).or_default().0 += 1;
                Ok(subject)
            }
            later => Err(later.map_or(Millis::MAX, |(due, _)| due)),
        }
    }

    /// Whether what a visit has read may be out of date.
    pub(super) fn is_disturbed(&self, subject: &Subject) -> bool {
        self.visited.get(subject).is_some_and(|&(_, disturbed)| disturbed)
    }

    pub(super) fn end_visit(&mut self, subject: &Subject) {
        let Some((count, _)) = self.visited.get_mut(subject) else { return };
        *count -= 1;
        if *count == 0 {
            self.visited.remove(subject);
        }
    }
}
