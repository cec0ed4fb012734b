//! OpenWire, the protocol of ActiveMQ's own clients.

pub(crate) mod codec;
mod session;

pub(crate) use session::{OpenWireSession, Settings};

#[cfg(test)]
mod tests;
