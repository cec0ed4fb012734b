//! Decides where a dead letter goes, and what is noted on it.
//!
//! Invariant: nothing that is in a dead-letter destination is given another by a strategy, so no letter loops.

use super::{Cause, origin};
use crate::config::{
    BrokerConfig, DeadLetterName, DeadLetterStrategy, DeadLetterTarget, default_dead_letter_queue, millis,
};
use crate::message::{Destination, Message, Millis, Value};
use crate::store::DurableName;

/// All the places to which the configuration sends dead letters.
#[derive(Default)]
pub(super) struct Graveyards(Vec<DeadLetterTarget>);

impl Graveyards {
    pub(super) fn new(config: &BrokerConfig) -> Self {
        let mut targets = vec![DeadLetterStrategy::default().target];
        for (_, policy) in &config.policies {
            if !targets.contains(&policy.dead_letters.target) {
                targets.push(policy.dead_letters.target.clone());
            }
        }
        Self(targets)
    }

    pub(super) fn contains(&self, destination: &Destination) -> bool {
        let is_named_by = |rule: &DeadLetterName| {
            let middle =
                destination.name().strip_prefix(&rule.prefix).and_then(|it| it.strip_suffix(&rule.suffix));
            rule.is_queue == destination.is_queue() && middle.is_some_and(|it| it != destination.name())
        };
        !destination.is_list()
            && self.0.iter().any(|target| match target {
                DeadLetterTarget::Shared(shared) => shared == destination,
                DeadLetterTarget::Individual(names) => {
                    is_named_by(&names.queues) || is_named_by(&names.topics)
                }
                DeadLetterTarget::Discard => false,
            })
    }

    /// Where a message from `source` goes, unless it is dropped.
    pub(super) fn choose(
        &self,
        strategy: &DeadLetterStrategy,
        message: &Message,
        source: &Destination,
        subscriber: Option<&DurableName>,
        cause: &Cause,
    ) -> Option<Destination> {
        let has_expired = matches!(cause, Cause::Expired);
        if (has_expired && !strategy.process_expired)
            || !(message.persistent || strategy.process_non_persistent)
        {
            return None;
        }
        if message.advisory.is_some() {
            return None;
        }
        let target = match &strategy.target {
            DeadLetterTarget::Shared(shared) => shared.clone(),
            DeadLetterTarget::Individual(names) => {
                let rule = if source.is_queue() { &names.queues } else { &names.topics };
                individual(rule, source, subscriber.filter(|_| names.per_durable_subscriber))
            }
            DeadLetterTarget::Discard => return None,
        };
        if target == *source || self.contains(source) || self.contains(&message.destination) {
            // A pattern or a forwarding has brought a dead letter here. In the default queue a rejected one stays.
            return (!has_expired).then(default_dead_letter_queue);
        }
        Some(target)
    }
}

fn individual(rule: &DeadLetterName, source: &Destination, subscriber: Option<&DurableName>) -> Destination {
    // A client's names must not turn it into a list or a pattern.
    let own = subscriber.map(|it| format!(".{}:{}", it.client_id, it.name).replace([',', '*', '>'], "_"));
    let name = format!("{}{}{}{}", rule.prefix, source.name(), own.unwrap_or_default(), rule.suffix);
    if rule.is_queue { Destination::queue(name) } else { Destination::topic(name) }
}

/// Whether each durable subscriber gets a dead letter of its own.
pub(in crate::core) fn is_per_subscriber(strategy: &DeadLetterStrategy) -> bool {
    matches!(&strategy.target, DeadLetterTarget::Individual(names) if names.per_durable_subscriber)
}

pub(super) fn letter(
    strategy: &DeadLetterStrategy,
    original: &Message,
    (source, target): (&Destination, Destination),
    cause: &Cause,
    now: Millis,
) -> Message {
    let mut letter = original.clone();
    letter.destination = target;
    letter.original_destination.get_or_insert_with(|| source.clone());
    letter.persistent = true;
    // Clients read it as a signed number.
    let end = |life| now.saturating_add(millis(life)).min(i64::MAX.cast_unsigned());
    letter.expiration = strategy.expiration.map_or(0, end);
    let reason = match cause {
        Cause::Expired => Some(format!("Message Expired. Expiration:{}", original.expiration)),
        Cause::Poison(reason) => reason.as_deref().map(str::to_owned),
    };
    let notes = [
        (origin::EXPIRATION, Some(Value::Long(original.expiration.cast_signed()))),
        ("originalDeliveryMode", (!original.persistent).then(|| Value::String("NON_PERSISTENT".into()))),
        ("dlqDeliveryFailureCause", reason.map(Value::String)),
    ];
    for (name, value) in notes {
        // Properties that cannot be read are evidence, and stay as they are.
        if let Some(Ok(properties)) = value.map(|value| letter.properties.with(name, &value)) {
            letter.properties = properties;
        }
    }
    letter
}
