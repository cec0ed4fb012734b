//! Decides whether what the broker holds can be explained.
//!
//! Invariant: it can exactly if each act either happened whole or not at all, and those that had to did.

use std::collections::{BTreeMap, BTreeSet};

use super::Outcome;
use super::model::{ActId, Holding, ITSELF, Inbox, Model, NEVER, Reach, Stage, Tenure, Tick};

/// What must have lasted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Promise {
    /// After power loss without a sync for each commit: whatever was confirmed before something that lasted.
    Prefix,
    /// All that was confirmed or delivered.
    Confirmed,
    /// Without a restart, the non-persistent messages too.
    Everything,
}

/// How one holding may have come and gone.
struct Story {
    /// `None` if it was there at the start.
    source: Option<ActId>,
    /// Whether it came if its source happened.
    is_certain: bool,
    takers: Vec<ActId>,
}

/// Whether each act happened, and how that is known.
struct Fates<'a> {
    model: &'a Model,
    known: Vec<Option<(bool, &'static str, Option<Holding>)>>,
    has_grown: bool,
}

impl Fates<'_> {
    fn of(&self, act: ActId) -> Option<bool> {
        self.known[act].map(|(happened, ..)| happened)
    }

    fn learn(&mut self, act: ActId, happened: bool, why: &'static str, what: Option<Holding>) -> Outcome {
        match self.known[act] {
            None => (self.known[act], self.has_grown) = (Some((happened, why, what)), true),
            Some((known, ..)) if known == happened => {}
            Some((_, other_why, other)) => {
                let say = |why, what: Option<Holding>| match what {
                    Some(holding) => format!("{holding:?} {why}"),
                    None => format!("it {why}"),
                };
                let (one, other) = (say(why, what), say(other_why, other));
                return Err(format!("{one}, though {other}: {:?}", self.model.acts[act]));
            }
        }
        Ok(())
    }

    fn explain(&mut self, holding: Holding, story: &Story, is_there: bool) -> Outcome {
        let what = Some(holding);
        if is_there {
            story.source.into_iter().try_for_each(|act| self.learn(act, true, "is there", what))?;
            return story.takers.iter().try_for_each(|&act| self.learn(act, false, "is still there", what));
        }
        let has_taken =
            |&&act: &&ActId| self.of(act) == Some(true) && !self.model.acts[act].takes_what_is_left;
        if story.takers.iter().filter(has_taken).count() > 1 {
            return Err(format!("{holding:?} was taken twice"));
        }
        let mut suspects = story.takers.iter().copied().filter(|&act| self.of(act) != Some(false));
        let came = story.source.is_none_or(|act| story.is_certain && self.of(act) == Some(true));
        match (suspects.next(), suspects.next(), story.source) {
            (None, _, None) => Err(format!("{holding:?} is lost")),
            (None, _, Some(act)) if story.is_certain => self.learn(act, false, "is missing", what),
            (Some(act), None, _) if came => self.learn(act, true, "is gone", what),
            _ => Ok(()),
        }
    }

    /// All that clients had been told of by `horizon` must have lasted.
    fn require_before(&mut self, horizon: Tick) -> Outcome {
        for (id, act) in self.model.acts.iter().enumerate() {
            if act.confirmed < horizon {
                self.learn(id, true, "was confirmed", None)?;
            } else if act.shown < horizon {
                self.learn(id, true, "reached a consumer", None)?;
            }
        }
        Ok(())
    }
}

impl Model {
    /// Returns whether each act happened, where that can be told.
    pub(super) fn judge(&self, found: &BTreeSet<Holding>, promise: Promise) -> Outcome<Vec<Option<bool>>> {
        let stories = self.stories(found, promise);
        if let Some(stray) = found.iter().find(|holding| !stories.contains_key(holding)) {
            return Err(format!("{stray:?} is there, and had been consumed or never belonged there"));
        }
        let mut fates = Fates { model: self, known: vec![None; self.acts.len()], has_grown: true };
        for (id, act) in self.acts.iter().enumerate() {
            if matches!(act.stage, Stage::Open | Stage::Refused) {
                fates.learn(id, false, "was refused or never committed", None)?;
            }
        }
        while std::mem::take(&mut fates.has_grown) {
            let lasted = self.acts.iter().enumerate().filter(|&(id, _)| fates.of(id) == Some(true));
            let newest = lasted.map(|(_, act)| act.began).max().unwrap_or(0);
            fates.require_before(if promise == Promise::Prefix { newest } else { NEVER })?;
            for (&holding, story) in &stories {
                fates.explain(holding, story, found.contains(&holding))?;
            }
        }
        Ok((0..self.acts.len()).map(|id| fates.of(id)).collect())
    }

    fn stories(&self, found: &BTreeSet<Holding>, promise: Promise) -> BTreeMap<Holding, Story> {
        let story = |source, is_certain| Story { source, is_certain, takers: Vec::new() };
        let mut stories: BTreeMap<_, _> = self.at_start.iter().map(|&it| (it, story(None, true))).collect();
        for (id, act) in self.acts.iter().enumerate() {
            stories.extend(act.puts.iter().map(|&holding| (holding, story(Some(id), true))));
            for inbox in Inbox::queues().chain(self.tenures.keys().copied()) {
                // A subscription that raced with a transaction gets all of it or none.
                let got_some = act.sends.iter().any(|&serial| found.contains(&(inbox, serial)));
                for &serial in &act.sends {
                    let reach = self.reach(act, serial, inbox);
                    if reach != Reach::Not
                        && (self.sent[serial].message.persistent || promise == Promise::Everything)
                    {
                        stories.insert((inbox, serial), story(Some(id), reach == Reach::Must || got_some));
                    }
                }
            }
        }
        for (id, act) in self.acts.iter().enumerate() {
            for holding in &act.takes {
                stories.get_mut(holding).into_iter().for_each(|story| story.takers.push(id));
            }
        }
        // A subscription takes its messages with it.
        stories.retain(|&(inbox, serial), _| {
            serial == ITSELF
                || !matches!(inbox, Inbox::Subscription { .. })
                || found.contains(&(inbox, ITSELF))
        });
        stories
    }

    /// Judges what a start has found, which is certain from then on.
    pub(super) fn restart(&mut self, found: BTreeSet<Holding>, promise: Promise) -> Outcome {
        for (fate, act) in self.judge(&found, promise)?.into_iter().zip(&self.acts) {
            for &serial in &act.sends {
                (self.sent[serial].act, self.sent[serial].was_stored) = (None, fate);
            }
        }
        let subscriptions = found.iter().filter(|(_, serial)| *serial == ITSELF);
        let tenures = subscriptions.map(|&(inbox, _)| (inbox, Tenure::default())).collect();
        let sent = std::mem::take(&mut self.sent);
        *self = Self { clock: self.clock, sent, at_start: found, tenures, ..Self::default() };
        let serials: Vec<_> = self.at_start.iter().map(|it| it.1).filter(|&it| it != ITSELF).collect();
        serials.into_iter().for_each(|serial| self.allow_expiry(serial));
        Ok(())
    }
}
