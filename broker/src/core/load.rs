//! Reads backlogs from the store, a page at a time, as consumers reach them.

use super::state::Place;
use super::{Core, limits};
use crate::store::{Lane, Limit, Page, Store, StoreError};

/// Work for the store's reader.
#[derive(Debug)]
pub(crate) struct Read {
    from: Place,
    lane: Lane,
    count: usize,
    /// The newest number that was committed when the read was asked for. It says nothing about later ones.
    last: u64,
}

/// A read and its result.
#[derive(Debug)]
pub(crate) struct Loaded(Read, Page);

impl Read {
    pub(crate) fn run(self, store: &dyn Store) -> Result<Loaded, StoreError> {
        let limit = Limit { count: self.count, bytes: limits::PAGE_BYTES };
        let page = store.read(self.from.subscription, self.lane, self.from.number, limit)?;
        Ok(Loaded(self, page))
    }
}

impl Core {
    /// Asks for up to `count` messages, unless that is under way.
    pub(super) fn load(&mut self, from: Place, count: usize) {
        let subscription = &mut self.subscriptions[from.subscription];
        if !subscription.loading.contains(&(from.lane, from.number)) {
            subscription.loading.push((from.lane, from.number));
            let lane = &self.streams[subscription.stream].lanes[from.lane];
            self.reads.push_back(Read { from, lane: lane.priority, count, last: lane.last });
        }
    }

    pub(crate) fn has_reads(&self) -> bool {
        !self.reads.is_empty()
    }

    pub(crate) fn next_read(&mut self) -> Option<Read> {
        self.reads.pop_front()
    }

    pub(crate) fn loaded(&mut self, Loaded(read, page): Loaded) {
        let Place { subscription: id, lane: index, number: from } = read.from;
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        subscription.loading.retain(|&other| other != (index, from));
        if subscription.loaded_bytes > 2 * limits::PAGE_BYTES as u64 {
            subscription.unload_distant(limits::PAGE_MESSAGES as u64, &mut self.memory);
        }
        let through = page.through.min(read.last);
        let lane = &self.streams[subscription.stream].lanes[index];
        let mut unread = from;
        for entry in page.entries.into_iter().take_while(|entry| entry.number <= through) {
            subscription.skip(index, unread, entry.number - 1);
            unread = entry.number + 1;
            let is_wanted = !subscription.readers.is_empty()
                && subscription.next_available(index, lane, entry.number) == entry.number;
            if is_wanted || subscription.condemned.contains(index, entry.number) {
                subscription.load(index, entry, &mut self.memory);
            }
        }
        subscription.skip(index, unread, through);
        self.mark_dirty(id);
    }
}
