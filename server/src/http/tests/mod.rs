mod guards;
pub(crate) mod harness;
