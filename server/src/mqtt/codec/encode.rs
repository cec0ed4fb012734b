//! Packets to bytes.

use super::properties::WILL;
use super::{Connect, Packet, Properties, Publish, Qos, Reason, Version, flag, kind};
use crate::net::Output;

/// A packet that the peer does not take, or that the protocol cannot frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the packet is too large")]
pub(crate) struct TooLarge;

type Result<T> = std::result::Result<T, TooLarge>;

/// Writes as much of `packet` as `version` can say, which for some refusals is nothing. To stay within
/// `max_bytes` it leaves out explanations; if that is not enough it writes nothing and fails.
pub(crate) fn encode(packet: &Packet, version: Version, max_bytes: usize, output: &mut Output) -> Result<()> {
    let terse = |properties: &Properties| {
        Box::new(Properties { reason_string: None, user: Vec::new(), ..properties.clone() })
    };
    encode_whole(packet, version, max_bytes, output).or_else(|TooLarge| {
        let shorter = match *packet {
            Packet::ConnAck { session_present, reason, ref properties } => {
                Packet::ConnAck { session_present, reason, properties: terse(properties) }
            }
            Packet::Disconnect(reason, ref properties) => Packet::Disconnect(reason, terse(properties)),
            _ => return Err(TooLarge),
        };
        encode_whole(&shorter, version, max_bytes, output)
    })
}

fn encode_whole(packet: &Packet, version: Version, max_bytes: usize, output: &mut Output) -> Result<()> {
    let start = output.mark();
    let outcome = Encoder { output, version }.body(packet).and_then(|first| {
        let Some(first) = first else { return Ok(()) };
        let mut header = [first, 0, 0, 0, 0];
        let length_bytes = put_variable(output.bytes_since(start), &mut header[1..])?.len();
        output.insert(start, &header[..=length_bytes]);
        if output.bytes_since(start) <= max_bytes { Ok(()) } else { Err(TooLarge) }
    });
    outcome.inspect_err(|TooLarge| output.truncate(start))
}

/// Writes a variable-length integer into `space`, and returns the part that it takes.
pub(super) fn put_variable(mut value: usize, space: &mut [u8]) -> Result<&[u8]> {
    for index in 0..space.len() {
        space[index] = (value & 0x7F) as u8;
        value >>= 7;
        if value == 0 {
            return Ok(&space[..=index]);
        }
        space[index] |= 0x80;
    }
    Err(TooLarge)
}

/// Writes bytes behind their length.
pub(super) fn put_slice(bytes: &[u8], output: &mut Output) -> Result<()> {
    output.put(&u16::try_from(bytes.len()).map_err(|_| TooLarge)?.to_be_bytes());
    output.put(bytes);
    Ok(())
}

struct Encoder<'a> {
    output: &'a mut Output,
    version: Version,
}

impl Encoder<'_> {
    /// Writes all behind the fixed header, and returns its first byte unless there is nothing to send.
    fn body(&mut self, packet: &Packet) -> Result<Option<u8>> {
        let is_old = self.version < Version::V5;
        let kind = match packet {
            Packet::Connect(connect) => self.connect(connect)?,
            Packet::ConnAck { session_present, reason, properties } => {
                let Some(code) = (if is_old { reason.return_code() } else { Some(reason.0) }) else {
                    return Ok(None);
                };
                self.output.put(&[u8::from(*session_present && self.version > Version::V3_1), code]);
                self.properties(kind::CONNACK, properties)?
            }
            Packet::Publish(publish) => return self.publish(publish).map(Some),
            Packet::PubAck(id, reason) => self.ack(kind::PUBACK, *id, *reason),
            Packet::PubRec(id, reason) => self.ack(kind::PUBREC, *id, *reason),
            Packet::PubRel(id, reason) => self.ack(kind::PUBREL, *id, *reason),
            Packet::PubComp(id, reason) => self.ack(kind::PUBCOMP, *id, *reason),
            Packet::Subscribe { id, subscription_id, filters } => {
                self.output.put(&id.to_be_bytes());
                let subscription_ids = Vec::from_iter(*subscription_id);
                self.properties(kind::SUBSCRIBE, &Properties { subscription_ids, ..Properties::default() })?;
                for (filter, options) in filters {
                    put_slice(filter.as_bytes(), self.output)?;
                    self.output.put(&[if is_old { options.qos as u8 } else { options.to_byte() }]);
                }
                kind::SUBSCRIBE
            }
            Packet::SubAck(id, reasons) => {
                self.head(*id);
                for &reason in reasons {
                    self.output.put(&[if is_old && reason.is_failure() {
                        Reason::UNSPECIFIED
                    } else {
                        reason
                    }
                    .0]);
                }
                kind::SUBACK
            }
            Packet::Unsubscribe(id, filters) => {
                self.head(*id);
                filters.iter().try_for_each(|filter| put_slice(filter.as_bytes(), self.output))?;
                kind::UNSUBSCRIBE
            }
            Packet::UnsubAck(id, reasons) => {
                self.head(*id);
                reasons.iter().filter(|_| !is_old).for_each(|reason| self.output.put(&[reason.0]));
                kind::UNSUBACK
            }
            Packet::PingReq => kind::PINGREQ,
            Packet::PingResp => kind::PINGRESP,
            Packet::Disconnect(reason, _) if is_old && reason.is_failure() => return Ok(None),
            Packet::Disconnect(..) if is_old => kind::DISCONNECT,
            Packet::Disconnect(reason, properties) => {
                self.output.put(&[reason.0]);
                self.properties(kind::DISCONNECT, properties)?
            }
        };
        Ok(Some(kind << 4 | kind::flags(kind)))
    }

    /// Returns `place`, since most packets end with their properties.
    fn properties(&mut self, place: u8, properties: &Properties) -> Result<u8> {
        if self.version == Version::V5 {
            properties.write(place, self.output)?;
        }
        Ok(place)
    }

    /// A packet identifier and no properties.
    fn head(&mut self, id: u16) {
        self.output.put(&id.to_be_bytes());
        if self.version == Version::V5 {
            self.output.put(&[0]);
        }
    }

    fn ack(&mut self, kind: u8, id: u16, reason: Reason) -> u8 {
        self.output.put(&id.to_be_bytes());
        if self.version == Version::V5 && reason != Reason::SUCCESS {
            // The empty properties are optional, but some clients look for them.
            self.output.put(&[reason.0, 0]);
        }
        kind
    }

    fn connect(&mut self, connect: &Connect) -> Result<u8> {
        self.version = connect.version;
        let when = |condition: bool, flag: u8| if condition { flag } else { 0 };
        let will_flags =
            |will: &Publish| flag::WILL | (will.qos as u8) << 3 | when(will.retain, flag::WILL_RETAIN);
        let flags = when(connect.clean_start, flag::CLEAN_START)
            | connect.will.as_ref().map_or(0, will_flags)
            | when(connect.user_name.is_some(), flag::USER_NAME)
            | when(connect.password.is_some(), flag::PASSWORD);
        put_slice(self.version.protocol_name(), self.output)?;
        self.output.put(&[self.version as u8, flags]);
        self.output.put(&connect.keep_alive.to_be_bytes());
        self.properties(kind::CONNECT, &connect.properties)?;
        put_slice(connect.client_id.as_bytes(), self.output)?;
        if let Some(will) = &connect.will {
            self.properties(WILL, &will.properties)?;
            put_slice(will.topic.as_bytes(), self.output)?;
            put_slice(&will.payload, self.output)?;
        }
        let credentials = [connect.user_name.as_ref().map(String::as_bytes), connect.password.as_deref()];
        credentials.into_iter().flatten().try_for_each(|bytes| put_slice(bytes, self.output))?;
        Ok(kind::CONNECT)
    }

    fn publish(&mut self, publish: &Publish) -> Result<u8> {
        let is_confirmed = publish.qos > Qos::AtMostOnce;
        put_slice(publish.topic.as_bytes(), self.output)?;
        if is_confirmed {
            self.output.put(&publish.id.to_be_bytes());
        }
        self.properties(kind::PUBLISH, &publish.properties)?;
        self.output.put_shared(&publish.payload);
        let dup = u8::from(publish.dup && is_confirmed);
        Ok(kind::PUBLISH << 4 | dup << 3 | (publish.qos as u8) << 1 | u8::from(publish.retain))
    }
}
