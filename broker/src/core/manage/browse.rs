//! Fills one page of a list of messages.

use super::Step;
use super::walk::{Ahead, Found, Standing, Walk};
use crate::core::dead_letter::Origin;
use crate::core::{Core, limits};
use crate::link::{Listed, Reply};

/// A page ends once its messages take this much.
const LIST_BYTES: usize = 4 << 20;
/// A page ends once this much has been looked at, however little a selector has picked.
const SEARCH_BYTES: usize = 32 << 20;

pub(super) struct Browsing {
    limit: usize,
    items: Vec<Listed>,
    listed_bytes: usize,
    searched_bytes: usize,
}

impl Browsing {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, items: Vec::new(), listed_bytes: 0, searched_bytes: 0 }
    }

    fn is_complete(&self) -> bool {
        self.items.len() >= self.limit
            || self.listed_bytes >= LIST_BYTES
            || self.searched_bytes >= SEARCH_BYTES
    }
}

impl Core {
    pub(super) fn browse(&self, walk: &mut Walk, browsing: &mut Browsing) -> Step {
        if let Err(refusal) = self.check_walk(walk) {
            return Step::Done(Err(refusal));
        }
        while !browsing.is_complete() {
            let wanted = browsing.limit - browsing.items.len();
            let count = if walk.selector.is_some() { limits::PAGE_MESSAGES } else { wanted };
            let Found { place, entry, handle, redeliveries, standing } = match self.ahead(walk, count) {
                Ahead::Message(found) => found,
                Ahead::Read(read) => return Step::Read(read),
                Ahead::Copied => return Step::Yield,
                Ahead::End => break,
            };
            walk.pass(place);
            let message = entry.message;
            browsing.searched_bytes += message.size();
            if standing != Standing::Other {
                browsing.listed_bytes += message.size();
                let here = &self.streams[self.subscriptions[place.subscription].stream].key.destination;
                let origin = Origin::of(&message, self.burials.is_graveyard(here)).map(|it| it.destination);
                let is_held = standing == Standing::Held;
                browsing.items.push(Listed { handle, message, redeliveries, is_held, origin });
            }
        }
        Step::Done(Ok(Reply::Messages(std::mem::take(&mut browsing.items), walk.cursor())))
    }
}
