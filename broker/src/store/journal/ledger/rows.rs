//! Keeps the ledger in the index: a row for the counters, and one for each stream and subscription.

use std::collections::BTreeSet;
use std::mem;

use super::{Ledger, Numbers, Position, Stream, Subscription};
use crate::store::codec::{DecodeError, put, take};
use crate::store::journal::error::Result;
use crate::store::journal::keys;
use crate::store::journal::record::{put_name, put_stream_key, take_list, take_name, take_stream_key};
use crate::store::journal::tables::Tables;
use crate::store::{NumberSet, StreamId, SubscriptionId};

impl Stream {
    fn encode(&self, out: &mut Vec<u8>) {
        put_stream_key(out, &self.key);
        put(out, self.lanes.len() as u64);
        for (&lane, numbers) in &self.lanes {
            put(out, (lane, numbers.last));
            numbers.dead.encode(out);
        }
    }

    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let key = take_stream_key(input)?;
        let lanes = take_list(input, |input| {
            let ((lane, last), dead) = (take(input)?, NumberSet::decode(input)?);
            if dead.highest() > last {
                return Err(DecodeError::Malformed);
            }
            Ok((lane, Numbers { last, dead, demand: None }))
        })?;
        Ok(Self { key, lanes, readers: BTreeSet::new() })
    }
}

impl Subscription {
    fn encode(&self, out: &mut Vec<u8>) {
        put(out, (self.stream.0, self.offline_since));
        put_name(out, self.name.as_ref());
        put(out, self.positions.len() as u64);
        for (lane, position) in &self.positions {
            put(out, lane);
            position.encode(out);
        }
    }

    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let ((stream, offline_since), name) = (take(input)?, take_name(input)?);
        let mut positions: Vec<_> = take_list(input, |input| Ok((take(input)?, Position::decode(input)?)))?;
        positions.shrink_to_fit();
        Ok(Self { stream: StreamId(stream), name, offline_since, positions })
    }
}

impl Ledger {
    pub(in crate::store::journal) fn load(tables: &mut Tables) -> Result<Self> {
        let mut ledger = Self::default();
        tables.scan(&[keys::COUNTERS][..]..&[keys::HOLDS][..], |key, mut value| {
            let input = &mut value;
            match key[0] {
                keys::STREAMS => {
                    ledger.streams.insert(StreamId(keys::first_number(key)?), Stream::decode(input)?);
                }
                keys::SUBSCRIPTIONS => {
                    let (id, subscription) =
                        (SubscriptionId(keys::first_number(key)?), Subscription::decode(input)?);
                    ledger
                        .streams
                        .get_mut(&subscription.stream)
                        .ok_or(DecodeError::Malformed)?
                        .readers
                        .insert(id);
                    ledger.subscriptions.insert(id, subscription);
                }
                _ => {
                    (ledger.last_message_id, ledger.last_stream_id, ledger.last_subscription_id) =
                        take(input)?
                }
            }
            Ok(true)
        })?;
        ledger.streams.values_mut().for_each(|stream| stream.count_demand(&ledger.subscriptions));
        Ok(ledger)
    }

    /// Brings the rows up to date.
    pub(in crate::store::journal) fn save(&mut self, tables: &mut Tables) -> Result<()> {
        let counters = (self.last_message_id, self.last_stream_id, self.last_subscription_id);
        tables.put_with(&[keys::COUNTERS], |out| put(out, counters))?;
        for id in mem::take(&mut self.changed_streams) {
            let key = keys::by_id(keys::STREAMS, id.0);
            match self.streams.get(&id) {
                Some(stream) => tables.put_with(&key, |out| stream.encode(out))?,
                None => tables.delete(&key)?,
            }
        }
        for id in mem::take(&mut self.changed_subscriptions) {
            let key = keys::by_id(keys::SUBSCRIPTIONS, id.0);
            match self.subscriptions.get(&id) {
                Some(subscription) => tables.put_with(&key, |out| subscription.encode(out))?,
                None => tables.delete(&key)?,
            }
        }
        Ok(())
    }
}
