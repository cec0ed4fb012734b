//! Where the broker listens, and the limits of the connections that it accepts there.

use std::time::Duration;

use super::{ConfigError, Notice, Severity, uri};

/// What a connector speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// The protocol of ActiveMQ's own clients: `tcp://` or `nio://`.
    OpenWire,
}

/// One listening socket: a `transportConnector`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectorConfig {
    /// What the log calls it.
    pub name: String,
    /// What it speaks.
    pub protocol: Protocol,
    /// A host name or an address. An IPv6 address has no brackets.
    pub host: String,
    /// The port, or 0 for any free one.
    pub port: u16,
    /// `wireFormat.maxFrameSize`: the largest frame that a client may send, in bytes.
    pub max_frame_size: usize,
    /// `maximumConnections`: how many clients may be connected at once. `None` is no limit.
    pub maximum_connections: Option<usize>,
    /// `wireFormat.maxInactivityDuration`: how long a client may stay silent. Zero is for ever.
    pub max_inactivity_duration: Duration,
    /// `wireFormat.maxInactivityDurationInitalDelay`: how long a new client has for its handshake.
    pub max_inactivity_initial_delay: Duration,
    /// `allowLinkStealing`: whether a client whose ID is in use replaces its holder, or is refused.
    pub allow_link_stealing: bool,
}

impl ConnectorConfig {
    /// An OpenWire connector with the default limits.
    pub fn openwire(host: impl Into<String>, port: u16) -> Self {
        Self {
            name: "openwire".to_owned(),
            protocol: Protocol::OpenWire,
            host: host.into(),
            port,
            max_frame_size: 100 << 20,
            maximum_connections: None,
            max_inactivity_duration: Duration::from_secs(30),
            max_inactivity_initial_delay: Duration::from_secs(10),
            allow_link_stealing: false,
        }
    }

    /// Reads a URI such as `tcp://0.0.0.0:61616?maximumConnections=1000`, and returns what there is to tell about
    /// its options too.
    pub fn from_uri(uri: &str) -> Result<(Self, Vec<Notice>), ConfigError> {
        let mut notices = Vec::new();
        match uri::read(uri, Severity::Error, &mut notices) {
            Some(connector) => Ok((connector, ConfigError::unless_harmless(notices)?)),
            None => Err(ConfigError { notices }),
        }
    }
}

impl Default for ConnectorConfig {
    fn default() -> Self {
        Self::openwire("127.0.0.1", 61616)
    }
}
