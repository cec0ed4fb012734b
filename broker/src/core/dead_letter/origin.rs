//! Where a dead letter failed, which it carries so that an operator can send it back.

use crate::message::{Destination, DestinationKind, Message, Value};
use crate::store::DurableName;

/// Set only where `original_destination` names an earlier stop.
const DESTINATION: &str = "CairnMQ.origin";
const CLIENT_ID: &str = "CairnMQ.originClientId";
const SUBSCRIPTION: &str = "CairnMQ.originSubscription";
/// Every dead letter whose properties can be read has this one.
pub(super) const EXPIRATION: &str = "originalExpiration";

pub(in crate::core) struct Origin {
    pub(in crate::core) destination: Destination,
    /// The durable subscription, if the letter stands for only one.
    pub(in crate::core) subscriber: Option<DurableName>,
}

fn has(message: &Message, name: &str) -> bool {
    matches!(message.properties.get(name), Ok(Some(_)))
}

fn set(message: &mut Message, name: &str, text: Option<String>) {
    let changed = match text {
        Some(text) => message.properties.with(name, &Value::String(text)),
        None if has(message, name) => message.properties.without(name),
        None => return,
    };
    if let Ok(properties) = changed {
        message.properties = properties;
    }
}

impl Origin {
    pub(in crate::core) fn of(letter: &Message, is_in_graveyard: bool) -> Option<Self> {
        if !is_in_graveyard && !has(letter, EXPIRATION) {
            return None;
        }
        let text = |name| letter.properties.get(name).ok()??.text().ok()?;
        let noted = text(DESTINATION).map(|it| Destination::parse(&it, DestinationKind::Queue));
        let names = text(CLIENT_ID).zip(text(SUBSCRIPTION));
        Some(Self {
            destination: noted.or_else(|| letter.original_destination.clone())?,
            subscriber: names
                .map(|(client, name)| DurableName { client_id: client.into(), name: name.into() }),
        })
    }

    /// Takes from a client's message any origin that the client has no right to name.
    pub(in crate::core) fn disown(message: &mut Message, is_forbidden: impl Fn(&Destination) -> bool) {
        message.original_destination.take_if(|origin| is_forbidden(origin));
        let noted =
            message.properties.get(DESTINATION).ok().flatten().and_then(|it| it.text().ok().flatten());
        if noted.is_some_and(|it| is_forbidden(&Destination::parse(&it, DestinationKind::Queue))) {
            // Properties that cannot be rewritten are dropped whole.
            message.properties = message.properties.without(DESTINATION).unwrap_or_default();
        }
    }

    /// Replaces whatever an earlier failure has noted.
    pub(super) fn note_on(&self, letter: &mut Message) {
        let differs = letter.original_destination.as_ref() != Some(&self.destination);
        set(letter, DESTINATION, differs.then(|| self.destination.to_string()));
        set(letter, CLIENT_ID, self.subscriber.as_ref().map(|it| it.client_id.to_string()));
        set(letter, SUBSCRIPTION, self.subscriber.as_ref().map(|it| it.name.to_string()));
    }

    /// The message as it returns. It does not expire, since it may have died of that.
    pub(in crate::core) fn revive(&self, letter: &Message) -> Message {
        let mut message = letter.clone();
        (message.destination, message.expiration, message.redeliveries) = (self.destination.clone(), 0, 0);
        message.original_destination.take_if(|it| *it == self.destination);
        [DESTINATION, CLIENT_ID, SUBSCRIPTION].into_iter().for_each(|name| set(&mut message, name, None));
        message
    }
}
