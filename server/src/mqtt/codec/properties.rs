//! The properties of version 5: one table says what each is and which packets may have it.

use bytes::Bytes;

use super::encode::{TooLarge, put_slice, put_variable};
use super::kind::{CONNACK, CONNECT, DISCONNECT, PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL};
use super::kind::{SUBACK, SUBSCRIBE, UNSUBACK};
use super::reader::{Reader, Result, push};
use super::{Reason, Violation};
use crate::net::Output;

/// Stands where a packet's kind would, for the properties of a will.
pub(super) const WILL: u8 = 0;

const SUBSCRIPTION_ID: u8 = 0x0B;
const USER: u8 = 0x26;

trait Value: Sized {
    fn read(reader: &mut Reader<'_>) -> Result<Self>;
    fn write(&self, output: &mut Output) -> std::result::Result<(), TooLarge>;
}

macro_rules! values {
    ($($type:ty: $read:expr, |$value:ident, $output:ident| $write:expr;)*) => {$(
        impl Value for $type {
            fn read(reader: &mut Reader<'_>) -> Result<Self> {
                $read(reader)
            }

            fn write(&self, $output: &mut Output) -> std::result::Result<(), TooLarge> {
                let $value = self;
                $write;
                Ok(())
            }
        }
    )*};
}

values! {
    bool: read_bool, |value, output| output.put(&[u8::from(*value)]);
    u8: Reader::u8, |value, output| output.put(&[*value]);
    u16: Reader::u16, |value, output| output.put(&value.to_be_bytes());
    u32: Reader::u32, |value, output| output.put(&value.to_be_bytes());
    String: Reader::string, |value, output| put_slice(value.as_bytes(), output)?;
    Bytes: Reader::binary, |value, output| put_slice(value, output)?;
}

fn read_bool(reader: &mut Reader<'_>) -> Result<bool> {
    match reader.u8()? {
        value @ 0..=1 => Ok(value == 1),
        _ => Err(Violation::protocol("a property that must be 0 or 1 is neither")),
    }
}

macro_rules! properties {
    ($($id:literal $name:ident: $type:ty, in $places:pat,)*) => {
        /// The properties of any packet. Times are in seconds.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub(crate) struct Properties {
            $(pub(crate) $name: Option<$type>,)*
            pub(crate) subscription_ids: Vec<u32>,
            pub(crate) user: Vec<(String, String)>,
        }

        impl Properties {
            fn read_single(&mut self, id: u8, place: u8, reader: &mut Reader<'_>) -> Result<()> {
                let is_repeat = match (id, place) {
                    $(($id, $places) => self.$name.replace(Value::read(reader)?).is_some(),)*
                    _ => return Err(Violation::malformed(format!("this packet cannot have the property {id}"))),
                };
                if is_repeat { Err(Violation::protocol(format!("the property {id} appears twice"))) } else { Ok(()) }
            }

            fn write_singles(&self, place: u8, output: &mut Output) -> std::result::Result<(), TooLarge> {
                $(if let (Some(value), $places) = (&self.$name, place) {
                    output.put(&[$id]);
                    value.write(output)?;
                })*
                Ok(())
            }
        }
    };
}

properties! {
    0x01 payload_is_text: bool, in PUBLISH | WILL,
    0x02 message_expiry: u32, in PUBLISH | WILL,
    0x03 content_type: String, in PUBLISH | WILL,
    0x08 response_topic: String, in PUBLISH | WILL,
    0x09 correlation_data: Bytes, in PUBLISH | WILL,
    0x11 session_expiry: u32, in CONNECT | CONNACK | DISCONNECT,
    0x12 assigned_client_id: String, in CONNACK,
    0x13 server_keep_alive: u16, in CONNACK,
    0x15 auth_method: String, in CONNECT | CONNACK,
    0x16 auth_data: Bytes, in CONNECT | CONNACK,
    0x17 request_problem_info: bool, in CONNECT,
    0x18 will_delay: u32, in WILL,
    0x19 request_response_info: bool, in CONNECT,
    0x1A response_info: String, in CONNACK,
    0x1C server_reference: String, in CONNACK | DISCONNECT,
    0x1F reason_string: String, in CONNACK | PUBACK | PUBREC | PUBREL | PUBCOMP | SUBACK | UNSUBACK | DISCONNECT,
    0x21 receive_maximum: u16, in CONNECT | CONNACK,
    0x22 topic_alias_maximum: u16, in CONNECT | CONNACK,
    0x23 topic_alias: u16, in PUBLISH,
    0x24 maximum_qos: u8, in CONNACK,
    0x25 retain_available: bool, in CONNACK,
    0x27 maximum_packet_size: u32, in CONNECT | CONNACK,
    0x28 wildcards_available: bool, in CONNACK,
    0x29 subscription_ids_available: bool, in CONNACK,
    0x2A shared_available: bool, in CONNACK,
}

impl Properties {
    /// Reads those of a packet of the kind `place`, from their length on.
    pub(super) fn read(packet: &mut Reader<'_>, place: u8) -> Result<Self> {
        let length = packet.variable()?;
        let mut reader = Reader(packet.take(length as usize)?);
        let mut all = Self::default();
        while !reader.is_empty() {
            match (reader.u8()?, place) {
                (USER, _) => push(&mut all.user, (reader.string()?, reader.string()?), "user properties")?,
                (SUBSCRIPTION_ID, PUBLISH | SUBSCRIBE) => {
                    push(&mut all.subscription_ids, reader.variable()?, "subscription identifiers")?;
                }
                (id, _) => all.read_single(id, place, &mut reader)?,
            }
        }
        all.check(place)?;
        Ok(all)
    }

    fn check(&self, place: u8) -> Result<()> {
        let problem = if self.topic_alias == Some(0) {
            return Err(Violation::new(Reason::BAD_TOPIC_ALIAS, "a topic alias is 0"));
        } else if self.receive_maximum == Some(0) {
            "the receive maximum is 0"
        } else if self.maximum_packet_size == Some(0) {
            "the maximum packet size is 0"
        } else if self.subscription_ids.contains(&0) {
            "a subscription identifier is 0"
        } else if place == SUBSCRIBE && self.subscription_ids.len() > 1 {
            "a SUBSCRIBE has two subscription identifiers"
        } else if self.auth_data.is_some() && self.auth_method.is_none() {
            "there is authentication data, but no method"
        } else {
            return Ok(());
        };
        Err(Violation::protocol(problem))
    }

    /// Writes those that a packet of the kind `place` may have, behind their length.
    pub(super) fn write(&self, place: u8, output: &mut Output) -> std::result::Result<(), TooLarge> {
        let start = output.mark();
        self.write_singles(place, output)?;
        for &id in self.subscription_ids.iter().filter(|_| matches!(place, PUBLISH | SUBSCRIBE)) {
            output.put(&[SUBSCRIPTION_ID]);
            output.put(put_variable(id as usize, &mut [0; 4])?);
        }
        for (name, value) in &self.user {
            output.put(&[USER]);
            name.write(output)?;
            value.write(output)?;
        }
        output.insert(start, put_variable(output.bytes_since(start), &mut [0; 4])?);
        Ok(())
    }
}
