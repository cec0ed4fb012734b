//! One connection to a database of any dialect.

use std::time::Duration;

use bytes::Bytes;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::query::Query;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Database, Encode, Postgres, Row as _, Type};

use super::fault::{Attempt, Fault};
use super::statement::{Row, Statement, Value};
use crate::store::sql::url::{Product, SqlUrl, Tls};

/// What a MySQL server must take in one packet: more than any statement but that for very large books.
pub(super) const PACKET_BYTES: usize = 16 << 20;

pub(super) enum Connection {
    Postgres(sqlx::PgConnection),
    /// With the size of its largest packet.
    MySql(sqlx::MySqlConnection, usize),
    Sqlite(sqlx::SqliteConnection),
}

/// Runs the same code, in which `$query` is `$statement` with its arguments bound, for every driver.
macro_rules! with_query {
    ($self:ident, $statement:ident, |$connection:ident, $query:ident| $body:expr) => {
        match $self {
            Self::Postgres($connection) => {
                let query = sqlx::query(AssertSqlSafe($statement.numbered()));
                let $query = $statement.arguments.iter().fold(query, bind_array);
                $body
            }
            Self::MySql(_, packet) if $statement.bytes() > *packet => Err(Fault::lasting(format!(
                "a row of {} bytes exceeds the server's max_allowed_packet of {packet}; raise that",
                $statement.bytes()
            ))),
            Self::MySql($connection, _) => {
                let query = sqlx::query::<sqlx::MySql>(AssertSqlSafe($statement.sql.as_str()));
                let $query = $statement.arguments.iter().fold(query, bind);
                $body
            }
            Self::Sqlite($connection) => {
                let query = sqlx::query::<sqlx::Sqlite>(AssertSqlSafe($statement.sql.as_str()));
                let $query = $statement.arguments.iter().fold(query, bind);
                $body
            }
        }
    };
}

impl Connection {
    /// Connects to one of the URL's hosts, or to its file.
    pub(super) async fn open(url: &SqlUrl, host: usize, is_read_only: bool) -> Attempt<Self> {
        Ok(match url.product {
            Product::Postgres => Self::Postgres(postgres_options(url, host).connect().await?),
            Product::MySql => {
                let mut connection = mysql_options(url, host).connect().await?;
                let packet = sqlx::query_scalar("SELECT CAST(@@max_allowed_packet AS SIGNED)");
                let packet: i64 = packet.fetch_one(&mut connection).await?;
                let packet = usize::try_from(packet).unwrap_or(0);
                if packet < PACKET_BYTES && !is_read_only {
                    return Err(Fault::lasting(format!(
                        "the server's max_allowed_packet is {packet} bytes; set it to at least 16M"
                    )));
                }
                Self::MySql(connection, packet)
            }
            Product::Sqlite => Self::Sqlite(sqlite_options(url, is_read_only).connect().await?),
        })
    }

    /// Runs statements that have no arguments.
    pub(super) async fn script(&mut self, sql: &str) -> Attempt<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Postgres(connection) => _ = script.execute(connection).await?,
            Self::MySql(connection, _) => _ = script.execute(connection).await?,
            Self::Sqlite(connection) => _ = script.execute(connection).await?,
        }
        Ok(())
    }

    /// Returns how many rows the statement matched.
    pub(super) async fn execute(&mut self, statement: &Statement) -> Attempt<u64> {
        with_query!(self, statement, |connection, query| Ok(query.execute(connection).await?.rows_affected()))
    }

    pub(super) async fn fetch<const N: usize, const B: usize>(
        &mut self,
        statement: &Statement,
    ) -> Attempt<Vec<Row<N, B>>> {
        with_query!(self, statement, |connection, query| {
            let mut rows = Vec::new();
            for row in query.fetch_all(connection).await? {
                let (mut ints, mut blobs) = ([0; N], [const { Bytes::new() }; B]);
                for (index, int) in ints.iter_mut().enumerate() {
                    *int = row.try_get_unchecked::<Option<i64>, _>(index)?.unwrap_or(0).max(0) as u64;
                }
                for (index, blob) in blobs.iter_mut().enumerate() {
                    *blob =
                        row.try_get_unchecked::<Option<Vec<u8>>, _>(N + index)?.unwrap_or_default().into();
                }
                rows.push((ints, blobs));
            }
            Ok(rows)
        })
    }

    /// The rows of a query for integers alone.
    pub(super) async fn ints<const N: usize>(&mut self, statement: &Statement) -> Attempt<Vec<[u64; N]>> {
        Ok(self.fetch::<N, 0>(statement).await?.into_iter().map(|(ints, _)| ints).collect())
    }

    /// Whether a query has any row.
    pub(super) async fn finds(&mut self, sql: &str) -> Attempt<bool> {
        Ok(!self.ints::<0>(&Statement::plain(sql)).await?.is_empty())
    }

    pub(super) async fn close(self) {
        // Whatever counts was committed before.
        let _ = match self {
            Self::Postgres(connection) => connection.close().await,
            Self::MySql(connection, _) => connection.close().await,
            Self::Sqlite(connection) => connection.close().await,
        };
    }
}

type Bound<'q, D> = Query<'q, D, <D as Database>::Arguments>;

fn bind<'q, D: Database>(query: Bound<'q, D>, value: &'q Value) -> Bound<'q, D>
where
    i64: Encode<'q, D> + Type<D>,
    Option<&'q str>: Encode<'q, D> + Type<D>,
    &'q [u8]: Encode<'q, D> + Type<D>,
{
    match value {
        Value::Int(int) => query.bind(*int),
        Value::Text(text) => query.bind(text.as_deref()),
        Value::Blob(blob) => query.bind(&blob[..]),
        Value::Array(_) => unreachable!("only PostgreSQL's dialect makes arrays"),
    }
}

fn bind_array<'q>(query: Bound<'q, Postgres>, value: &'q Value) -> Bound<'q, Postgres> {
    let Value::Array(values) = value else { return bind(query, value) };
    let (mut ints, mut texts, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
    for value in values {
        match value {
            Value::Int(int) => ints.push(*int),
            Value::Text(text) => texts.push(text.as_deref()),
            Value::Blob(blob) => blobs.push(&blob[..]),
            Value::Array(_) => unreachable!("arrays are flat"),
        }
    }
    match values.first() {
        Some(Value::Text(_)) => query.bind(texts),
        Some(Value::Blob(_)) => query.bind(blobs),
        _ => query.bind(ints),
    }
}

/// Applies a setting if the URL has it.
fn given<O>(options: O, value: &Option<String>, set: impl FnOnce(O, &str) -> O) -> O {
    match value {
        Some(value) => set(options, value),
        None => options,
    }
}

fn postgres_options(url: &SqlUrl, host: usize) -> PgConnectOptions {
    let (host, port) = &url.hosts[host];
    let mut options = PgConnectOptions::new_without_pgpass().host(host).port(*port);
    if !url.database.is_empty() {
        options = options.database(&url.database);
    }
    if let Some(tls) = url.tls {
        options = options.ssl_mode(match tls {
            Tls::Disable => PgSslMode::Disable,
            Tls::Prefer => PgSslMode::Prefer,
            Tls::Require => PgSslMode::Require,
            Tls::VerifyCa => PgSslMode::VerifyCa,
            Tls::VerifyFull => PgSslMode::VerifyFull,
        });
    }
    options = given(options, &url.user, PgConnectOptions::username);
    options = given(options, &url.password, PgConnectOptions::password);
    options = given(options, &url.schema, |options, schema| options.options([("search_path", schema)]));
    options = given(options, &url.root_certificate, |options, file| options.ssl_root_cert(file));
    options = given(options, &url.certificate, |options, file| options.ssl_client_cert(file));
    options = given(options, &url.key, |options, file| options.ssl_client_key(file));
    options.application_name("cairnmq").disable_statement_logging()
}

fn mysql_options(url: &SqlUrl, host: usize) -> MySqlConnectOptions {
    let (host, port) = &url.hosts[host];
    let mut options = MySqlConnectOptions::new().database(&url.database).found_rows(true);
    options = if host.starts_with('/') { options.socket(host) } else { options.host(host).port(*port) };
    options = options.ssl_mode(match url.tls.unwrap_or(Tls::Prefer) {
        Tls::Disable => MySqlSslMode::Disabled,
        Tls::Prefer => MySqlSslMode::Preferred,
        Tls::Require => MySqlSslMode::Required,
        Tls::VerifyCa => MySqlSslMode::VerifyCa,
        Tls::VerifyFull => MySqlSslMode::VerifyIdentity,
    });
    options = given(options, &url.user, MySqlConnectOptions::username);
    options = given(options, &url.password, MySqlConnectOptions::password);
    options = given(options, &url.root_certificate, |options, file| options.ssl_ca(file));
    options = given(options, &url.certificate, |options, file| options.ssl_client_cert(file));
    options = given(options, &url.key, |options, file| options.ssl_client_key(file));
    options.disable_statement_logging()
}

fn sqlite_options(url: &SqlUrl, is_read_only: bool) -> SqliteConnectOptions {
    let options = SqliteConnectOptions::new().filename(&url.file).busy_timeout(Duration::from_secs(2));
    let options = options.disable_statement_logging();
    if is_read_only {
        return options.read_only(true);
    }
    options
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "ON")
        .pragma("journal_size_limit", "67108864")
}
