//! Keeps the ledger in the index: a row for the counters, and one for each stream and subscription.

use super::error::Result;
use super::keys;
use super::tables::Tables;
use crate::store::ledger::Ledger;
use crate::store::{StreamId, SubscriptionId};

impl Ledger {
    pub(super) fn load(tables: &mut Tables) -> Result<Self> {
        let mut ledger = Self::default();
        tables.scan(&[keys::COUNTERS][..]..&[keys::HOLDS][..], |key, mut value| {
            let input = &mut value;
            match key[0] {
                keys::STREAMS => ledger.load_stream(StreamId(keys::first_number(key)?), input)?,
                keys::SUBSCRIPTIONS => {
                    ledger.load_subscription(SubscriptionId(keys::first_number(key)?), input)?
                }
                _ => ledger.load_counters(input)?,
            }
            Ok(true)
        })?;
        ledger.finish_loading();
        Ok(ledger)
    }

    /// Brings the rows up to date.
    pub(super) fn save(&mut self, tables: &mut Tables) -> Result<()> {
        tables.put(&[keys::COUNTERS], &self.counters_record())?;
        let mut set = |table, id, record: Option<Vec<u8>>| match record {
            Some(record) => tables.put(&keys::by_id(table, id), &record),
            None => tables.delete(&keys::by_id(table, id)),
        };
        self.take_changed_streams().try_for_each(|(id, record)| set(keys::STREAMS, id.0, record))?;
        self.take_changed_subscriptions().try_for_each(|(id, record)| set(keys::SUBSCRIPTIONS, id.0, record))
    }
}
