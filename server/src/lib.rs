//! CairnMQ's listeners, wire protocols and configuration.

pub mod config;

mod net;
mod openwire;
