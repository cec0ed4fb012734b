//! A message as it waits in the stream of jobs, and as it leaves.

use super::timing;
use crate::message::{Destination, DestinationKind, Message, Millis, PropertiesError, Value};
use crate::store::Lane;

/// To a client a name with a comma is a list, so none can name this queue.
pub(super) const QUEUE: &str = "CairnMQ.Scheduler,jobs";
pub(super) const LANE: Lane = Message::DEFAULT_PRIORITY;
pub(super) const ID: &str = "scheduledJobId";
/// A job is always stored and never expires, so these keep what its producer chose.
const EXPIRATION: &str = "CairnMQ.expiration";
const PERSISTENT: &str = "CairnMQ.persistent";
/// Marks a job of the redelivery plugin.
const RETRY: &str = "CairnMQ.retry";
/// What a job had in the broker that it comes from.
pub(super) const KEPT_ID: &str = "CairnMQ.jobId";
pub(super) const DUE: &str = "CairnMQ.due";
pub(super) const REPEATS: &str = "CairnMQ.repeats";

pub(crate) fn is_job_queue(destination: &Destination) -> bool {
    destination.kind() == DestinationKind::Queue && destination.name() == QUEUE
}

/// A property, unless it is absent, null or unreadable.
pub(super) fn property(message: &Message, name: &str) -> Option<Value> {
    message.properties.get(name).ok()??.value().ok().filter(|value| *value != Value::Null)
}

pub(super) fn id(job: &Message, number: u64) -> String {
    match property(job, KEPT_ID) {
        Some(Value::String(id)) => id,
        _ => format!("{}:{number}", job.id.producer),
    }
}

pub(super) fn number_of(id: &str) -> Option<u64> {
    id.rsplit(':').next()?.parse().ok()
}

pub(super) fn wrap(mut message: Message, is_retry: bool) -> Result<Message, PropertiesError> {
    forget_adoption(&mut message);
    let expiration = Value::Long(message.expiration.cast_signed());
    message.properties = message
        .properties
        .with(EXPIRATION, &expiration)?
        .with(PERSISTENT, &Value::Bool(message.persistent))?
        .with(RETRY, &Value::Bool(is_retry))?;
    (message.expiration, message.persistent) = (0, true);
    Ok(message)
}

fn forget_adoption(message: &mut Message) {
    if [KEPT_ID, DUE].iter().any(|name| property(message, name).is_some()) {
        remove(message, &[KEPT_ID, DUE, REPEATS]);
    }
}

pub(super) fn is_retry(job: &Message) -> bool {
    property(job, RETRY) == Some(Value::Bool(true))
}

/// The message as it was sent, with its job's id.
pub(super) fn unwrap(job: &Message, number: u64) -> Message {
    let mut message = job.clone();
    if let Some(Value::Long(expiration)) = property(job, EXPIRATION) {
        message.expiration = expiration.cast_unsigned();
    }
    message.persistent = property(job, PERSISTENT) != Some(Value::Bool(false));
    remove(&mut message, &[EXPIRATION, PERSISTENT, RETRY]);
    forget_adoption(&mut message);
    if let Ok(properties) = message.properties.with(ID, &Value::String(id(job, number))) {
        message.properties = properties;
    }
    message
}

/// The message as its consumers get it. Its time to live begins now.
pub(super) fn release(job: &Message, number: u64, now: Millis) -> Message {
    let mut message = unwrap(job, number);
    remove(&mut message, &timing::PROPERTIES);
    message.arrival = now;
    if message.expiration > 0 && (1..now).contains(&message.timestamp) {
        if message.expiration > message.timestamp {
            message.expiration = now.saturating_add(message.expiration - message.timestamp);
        }
        message.timestamp = now;
    }
    message
}

pub(super) fn remove(message: &mut Message, names: &[&str]) {
    for name in names {
        if let Ok(properties) = message.properties.without(name) {
            message.properties = properties;
        }
    }
}
