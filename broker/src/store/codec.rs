//! The bytes of stored values. This is the only module that uses bincode.
//!
//! Invariant: decoding allocates no more than its input holds. bincode is asked for numbers and borrowed
//! slices only, never for a collection whose claimed length it would reserve.

use std::sync::Arc;

use bincode::BorrowDecode;
pub(super) use bincode::Encode as Plain;
use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bytes::Bytes;
use cairn_journal::Location;

use super::{DurableName, StreamKey};
use crate::message::{
    Blob, BodyKind, Destination, DestinationKind, EndpointId, Message, MessageId, Properties, Text,
};

/// No single field is longer than this.
const MAX_FIELD_BYTES: usize = i32::MAX as usize;
const CONFIG: Configuration<LittleEndian, Varint, Limit<MAX_FIELD_BYTES>> =
    bincode::config::standard().with_limit();

const MESSAGE_VERSION: u8 = 1;

const PERSISTENT: u8 = 1;
const COMPRESSED: u8 = 2;
const HAS_BODY: u8 = 4;

/// The tags of a message's optional fields. A reader passes over a tag that it does not know.
mod tag {
    pub(super) const END: u32 = 0;
    pub(super) const ID_TEXT: u32 = 1;
    pub(super) const ORIGINAL_DESTINATION: u32 = 2;
    pub(super) const REPLY_TO: u32 = 3;
    pub(super) const CORRELATION_ID: u32 = 4;
    pub(super) const TYPE_NAME: u32 = 5;
    pub(super) const GROUP_ID: u32 = 6;
    pub(super) const USER_ID: u32 = 7;
    pub(super) const BLOB: u32 = 8;
    pub(super) const PROPERTIES: u32 = 9;
}

/// Why stored bytes cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("it is cut short or malformed")]
    Malformed,
    #[error("it has an unknown {0} ({1}), so a newer CairnMQ may have written it")]
    Unknown(&'static str, u64),
}

struct Append<'a>(&'a mut Vec<u8>);

impl Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Appends a value: a number, text, slice, option or tuple of these.
#[inline]
pub(super) fn put(out: &mut Vec<u8>, value: impl Plain) {
    bincode::encode_into_writer(value, Append(out), CONFIG).expect("plain values always fit a vector");
}

/// Takes a value off the front of `input`.
#[inline]
pub(super) fn take<'a, T: BorrowDecode<'a, ()>>(input: &mut &'a [u8]) -> Result<T, DecodeError> {
    let (value, length) =
        bincode::borrow_decode_from_slice(input, CONFIG).map_err(|_| DecodeError::Malformed)?;
    *input = &input[length..];
    Ok(value)
}

pub(super) fn take_optional_text(input: &mut &[u8]) -> Result<Option<Text>, DecodeError> {
    Ok(take::<Option<&str>>(input)?.map(Text::from))
}

pub(super) fn put_destination(out: &mut Vec<u8>, destination: &Destination) {
    let kind: u8 = match destination.kind() {
        DestinationKind::Queue => 0,
        DestinationKind::Topic => 1,
        DestinationKind::TempQueue => 2,
        DestinationKind::TempTopic => 3,
    };
    put(out, (kind, destination.name()));
}

pub(super) fn take_destination(input: &mut &[u8]) -> Result<Destination, DecodeError> {
    let (kind, name): (u8, &str) = take(input)?;
    let kind = match kind {
        0 => DestinationKind::Queue,
        1 => DestinationKind::Topic,
        2 => DestinationKind::TempQueue,
        3 => DestinationKind::TempTopic,
        other => return Err(DecodeError::Unknown("kind of destination", other.into())),
    };
    Ok(Destination::new(kind, name))
}

pub(super) fn take_list<'a, T, C: FromIterator<T>>(
    input: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Result<T, DecodeError>,
) -> Result<C, DecodeError> {
    (0..take::<u64>(input)?).map(|_| item(input)).collect()
}

pub(super) fn put_location(out: &mut Vec<u8>, location: Location) {
    put(out, (location.segment, location.offset, location.length));
}

pub(super) fn take_location(input: &mut &[u8]) -> Result<Location, DecodeError> {
    take(input).map(|(segment, offset, length)| Location { segment, offset, length })
}

pub(super) fn put_stream_key(out: &mut Vec<u8>, key: &StreamKey) {
    put_destination(out, &key.destination);
    put(out, (key.selector.as_deref(), key.no_local.as_deref()));
}

pub(super) fn take_stream_key(input: &mut &[u8]) -> Result<StreamKey, DecodeError> {
    let destination = take_destination(input)?;
    Ok(StreamKey { destination, selector: take_optional_text(input)?, no_local: take_optional_text(input)? })
}

pub(super) fn put_name(out: &mut Vec<u8>, name: Option<&DurableName>) {
    put(out, name.map(|name| (&*name.client_id, &*name.name)));
}

pub(super) fn take_name(input: &mut &[u8]) -> Result<Option<DurableName>, DecodeError> {
    let name: Option<(&str, &str)> = take(input)?;
    Ok(name.map(|(client_id, name)| DurableName { client_id: client_id.into(), name: name.into() }))
}

fn body_kind_code(kind: BodyKind) -> u8 {
    match kind {
        BodyKind::Plain => 0,
        BodyKind::Bytes => 1,
        BodyKind::Text => 2,
        BodyKind::Map => 3,
        BodyKind::Stream => 4,
        BodyKind::Object => 5,
        BodyKind::Blob => 6,
    }
}

fn body_kind(code: u8) -> Result<BodyKind, DecodeError> {
    Ok(match code {
        0 => BodyKind::Plain,
        1 => BodyKind::Bytes,
        2 => BodyKind::Text,
        3 => BodyKind::Map,
        4 => BodyKind::Stream,
        5 => BodyKind::Object,
        6 => BodyKind::Blob,
        other => return Err(DecodeError::Unknown("kind of body", other.into())),
    })
}

/// Appends a message. Its body comes last and runs to the end, so the caller must keep the length.
pub(crate) fn encode_message(message: &Message, out: &mut Vec<u8>) {
    let body = encode_message_head(message, out);
    out.extend_from_slice(body);
}

/// Appends all of a message but its body, and returns that, for a caller that would copy it again.
pub(super) fn encode_message_head<'a>(message: &'a Message, out: &mut Vec<u8>) -> &'a [u8] {
    let flag = |set: bool, bit: u8| if set { bit } else { 0 };
    let flags = flag(message.persistent, PERSISTENT)
        | flag(message.compressed, COMPRESSED)
        | flag(message.body.is_some(), HAS_BODY);
    let producer = &message.id.producer;
    put(out, (MESSAGE_VERSION, flags, message.priority, body_kind_code(message.body_kind)));
    put(out, (&*producer.connection, producer.session, producer.value, message.id.sequence));
    put_destination(out, &message.destination);
    put(out, (message.timestamp, message.expiration, message.arrival));
    put(out, (message.redeliveries, message.group_sequence));
    encode_optional_fields(message, out);
    message.body.as_deref().unwrap_or_default()
}

fn encode_optional_fields(message: &Message, out: &mut Vec<u8>) {
    let texts = [
        (tag::ID_TEXT, &message.id_text),
        (tag::CORRELATION_ID, &message.correlation_id),
        (tag::TYPE_NAME, &message.type_name),
        (tag::GROUP_ID, &message.group_id),
        (tag::USER_ID, &message.user_id),
    ];
    for (tag, text) in texts {
        if let Some(text) = text {
            put(out, (tag, text.as_bytes()));
        }
    }
    let mut field = Vec::new();
    let places =
        [(tag::ORIGINAL_DESTINATION, &message.original_destination), (tag::REPLY_TO, &message.reply_to)];
    for (tag, place) in places {
        if let Some(place) = place {
            put_destination(&mut field, place);
            put(out, (tag, field.as_slice()));
            field.clear();
        }
    }
    if let Some(blob) = &message.blob {
        put(&mut field, (blob.url.as_deref(), blob.mime_type.as_deref(), blob.deleted_by_broker));
        put(out, (tag::BLOB, field.as_slice()));
    }
    if !message.properties.encoded().is_empty() {
        put(out, (tag::PROPERTIES, &message.properties.encoded()[..]));
    }
    put(out, tag::END);
}

/// Reads what [`encode_message`] wrote. The message shares no memory with `bytes`.
pub(crate) fn decode_message(mut bytes: &[u8]) -> Result<Message, DecodeError> {
    let input = &mut bytes;
    let version: u8 = take(input)?;
    if version != MESSAGE_VERSION {
        return Err(DecodeError::Unknown("message version", version.into()));
    }
    let (flags, priority, kind): (u8, u8, u8) = take(input)?;
    let (connection, session, value, sequence): (&str, i64, i64, i64) = take(input)?;
    let producer = Arc::new(EndpointId { connection: connection.into(), session, value });
    let mut message = Message::new(MessageId { producer, sequence }, take_destination(input)?);
    message.persistent = flags & PERSISTENT != 0;
    message.compressed = flags & COMPRESSED != 0;
    message.priority = priority;
    message.body_kind = body_kind(kind)?;
    (message.timestamp, message.expiration, message.arrival) = take(input)?;
    (message.redeliveries, message.group_sequence) = take(input)?;
    decode_optional_fields(&mut message, input)?;
    if flags & HAS_BODY != 0 {
        message.body = Some(Bytes::copy_from_slice(input));
    } else if !input.is_empty() {
        return Err(DecodeError::Malformed);
    }
    Ok(message)
}

fn decode_optional_fields(message: &mut Message, input: &mut &[u8]) -> Result<(), DecodeError> {
    let text = |field| str::from_utf8(field).map(|text| Some(text.into())).or(Err(DecodeError::Malformed));
    loop {
        let tag: u32 = take(input)?;
        if tag == tag::END {
            return Ok(());
        }
        let mut field: &[u8] = take(input)?;
        match tag {
            tag::ID_TEXT => message.id_text = text(field)?,
            tag::CORRELATION_ID => message.correlation_id = text(field)?,
            tag::TYPE_NAME => message.type_name = text(field)?,
            tag::GROUP_ID => message.group_id = text(field)?,
            tag::USER_ID => message.user_id = text(field)?,
            tag::ORIGINAL_DESTINATION => message.original_destination = Some(take_destination(&mut field)?),
            tag::REPLY_TO => message.reply_to = Some(take_destination(&mut field)?),
            tag::PROPERTIES => message.properties = Properties::from_encoded(Bytes::copy_from_slice(field)),
            tag::BLOB => {
                message.blob = Some(Box::new(Blob {
                    url: take_optional_text(&mut field)?,
                    mime_type: take_optional_text(&mut field)?,
                    deleted_by_broker: take(&mut field)?,
                }));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = b"\x01\x05\x04\x01\x04ID:c\x02\x04\x06\x00\x01q\xfb\xe8\x03\x00\x00\x00\x00\
                            \x04\x02c1\x00body";

    fn plain() -> Message {
        let producer = Arc::new(EndpointId { connection: "ID:c".into(), session: 1, value: 2 });
        let mut message = Message::new(MessageId { producer, sequence: 3 }, Destination::queue("q"));
        message.timestamp = 1000;
        message.correlation_id = Some("c1".into());
        message.body_kind = BodyKind::Bytes;
        message.body = Some(Bytes::from_static(b"body"));
        message
    }

    fn full() -> Message {
        Message {
            id_text: Some("ID:другой".into()),
            original_destination: Some(Destination::topic("注文")),
            reply_to: Some(Destination::new(DestinationKind::TempQueue, "reply")),
            persistent: false,
            priority: 9,
            timestamp: u64::MAX,
            expiration: u64::MAX,
            arrival: u64::MAX,
            redeliveries: u32::MAX,
            type_name: Some("".into()),
            group_id: Some("group".into()),
            group_sequence: i32::MIN,
            user_id: Some("user".into()),
            properties: Properties::from_encoded(Bytes::from_static(b"\0\0\0\0")),
            body_kind: BodyKind::Blob,
            compressed: true,
            body: None,
            blob: Some(Box::new(Blob { url: Some("url".into()), mime_type: None, deleted_by_broker: true })),
            ..plain()
        }
    }

    fn encoded(message: &Message) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode_message(message, &mut bytes);
        bytes
    }

    #[test]
    fn stored_bytes_never_change() {
        assert_eq!(encoded(&plain()), GOLDEN);
        assert_eq!(decode_message(GOLDEN), Ok(plain()));
    }

    #[test]
    fn every_field_survives_within_the_size_that_limits_count() {
        for message in [full(), Message { body: Some(Bytes::new()), ..plain() }] {
            let bytes = encoded(&message);
            assert!(bytes.len() < message.size());
            assert_eq!(decode_message(&bytes), Ok(message));
        }
    }

    #[test]
    fn a_field_from_a_later_version_is_passed_over() {
        let (head, tail) = GOLDEN.split_at(GOLDEN.len() - b"\0body".len());
        assert_eq!(decode_message(&[head, b"\x63\x03new", tail].concat()), Ok(plain()));
    }

    #[test]
    fn cut_or_overlong_input_is_refused() {
        let bytes = encoded(&full());
        for length in 0..bytes.len() {
            assert_eq!(decode_message(&bytes[..length]), Err(DecodeError::Malformed));
        }
        let endless_text = b"\x01\x05\x04\x01\xfd\xff\xff\xff\xff\xff\xff\xff\xff";
        assert_eq!(decode_message(endless_text), Err(DecodeError::Malformed));
        assert_eq!(decode_message(b"\x02"), Err(DecodeError::Unknown("message version", 2)));
    }
}
