//! All the SQL that differs between databases. Here are their words and the settings of a connection.

mod statements;

use std::time::Duration;

use tracing::warn;

pub(super) use self::statements::Deletion;
use super::connection::Connection;
use super::fault::{Attempt, Fault};
pub(super) use crate::store::sql::url::Product as Dialect;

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
                     SET enable_indexonlyscan = off; SET client_min_messages = warning; \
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
}
