//! Moves bytes between sockets and protocol sessions. It knows no protocol.

mod output;

pub(crate) use output::Output;
