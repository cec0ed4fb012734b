//! The index's keys. Numbers are big-endian, so that keys sort as they do.
//!
//! The tables below [`SLOTS`] are what a snapshot holds. The others say where messages lie, and a rebuild
//! finds that out from the segments.

use byteorder::{BE, ByteOrder};

use crate::store::codec::DecodeError;
use crate::store::{Expiry, Lane, Slot, StreamId, SubscriptionId};

pub(super) const COUNTERS: u8 = 1;
pub(super) const STREAMS: u8 = 2;
pub(super) const SUBSCRIPTIONS: u8 = 3;
pub(super) const HOLDS: u8 = 4;
pub(super) const REDELIVERIES: u8 = 5;
pub(super) const KEYED: u8 = 6;
pub(super) const DAMAGED: u8 = 7;
pub(super) const SLOTS: u8 = 16;
pub(super) const SHARED: u8 = 17;
pub(super) const EXPIRIES: u8 = 18;

fn join<const N: usize>(table: u8, parts: &[&[u8]]) -> [u8; N] {
    let mut key = [table; N];
    let mut at = 1;
    for part in parts {
        key[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    key
}

/// The key of a stream, a subscription, a shared message or a damaged segment.
pub(super) fn by_id(table: u8, id: u64) -> [u8; 9] {
    join(table, &[&id.to_be_bytes()])
}

pub(super) fn hold(holder: u64, id: u64) -> [u8; 17] {
    join(HOLDS, &[&holder.to_be_bytes(), &id.to_be_bytes()])
}

pub(super) fn redelivery(subscription: SubscriptionId, lane: Lane, number: u64) -> [u8; 18] {
    join(REDELIVERIES, &[&subscription.0.to_be_bytes(), &[lane], &number.to_be_bytes()])
}

pub(super) fn keyed(key: &[u8]) -> Vec<u8> {
    [&[KEYED], key].concat()
}

pub(super) fn slot(slot: Slot) -> [u8; 18] {
    join(SLOTS, &[&slot.stream.0.to_be_bytes(), &[slot.lane], &slot.number.to_be_bytes()])
}

pub(super) fn expiry(expiry: Expiry) -> [u8; 26] {
    join(EXPIRIES, &[&expiry.at.to_be_bytes(), &slot(expiry.slot)[1..]])
}

fn number_at(key: &[u8], at: usize) -> Result<u64, DecodeError> {
    key.get(at..at + 8).map(BE::read_u64).ok_or(DecodeError::Malformed)
}

/// The id or holder that follows the table's byte.
pub(super) fn first_number(key: &[u8]) -> Result<u64, DecodeError> {
    number_at(key, 1)
}

/// The id or number that ends a key.
pub(super) fn last_number(key: &[u8]) -> Result<u64, DecodeError> {
    number_at(key, key.len().saturating_sub(8))
}

pub(super) fn parse_slot(key: &[u8]) -> Result<Slot, DecodeError> {
    let (stream, number) = (StreamId(number_at(key, 1)?), number_at(key, 10)?);
    Ok(Slot { stream, lane: key[9], number })
}

pub(super) fn parse_expiry(key: &[u8]) -> Result<Expiry, DecodeError> {
    let (stream, number) = (StreamId(number_at(key, 9)?), number_at(key, 18)?);
    Ok(Expiry { at: number_at(key, 1)?, slot: Slot { stream, lane: key[17], number } })
}
