//! Why a port cannot be opened, and what to do about it.

use std::io;

use crate::config::ConnectorConfig;
use crate::tls::TlsError;

/// A connector's address cannot be listened on.
#[derive(Debug, thiserror::Error)]
#[error("{name} cannot listen on {address}: {cause}")]
pub struct ListenError {
    name: String,
    address: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{}. {}", .0, advice(.0))]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl ListenError {
    pub(super) fn new(connector: &ConnectorConfig, cause: Cause) -> Self {
        let ConnectorConfig { name, host, port, .. } = connector;
        Self::of(format!("connector {name:?}"), host, *port, cause)
    }

    pub(super) fn of(name: String, host: &str, port: u16, cause: Cause) -> Self {
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Self { name, address, cause }
    }

    pub(super) fn is_port_taken(&self) -> bool {
        matches!(&self.cause, Cause::Socket(cause) if cause.kind() == io::ErrorKind::AddrInUse)
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            "Stop the program that has the port (another broker?), or choose another port"
        }
        io::ErrorKind::PermissionDenied => "Choose a port above 1023",
        _ => "Check that the host is a name or an address of this machine",
    }
}
