//! What can go wrong with a database, and whether trying again may help.

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::sqlite::SqliteError;

pub(super) type Attempt<T> = Result<T, Fault>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The database is away, busy, full or read-only for now.
    Passing,
    /// A table or column does not exist.
    Missing,
    /// A row or table exists already.
    Duplicate,
    Lasting,
}

#[derive(Debug)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) text: String,
}

impl Fault {
    pub(super) fn passing(text: impl Into<String>) -> Self {
        Self { kind: Kind::Passing, text: text.into() }
    }

    pub(super) fn lasting(text: impl Into<String>) -> Self {
        Self { kind: Kind::Lasting, text: text.into() }
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(cause) => Self { kind: kind_of(&**cause), text: cause.message().into() },
            sqlx::Error::Io(cause) => Self::passing(cause.to_string()),
            sqlx::Error::Protocol(_) => Self::passing(error.to_string()),
            _ => Self::lasting(error.to_string()),
        }
    }
}

fn kind_of(error: &dyn DatabaseError) -> Kind {
    let code = error.code().unwrap_or_default();
    if error.is_unique_violation() {
        Kind::Duplicate
    } else if let Some(error) = error.try_downcast_ref::<MySqlDatabaseError>() {
        match error.number() {
            1054 | 1146 => Kind::Missing,
            // Full, out of connections or shutting down.
            1021 | 1040 | 1053 | 1114 | 1203 => Kind::Passing,
            // A lock was not granted, a commit failed, or the server is read-only.
            1180 | 1205 | 1213 | 1290 | 1792 | 1836 => Kind::Passing,
            // Interrupted, killed or timed out.
            1317 | 1927 | 1969 | 3024 | 4031 => Kind::Passing,
            _ if code.starts_with("08") || code.starts_with("40") => Kind::Passing,
            _ => Kind::Lasting,
        }
    } else if error.try_downcast_ref::<SqliteError>().is_some() {
        match code.parse::<u32>().map(|extended| extended & 0xff) {
            // Busy, locked or full.
            Ok(5 | 6 | 13) => Kind::Passing,
            _ if error.message().starts_with("no such ") => Kind::Missing,
            _ => Kind::Lasting,
        }
    } else {
        match &*code {
            "42P01" | "42703" => Kind::Missing,
            "42P07" | "42710" => Kind::Duplicate,
            // Read-only, idle for too long, or a lock was not granted.
            "25006" | "25P03" | "25P04" | "55P03" => Kind::Passing,
            // The connection, a deadlock, a resource, or an operator.
            _ if ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class)) => Kind::Passing,
            _ => Kind::Lasting,
        }
    }
}
