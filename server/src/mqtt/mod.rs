//! MQTT 3.1, 3.1.1 and 5.

pub(crate) mod codec;
mod convert;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod retained;
mod topic;
