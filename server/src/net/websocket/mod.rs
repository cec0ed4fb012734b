//! WebSocket as a layer: after the handshake it is a stream like any other, so sessions know nothing of it.

mod handshake;
mod metered;
mod origin;
mod outgoing;
mod stream;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

pub(crate) use self::handshake::accept;
use self::origin::Origins;
use crate::config::ConnectorConfig;

/// What a WebSocket carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subprotocol {
    Mqtt,
    Stomp,
}

/// What the WebSockets of one connector have in common.
#[derive(Debug)]
pub(crate) struct Settings {
    origins: Origins,
    max_message_bytes: usize,
}

impl Settings {
    pub(crate) fn new(config: &ConnectorConfig, address: SocketAddr) -> Self {
        Self {
            origins: Origins::new(config.allowed_origins.clone(), address.ip()),
            max_message_bytes: config.max_frame_size,
        }
    }
}
