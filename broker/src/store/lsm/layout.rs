//! Keys and values, as `docs/format.md` lists them. Numbers are big-endian, so that keys sort as they do.

use std::io;

use fjall::Result;

use crate::store::rows::{HoldRow, PlaceRow};
use crate::store::{Expiry, Slot, StreamId, SubscriptionId};

/// The first byte of each key in the keyspace `rows`.
pub(super) mod table {
    pub(in super::super) const TOTALS: u8 = 0;
    pub(in super::super) const COUNTERS: u8 = 1;
    pub(in super::super) const STREAMS: u8 = 2;
    pub(in super::super) const SUBSCRIPTIONS: u8 = 3;
    pub(in super::super) const PLACES: u8 = 4;
    pub(in super::super) const SHARED: u8 = 5;
    pub(in super::super) const HOLDS: u8 = 6;
    pub(in super::super) const COUNTS: u8 = 7;
    pub(in super::super) const EXPIRATIONS: u8 = 8;
    pub(in super::super) const KEYED: u8 = 9;
}

pub(super) fn numbers(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

fn key(table: u8, before: &[u64], slot: Option<Slot>, after: &[u64]) -> Vec<u8> {
    let mut key = Vec::with_capacity(26);
    key.push(table);
    key.extend(before.iter().flat_map(|number| number.to_be_bytes()));
    if let Some(slot) = slot {
        key.extend(slot.stream.0.to_be_bytes());
        key.push(slot.lane);
        key.extend(slot.number.to_be_bytes());
    }
    key.extend(after.iter().flat_map(|number| number.to_be_bytes()));
    key
}

pub(super) fn id_key(table: u8, id: u64) -> Vec<u8> {
    key(table, &[id], None, &[])
}

pub(super) fn place_key(slot: Slot) -> Vec<u8> {
    key(table::PLACES, &[], Some(slot), &[])
}

pub(super) fn hold_key((holder, id): (u64, u64)) -> Vec<u8> {
    key(table::HOLDS, &[holder, id], None, &[])
}

pub(super) fn count_key(slot: Slot, subscription: SubscriptionId) -> Vec<u8> {
    key(table::COUNTS, &[], Some(slot), &[subscription.0])
}

pub(super) fn expiry_key(expiry: Expiry) -> Vec<u8> {
    key(table::EXPIRATIONS, &[expiry.at], Some(expiry.slot), &[])
}

pub(super) fn keyed_key(key: &[u8]) -> Vec<u8> {
    [&[table::KEYED], key].concat()
}

/// Takes a key or value apart.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn of_key(key: &'a [u8]) -> Self {
        Self(key.get(1..).unwrap_or_default())
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) =
            self.0.split_first_chunk().ok_or_else(|| io::Error::other("a row is cut short"))?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub(super) fn number(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_be_bytes)
    }

    pub(super) fn slot(&mut self) -> Result<Slot> {
        Ok(Slot { stream: StreamId(self.number()?), lane: self.bytes::<1>()?[0], number: self.number()? })
    }
}

/// `sole_bytes` is the size of a message that has no other place and no hold, and else 0.
pub(super) fn encode_place(row: PlaceRow, sole_bytes: u64) -> Vec<u8> {
    numbers(&[row.id, row.expiration, sole_bytes])
}

pub(super) fn decode_place(key: &[u8], value: &[u8]) -> Result<(PlaceRow, u64)> {
    let (slot, mut value) = (Fields::of_key(key).slot()?, Fields(value));
    Ok((PlaceRow { slot, id: value.number()?, expiration: value.number()? }, value.number()?))
}

pub(super) fn encode_hold(row: HoldRow) -> Vec<u8> {
    numbers(&[row.expiration, row.placed.into()])
}

pub(super) fn decode_hold(key: &[u8], value: &[u8]) -> Result<HoldRow> {
    let (mut key, mut value) = (Fields::of_key(key), Fields(value));
    Ok(HoldRow {
        holder: key.number()?,
        id: key.number()?,
        expiration: value.number()?,
        placed: value.number()? != 0,
    })
}

/// Every write stores these anew.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub(super) writes: u64,
    /// About what the rows take on disk.
    pub(super) live_bytes: u64,
    /// What has been deleted since the tree was last rewritten, and so may still be on disk.
    pub(super) dead_bytes: u64,
}

impl Totals {
    pub(super) fn encode(self) -> Vec<u8> {
        numbers(&[self.writes, self.live_bytes, self.dead_bytes])
    }

    pub(super) fn decode(row: &[u8]) -> Result<Self> {
        let mut row = Fields(row);
        Ok(Self { writes: row.number()?, live_bytes: row.number()?, dead_bytes: row.number()? })
    }
}
