//! The settings of a broker process. Flags and `activemq.xml` both become one [`Config`].
//!
//! Invariant: a setting that is given is applied, or there is a [`Notice`] that says why not.

mod connector;
mod notice;
mod setting;
mod store;
mod uri;
mod value;
mod xml;

use std::path::{Path, PathBuf};

use cairn_broker::BrokerConfig;

pub use connector::{ConnectorConfig, Protocol};
pub use notice::{ConfigError, Notice, Severity};
pub use setting::StoreSetting;
pub use store::{JournalStoreConfig, SyncStrategy};
pub use value::{ValueError, parse_duration, parse_size};

/// Everything that a broker process needs to know to start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// How the broker behaves.
    pub broker: BrokerConfig,
    /// The store's own directory.
    pub store_directory: PathBuf,
    /// How the store writes, caches and cleans up.
    pub store: JournalStoreConfig,
    /// Where it listens.
    pub connectors: Vec<ConnectorConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            broker: BrokerConfig::default(),
            store_directory: PathBuf::from("./cairnmq-data"),
            store: JournalStoreConfig::default(),
            connectors: vec![ConnectorConfig::default()],
        }
    }
}

impl Config {
    /// Reads an `activemq.xml`, and returns what there is to tell about it too. `variables` give values to its
    /// `${...}` placeholders: usually they are the environment.
    pub fn read(
        file: &Path,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(Self, Vec<Notice>), ConfigError> {
        xml::read(file, variables.into_iter().collect())
    }
}
