//! The settings of a broker process. Flags and `activemq.xml` both become one [`Config`].
//!
//! Invariant: a setting that is given is applied, or there is a [`Notice`] that says why not.

mod connector;
mod notice;
mod setting;
mod uri;
mod value;
mod xml;

use std::path::Path;

use cairn_broker::BrokerConfig;
use cairn_broker::store::JournalStoreConfig;

pub use connector::{ConnectorConfig, Protocol};
pub use notice::{ConfigError, Notice, Severity};
pub use setting::StoreSetting;
pub use value::{ValueError, parse_duration, parse_size};

/// Everything that a broker process needs to know to start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// How the broker behaves.
    pub broker: BrokerConfig,
    /// The store's settings as they were given. Open it with [`Config::resolved_store`].
    pub store: JournalStoreConfig,
    /// `archiveDataLogs`: whether cleaned journal files are kept.
    pub archive_data_logs: bool,
    /// Where it listens.
    pub connectors: Vec<ConnectorConfig>,
}

impl Default for Config {
    fn default() -> Self {
        let mut store = JournalStoreConfig::default();
        store.directory = Path::new(".").join(store.directory);
        Self {
            broker: BrokerConfig::default(),
            store,
            archive_data_logs: false,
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

    /// The settings to open the store with. The archive's default place depends on the store's directory, so it
    /// is known only once nothing can override that.
    pub fn resolved_store(&self) -> JournalStoreConfig {
        let mut store = self.store.clone();
        let archive = store.directory_archive.take().unwrap_or_else(|| store.directory.join("data-archive"));
        store.directory_archive = self.archive_data_logs.then_some(archive);
        store
    }
}
