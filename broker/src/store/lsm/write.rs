//! Makes one synced write of a batch.
//!
//! fjall gives all of a write one sequence number, so no key may come twice in it. Changes are gathered by
//! key first.

use std::collections::BTreeMap;

use fjall::{Keyspace, PersistMode, Result};
use foldhash::HashMap;

use super::Lsm;
use super::layout::{self, Fields, Totals, table};
use crate::store::rows::{Batch, seal};
use crate::store::{Expiry, SubscriptionId};

/// What a place, a hold or a keyed record counts for beyond its message or value.
const ROW_BYTES: u64 = 96;

struct Draft<'a> {
    stored: &'a Keyspace,
    rows: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    messages: BTreeMap<u64, Option<Vec<u8>>>,
    totals: Totals,
}

impl Lsm {
    pub(super) fn apply(&self, batch: &Batch, totals: &mut Totals) -> Result<()> {
        let mut draft =
            Draft { stored: &self.rows, rows: BTreeMap::new(), messages: BTreeMap::new(), totals: *totals };
        draft.insert(batch)?;
        draft.delete(batch)?;
        draft.set_records(batch)?;
        draft.totals.writes += 1;

        let mut write = self.database.batch().durability(Some(PersistMode::SyncData));
        write.insert(&self.rows, [table::TOTALS], draft.totals.encode());
        let messages =
            draft.messages.into_iter().map(|(id, row)| (&self.messages, id.to_be_bytes().to_vec(), row));
        for (keyspace, key, row) in
            messages.chain(draft.rows.into_iter().map(|(key, row)| (&self.rows, key, row)))
        {
            match row {
                Some(row) => write.insert(keyspace, key, row),
                None => write.remove(keyspace, key),
            }
        }
        write.commit()?;
        *totals = draft.totals;
        Ok(())
    }
}

impl Draft<'_> {
    fn insert(&mut self, batch: &Batch) -> Result<()> {
        let mut references = HashMap::<u64, u64>::default();
        batch.places.iter().for_each(|row| *references.entry(row.id).or_default() += 1);
        let mut sizes = HashMap::<u64, u64>::default();
        for (id, message) in &batch.messages {
            let row = seal(*id, message);
            self.totals.live_bytes += row.len() as u64;
            sizes.insert(*id, row.len() as u64);
            self.messages.insert(*id, Some(row));
        }
        for &row in &batch.holds {
            self.rows.insert(layout::hold_key((row.holder, row.id)), Some(layout::encode_hold(row)));
            // A hold is new exactly when its message is.
            if let Some(bytes) = sizes.remove(&row.id) {
                self.totals.live_bytes += ROW_BYTES;
                self.set_shared(row.id, 1, bytes);
            }
        }
        for &row in &batch.places {
            let sole_bytes = sizes.get(&row.id).copied().filter(|_| references[&row.id] == 1);
            if sole_bytes.is_none() {
                let (count, bytes) = match sizes.remove(&row.id) {
                    Some(bytes) => (0, bytes),
                    None => self.shared(row.id)?,
                };
                self.set_shared(row.id, count + 1, bytes);
            }
            self.totals.live_bytes += ROW_BYTES;
            self.rows.insert(
                layout::place_key(row.slot),
                Some(layout::encode_place(row, sole_bytes.unwrap_or(0))),
            );
            if row.expiration != 0 {
                self.rows.insert(
                    layout::expiry_key(Expiry { at: row.expiration, slot: row.slot }),
                    Some(Vec::new()),
                );
            }
        }
        for (&(slot, subscription), &count) in &batch.counts {
            self.rows.insert(layout::count_key(slot, subscription), Some(layout::numbers(&[count.into()])));
        }
        Ok(())
    }

    fn delete(&mut self, batch: &Batch) -> Result<()> {
        for (&holder, &last) in &batch.releases {
            for (key, value) in self.take(layout::hold_key((holder, 0)), layout::hold_key((holder, last)))? {
                self.let_go(layout::decode_hold(&key, &value)?.id, 0)?;
            }
        }
        for run in &batch.dropped {
            let key = |number| layout::place_key(run.slot(number));
            for (key, value) in self.take(key(run.first), key(run.last))? {
                let (row, sole_bytes) = layout::decode_place(&key, &value)?;
                if row.expiration != 0 {
                    self.rows.insert(layout::expiry_key(Expiry { at: row.expiration, slot: row.slot }), None);
                }
                self.let_go(row.id, sole_bytes)?;
            }
        }
        for run in &batch.dropped_counts {
            let key = |number, id| layout::count_key(run.slot(number), SubscriptionId(id));
            self.take(key(run.first, 0), key(run.last, u64::MAX))?;
        }
        Ok(())
    }

    fn set_records(&mut self, batch: &Batch) -> Result<()> {
        for (key, value) in &batch.keyed {
            let key = layout::keyed_key(key);
            let overhead = ROW_BYTES + key.len() as u64;
            if let Some(old) = self.stored.size_of(&key)? {
                self.bury(overhead + u64::from(old));
            }
            self.totals.live_bytes += value.as_ref().map_or(0, |value| overhead + value.len() as u64);
            self.rows.insert(key, value.as_ref().map(|value| value.to_vec()));
        }
        for (id, row) in &batch.streams {
            self.rows.insert(layout::id_key(table::STREAMS, id.0), row.clone());
        }
        for (id, row) in &batch.subscriptions {
            self.rows.insert(
                layout::id_key(table::SUBSCRIPTIONS, id.0),
                row.as_ref().map(|row| row.state.clone()),
            );
        }
        if batch.counters.is_some() {
            self.rows.insert(vec![table::COUNTERS], batch.counters.clone());
        }
        Ok(())
    }

    /// Deletes the rows from `first` to `last`, stored or new, and returns them.
    fn take(&mut self, first: Vec<u8>, last: Vec<u8>) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        for row in self.stored.range(&first[..]..=&last[..]) {
            let (key, value) = row.into_inner()?;
            self.rows.entry(key.to_vec()).or_insert_with(|| Some(value.to_vec()));
        }
        Ok(self
            .rows
            .range_mut(first..=last)
            .filter_map(|(key, row)| Some((key.clone(), row.take()?)))
            .collect())
    }

    /// How many places and holds a message has, and its size.
    fn shared(&self, id: u64) -> Result<(u64, u64)> {
        let key = layout::id_key(table::SHARED, id);
        let row = match self.rows.get(&key) {
            Some(row) => row.clone(),
            None => self.stored.get(&key)?.map(|row| row.to_vec()),
        };
        let mut row = Fields(row.as_deref().unwrap_or_default());
        Ok((row.number()?, row.number()?))
    }

    fn set_shared(&mut self, id: u64, count: u64, bytes: u64) {
        self.rows
            .insert(layout::id_key(table::SHARED, id), (count > 0).then(|| layout::numbers(&[count, bytes])));
    }

    /// A message has lost a place or hold.
    fn let_go(&mut self, id: u64, sole_bytes: u64) -> Result<()> {
        self.bury(ROW_BYTES);
        let (count, bytes) = if sole_bytes > 0 { (1, sole_bytes) } else { self.shared(id)? };
        if sole_bytes == 0 {
            self.set_shared(id, count.saturating_sub(1), bytes);
        }
        if count <= 1 {
            self.bury(bytes);
            self.messages.insert(id, None);
        }
        Ok(())
    }

    fn bury(&mut self, bytes: u64) {
        self.totals.live_bytes = self.totals.live_bytes.saturating_sub(bytes);
        self.totals.dead_bytes += bytes;
    }
}
