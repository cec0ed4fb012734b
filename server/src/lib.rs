//! CairnMQ's listeners, wire protocols and configuration.

pub mod client;
pub mod config;

mod address;
mod net;
mod openwire;
