//! Keyed records that a protocol keeps for itself, such as MQTT's sessions and retained messages.
//!
//! Invariant: their keys are stored behind a prefix of their own, so no link reaches the broker's records.

use bytes::Bytes;

use super::Core;
use super::admission::Stop;
use super::errand::Task;
use super::pipeline::Effect;
use super::state::LinkId;
use crate::link::{Refusal, RefusalKind, Reply, TransactionId};
use crate::store::{Change, Limit, MAX_KEY_BYTES, MAX_VALUE_BYTES, Store, StoreError};

const KEY_PREFIX: u8 = b'p';
const PAGE: Limit = Limit { count: 1_024, bytes: super::limits::PAGE_BYTES };
/// A record that costs no more needs no room, since a protocol may have to write one in order to consume.
pub(super) const FREE_COST: u64 = 512;

fn stored_key(key: &[u8]) -> Bytes {
    [&[KEY_PREFIX], key].concat().into()
}

/// A read, and who waits for it.
#[derive(Debug)]
pub(super) struct RecordScan {
    link: LinkId,
    token: u64,
    from: Bytes,
    until: Bytes,
}

impl RecordScan {
    pub(super) fn run(&self, store: &dyn Store) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        if self.from >= self.until {
            return Ok(Vec::new());
        }
        let records = store.scan(&self.from, &self.until, PAGE)?;
        Ok(records.into_iter().map(|(key, value)| (key.slice(1..), value)).collect())
    }
}

impl Core {
    pub(super) fn set_record(
        &mut self,
        link: LinkId,
        key: &[u8],
        value: Option<&Bytes>,
        transaction: Option<&TransactionId>,
    ) -> Result<(), Stop> {
        if key.len() >= MAX_KEY_BYTES || value.is_some_and(|value| value.len() > MAX_VALUE_BYTES) {
            let reason =
                format!("a record may have a key of {} bytes and {MAX_VALUE_BYTES} more", MAX_KEY_BYTES - 1);
            transaction.into_iter().for_each(|id| self.doom(link, id, &reason));
            return Err(Refusal::new(RefusalKind::NoSpace, reason).into());
        }
        let key = stored_key(key);
        let change = match value {
            Some(value) => Change::Put { key, value: value.clone() },
            None => Change::Delete { key },
        };
        if let Some(id) = transaction {
            return Ok(self.record_in_transaction(link, id, change)?);
        }
        if change.cost() > FREE_COST {
            self.pipeline.admit(change.cost())?;
        }
        self.pipeline.commit_lazily(change, self.now);
        Ok(())
    }

    /// Answers once the store has all that any link submitted before, and has been read.
    pub(super) fn read_records(&mut self, link: LinkId, token: u64, from: &[u8], until: &[u8]) {
        let bound = |key: &[u8]| stored_key(&key[..key.len().min(MAX_KEY_BYTES)]);
        let task = Task::Records(RecordScan { link, token, from: bound(from), until: bound(until) });
        self.connections[link].inbox_bytes += super::limits::REQUEST_BYTES;
        let batch = self.pipeline.last_batch();
        if self.pipeline.is_durable(batch) {
            self.errands.push_back(task);
        } else {
            self.pipeline.after(batch, Effect::Errand(Box::new(task)));
        }
    }

    pub(super) fn found_records(&mut self, scan: &RecordScan, records: Vec<(Bytes, Bytes)>) {
        self.answer_now(scan.link, scan.token, Ok(Reply::Records(records)));
    }
}
