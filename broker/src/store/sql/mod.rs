//! A store in PostgreSQL, MySQL, MariaDB or SQLite, which several brokers may share.

mod config;
#[cfg(feature = "sql")]
mod database;
mod url;

pub use config::{SqlAccess, SqlStoreConfig};
#[cfg(feature = "sql")]
pub use database::{drop_sql, empty_sql, open_sql};
pub use url::SqlUrl;
