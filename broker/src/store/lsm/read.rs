//! Reads of the tree. fjall shows a batch only once it is synced.

use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;
use fjall::Result;

use super::Lsm;
use super::layout::{self, Fields, table};
use crate::message::Millis;
use crate::store::rows::{Found, HoldRow, PlaceRow, Run, unseal};
use crate::store::{Expiry, Limit, Slot, SubscriptionId};

fn place(row: fjall::Guard) -> Result<PlaceRow> {
    let (key, value) = row.into_inner()?;
    Ok(layout::decode_place(&key, &value)?.0)
}

impl Lsm {
    pub(super) fn places_from(&self, from: Slot) -> impl Iterator<Item = Result<PlaceRow>> {
        self.rows.range(layout::place_key(from)..vec![table::PLACES + 1]).map(place)
    }

    pub(super) fn holds_between(
        &self,
        first: (u64, u64),
        last: (u64, u64),
    ) -> impl Iterator<Item = Result<HoldRow>> {
        let rows = self.rows.range(layout::hold_key(first)..=layout::hold_key(last));
        rows.map(|row| row.into_inner().and_then(|(key, value)| layout::decode_hold(&key, &value)))
    }

    pub(super) fn read_placed(&self, run: Run, limit: Limit) -> Result<Vec<Found>> {
        let rows =
            self.rows.range(layout::place_key(run.slot(run.first))..=layout::place_key(run.slot(run.last)));
        self.find(rows.map(|row| place(row).map(|row| (row.slot.number, row.id))), limit)
    }

    pub(super) fn read_held(&self, holder: u64, from: u64, limit: Limit) -> Result<Vec<Found>> {
        let rows = self.holds_between((holder, from), (holder, u64::MAX));
        self.find(rows.map(|row| row.map(|row| (row.id, row.id))), limit)
    }

    /// The messages with these numbers and ids.
    fn find(&self, rows: impl Iterator<Item = Result<(u64, u64)>>, limit: Limit) -> Result<Vec<Found>> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        for row in rows {
            let (number, id) = row?;
            let message = match self.messages.get(id.to_be_bytes()) {
                Err(fjall::Error::Storage(fjall::LsmError::ChecksumMismatch { .. })) => None,
                row => row?.and_then(|row| unseal(id, &row)),
            };
            bytes += message.as_ref().map_or(0, |message| message.size());
            found.push(Found { number, id, message });
            if limit.is_reached(found.len(), bytes) {
                break;
            }
        }
        Ok(found)
    }

    pub(super) fn read_counts(
        &self,
        subscription: SubscriptionId,
        run: Run,
        count: usize,
    ) -> Result<Vec<(u64, u32)>> {
        let (key, mut counts) = (|number| layout::count_key(run.slot(number), subscription), Vec::new());
        for row in self.rows.range(key(run.first)..=key(run.last)) {
            if counts.len() >= count {
                break;
            }
            let (key, value) = row.into_inner()?;
            let mut key = Fields::of_key(&key);
            let (slot, whose) = (key.slot()?, key.number()?);
            if whose == subscription.0 {
                counts.push((slot.number, u32::try_from(Fields(&value).number()?).unwrap_or(u32::MAX)));
            }
        }
        Ok(counts)
    }

    pub(super) fn read_expirations(
        &self,
        after: Option<Expiry>,
        now: Millis,
        count: usize,
    ) -> Result<Vec<Expiry>> {
        if after.is_some_and(|after| after.at > now) {
            return Ok(Vec::new());
        }
        let start = after.map_or(vec![table::EXPIRATIONS], layout::expiry_key);
        // No key is as long, so this follows all that expire at `now`.
        let end = [layout::id_key(table::EXPIRATIONS, now), vec![0xff; 18]].concat();
        let rows = self.rows.range((Excluded(start), Included(end))).take(count).map(|row| {
            let key = row.key()?;
            let mut key = Fields::of_key(&key);
            Ok(Expiry { at: key.number()?, slot: key.slot()? })
        });
        rows.collect()
    }

    pub(super) fn read_keyed(&self, from: &[u8], until: &[u8], limit: Limit) -> Result<Vec<(Bytes, Bytes)>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for row in self.rows.range(layout::keyed_key(from)..layout::keyed_key(until)) {
            let (key, value) = row.into_inner()?;
            let key = Fields::of_key(&key).0;
            bytes += key.len() + value.len();
            records.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(&value)));
            if limit.is_reached(records.len(), bytes) {
                break;
            }
        }
        Ok(records)
    }
}
