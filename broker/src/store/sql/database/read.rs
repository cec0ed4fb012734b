//! The reads that take more than one query.

use bytes::Bytes;

use super::connection::Connection;
use super::fault::Attempt;
use super::schema::Table;
use super::session::Shared;
use super::statement::{Statement, Value, int};
use super::write::PART_BYTES;
use crate::store::rows::{Books, Found, unseal};
use crate::store::{Limit, StreamId, SubscriptionId};

/// The most rows that a read with a limit in bytes returns.
const PAGE_ROWS: usize = 1024;

pub(super) async fn books(shared: &Shared, connection: &mut Connection) -> Attempt<Books> {
    let schema = &shared.schema;
    let mut books = Books::default();
    let all = |table: &Table| Statement::plain(format!("SELECT {} FROM {}", table.column_list(), table.name));
    let counters = format!("SELECT COUNTERS FROM {} WHERE COUNTERS IS NOT NULL", schema.store.name);
    for ([], [counters]) in connection.fetch(&Statement::plain(counters)).await? {
        books.counters = Some(counters.into());
    }
    for ([id], [state]) in connection.fetch(&all(&schema.streams)).await? {
        books.streams.insert(StreamId(id), state.into());
    }
    for ([id], [state]) in connection.fetch(&all(&schema.subscriptions)).await? {
        books.subscriptions.insert(SubscriptionId(id), state.into());
    }
    Ok(books)
}

/// Rows of places or holds, which lead to messages.
pub(super) struct Listing<'a> {
    pub(super) table: &'a Table,
    /// Picks one lane or holder.
    pub(super) filter: Statement,
    /// The column that numbers its rows.
    pub(super) number: &'static str,
    pub(super) first: u64,
    pub(super) last: u64,
}

impl Listing<'_> {
    fn select(&self, shared: &Shared, what: &str, first: u64, last: u64, count: usize) -> Statement {
        let (table, messages, number) = (&self.table.name, &shared.schema.messages.name, self.number);
        let sql = format!(
            "SELECT l.{number}, l.ID, (SELECT {what} FROM {messages} m WHERE m.ID = l.ID) FROM {table} l \
             WHERE {} AND l.{number} BETWEEN ? AND ? ORDER BY l.{number} LIMIT ?",
            self.filter.sql
        );
        Statement::new(sql, self.filter.arguments.clone()).then("", [int(first), int(last), int(count)])
    }

    /// Asks for the sizes first, so that it never fetches much more than the limit.
    pub(super) async fn messages(
        &self,
        shared: &Shared,
        connection: &mut Connection,
        limit: Limit,
    ) -> Attempt<Vec<Found>> {
        let (mut found, most) = (Vec::new(), limit.count.clamp(1, PAGE_ROWS));
        // Rows may be deleted between the queries.
        while found.is_empty() {
            let sizes = self.select(shared, &shared.dialect.length("MSG"), self.first, self.last, most);
            let (mut count, mut bytes, mut last) = (0, 0, 0);
            for [number, _, size] in connection.ints(&sizes).await? {
                (count, bytes, last) = (count + 1, bytes + size as usize, number);
                if limit.is_reached(count, bytes) || size as usize == PART_BYTES {
                    break;
                }
            }
            if count == 0 {
                break;
            }
            for ([number, id], [row]) in
                connection.fetch(&self.select(shared, "MSG", self.first, last, count)).await?
            {
                let message = if row.len() == PART_BYTES {
                    let whole = with_parts(shared, connection, id, row).await?;
                    if connection.ints::<0>(&self.select(shared, "1", number, number, 1)).await?.is_empty() {
                        continue;
                    }
                    unseal(id, &whole)
                } else {
                    unseal(id, &row)
                };
                found.push(Found { number, id, message });
            }
        }
        Ok(found)
    }
}

async fn with_parts(shared: &Shared, connection: &mut Connection, id: u64, first: Bytes) -> Attempt<Vec<u8>> {
    let mut whole = Vec::from(first);
    let sql = format!("SELECT MSG FROM {} WHERE ID = ? ORDER BY PART", shared.schema.parts.name);
    for ([], [part]) in connection.fetch(&Statement::new(sql, [int(id)])).await? {
        whole.extend_from_slice(&part);
    }
    Ok(whole)
}

/// The keyed records from `from` until before `until`.
pub(super) async fn records(
    shared: &Shared,
    connection: &mut Connection,
    from: &[u8],
    until: &[u8],
    limit: Limit,
) -> Attempt<Vec<(Bytes, Bytes)>> {
    let select = |what: &str, below: &str, until: Bytes, count: usize| {
        let table = &shared.schema.keyed.name;
        let sql =
            format!("SELECT {what} FROM {table} WHERE NAME >= ? AND NAME {below} ? ORDER BY NAME LIMIT ?");
        Statement::new(sql, [Value::Blob(Bytes::copy_from_slice(from)), Value::Blob(until), int(count)])
    };
    let sizes = format!("{}, NAME", shared.dialect.length("STATE"));
    let sizes = select(&sizes, "<", Bytes::copy_from_slice(until), limit.count.clamp(1, PAGE_ROWS));
    loop {
        let (mut count, mut bytes, mut last) = (0, 0, None);
        for ([size], [key]) in connection.fetch(&sizes).await? {
            (count, bytes, last) = (count + 1, bytes + key.len() + size as usize, Some(key));
            if limit.is_reached(count, bytes) {
                break;
            }
        }
        let Some(last) = last else { return Ok(Vec::new()) };
        let rows = connection.fetch(&select("NAME, STATE", "<=", last, count)).await?;
        if !rows.is_empty() {
            return Ok(rows.into_iter().map(|([], [key, value])| (key, value)).collect());
        }
    }
}
