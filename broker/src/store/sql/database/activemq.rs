//! Reads the tables of ActiveMQ's own JDBC store, and changes nothing in them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Result;
use super::connection::Connection;
use super::dialect::Dialect;
use super::fault::{Attempt, Fault, Kind};
use super::session::{PATIENCE, Session, Shared};
use super::statement::{Row, Statement, int};
use crate::store::{ActiveMqAck, ActiveMqMessage, ActiveMqTables, SqlAccess, SqlStoreConfig, StoreError};

const PAGE_ROWS: usize = 2000;
/// A page is larger only if one message is.
const PAGE_BYTES: u64 = 8 << 20;
/// The most rows of a query that is not read in pages.
const MAX_ROWS: usize = 1_000_000;
/// Long enough for the server to notice that a killed ActiveMQ has gone.
const LOCK_WAIT: Duration = Duration::from_secs(1);

/// Opens the tables that ActiveMQ has made in a database. It fails if a broker holds their lock, and holds the
/// lock's row itself until it is dropped, so that no ActiveMQ starts on them meanwhile.
pub fn open_activemq_tables(config: &SqlStoreConfig) -> Result<Box<dyn ActiveMqTables>> {
    if config.url.file().is_some() {
        return Err(StoreError::new("ActiveMQ's tables can be read only from PostgreSQL, MySQL or MariaDB"));
    }
    let shared = Arc::new(Shared::new(config, SqlAccess::ReadOnly, Arc::default())?);
    let (mut lock, mut snapshot) = (Session::new(&shared)?, Session::new(&shared)?);
    lock.run(PATIENCE, async |connection| {
        take_lock(&shared, connection).await?;
        check_lease(&shared, connection).await
    })?;
    // A session that may not wait never reconnects, so all that follows is read in this transaction.
    snapshot.run(PATIENCE, async |connection| {
        check_tables(&shared, connection).await?;
        connection.script(shared.dialect.begin_snapshot()).await
    })?;
    Ok(Box::new(Tables { shared, snapshot, _lock: lock }))
}

/// ActiveMQ's default locker keeps the row locked in a transaction that never ends.
async fn take_lock(shared: &Shared, connection: &mut Connection) -> Attempt<()> {
    let lock = &shared.schema.lock.name;
    let seconds = LOCK_WAIT.as_secs();
    let limit = match shared.dialect {
        Dialect::Postgres => format!("SET lock_timeout = '{seconds}s'"),
        _ => format!("SET SESSION innodb_lock_wait_timeout = {seconds}, lock_wait_timeout = {seconds}"),
    };
    connection.script(&limit).await?;
    connection.script(shared.dialect.begin()).await?;
    let began = Instant::now();
    match connection.script(&format!("SELECT ID FROM {lock} FOR UPDATE")).await {
        Ok(()) => Ok(()),
        Err(fault) if fault.kind == Kind::Missing => connection.script("ROLLBACK").await,
        Err(fault) if fault.kind == Kind::Passing && began.elapsed() > LOCK_WAIT / 2 => {
            Err(Fault::lasting(format!(
                "a running broker holds the lock in {lock}. Stop ActiveMQ, its slaves first, and try again"
            )))
        }
        Err(fault) => Err(Fault::lasting(format!(
            "cannot tell from {lock} whether ActiveMQ is running ({}); use the server and the login that \
             ActiveMQ used",
            fault.text
        ))),
    }
}

/// Its lease locker writes its name and when its lease ends.
async fn check_lease(shared: &Shared, connection: &mut Connection) -> Attempt<()> {
    let (lock, now) = (&shared.schema.lock.name, shared.dialect.now());
    let query = format!("SELECT TIME - {now}, BROKER_NAME FROM {lock} WHERE BROKER_NAME IS NOT NULL");
    match connection.fetch::<1, 1>(&Statement::plain(query)).await.map(|mut rows| rows.pop()) {
        Ok(Some(([left], [name]))) if left > 0 => Err(Fault::lasting(format!(
            "the broker {:?} holds the lease in {lock} for another {} s. Stop ActiveMQ, its slaves first, and \
             try again when that has run out",
            String::from_utf8_lossy(&name),
            left.div_ceil(1000)
        ))),
        Err(fault) if fault.kind != Kind::Missing => Err(fault),
        _ => Ok(()),
    }
}

async fn check_tables(shared: &Shared, connection: &mut Connection) -> Attempt<()> {
    let schema = &shared.schema;
    for table in [&schema.messages, &schema.acks] {
        let problem = if table.has(connection, "XID, PRIORITY").await? {
            continue;
        } else if !table.has(connection, "1").await? {
            "does not exist; check the URL, and give ActiveMQ's tablePrefix with --source-table-prefix"
        } else if schema.store.has(connection, "1").await? {
            "is CairnMQ's own, and needs no import"
        } else {
            "lacks the column XID or PRIORITY; start ActiveMQ 5.8 or later on it once, which adds them"
        };
        return Err(Fault::lasting(format!("the table {} {problem}", table.name)));
    }
    Ok(())
}

struct Tables {
    shared: Arc<Shared>,
    snapshot: Session,
    _lock: Session,
}

impl Tables {
    fn fetch<const N: usize, const B: usize>(&mut self, query: &Statement) -> Result<Vec<Row<N, B>>> {
        self.snapshot.run(60 * PATIENCE, async |connection| connection.fetch(query).await)
    }

    fn all<const N: usize, const B: usize>(&mut self, query: &str, what: &str) -> Result<Vec<Row<N, B>>> {
        let rows = self.fetch(&Statement::plain(format!("{query} LIMIT {}", MAX_ROWS + 1)))?;
        if rows.len() > MAX_ROWS {
            let reason = format!("it has more than {MAX_ROWS} {what}; remove some with ActiveMQ first");
            return Err(self.shared.fail(&reason));
        }
        Ok(rows)
    }
}

impl ActiveMqTables for Tables {
    fn acks(&mut self) -> Result<Vec<ActiveMqAck>> {
        let query = format!(
            "SELECT LAST_ACKED_ID, PRIORITY, CONTAINER, SUB_DEST, CLIENT_ID, SUB_NAME, SELECTOR, XID FROM {}",
            self.shared.schema.acks.name
        );
        let rows = self.all(&query, "rows of subscriptions and destinations")?.into_iter();
        let rows =
            rows.map(|([last_acked, priority], [container, subscribed, client_id, name, selector, xid])| {
                ActiveMqAck { container, subscribed, client_id, name, selector, last_acked, priority, xid }
            });
        Ok(rows.collect())
    }

    fn groups(&mut self) -> Result<Vec<(Bytes, Bytes, u64)>> {
        // MySQL would take names that differ in case for one.
        let exact = |column: &str| match self.shared.dialect {
            Dialect::MySql => format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY)"),
            _ => column.into(),
        };
        let (container, xid, table) = (exact("CONTAINER"), exact("XID"), &self.shared.schema.messages.name);
        let query = format!("SELECT COUNT(*), {container}, {xid} FROM {table} GROUP BY 2, 3");
        let rows = self.all(&query, "destinations and prepared transactions")?;
        Ok(rows.into_iter().map(|([count], [container, xid])| (container, xid, count)).collect())
    }

    fn messages(&mut self, from: u64) -> Result<Vec<ActiveMqMessage>> {
        let shared = self.shared.clone();
        let (table, length) = (&shared.schema.messages.name, shared.dialect.length("MSG"));
        let sizes = format!("SELECT ID, {length} FROM {table} WHERE ID >= ? ORDER BY ID LIMIT {PAGE_ROWS}");
        let (mut last, mut bytes) = (None, 0);
        for ([id, size], []) in self.fetch(&Statement::new(sizes, [int(from)]))? {
            bytes += size;
            if bytes > PAGE_BYTES && last.is_some() {
                break;
            }
            last = Some(id);
        }
        let Some(last) = last else { return Ok(Vec::new()) };
        let page = format!(
            "SELECT ID, PRIORITY, CONTAINER, XID, MSG FROM {table} WHERE ID BETWEEN ? AND ? ORDER BY ID"
        );
        let rows = self.fetch(&Statement::new(page, [int(from), int(last)]))?.into_iter();
        let rows = rows.map(|([id, priority], [container, xid, frame])| ActiveMqMessage {
            id,
            container,
            priority,
            xid,
            frame,
        });
        Ok(rows.collect())
    }
}
