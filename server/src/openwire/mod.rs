//! OpenWire, the protocol of ActiveMQ's own clients.

pub(crate) mod codec;
