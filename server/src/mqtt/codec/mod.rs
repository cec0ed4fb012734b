//! MQTT packets to and from bytes, in both directions and every version. It does no I/O.
//!
//! Invariant: decoding never panics, and allocates only for a packet that has arrived whole and is within
//! its limit.

mod decode;
mod encode;
mod packet;
mod properties;
mod reader;
mod reason;
#[cfg(test)]
mod tests;

pub(crate) use decode::{claimed_version, decode};
pub(crate) use encode::{TooLarge, encode};
pub(crate) use packet::{Connect, Packet, Publish, Qos, RetainHandling, SubscribeOptions, Version};
pub(crate) use properties::Properties;
pub(crate) use reason::{Reason, Violation};

/// The largest packet that the protocol can frame.
pub(crate) const MAX_PACKET_BYTES: usize = 5 + 268_435_455;
/// The longest string or binary value that the protocol can frame.
pub(crate) const MAX_STRING_BYTES: usize = u16::MAX as usize;
/// How many filters, user properties or subscription identifiers a packet may have. Each takes many times
/// its encoded size in memory.
pub(crate) const MAX_LIST_ITEMS: usize = 10_000;

/// The high four bits of a packet's first byte.
mod kind {
    pub(super) const CONNECT: u8 = 1;
    pub(super) const CONNACK: u8 = 2;
    pub(super) const PUBLISH: u8 = 3;
    pub(super) const PUBACK: u8 = 4;
    pub(super) const PUBREC: u8 = 5;
    pub(super) const PUBREL: u8 = 6;
    pub(super) const PUBCOMP: u8 = 7;
    pub(super) const SUBSCRIBE: u8 = 8;
    pub(super) const SUBACK: u8 = 9;
    pub(super) const UNSUBSCRIBE: u8 = 10;
    pub(super) const UNSUBACK: u8 = 11;
    pub(super) const PINGREQ: u8 = 12;
    pub(super) const PINGRESP: u8 = 13;
    pub(super) const DISCONNECT: u8 = 14;
    pub(super) const AUTH: u8 = 15;

    /// The low four bits, for every kind but PUBLISH.
    pub(super) fn flags(kind: u8) -> u8 {
        if matches!(kind, PUBREL | SUBSCRIBE | UNSUBSCRIBE) { 0b0010 } else { 0 }
    }
}

/// The flags of a CONNECT.
mod flag {
    pub(super) const RESERVED: u8 = 0x01;
    pub(super) const CLEAN_START: u8 = 0x02;
    pub(super) const WILL: u8 = 0x04;
    pub(super) const WILL_QOS: u8 = 0x18;
    pub(super) const WILL_RETAIN: u8 = 0x20;
    pub(super) const PASSWORD: u8 = 0x40;
    pub(super) const USER_NAME: u8 = 0x80;
}
