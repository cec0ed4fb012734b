//! The session alone, and the whole server with raw frames over loopback.

mod advisories;
mod bad_input;
mod harness;
mod session;
mod traffic;
