//! Makes and reads the bodies of text and bytes messages, as JMS clients encode them.

use std::io::Read;

use bytes::Bytes;
use cairn_broker::{BodyKind, Message, java_text};
use flate2::bufread::ZlibDecoder;

use super::{ClientError, Result};

/// The most that a compressed body may inflate to: 100 MiB.
pub const MAX_INFLATED_BYTES: usize = 100 << 20;

/// Makes `message` a text message.
pub fn set_text(message: &mut Message, text: &str) {
    let encoded = java_text::encode(text);
    // A length that does not fit belongs to a message that is too large to send.
    let length = i32::try_from(encoded.len()).unwrap_or(i32::MAX);
    set(message, BodyKind::Text, [&length.to_be_bytes(), &*encoded].concat().into());
}

/// Makes `message` a bytes message.
pub fn set_bytes(message: &mut Message, bytes: Bytes) {
    set(message, BodyKind::Bytes, bytes);
}

fn set(message: &mut Message, kind: BodyKind, body: Bytes) {
    message.body_kind = kind;
    message.compressed = false;
    message.body = Some(body);
}

/// The content of a text message. No body at all reads as empty.
pub fn text(message: &Message) -> Result<String> {
    let Some(body) = body_of_kind(message, BodyKind::Text)? else { return Ok(String::new()) };
    let body = if message.compressed { inflate(body)? } else { body.clone() };
    match split_length(&body)? {
        (-1, []) => Ok(String::new()),
        (length, encoded) if usize::try_from(length) == Ok(encoded.len()) => java_text::decode(encoded)
            .map(Into::into)
            .map_err(|cause| ClientError::Body(format!("its {cause}"))),
        _ => Err(wrong_length()),
    }
}

/// The content of a bytes message. No body at all reads as empty.
pub fn bytes(message: &Message) -> Result<Bytes> {
    let Some(body) = body_of_kind(message, BodyKind::Bytes)? else { return Ok(Bytes::new()) };
    if !message.compressed {
        return Ok(body.clone());
    }
    let (length, deflated) = split_length(body)?;
    Some(inflate(deflated)?).filter(|body| usize::try_from(length) == Ok(body.len())).ok_or_else(wrong_length)
}

fn body_of_kind(message: &Message, wanted: BodyKind) -> Result<Option<&Bytes>> {
    match message.body_kind {
        BodyKind::Plain => Ok(None),
        kind if kind == wanted => Ok(message.body.as_ref().filter(|body| !body.is_empty())),
        kind => Err(ClientError::Body(format!("its body is of the kind {kind:?}"))),
    }
}

fn split_length(body: &[u8]) -> Result<(i32, &[u8])> {
    let (length, rest) = body.split_first_chunk().ok_or_else(wrong_length)?;
    Ok((i32::from_be_bytes(*length), rest))
}

fn wrong_length() -> ClientError {
    ClientError::Body("its body does not have the length that it states".to_owned())
}

fn inflate(deflated: &[u8]) -> Result<Bytes> {
    let mut body = Vec::new();
    match ZlibDecoder::new(deflated).take(MAX_INFLATED_BYTES as u64 + 1).read_to_end(&mut body) {
        Ok(0..=MAX_INFLATED_BYTES) => Ok(body.into()),
        Ok(_) => {
            Err(ClientError::Body(format!("its body inflates to more than {} MiB", MAX_INFLATED_BYTES >> 20)))
        }
        Err(cause) => Err(ClientError::Body(format!("its compressed body is damaged: {cause}"))),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use cairn_broker::{Destination, EndpointId, MessageId};
    use flate2::Compression;
    use flate2::read::ZlibEncoder;

    use super::*;

    fn message(kind: BodyKind, compressed: bool, body: &[u8]) -> Message {
        let producer = Arc::new(EndpointId { connection: "test".into(), session: 1, value: 1 });
        let mut message = Message::new(MessageId { producer, sequence: 1 }, Destination::queue("q"));
        set(&mut message, kind, Bytes::copy_from_slice(body));
        message.compressed = compressed;
        message
    }

    fn deflate(content: impl Read) -> Vec<u8> {
        let mut deflated = Vec::new();
        ZlibEncoder::new(content, Compression::fast()).read_to_end(&mut deflated).unwrap();
        deflated
    }

    #[test]
    fn text_is_encoded_as_java_reads_it() {
        let mut message = message(BodyKind::Plain, true, b"");
        set_text(&mut message, "a\0😀");
        assert_eq!(message.body.as_deref(), Some(&b"\0\0\0\x09a\xc0\x80\xed\xa0\xbd\xed\xb8\x80"[..]));
        assert_eq!(text(&message).unwrap(), "a\0😀");
    }

    #[test]
    fn compressed_bodies_are_inflated() {
        assert_eq!(text(&message(BodyKind::Text, true, &deflate(&b"\0\0\0\x02hi"[..]))).unwrap(), "hi");
        let body = [&[0, 0, 0, 2], &deflate(&b"hi"[..])[..]].concat();
        assert_eq!(bytes(&message(BodyKind::Bytes, true, &body)).unwrap(), "hi");
    }

    #[test]
    fn a_damaged_or_foreign_body_is_an_error_and_never_data() {
        let deflated = deflate(&b"\0\0\0\x02hi"[..]);
        for end in 1..deflated.len() {
            assert!(text(&message(BodyKind::Text, true, &deflated[..end])).is_err(), "cut at {end}");
        }
        assert!(text(&message(BodyKind::Text, false, b"\0\0\0\x03hi")).is_err());
        assert!(bytes(&message(BodyKind::Bytes, true, &[&[0, 0, 0, 5], &deflated[..]].concat())).is_err());
        assert!(bytes(&message(BodyKind::Map, false, b"\0\0\0\0")).is_err());
    }

    #[test]
    fn inflating_stops_at_the_limit() {
        let deflated = deflate(std::io::repeat(0).take(MAX_INFLATED_BYTES as u64 + 1));
        let error = text(&message(BodyKind::Text, true, &deflated)).unwrap_err();
        assert!(error.to_string().contains("more than 100 MiB"), "{error}");
    }
}
