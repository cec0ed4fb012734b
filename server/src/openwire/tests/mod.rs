//! The session alone, and the whole server with raw frames over loopback.

mod bad_input;
mod harness;
mod session;
mod traffic;
