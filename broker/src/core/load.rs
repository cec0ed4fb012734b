//! Reads backlogs from the store or from temporary files, a page at a time, as consumers reach them.

use super::errand::Task;
use super::state::{self, LaneIndex, Place, SpilledPage};
use super::{Core, limits};
use crate::scratch::Scratch;
use crate::store::{Lane, Limit, Page, Store, StoreError};

#[derive(Debug)]
pub(super) struct Read {
    from: Place,
    source: Source,
    /// The newest number that was visible when the read was asked for. It says nothing about later ones.
    last: u64,
}

#[derive(Debug)]
enum Source {
    Store { lane: Lane, count: usize },
    Scratch(Option<SpilledPage>),
}

impl Read {
    pub(super) fn new(from: Place, lane: &state::Lane, count: usize) -> Self {
        let source = match lane.stored {
            true => Source::Store { lane: lane.priority, count },
            false => Source::Scratch(lane.page_of(from.number)),
        };
        Self { from, source, last: lane.last }
    }

    pub(super) fn lane(&self) -> LaneIndex {
        self.from.lane
    }

    /// Returns `None` if it must be tried again later.
    pub(super) fn run(
        &self,
        store: &dyn Store,
        scratch: Option<&Scratch>,
    ) -> Result<Option<Page>, StoreError> {
        let Place { subscription, number, .. } = self.from;
        Ok(match (&self.source, scratch) {
            (&Source::Store { lane, count }, _) => {
                Some(store.read(subscription, lane, number, Limit { count, bytes: limits::PAGE_BYTES })?)
            }
            (Source::Scratch(Some(page)), Some(scratch)) => {
                scratch.read(page.file, page.bytes).map(|mut entries| {
                    entries.retain(|entry| entry.number >= number);
                    Page::new(entries, page.last)
                })
            }
            (Source::Scratch(_), _) => Some(Page::new(Vec::new(), number)),
        })
    }
}

impl Core {
    /// Asks for about `count` messages, unless that is under way.
    pub(super) fn load(&mut self, from: Place, count: usize) {
        let subscription = &mut self.subscriptions[from.subscription];
        if subscription.loading.contains(&(from.lane, from.number)) {
            return;
        }
        subscription.loading.push((from.lane, from.number));
        let lane = &self.streams[subscription.stream].lanes[from.lane];
        // Short of memory, little is read that cannot be delivered at once.
        let count = if self.usage.memory > self.config.memory_limit { count.min(16) } else { count };
        self.errands.push_back(Task::Read(Read::new(from, lane, count)));
    }

    /// Lets the reads that had to be put off be asked for again.
    pub(super) fn retry_reads(&mut self) {
        for Read { from, .. } in std::mem::take(&mut self.failed_reads) {
            if let Some(subscription) = self.subscriptions.get_mut(&from.subscription) {
                subscription.loading.retain(|&other| other != (from.lane, from.number));
                self.mark_dirty(from.subscription);
            }
        }
    }

    pub(super) fn loaded(&mut self, read: &Read, page: Page) {
        let Place { subscription: id, lane: index, number: from } = read.from;
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        subscription.loading.retain(|&other| other != (index, from));
        if subscription.loaded_bytes > 2 * limits::PAGE_BYTES as u64 {
            subscription.unload_distant(limits::PAGE_MESSAGES as u64, &mut self.usage.memory);
        }
        let through = page.through.min(read.last);
        let lane = &mut self.streams[subscription.stream].lanes[index];
        let mut unread = from;
        for entry in page.entries.into_iter().take_while(|entry| entry.number <= through) {
            subscription.skip(index, lane, unread..entry.number, &mut self.usage);
            unread = entry.number + 1;
            let is_wanted = subscription.is_awaited(index, lane, entry.number);
            if is_wanted || subscription.condemned.contains(index, entry.number) {
                subscription.load(index, entry, &mut self.usage.memory);
            }
        }
        subscription.skip(index, lane, unread..through + 1, &mut self.usage);
        self.mark_dirty(id);
    }
}
