mod actions;
mod guards;
pub(crate) mod harness;
