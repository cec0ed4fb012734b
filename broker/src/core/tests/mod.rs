//! The core on a memory store and a clock that tests move by hand.

mod connections;
mod memory;
mod queues;
mod rig;
mod room;
mod topics;
mod transactions;
