//! The settings of a broker process. Flags and `activemq.xml` both become one [`Config`].

mod connector;

use std::path::PathBuf;

use cairn_broker::BrokerConfig;

pub use connector::{ConnectorConfig, Protocol};

/// Everything that a broker process needs to know to start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// How the broker behaves.
    pub broker: BrokerConfig,
    /// The store's own directory.
    pub store_directory: PathBuf,
    /// Where it listens.
    pub connectors: Vec<ConnectorConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            broker: BrokerConfig::default(),
            store_directory: PathBuf::from("./cairnmq-data"),
            connectors: vec![ConnectorConfig::default()],
        }
    }
}
