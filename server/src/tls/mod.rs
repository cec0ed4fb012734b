//! TLS for listeners and for the client: reads keys, decides whom to trust, and wraps a stream.

mod acceptor;
mod connector;
mod files;
mod stream;
mod subject;
mod suites;
#[cfg(test)]
pub(crate) mod tests;
mod trust;

pub(crate) use acceptor::Acceptor;
pub(crate) use connector::connect;
pub(crate) use subject::{ClientName, Privacy};
pub(crate) use suites::{cipher_suite_names, protocol_names};

/// Why TLS cannot be set up, and what to do about it. It never holds a password or a key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct TlsError(String);
