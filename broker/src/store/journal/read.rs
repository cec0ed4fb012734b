//! Reads backlogs, keyed records and expirations.
//!
//! Invariant: messages are found under the state's lock and read without it. One that does not verify is
//! logged and left out, and costs no other.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;

use super::JournalStore;
use super::error::Result;
use super::keys;
use super::record::Record;
use super::state::State;
use super::tables::{SlotRow, Stored};
use crate::message::{Message, Millis};
use crate::store::codec::{DecodeError, decode_message, take};
use crate::store::{Entry, Expiry, Lane, Limit, Page, Slot, StreamId, SubscriptionId};

/// The most rows that a read visits each time that it holds the lock.
const ROWS_AT_ONCE: usize = 4096;

/// A message that is to be read.
pub(super) struct Found {
    number: u64,
    stored: Stored,
    redeliveries: u32,
}

/// The messages of a page, and its [`Page::through`].
pub(super) type Findings = (Vec<Found>, u64);

fn is_full(limit: Limit, count: usize, bytes: usize) -> bool {
    limit.is_reached(count, bytes) || count >= ROWS_AT_ONCE
}

impl State {
    pub(super) fn find_pending(
        &mut self,
        subscription: SubscriptionId,
        lane: Lane,
        from: u64,
        limit: Limit,
    ) -> Result<Findings> {
        let Some(backlog) = self.ledger.backlog(subscription, lane) else {
            return Ok((Vec::new(), u64::MAX));
        };
        let key = |number| keys::slot(Slot { stream: backlog.stream, lane, number });
        let (mut found, mut bytes, mut rows) = (Vec::new(), 0, Vec::new());
        let mut next = backlog.next(from);
        while let Some(first) = next.filter(|_| !is_full(limit, found.len(), bytes)) {
            // Rows that only other subscriptions wait for end the scan, and the next one starts behind them.
            let mut ahead = bytes;
            next = None;
            self.tables.scan(&key(first)[..]..=&key(u64::MAX)[..], |key, value| {
                let number = keys::last_number(key)?;
                if !backlog.contains(number) || is_full(limit, found.len() + rows.len(), ahead) {
                    next = backlog.next(number);
                    return Ok(false);
                }
                let row = SlotRow::decode(value)?;
                if let SlotRow::Sole(stored) = row {
                    ahead += stored.location.length as usize;
                }
                rows.push((number, row));
                Ok(true)
            })?;
            for (number, row) in rows.drain(..) {
                if is_full(limit, found.len(), bytes) {
                    next = Some(number);
                    break;
                }
                let stored = self.tables.resolve(row)?;
                bytes += stored.location.length as usize;
                found.push(Found { number, stored, redeliveries: 0 });
            }
        }
        for found in found.iter_mut().take_while(|found| found.number <= backlog.noted_through()) {
            let count = self.tables.index.get(&keys::redelivery(subscription, lane, found.number))?;
            found.redeliveries = count.map_or(Ok(0), |mut count| take(&mut count))?;
        }
        Ok((found, next.map_or(u64::MAX, |next| next - 1)))
    }

    pub(super) fn find_held(&mut self, holder: u64, from: u64, limit: Limit) -> Result<Findings> {
        let first = keys::hold(holder, from.max(self.books.released_through(holder).saturating_add(1)));
        let mut ids = Vec::new();
        self.tables.scan(&first[..]..=&keys::hold(holder, u64::MAX)[..], |key, _| {
            ids.push(keys::last_number(key)?);
            Ok(!is_full(limit, ids.len() - 1, 0))
        })?;
        let (mut found, mut bytes) = (Vec::new(), 0);
        for id in ids {
            if is_full(limit, found.len(), bytes) {
                return Ok((found, id - 1));
            }
            let stored = self.tables.referenced(id)?.stored;
            bytes += stored.location.length as usize;
            found.push(Found { number: id, stored, redeliveries: 0 });
        }
        Ok((found, u64::MAX))
    }

    pub(super) fn holds(&mut self, from: (u64, u64), count: usize) -> Result<Vec<(u64, u64)>> {
        let mut holds = Vec::new();
        self.tables.scan(
            &keys::hold(from.0, from.1)[..]..=&keys::hold(u64::MAX, u64::MAX)[..],
            |key, _| {
                let (holder, id) = (keys::first_number(key)?, keys::last_number(key)?);
                if holds.len() < count && id > self.books.released_through(holder) {
                    holds.push((holder, id));
                }
                Ok(holds.len() < count)
            },
        )?;
        Ok(holds)
    }

    pub(super) fn redeliveries(
        &mut self,
        subscription: SubscriptionId,
        lane: Lane,
        from: u64,
        count: usize,
    ) -> Result<Vec<(u64, u32)>> {
        let mut counts = Vec::new();
        let backlog = self.ledger.backlog(subscription, lane);
        let Some(backlog) = backlog.filter(|backlog| from <= backlog.noted_through()) else {
            return Ok(counts);
        };
        let key = |number| keys::redelivery(subscription, lane, number);
        self.tables.scan(&key(from)[..]..=&key(backlog.noted_through())[..], |key, mut value| {
            let number = keys::last_number(key)?;
            if counts.len() < count && backlog.contains(number) {
                counts.push((number, take(&mut value)?));
            }
            Ok(counts.len() < count)
        })?;
        Ok(counts)
    }

    pub(super) fn keyed_records(
        &mut self,
        from: &[u8],
        until: &[u8],
        limit: Limit,
    ) -> Result<Vec<(Bytes, Bytes)>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        self.tables.scan(&keys::keyed(from)[..]..&keys::keyed(until)[..], |key, value| {
            bytes += key.len() - 1 + value.len();
            records.push((Bytes::copy_from_slice(&key[1..]), Bytes::copy_from_slice(value)));
            Ok(!limit.is_reached(records.len(), bytes))
        })?;
        Ok(records)
    }
}

fn decode(record: cairn_journal::Record<'_>, id: u64) -> Result<Message, DecodeError> {
    let mut input = record.payload;
    match Record::decode(record.tag, &mut input)? {
        Some(Record::Message(envelope)) if envelope.id == id => decode_message(input),
        _ => Err(DecodeError::Malformed),
    }
}

impl JournalStore {
    pub(super) fn read_page(
        &self,
        limit: Limit,
        find: impl FnOnce(&mut State) -> Result<Findings>,
    ) -> Result<Page> {
        let _segments_stay = self.reading.read();
        let (found, through) = find(&mut *self.state()?)?;
        let locations: Vec<_> = found.iter().map(|found| found.stored.location).collect();
        let mut page = Page::new(Vec::with_capacity(found.len()), through);
        let (mut bytes, mut failed) = (0, Vec::new());
        self.journal.read_many(&locations, |at, record| {
            let Found { number, stored, redeliveries } = found[at];
            // A message counts for more than its record, so the limit may come sooner than was reckoned.
            if limit.is_reached(page.entries.len(), bytes) {
                page.through = page.through.min(number - 1);
                return;
            }
            match record.map(|record| decode(record, stored.id)) {
                Ok(Ok(message)) => {
                    bytes += message.size();
                    page.entries
                        .push(Entry { redeliveries, ..Entry::new(number, stored.id, Arc::new(message)) });
                }
                Ok(Err(cause)) => failed.push((stored.location, Ok(cause.to_string()))),
                Err(error) => failed.push((stored.location, self.describe_damage(error))),
            }
        });
        let mut faults = BTreeMap::<u64, Vec<_>>::new();
        for (location, cause) in failed {
            faults.entry(location.segment).or_default().push((location.offset, cause?));
        }
        faults.into_iter().try_for_each(|(segment, faults)| self.report_damage(segment, faults))?;
        Ok(page)
    }

    pub(super) fn find_expired(
        &self,
        after: Option<Expiry>,
        now: Millis,
        count: usize,
    ) -> Result<Vec<Expiry>> {
        let slot = Slot { stream: StreamId(u64::MAX), lane: Lane::MAX, number: u64::MAX };
        let (first, last) = ([keys::EXPIRIES], keys::expiry(Expiry { at: now, slot }));
        let (mut due, mut after, mut rows) = (Vec::new(), after, ROWS_AT_ONCE);
        // In rounds, since any number of rows may be those of dead messages that are not reaped yet.
        while due.len() < count && rows == ROWS_AT_ONCE {
            let State { ledger, tables, .. } = &mut *self.state()?;
            let behind = after.map(keys::expiry);
            let start = behind.as_ref().map_or(&first[..], |key| &key[..]);
            rows = 0;
            tables.scan((Bound::Excluded(start), Bound::Included(&last[..])), |key, _| {
                let expiry = *after.insert(keys::parse_expiry(key)?);
                due.extend(ledger.is_pending(expiry.slot).then_some(expiry));
                rows += 1;
                Ok(due.len() < count && rows < ROWS_AT_ONCE)
            })?;
        }
        Ok(due)
    }
}
