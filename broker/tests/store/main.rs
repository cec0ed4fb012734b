//! The stores, through their public interface.

mod backup;
mod cleanup;
mod conformance;
mod differential;
mod durability;
mod inspect;
mod journaled;
mod limit;
mod losses;
mod recovery;
mod repair;
mod salvage;
mod support;
