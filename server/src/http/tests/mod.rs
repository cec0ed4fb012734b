mod actions;
mod guards;
pub(crate) mod harness;
mod leases;
mod sending;
