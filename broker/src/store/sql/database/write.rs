//! A batch as one transaction, which is safe to repeat when its outcome is unknown.

use bytes::Bytes;

use super::connection::Connection;
use super::dialect::Deletion;
use super::fault::{Attempt, Fault};
use super::lease::Tenure;
use super::session::Shared;
use super::statement::{Statement, Value, int, text};
use crate::store::rows::{Batch, Run, seal};

/// The most of a message that one row holds, so that it fits in any server's packet.
pub(super) const PART_BYTES: usize = 8 << 20;

pub(super) struct Transaction {
    pub(super) number: u64,
    /// The first checks the epoch, and that the database stands at the batch before.
    changes: Vec<Statement>,
    deletions: Vec<Deletion>,
    /// Whether the database may hold messages of several rows.
    pub(super) has_parts: bool,
}

impl Transaction {
    pub(super) fn new(shared: &Shared, epoch: u64, number: u64, batch: &Batch, has_parts: bool) -> Self {
        let (dialect, schema) = (shared.dialect, &shared.schema);
        let mut fence = Statement::new(format!("UPDATE {} SET BATCH = ?", schema.store.name), [int(number)]);
        if let Some(counters) = &batch.counters {
            fence = fence.then(", COUNTERS = ?", [blob(counters)]);
        }
        let fence = fence.then(" WHERE ID = 1 AND EPOCH = ? AND BATCH = ?", [int(epoch), int(number - 1)]);

        let (messages, parts) = message_rows(batch);
        let has_parts = has_parts || !parts.is_empty();
        let mut changes = dialect.insert(&schema.messages, &[], messages);
        changes.extend(dialect.insert(&schema.parts, &[], parts));
        let places = batch.places.iter().map(|place| {
            let slot = place.slot;
            vec![int(slot.stream.0), int(slot.lane), int(slot.number), int(place.id), int(place.expiration)]
        });
        changes.extend(dialect.insert(&schema.places, &[], places.collect()));
        let holds = batch.holds.iter();
        let holds =
            holds.map(|hold| vec![int(hold.holder), int(hold.id), int(hold.expiration), int(hold.placed)]);
        changes.extend(dialect.insert(&schema.holds, &["EXPIRATION", "PLACED"], holds.collect()));
        let counts = batch.counts.iter().map(|((slot, subscription), count)| {
            vec![int(slot.stream.0), int(slot.lane), int(slot.number), int(subscription.0), int(*count)]
        });
        changes.extend(dialect.insert(&schema.counts, &["TIMES"], counts.collect()));
        changes.extend(book_changes(shared, batch));

        let ranges = |runs: &[Run]| {
            runs.iter()
                .map(|run| vec![int(run.stream.0), int(run.lane), int(run.first), int(run.last)])
                .collect()
        };
        let releases = batch.releases.iter().map(|(holder, last)| vec![int(*holder), int(0), int(*last)]);
        let mut deletions = dialect.delete_ranges(&schema.holds, releases.collect(), true);
        deletions.extend(dialect.delete_ranges(&schema.places, ranges(&batch.dropped), true));
        deletions.extend(dialect.delete_ranges(&schema.counts, ranges(&batch.dropped_counts), false));
        Self { number, changes: dialect.fenced(fence, changes), deletions, has_parts }
    }

    pub(super) async fn run(
        &self,
        shared: &Shared,
        tenure: &Tenure,
        connection: &mut Connection,
    ) -> Attempt<()> {
        let is_one_statement = self.changes.len() == 1 && self.deletions.is_empty();
        if !is_one_statement {
            connection.script(shared.dialect.begin()).await?;
        }
        if connection.execute(&self.changes[0]).await? == 0 {
            self.settle(shared, tenure, connection).await?;
        } else {
            for change in &self.changes[1..] {
                connection.execute(change).await?;
            }
            self.delete(shared, connection).await?;
        }
        if !is_one_statement {
            connection.script("COMMIT").await?;
        }
        Ok(())
    }

    async fn delete(&self, shared: &Shared, connection: &mut Connection) -> Attempt<()> {
        let (dialect, schema) = (shared.dialect, &shared.schema);
        let mut ids = Vec::new();
        for deletion in &self.deletions {
            if let Some(query) = &deletion.ids {
                ids.extend(connection.ints(query).await?.into_iter().map(|[id]| int(id)));
            }
            if let Some(rest) = &deletion.rest {
                connection.execute(rest).await?;
            }
        }
        for table in std::iter::once(&schema.messages).chain(self.has_parts.then_some(&schema.parts)) {
            for statement in dialect.delete_unused(table, ids.clone(), [&schema.places, &schema.holds]) {
                connection.execute(&statement).await?;
            }
        }
        Ok(())
    }

    /// The database is not where it was. That is well only if an earlier attempt has stored this batch. Even
    /// then a standby may not have it yet: a further write is confirmed only once the standby has both.
    async fn settle(&self, shared: &Shared, tenure: &Tenure, connection: &mut Connection) -> Attempt<()> {
        let store = &shared.schema.store.name;
        let sql =
            format!("UPDATE {store} SET SETTLED = SETTLED + 1 WHERE ID = 1 AND EPOCH = ? AND BATCH = ?");
        if connection.execute(&Statement::new(sql, [int(tenure.epoch), int(self.number)])).await? == 1 {
            return Ok(());
        }
        let batch = tenure.verify(shared, connection).await?;
        Err(Fault::lasting(format!(
            "{store} stands at batch {batch} while this broker writes batch {}; something else has changed it",
            self.number
        )))
    }
}

fn blob(bytes: &[u8]) -> Value {
    Value::Blob(Bytes::copy_from_slice(bytes))
}

/// The rows of the messages, and of the further parts of large ones.
fn message_rows(batch: &Batch) -> (Vec<Vec<Value>>, Vec<Vec<Value>>) {
    let (mut messages, mut parts) = (Vec::with_capacity(batch.messages.len()), Vec::new());
    for (id, message) in &batch.messages {
        let mut rest = Bytes::from(seal(*id, message));
        let mut next_part =
            || Some(rest.split_to(rest.len().min(PART_BYTES))).filter(|part| !part.is_empty());
        messages.push(vec![
            int(*id),
            text(&message.destination.to_string()),
            text(&message.id.producer.to_string()),
            int(message.id.sequence),
            int(message.expiration),
            Value::Blob(next_part().unwrap_or_default()),
            int(message.priority),
        ]);
        let further = std::iter::from_fn(next_part).zip(1_u64..);
        parts.extend(further.map(|(part, number)| vec![int(*id), int(number), Value::Blob(part)]));
    }
    (messages, parts)
}

/// The changes to keyed records, streams and subscriptions.
fn book_changes(shared: &Shared, batch: &Batch) -> Vec<Statement> {
    let (dialect, schema) = (shared.dialect, &shared.schema);
    let mut changes = Vec::new();
    let mut set = |table, column, rows: &mut dyn Iterator<Item = (Value, Option<Vec<Value>>)>| {
        let (mut kept, mut gone) = (Vec::new(), Vec::new());
        for (key, values) in rows {
            match values {
                Some(values) => kept.push(std::iter::once(key).chain(values).collect()),
                None => gone.push(key),
            }
        }
        changes.extend(dialect.insert(table, &[column], kept));
        changes.extend(dialect.delete(table, gone));
    };
    let keyed = batch.keyed.iter();
    let mut keyed =
        keyed.map(|(key, value)| (blob(key), value.clone().map(|value| vec![Value::Blob(value)])));
    set(&schema.keyed, "STATE", &mut keyed);
    let streams = batch.streams.iter();
    let mut streams = streams.map(|(id, state)| (int(id.0), state.as_ref().map(|state| vec![blob(state)])));
    set(&schema.streams, "STATE", &mut streams);
    let states = batch.subscriptions.iter();
    let mut states = states.map(|(id, row)| (int(id.0), row.as_ref().map(|row| vec![blob(&row.state)])));
    set(&schema.subscriptions, "STATE", &mut states);
    let mut acks = batch.subscriptions.iter().filter_map(|(id, row)| {
        let Some(row) = row else { return Some((int(id.0), None)) };
        let (name, topic) = (row.name.as_ref()?, text(&row.key.destination.to_string()));
        let selector = row.key.selector.as_deref().map_or(Value::Text(None), text);
        let values = vec![
            topic.clone(),
            topic,
            text(&name.client_id),
            text(&name.name),
            selector,
            int(row.last_acked_id),
        ];
        Some((int(id.0), Some(values)))
    });
    set(&schema.acks, "LAST_ACKED_ID", &mut acks);
    changes
}
