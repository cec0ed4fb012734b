//! What a name in a selector stands for: one of ActiveMQ's header names, or else a property.

use std::borrow::Cow;

use super::scalar::{Number, Scalar};
use crate::message::{Destination, Message, Millis, PropertiesError, Text, Value};

/// A message, and what the broker knows about it.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) message: &'a Message,
    pub(super) destination: &'a Destination,
    pub(super) redeliveries: u32,
}

type Header = for<'a> fn(Subject<'a>) -> Scalar<'a>;

pub(super) enum Variable {
    Header(Header),
    /// The header if it is set, and otherwise the property.
    UserId,
    Property(Box<str>),
}

impl Variable {
    pub(super) fn named(name: &str) -> Self {
        Self::Header(match name {
            "JMSCorrelationID" => |it| text(&it.message.correlation_id),
            "JMSDeliveryMode" => {
                |it| Scalar::Text(if it.message.persistent { "PERSISTENT" } else { "NON_PERSISTENT" }.into())
            }
            "JMSDestination" => |it| shown(first_destination(it)),
            "JMSExpiration" => |it| time(it.message.expiration),
            "JMSMessageID" => |it| match it.message.id_text.as_deref() {
                Some(id) if id.starts_with("ID:") => Scalar::Text(id.into()),
                Some(id) => shown(format_args!("ID:{id}")),
                None => shown(&it.message.id),
            },
            "JMSPriority" => |it| int(it.message.priority.min(9).into()),
            "JMSRedelivered" => |it| Scalar::Bool(it.redeliveries > 0),
            "JMSReplyTo" => |it| it.message.reply_to.as_ref().map_or(Scalar::Null, shown),
            "JMSTimestamp" => |it| time(it.message.timestamp),
            "JMSType" => |it| text(&it.message.type_name),
            "JMSXDeliveryCount" => |it| int(it.redeliveries.saturating_add(1).try_into().unwrap_or(i32::MAX)),
            "JMSXGroupID" => |it| text(&it.message.group_id),
            "JMSXGroupSeq" => |it| int(it.message.group_sequence),
            "JMSActiveMQBrokerInTime" => |it| time(it.message.arrival),
            // These are set only once a consumer has been chosen.
            "JMSActiveMQBrokerOutTime" => |_| time(0),
            "JMSXGroupFirstForConsumer" => |_| Scalar::Bool(false),
            "JMSXUserID" => return Self::UserId,
            _ => return Self::Property(name.into()),
        })
    }

    pub(super) fn read<'a>(&self, subject: Subject<'a>) -> Result<Scalar<'a>, PropertiesError> {
        let name = match self {
            Self::Header(read) => return Ok(read(subject)),
            Self::UserId if subject.message.user_id.is_some() => return Ok(text(&subject.message.user_id)),
            Self::UserId => "JMSXUserID",
            Self::Property(name) => name,
        };
        let Some(property) = subject.message.properties.get(name)? else { return Ok(Scalar::Null) };
        match property.text()? {
            Some(text) => Ok(Scalar::Text(text)),
            None => Ok(scalar(property.value()?)),
        }
    }
}

/// Where the producer sent it, even if it has been forwarded since. Of a list, the member that holds it.
fn first_destination(subject: Subject<'_>) -> &Destination {
    let sent_to = subject.message.original_destination.as_ref().unwrap_or(&subject.message.destination);
    if sent_to.name().contains(',') { subject.destination } else { sent_to }
}

fn scalar(value: Value) -> Scalar<'static> {
    match value {
        Value::Null => Scalar::Null,
        Value::Bool(value) => Scalar::Bool(value),
        Value::Byte(value) => int(value.into()),
        Value::Short(value) => int(value.into()),
        Value::Int(value) => int(value),
        Value::Long(value) => Scalar::Number(Number::Long(value)),
        Value::Float(value) => Scalar::Number(Number::Float(value)),
        Value::Double(value) => Scalar::Number(Number::Double(value)),
        Value::Char(unit) => Scalar::Char(unit),
        Value::String(text) => Scalar::Text(text.into()),
        Value::Bytes(_) | Value::Map(_) | Value::List(_) => Scalar::Opaque,
    }
}

fn text(header: &Option<Text>) -> Scalar<'_> {
    header.as_deref().map_or(Scalar::Null, |text| Scalar::Text(Cow::Borrowed(text)))
}

fn shown<'a>(header: impl ToString) -> Scalar<'a> {
    Scalar::Text(header.to_string().into())
}

fn int(value: i32) -> Scalar<'static> {
    Scalar::Number(Number::Int(value))
}

fn time(millis: Millis) -> Scalar<'static> {
    Scalar::Number(Number::Long(millis.cast_signed()))
}
