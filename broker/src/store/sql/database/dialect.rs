//! All the SQL that differs between databases.

use std::time::Duration;

use tracing::warn;

use super::connection::{Connection, PACKET_BYTES};
use super::fault::{Attempt, Fault};
use super::schema::{Column, Table};
use super::statement::{Statement, Value};
pub(super) use crate::store::sql::url::Product as Dialect;

/// The most data in a statement, unless it has only one row.
const STATEMENT_BYTES: usize = PACKET_BYTES / 2;
/// The most rows in a statement that has an argument for each value.
const STATEMENT_ROWS: usize = 128;
/// PostgreSQL's statements make their changes only if the query of this name has a row.
const IF_FENCED: &str = "EXISTS (SELECT FROM fence)";

/// The deletion of ranges of rows.
pub(super) struct Deletion {
    /// Returns the ID of each row. It is run first.
    pub(super) ids: Option<Statement>,
    pub(super) rest: Option<Statement>,
}

impl Dialect {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
            Self::Sqlite => "sqlite",
        }
    }

    /// The database's clock, in milliseconds since 1970.
    pub(super) fn now(self) -> &'static str {
        match self {
            Self::Postgres => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            Self::MySql => "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }

    pub(super) fn length(self, blob: &str) -> String {
        if self == Self::Postgres {
            format!("CAST(LENGTH({blob}) AS BIGINT)")
        } else {
            format!("LENGTH({blob})")
        }
    }

    pub(super) fn begin(self) -> &'static str {
        if self == Self::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" }
    }

    pub(super) fn begin_snapshot(self) -> &'static str {
        match self {
            Self::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Self::MySql => {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
                 START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
            }
            Self::Sqlite => "BEGIN",
        }
    }

    /// Sets up a new connection. One that writes has a `lease`: the server ends its transaction if it is
    /// silent for that long, so that a paused master does not keep its successor waiting.
    pub(super) async fn prepare(self, connection: &mut Connection, lease: Option<Duration>) -> Attempt<()> {
        let millis = lease.map_or(0, |lease| lease.as_millis());
        let is_standby = match self {
            Self::Postgres => {
                // A queue's tables swing between empty and huge, so statistics mislead. Every statement is
                // written for an index.
                let settings = format!(
                    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; \
                     SET jit = off; SET plan_cache_mode = force_generic_plan; SET statement_timeout = 0; \
                     SET client_min_messages = warning; \
                     SET default_transaction_isolation = 'read committed'; \
                     SET idle_in_transaction_session_timeout = {millis}; SET lock_timeout = {millis}; \
                     SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') \
                     WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)"
                );
                connection.script(&settings).await?;
                "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'"
            }
            Self::MySql if lease.is_some() => {
                // MySQL has no limit for transactions alone, so there an idle connection ends too.
                let is_mariadb =
                    connection.finds("SELECT 1 FROM DUAL WHERE VERSION() LIKE '%MariaDB%'").await?;
                let idle = if is_mariadb { "idle_transaction_timeout" } else { "wait_timeout" };
                let seconds = millis.div_ceil(1000);
                let settings = format!(
                    "SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
                     {idle} = {seconds}, net_read_timeout = {seconds}, innodb_lock_wait_timeout = {seconds}; \
                     SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
                );
                connection.script(&settings).await?;
                "SELECT 1 FROM DUAL WHERE @@read_only"
            }
            Self::MySql | Self::Sqlite => return Ok(()),
        };
        if lease.is_some() && connection.finds(is_standby).await? {
            return Err(Fault::passing("the server is read-only"));
        }
        Ok(())
    }

    /// Refuses a server that cannot keep every name, and warns of one that may lose what it has committed.
    pub(super) async fn check_server(self, connection: &mut Connection) -> Attempt<()> {
        let (is_unsafe, setting) = match self {
            Self::Postgres => {
                let narrow = "SELECT 1 WHERE current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII')";
                if connection.finds(narrow).await? {
                    return Err(Fault::lasting(
                        "its encoding cannot hold every name; create a database with ENCODING 'UTF8'",
                    ));
                }
                ("SELECT 1 WHERE current_setting('fsync') = 'off'", "fsync = on")
            }
            Self::MySql => (
                "SELECT 1 FROM DUAL WHERE @@innodb_flush_log_at_trx_commit IN (0, 2)",
                "innodb_flush_log_at_trx_commit = 1",
            ),
            Self::Sqlite => return Ok(()),
        };
        if connection.finds(is_unsafe).await? {
            warn!("The database can lose confirmed messages in a power failure. Set {setting} on its server");
        }
        Ok(())
    }

    /// Creates a table and its indexes, unless they exist.
    pub(super) fn create(self, table: &Table) -> String {
        let name = &table.name;
        let column = |(name, column): &(&str, Column)| {
            let kind = match (column, self) {
                (Column::Int, Self::Sqlite) => "INTEGER NOT NULL",
                (Column::Int, _) => "BIGINT NOT NULL",
                (Column::Text, Self::MySql) => "LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
                (Column::Text, _) => "TEXT",
                (Column::Key | Column::Blob, Self::Postgres) => "BYTEA",
                (Column::Key | Column::Blob, Self::Sqlite) => "BLOB",
                (Column::Key, Self::MySql) => "VARBINARY(400)",
                (Column::Blob, Self::MySql) => "LONGBLOB",
            };
            format!("{name} {kind}")
        };
        let columns = table.columns.iter().map(column).collect::<Vec<_>>().join(", ");
        let mut sql = format!("CREATE TABLE IF NOT EXISTS {name} ({columns}, PRIMARY KEY ({})", table.key());
        if self == Self::MySql {
            sql.extend(table.indexes.iter().map(|(columns, _)| format!(", KEY ({columns})")));
            return sql + ") ENGINE = InnoDB";
        }
        let is_narrow = table.columns.iter().all(|(_, column)| *column == Column::Int);
        sql += if self == Self::Sqlite && is_narrow { ") WITHOUT ROWID" } else { ")" };
        let bare = name.rsplit('.').next().unwrap_or(name);
        for (number, (columns, filter)) in table.indexes.iter().enumerate() {
            sql += &format!("; CREATE INDEX IF NOT EXISTS {bare}_{number} ON {name} ({columns}) {filter}");
        }
        sql
    }

    /// The condition that columns, taken in order, are beyond these values, or also at them if `last` is `>=`.
    pub(super) fn beyond(self, columns: &[&str], last: &str, values: &[Value]) -> Statement {
        if self != Self::MySql {
            let sql = format!("({}) {last} ({})", columns.join(", "), marks(columns.len()));
            return Statement::new(sql, values.iter().cloned());
        }
        // MariaDB uses no index to compare rows.
        let mut condition = Statement::plain("(");
        for index in 0..columns.len() {
            let equal: String = columns[..index].iter().map(|column| format!("{column} = ? AND ")).collect();
            let (operator, end) = if index + 1 == columns.len() { (last, ")") } else { (">", " OR ") };
            let sql = format!("{equal}{} {operator} ?{end}", columns[index]);
            condition = condition.then(&sql, values[..=index].iter().cloned());
        }
        condition
    }

    /// Inserts rows. Where a key exists, the `replaced` columns are updated. Run them by [`Self::fenced`].
    pub(super) fn insert(self, table: &Table, replaced: &[&str], rows: Vec<Vec<Value>>) -> Vec<Statement> {
        let assign = |column: &&str| match self {
            Self::MySql => format!("{column} = VALUES({column})"),
            _ => format!("{column} = excluded.{column}"),
        };
        let assignments = replaced.iter().map(assign).collect::<Vec<_>>().join(", ");
        let conflict = match self {
            _ if replaced.is_empty() => String::new(),
            Self::MySql => format!(" ON DUPLICATE KEY UPDATE {assignments}"),
            _ => format!(" ON CONFLICT ({}) DO UPDATE SET {assignments}", table.key()),
        };
        let (into, marks) = (format!("{} ({})", table.name, table.column_list()), marks(table.columns.len()));
        let statement = |rows: Vec<Vec<Value>>| {
            if self == Self::Postgres {
                let sql =
                    format!("INSERT INTO {into} SELECT * FROM unnest({marks}) WHERE {IF_FENCED}{conflict}");
                return Statement::new(sql, arrays(rows));
            }
            let values = vec![format!("({marks})"); rows.len()].join(", ");
            Statement::new(
                format!("INSERT INTO {into} VALUES {values}{conflict}"),
                rows.into_iter().flatten(),
            )
        };
        self.chunks(rows).into_iter().map(statement).collect()
    }

    /// Deletes rows by a key of one column. Run them by [`Self::fenced`].
    pub(super) fn delete(self, table: &Table, keys: Vec<Value>) -> Vec<Statement> {
        self.delete_if(table, keys, if self == Self::Postgres { IF_FENCED } else { "1 = 1" })
    }

    /// Deletes the rows with these IDs that none of the `users` has.
    pub(super) fn delete_unused(self, table: &Table, ids: Vec<Value>, users: [&Table; 2]) -> Vec<Statement> {
        // An offset keeps the planner from making a join of it.
        let offset = if self == Self::Postgres { " OFFSET 0" } else { "" };
        let unused = |user: &Table| {
            format!("NOT EXISTS (SELECT 1 FROM {} u WHERE u.ID = {}.ID{offset})", user.name, table.name)
        };
        self.delete_if(table, ids, &users.map(unused).join(" AND "))
    }

    fn delete_if(self, table: &Table, keys: Vec<Value>, condition: &str) -> Vec<Statement> {
        let start = format!("DELETE FROM {} WHERE {condition} AND {}", table.name, table.columns[0].0);
        let statement = |rows: Vec<Vec<Value>>| match self {
            Self::Postgres => Statement::new(format!("{start} = ANY(?)"), arrays(rows)),
            _ => Statement::new(format!("{start} IN ({})", marks(rows.len())), rows.into_iter().flatten()),
        };
        self.chunks(keys.into_iter().map(|key| vec![key]).collect()).into_iter().map(statement).collect()
    }

    /// Deletes ranges, each given as the first columns of the key and then two bounds for the next one.
    pub(super) fn delete_ranges(
        self,
        table: &Table,
        ranges: Vec<Vec<Value>>,
        with_ids: bool,
    ) -> Vec<Deletion> {
        let name = &table.name;
        let deletion = |ranges: Vec<Vec<Value>>| {
            let width = ranges[0].len();
            let mark = |index: usize| if self == Self::Postgres { format!("r.c{index}") } else { "?".into() };
            let equal =
                (0..width - 2).map(|index| format!("{} = {} AND ", table.columns[index].0, mark(index)));
            let (equal, ranged) = (equal.collect::<String>(), table.columns[width - 2].0);
            let range = format!("({equal}{ranged} BETWEEN {} AND {})", mark(width - 2), mark(width - 1));
            if self == Self::Postgres {
                let names = (0..width).map(|index| format!("c{index}")).collect::<Vec<_>>().join(", ");
                let sql = format!(
                    "DELETE FROM {name} WHERE ctid = ANY(ARRAY(SELECT t.place FROM unnest({}) r({names}), \
                     LATERAL (SELECT ctid AS place FROM {name} WHERE {range} OFFSET 0) t))",
                    marks(width)
                );
                let delete = Statement::new(sql, arrays(ranges));
                return match with_ids {
                    true => Deletion { ids: Some(delete.then(" RETURNING ID", [])), rest: None },
                    false => Deletion { ids: None, rest: Some(delete) },
                };
            }
            let from = format!("FROM {name} WHERE {}", vec![range; ranges.len()].join(" OR "));
            let statement = |verb| Statement::new(format!("{verb} {from}"), ranges.iter().flatten().cloned());
            Deletion { ids: with_ids.then(|| statement("SELECT ID")), rest: Some(statement("DELETE")) }
        };
        self.chunks(ranges).into_iter().map(deletion).collect()
    }

    /// Joins an update and changes to different rows into as few statements as can be. The first matches a row
    /// if the update does. If not, it has changed nothing, and the others must not run.
    pub(super) fn fenced(self, update: Statement, changes: Vec<Statement>) -> Vec<Statement> {
        if self != Self::Postgres {
            return std::iter::once(update).chain(changes).collect();
        }
        let first = Statement::new(format!("WITH fence AS ({} RETURNING 1)", update.sql), update.arguments);
        let (mut joined, mut current, mut bytes) = (Vec::new(), first, 0);
        for (number, change) in changes.into_iter().enumerate() {
            let size = change.bytes();
            if bytes > 0 && bytes + size > PACKET_BYTES {
                joined.push(std::mem::replace(&mut current, Statement::plain("WITH fence AS (SELECT 1)")));
                bytes = 0;
            }
            bytes += size;
            current = current.then(&format!(", c{number} AS ({})", change.sql), change.arguments);
        }
        joined.push(current);
        joined.into_iter().map(|statement| statement.then(" SELECT 1 FROM fence", [])).collect()
    }

    fn chunks(self, rows: Vec<Vec<Value>>) -> Vec<Vec<Vec<Value>>> {
        let most = if self == Self::Postgres { usize::MAX } else { STATEMENT_ROWS };
        let (mut chunks, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for row in rows {
            let size = row.iter().map(Value::bytes).sum::<usize>();
            bytes += size;
            match chunks.last_mut() {
                Some(chunk) if chunk.len() < most && bytes <= STATEMENT_BYTES => chunk.push(row),
                _ => {
                    chunks.push(vec![row]);
                    bytes = size;
                }
            }
        }
        chunks
    }
}

fn marks(count: usize) -> String {
    vec!["?"; count].join(", ")
}

/// One array for each column of some rows.
fn arrays(rows: Vec<Vec<Value>>) -> impl Iterator<Item = Value> {
    let mut columns = vec![Vec::new(); rows[0].len()];
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    columns.into_iter().map(Value::Array)
}
