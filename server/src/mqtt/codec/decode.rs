//! Bytes to packets.

use bytes::Bytes;

use super::properties::WILL;
use super::reader::{Reader, Result, variable_integer};
use super::{Connect, Packet, Properties, Publish, Qos, Reason, SubscribeOptions, Version, Violation};
use super::{flag, kind};

/// The packet at the start of `input` and its length, or `None` until all of it is there. A CONNECT says its
/// own version.
pub(crate) fn decode(input: &[u8], version: Version, max_bytes: usize) -> Result<Option<(Packet, usize)>> {
    let [first, rest @ ..] = input else { return Ok(None) };
    let (kind, flags) = (first >> 4, first & 0x0F);
    // Version 3.1 marks any resent packet as a duplicate, and leaves unused flags open.
    if kind == 0 || (kind != kind::PUBLISH && version != Version::V3_1 && flags != kind::flags(kind)) {
        return Err(Violation::malformed(format!("no MQTT packet starts with the byte {first:#04x}")));
    }
    let Some((body_bytes, length_bytes)) = variable_integer(rest)? else { return Ok(None) };
    let length = 1 + length_bytes + body_bytes as usize;
    if length > max_bytes {
        let detail = format!("a packet of {length} bytes is over the limit of {max_bytes}");
        return Err(Violation::new(Reason::PACKET_TOO_LARGE, detail));
    }
    let Some(body) = input.get(1 + length_bytes..length) else { return Ok(None) };
    let mut decoder = Decoder { reader: Reader(body), version, kind };
    let packet = decoder.packet(flags)?;
    if !decoder.reader.is_empty() {
        return Err(Violation::malformed("a packet goes on after its last field"));
    }
    Ok(Some((packet, length)))
}

/// The version that a CONNECT at the start of `input` names, however wrong the rest of it is.
pub(crate) fn claimed_version(input: &[u8]) -> Option<Version> {
    let mut reader = Reader(input);
    reader.u8().ok().filter(|first| first >> 4 == kind::CONNECT)?;
    reader.variable().ok()?;
    read_version(&mut reader).ok()
}

fn read_version(reader: &mut Reader<'_>) -> Result<Version> {
    let (name, level) = (reader.slice()?, reader.u8()?);
    let mut named = Version::ALL.into_iter().filter(|version| version.protocol_name() == name).peekable();
    named.peek().ok_or(Violation::malformed("a CONNECT names a protocol other than MQTT"))?;
    // Mosquitto's bridges set the high bit.
    named.find(|&version| version as u8 == level & 0x7F).ok_or_else(|| {
        let detail = format!("the protocol level {level} is none of MQTT 3.1, 3.1.1 and 5");
        Violation::new(Reason::UNSUPPORTED_VERSION, detail)
    })
}

struct Decoder<'a> {
    reader: Reader<'a>,
    version: Version,
    kind: u8,
}

impl Decoder<'_> {
    fn packet(&mut self, flags: u8) -> Result<Packet> {
        match self.kind {
            kind::CONNECT => self.connect().map(|connect| Packet::Connect(Box::new(connect))),
            kind::CONNACK => self.connack(),
            kind::PUBLISH => self.publish(flags).map(Packet::Publish),
            kind::PUBACK => self.ack(Packet::PubAck),
            kind::PUBREC => self.ack(Packet::PubRec),
            kind::PUBREL => self.ack(Packet::PubRel),
            kind::PUBCOMP => self.ack(Packet::PubComp),
            kind::SUBSCRIBE => self.subscribe(),
            kind::SUBACK => Ok(Packet::SubAck(self.head()?, self.reasons()?)),
            kind::UNSUBSCRIBE => Ok(Packet::Unsubscribe(self.head()?, self.reader.list(Reader::string)?)),
            kind::UNSUBACK if self.version < Version::V5 => Ok(Packet::UnsubAck(self.head()?, Vec::new())),
            kind::UNSUBACK => Ok(Packet::UnsubAck(self.head()?, self.reasons()?)),
            kind::PINGREQ => Ok(Packet::PingReq),
            kind::PINGRESP => Ok(Packet::PingResp),
            kind::DISCONNECT => self.outcome().map(|(reason, rest)| Packet::Disconnect(reason, rest.into())),
            kind::AUTH if self.version == Version::V5 => {
                Err(Violation::protocol("an AUTH packet came, but no authentication method was agreed"))
            }
            other => Err(Violation::malformed(format!("this version has no packet of the type {other}"))),
        }
    }

    fn properties(&mut self, place: u8) -> Result<Properties> {
        if self.version == Version::V5 {
            Properties::read(&mut self.reader, place)
        } else {
            Ok(Properties::default())
        }
    }

    /// The packet identifier, and properties of which we use none.
    fn head(&mut self) -> Result<u16> {
        let id = self.reader.packet_id()?;
        self.properties(self.kind)?;
        Ok(id)
    }

    fn reasons(&mut self) -> Result<Vec<Reason>> {
        self.reader.list(|reader| reader.u8().map(Reason))
    }

    /// A reason and properties, either of which may be left out.
    fn outcome(&mut self) -> Result<(Reason, Properties)> {
        if self.version < Version::V5 || self.reader.is_empty() {
            return Ok((Reason::SUCCESS, Properties::default()));
        }
        let reason = Reason(self.reader.u8()?);
        Ok((reason, if self.reader.is_empty() { Properties::default() } else { self.properties(self.kind)? }))
    }

    fn ack(&mut self, make: fn(u16, Reason) -> Packet) -> Result<Packet> {
        Ok(make(self.reader.packet_id()?, self.outcome()?.0))
    }

    fn connect(&mut self) -> Result<Connect> {
        let version = read_version(&mut self.reader)?;
        self.version = version;
        let flags = self.reader.u8()?;
        let has = |flag| flags & flag != 0;
        if has(flag::RESERVED) {
            return Err(Violation::malformed("a CONNECT sets the reserved flag"));
        }
        if version > Version::V3_1 && !has(flag::WILL) && has(flag::WILL_QOS | flag::WILL_RETAIN) {
            return Err(Violation::malformed("a CONNECT has the flags of a will, but no will"));
        }
        if version < Version::V5 && has(flag::PASSWORD) && !has(flag::USER_NAME) {
            return Err(Violation::malformed("a CONNECT has a password, but no user name"));
        }
        let keep_alive = self.reader.u16()?;
        let properties = self.properties(kind::CONNECT)?;
        let client_id = self.reader.string()?;
        let will = has(flag::WILL).then(|| self.will(flags)).transpose()?;
        // In version 3.1 the packet's end counts for more than these two flags.
        let follows =
            |flag, reader: &Reader<'_>| has(flag) && (version > Version::V3_1 || !reader.is_empty());
        let user_name = follows(flag::USER_NAME, &self.reader).then(|| self.reader.string()).transpose()?;
        let password = follows(flag::PASSWORD, &self.reader).then(|| self.reader.binary()).transpose()?;
        let clean_start = has(flag::CLEAN_START);
        Ok(Connect { version, client_id, clean_start, keep_alive, will, user_name, password, properties })
    }

    fn will(&mut self, flags: u8) -> Result<Publish> {
        Ok(Publish {
            qos: qos((flags & flag::WILL_QOS) >> 3)?,
            retain: flags & flag::WILL_RETAIN != 0,
            properties: self.properties(WILL)?,
            topic: self.reader.string()?,
            payload: self.reader.binary()?,
            dup: false,
            id: 0,
        })
    }

    fn connack(&mut self) -> Result<Packet> {
        let (flags, code) = (self.reader.u8()?, self.reader.u8()?);
        let reason = match self.version {
            Version::V5 => Reason(code),
            _ => *Reason::RETURN_CODES
                .get(usize::from(code))
                .ok_or(Violation::malformed("a CONNACK has an unknown return code"))?,
        };
        let session_present = self.version > Version::V3_1 && flags & 1 != 0;
        Ok(Packet::ConnAck { session_present, reason, properties: self.properties(kind::CONNACK)?.into() })
    }

    fn publish(&mut self, flags: u8) -> Result<Publish> {
        let (dup, qos, retain) = (flags & 8 != 0, qos(flags >> 1 & 3)?, flags & 1 != 0);
        if dup && qos == Qos::AtMostOnce && self.version > Version::V3_1 {
            return Err(Violation::protocol("a PUBLISH at QoS 0 is marked as a duplicate"));
        }
        let topic = self.reader.string()?;
        let id = if qos == Qos::AtMostOnce { 0 } else { self.reader.packet_id()? };
        let properties = self.properties(kind::PUBLISH)?;
        if topic.is_empty() && properties.topic_alias.is_none() {
            return Err(Violation::protocol("a PUBLISH has neither a topic nor an alias"));
        }
        let payload = Bytes::copy_from_slice(std::mem::take(&mut self.reader.0));
        Ok(Publish { topic, payload, qos, retain, dup: dup && qos > Qos::AtMostOnce, id, properties })
    }

    fn subscribe(&mut self) -> Result<Packet> {
        let id = self.reader.packet_id()?;
        let subscription_id = self.properties(kind::SUBSCRIBE)?.subscription_ids.pop();
        let filters = self.reader.list(|reader| match (reader.string()?, reader.u8()?) {
            (_, 3..) if self.version < Version::V5 => {
                Err(Violation::malformed("a subscription asks for a QoS above 2"))
            }
            (filter, options) => Ok((filter, SubscribeOptions::from_byte(options)?)),
        })?;
        Ok(Packet::Subscribe { id, subscription_id, filters })
    }
}

fn qos(number: u8) -> Result<Qos> {
    Qos::from_number(number).ok_or(Violation::malformed("a message has QoS 3"))
}
