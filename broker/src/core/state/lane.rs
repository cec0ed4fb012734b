//! A densely numbered sequence of messages, and those of them that are not in the store.

use std::collections::btree_map::Entry::Occupied;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use crate::message::Millis;
use crate::store::{self, Entry, NumberSet};

/// What the whole broker holds. Whatever takes or frees some of it keeps this up to date.
#[derive(Default)]
pub(in crate::core) struct Usage {
    /// The bytes of messages in memory.
    pub(in crate::core) memory: u64,
    /// The bytes of stored backlogs that count as memory.
    pub(in crate::core) counted: u64,
    /// The bytes of temporary files.
    pub(in crate::core) temp: u64,
    /// Temporary files that nothing needs.
    pub(in crate::core) discarded: Vec<u64>,
}

impl Usage {
    pub(in crate::core) fn discard(&mut self, page: &SpilledPage) {
        self.temp -= page.bytes;
        self.discarded.push(page.file);
    }
}

/// The stored or the unstored messages of one priority.
pub(in crate::core) struct Lane {
    pub(in crate::core) priority: store::Lane,
    pub(in crate::core) stored: bool,
    /// The newest number that a consumer may see.
    pub(in crate::core) last: u64,
    /// The newest number on its way to the store.
    pub(in crate::core) assigned: u64,
    /// Of a queue's stored lane, at least how many are acknowledged.
    pub(in crate::core) consumed: u64,
    /// Numbers that no subscription is to get.
    pub(in crate::core) removed: NumberSet,
    /// Of a stored lane a cache, of an unstored one the only copy.
    tail: BTreeMap<u64, Kept>,
    pub(in crate::core) tail_bytes: u64,
    /// The expirations and numbers of those in an unstored tail that expire.
    expiries: BTreeSet<(Millis, u64)>,
    /// The older messages of an unstored lane, by each page's last number.
    spilled: BTreeMap<u64, SpilledPage>,
    /// The sum of their [`SpilledPage::wanted`].
    spilled_count: usize,
    /// Its oldest messages are being written to a page.
    pub(in crate::core) is_spilling: bool,
}

struct Kept {
    entry: Entry,
    bytes: u64,
    /// How many subscriptions still need it here.
    wanted: usize,
}

/// A temporary file of messages.
#[derive(Clone, Copy, Debug)]
pub(in crate::core) struct SpilledPage {
    pub(in crate::core) file: u64,
    pub(in crate::core) bytes: u64,
    pub(in crate::core) last: u64,
    /// When the first of its messages reached the broker.
    pub(in crate::core) since: Millis,
    /// The sum of its messages' [`Kept::wanted`].
    pub(in crate::core) wanted: usize,
}

impl Lane {
    pub(super) fn new(priority: store::Lane, stored: bool) -> Self {
        let (removed, tail, spilled) = Default::default();
        Self {
            priority,
            stored,
            last: 0,
            assigned: 0,
            consumed: 0,
            removed,
            tail,
            tail_bytes: 0,
            expiries: BTreeSet::new(),
            spilled,
            spilled_count: 0,
            is_spilling: false,
        }
    }

    /// Whether a queue is sure to hold nothing here, not even in a transaction.
    pub(in crate::core) fn is_consumed(&self) -> bool {
        if self.stored { self.consumed >= self.assigned } else { !self.has_messages() }
    }

    pub(in crate::core) fn get(&self, number: u64) -> Option<&Entry> {
        self.tail.get(&number).map(|kept| &kept.entry)
    }

    /// Whether any are in memory or in temporary files.
    pub(in crate::core) fn has_messages(&self) -> bool {
        !self.tail.is_empty() || !self.spilled.is_empty()
    }

    /// How many an unstored lane with one subscription holds.
    pub(in crate::core) fn len(&self) -> usize {
        self.tail.len() + self.spilled_count
    }

    /// The tail, oldest first.
    pub(in crate::core) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.tail.values().map(|kept| &kept.entry)
    }

    /// The tail from `number` on.
    pub(in crate::core) fn entries_from(&self, number: u64) -> impl Iterator<Item = &Entry> {
        self.tail.range(number..).map(|(_, kept)| &kept.entry)
    }

    /// The page that holds `number`, or else the next one.
    pub(in crate::core) fn page_of(&self, number: u64) -> Option<SpilledPage> {
        self.spilled.range(number..).next().map(|(_, page)| *page)
    }

    pub(in crate::core) fn keep(&mut self, entry: Entry, wanted: usize, usage: &mut Usage) {
        let bytes = entry.message.size() as u64;
        self.tail_bytes += bytes;
        usage.memory += bytes;
        if !self.stored && entry.message.expiration != 0 {
            self.expiries.insert((entry.message.expiration, entry.number));
        }
        self.tail.insert(entry.number, Kept { entry, bytes, wanted });
    }

    /// One subscription no longer needs this message kept.
    pub(in crate::core) fn release(&mut self, number: u64, usage: &mut Usage) {
        if let Occupied(mut kept) = self.tail.entry(number) {
            kept.get_mut().wanted -= 1;
            if kept.get().wanted == 0 {
                let kept = kept.remove();
                self.let_go(&kept, usage);
            }
        } else if let Some((&last, page)) = self.spilled.range_mut(number..).next()
            && !self.removed.contains(number)
        {
            page.wanted -= 1;
            self.spilled_count -= 1;
            if page.wanted == 0 {
                usage.discard(page);
                self.spilled.remove(&last);
            }
        }
    }

    /// Drops the oldest messages until at most `bytes` are left.
    pub(in crate::core) fn trim(&mut self, bytes: u64, usage: &mut Usage) {
        while self.tail_bytes > bytes && self.pop_oldest(usage).is_some() {}
    }

    fn pop_oldest(&mut self, usage: &mut Usage) -> Option<usize> {
        let (_, kept) = self.tail.pop_first()?;
        self.let_go(&kept, usage);
        Some(kept.wanted)
    }

    /// Drops a message from the tail whoever needs it, and returns whether it was there.
    pub(in crate::core) fn forget(&mut self, number: u64, usage: &mut Usage) -> bool {
        self.tail.remove(&number).inspect(|kept| self.let_go(kept, usage)).is_some()
    }

    fn let_go(&mut self, kept: &Kept, usage: &mut Usage) {
        self.tail_bytes -= kept.bytes;
        usage.memory -= kept.bytes;
        if !self.expiries.is_empty() {
            self.expiries.remove(&(kept.entry.message.expiration, kept.entry.number));
        }
    }

    /// The expiration and number that follow `after` in an unstored tail.
    pub(in crate::core) fn next_expiry(&self, after: (Millis, u64)) -> Option<(Millis, u64)> {
        self.expiries.range((Excluded(after), Unbounded)).next().copied()
    }

    /// The oldest messages of the tail are in `page` now.
    pub(in crate::core) fn spilled(&mut self, mut page: SpilledPage, usage: &mut Usage) {
        page.since = self.entries().next().map_or(0, |entry| entry.message.age_from());
        while self.tail.keys().next().is_some_and(|&number| number <= page.last) {
            page.wanted += self.pop_oldest(usage).unwrap_or(0);
        }
        if page.wanted == 0 {
            usage.discard(&page);
        } else {
            self.spilled_count += page.wanted;
            self.spilled.insert(page.last, page);
        }
    }

    /// Lets go of everything, as its stream ends.
    pub(in crate::core) fn clear(&mut self, usage: &mut Usage) {
        self.trim(0, usage);
        self.spilled_count = 0;
        std::mem::take(&mut self.spilled).values().for_each(|page| usage.discard(page));
    }
}
