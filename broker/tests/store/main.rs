//! The stores, through their public interface.

mod cleanup;
mod conformance;
mod differential;
mod durability;
mod limit;
mod losses;
mod recovery;
mod support;
