//! Reads: the ledger says what is pending, and the backend is asked with no lock held.

use super::RowStore;
use super::backend::{Backend, Result};
use crate::message::Millis;
use crate::store::ledger::Run;
use crate::store::{Entry, Expiry, Lane, Limit, Page, Slot, SubscriptionId};

/// The most rows that are asked for at once.
const ROWS_MAX: usize = 1024;
/// Pending numbers this close together are fetched as one run.
const GAP_MAX: u64 = 16;
/// How many damaged rows are remembered, so that each is logged and counted once.
const DAMAGE_MAX: usize = 10_000;

/// A page in the making.
struct Filling {
    entries: Vec<Entry>,
    bytes: usize,
    limit: Limit,
}

impl Filling {
    fn new(limit: Limit) -> Self {
        Self { entries: Vec::new(), bytes: 0, limit }
    }

    fn push(&mut self, entry: Entry) {
        self.bytes += entry.message.size();
        self.entries.push(entry);
    }

    fn is_full(&self) -> bool {
        self.limit.is_reached(self.entries.len(), self.bytes)
    }

    fn bytes_left(&self) -> usize {
        self.limit.bytes.saturating_sub(self.bytes)
    }
}

impl<B: Backend> RowStore<B> {
    pub(super) fn read_pending(
        &self,
        subscription: SubscriptionId,
        lane: Lane,
        from: u64,
        limit: Limit,
    ) -> Result<Page> {
        let count = limit.count.clamp(1, ROWS_MAX);
        let (stream, mut numbers) = {
            let state = self.state.lock();
            let Some(backlog) = state.ledger.backlog(subscription, lane) else {
                return Ok(Page::new(Vec::new(), u64::MAX));
            };
            let written = state.written_through(backlog.stream, lane);
            let pending = std::iter::successors(backlog.next(from), |number| backlog.next(number + 1));
            (backlog.stream, Vec::from_iter(pending.take_while(|&number| number <= written).take(count + 1)))
        };
        let mut following = if numbers.len() > count { numbers.pop() } else { None };

        let mut page = Filling::new(limit);
        'runs: for near in numbers.chunk_by(|one, next| next - one <= GAP_MAX) {
            let (last, mut rows) = (near[near.len() - 1], Vec::new().into_iter().peekable());
            let mut fetched_through = 0;
            for &number in near {
                if page.is_full() {
                    following = Some(number);
                    break 'runs;
                }
                if number > fetched_through {
                    let limit = Limit { count: ROWS_MAX, bytes: page.bytes_left() };
                    let found =
                        self.backend.placed_messages(Run { stream, lane, first: number, last }, limit)?;
                    fetched_through = found.last().map_or(last, |row| row.number);
                    rows = found.into_iter().peekable();
                }
                while rows.next_if(|row| row.number < number).is_some() {}
                match rows.next_if(|row| row.number == number).map(|row| (row.id, row.message)) {
                    Some((id, Some(message))) => page.push(Entry::new(number, id, message)),
                    row => self.missed(subscription, lane, number, row.map(|(id, _)| id)),
                }
            }
        }

        let mut entries = page.entries;
        if let (Some(first), Some(last)) = (entries.first(), entries.last()) {
            for (number, count) in
                self.read_counts(subscription, lane, first.number, last.number, usize::MAX)?
            {
                if let Ok(at) = entries.binary_search_by_key(&number, |entry| entry.number) {
                    entries[at].redeliveries = count;
                }
            }
        }
        Ok(Page::new(entries, following.map_or(u64::MAX, |number| number - 1)))
    }

    /// A row that could not be read is damaged, unless it has been consumed meanwhile.
    fn missed(&self, subscription: SubscriptionId, lane: Lane, number: u64, id: Option<u64>) {
        let state = self.state.lock();
        let backlog = state.ledger.backlog(subscription, lane).filter(|backlog| backlog.contains(number));
        let Some(key) = backlog.and_then(|backlog| state.ledger.key_of(backlog.stream)) else { return };
        let which = id.map_or_else(|| format!("number {number} of lane {lane}"), |id| format!("ID {id}"));
        let what = format!("the message with {which} in {:?}", key.destination.name());
        drop(state);
        self.report_damage(what);
    }

    fn report_damage(&self, what: String) {
        let mut damage = self.damage.lock();
        if !damage.contains(&what) {
            tracing::error!(
                "{what} is damaged or missing in the store, and is skipped. Only a backup has it now"
            );
            if damage.len() < DAMAGE_MAX {
                damage.insert(what);
            }
        }
    }

    pub(super) fn read_holder(&self, holder: u64, mut from: u64, limit: Limit) -> Result<Page> {
        let mut page = Filling::new(limit);
        loop {
            // One more than fits shows whether anything follows.
            let count = limit.count.saturating_sub(page.entries.len()).min(ROWS_MAX) + 1;
            let rows = self.backend.held_messages(holder, from, Limit { count, bytes: page.bytes_left() })?;
            let next = rows.last().and_then(|row| row.id.checked_add(1));
            for row in rows {
                if page.is_full() {
                    return Ok(Page::new(page.entries, row.id - 1));
                }
                match row.message {
                    Some(message) => page.push(Entry::new(row.id, row.id, message)),
                    None => self.report_damage(format!("the held message with ID {}", row.id)),
                }
            }
            let Some(next) = next else { return Ok(Page::new(page.entries, u64::MAX)) };
            from = next;
        }
    }

    /// A count's row goes only with its place, so some belong to what the subscription has acknowledged.
    pub(super) fn read_counts(
        &self,
        subscription: SubscriptionId,
        lane: Lane,
        mut first: u64,
        last: u64,
        count: usize,
    ) -> Result<Vec<(u64, u32)>> {
        let (mut counts, mut rows) = (Vec::new(), Vec::new());
        loop {
            let state = self.state.lock();
            let Some(backlog) = state.ledger.backlog(subscription, lane) else { break };
            counts.extend(rows.into_iter().filter(|&(number, _)| backlog.contains(number)));
            let last = last.min(backlog.noted_through());
            let Some(next) = backlog.next(first).filter(|&next| next <= last && counts.len() < count) else {
                break;
            };
            let run = Run { stream: backlog.stream, lane, first: next, last };
            drop(state);
            rows = self.backend.counts(subscription, run, ROWS_MAX)?;
            first = rows.get(ROWS_MAX - 1).map_or(u64::MAX, |row| row.0.saturating_add(1));
        }
        counts.truncate(count);
        Ok(counts)
    }

    pub(super) fn read_expired(
        &self,
        mut after: Option<Expiry>,
        now: Millis,
        count: usize,
    ) -> Result<Vec<Expiry>> {
        let (mut due, mut asked) = (Vec::new(), count.min(ROWS_MAX));
        while due.len() < count {
            let rows = self.backend.expirations(after, now, asked)?;
            let state = self.state.lock();
            let is_pending = |slot: Slot| {
                state.ledger.is_pending(slot) && slot.number <= state.written_through(slot.stream, slot.lane)
            };
            due.extend(rows.iter().filter(|row| is_pending(row.slot)));
            if rows.len() < asked {
                break;
            }
            (after, asked) = (rows.last().copied(), ROWS_MAX);
        }
        due.truncate(count);
        Ok(due)
    }
}
