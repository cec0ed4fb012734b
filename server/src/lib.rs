//! CairnMQ's listeners, wire protocols and configuration.

pub mod client;
pub mod config;
#[cfg(fuzzing)]
pub mod fuzzing;

mod address;
mod body;
mod listener;
mod mqtt;
mod net;
mod openwire;

pub use listener::{ListenError, Server};
