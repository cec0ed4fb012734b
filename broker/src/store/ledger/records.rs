//! The ledger as stored: a record for the counters, and one for each stream and subscription.

use std::collections::BTreeSet;
use std::mem;

use super::{Ledger, Numbers, Position, Stream, Subscription};
use crate::store::codec::{
    DecodeError, put, put_name, put_stream_key, take, take_list, take_name, take_stream_key,
};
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

fn record(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    encode(&mut out);
    out
}

impl Ledger {
    pub(in crate::store) fn load_counters(&mut self, input: &mut &[u8]) -> Result<(), DecodeError> {
        (self.last_message_id, self.last_stream_id, self.last_subscription_id) = take(input)?;
        Ok(())
    }

    pub(in crate::store) fn load_stream(
        &mut self,
        id: StreamId,
        input: &mut &[u8],
    ) -> Result<(), DecodeError> {
        self.streams.insert(id, Stream::decode(input)?);
        Ok(())
    }

    /// Its stream must have been loaded.
    pub(in crate::store) fn load_subscription(
        &mut self,
        id: SubscriptionId,
        input: &mut &[u8],
    ) -> Result<(), DecodeError> {
        let subscription = Subscription::decode(input)?;
        self.streams.get_mut(&subscription.stream).ok_or(DecodeError::Malformed)?.readers.insert(id);
        self.subscriptions.insert(id, subscription);
        Ok(())
    }

    pub(in crate::store) fn finish_loading(&mut self) {
        self.streams.values_mut().for_each(|stream| stream.count_demand(&self.subscriptions));
    }

    pub(in crate::store) fn counters_record(&self) -> Vec<u8> {
        record(|out| put(out, (self.last_message_id, self.last_stream_id, self.last_subscription_id)))
    }

    /// The streams that have changed since the last call, each with its record unless it is gone.
    pub(in crate::store) fn take_changed_streams(
        &mut self,
    ) -> impl Iterator<Item = (StreamId, Option<Vec<u8>>)> {
        let changed = mem::take(&mut self.changed_streams).into_iter();
        changed.map(|id| (id, self.streams.get(&id).map(|stream| record(|out| stream.encode(out)))))
    }

    /// The same for subscriptions.
    pub(in crate::store) fn take_changed_subscriptions(
        &mut self,
    ) -> impl Iterator<Item = (SubscriptionId, Option<Vec<u8>>)> {
        let changed = mem::take(&mut self.changed_subscriptions).into_iter();
        changed.map(|id| (id, self.subscriptions.get(&id).map(|own| record(|out| own.encode(out)))))
    }
}
