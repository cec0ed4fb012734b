//! A store in PostgreSQL, MySQL, MariaDB or SQLite, which several brokers may share.

mod activemq;
mod config;
#[cfg(feature = "sql")]
mod database;
mod url;

pub use activemq::{ActiveMqAck, ActiveMqMessage, ActiveMqTables};
pub use config::{SqlAccess, SqlStoreConfig};
#[cfg(feature = "sql")]
pub use database::{drop_sql, empty_sql, open_activemq_tables, open_sql};
pub use url::SqlUrl;
