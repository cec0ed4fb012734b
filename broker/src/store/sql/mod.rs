//! A store in PostgreSQL, MySQL, MariaDB or SQLite, which several brokers may share.

mod config;
mod url;

pub use config::{SqlAccess, SqlStoreConfig};
pub use url::SqlUrl;
