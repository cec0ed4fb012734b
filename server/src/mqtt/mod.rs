//! MQTT 3.1, 3.1.1 and 5.

pub(crate) mod codec;
mod convert;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod keeper;
mod retained;
mod session;
mod steps;
mod stored;
#[cfg(test)]
mod tests;
mod topic;

use std::time::SystemTime;

use cairn_broker::Millis;

pub(crate) use keeper::Shared;
pub(crate) use session::{MqttSession, Settings};

fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}
