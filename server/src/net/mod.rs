//! Moves bytes between sockets and protocol sessions. It knows no protocol.

mod connection;
mod output;
mod session;
mod watchdog;

pub(crate) use connection::serve_connection;
pub(crate) use output::Output;
pub(crate) use session::{Effects, End, Liveness, Session};
