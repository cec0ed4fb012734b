//! The packets of all versions, in the terms of version 5.

use bytes::Bytes;

use super::{Properties, Reason, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    V3_1 = 3,
    V3_1_1 = 4,
    V5 = 5,
}

impl Version {
    pub(crate) const ALL: [Self; 3] = [Self::V3_1, Self::V3_1_1, Self::V5];

    pub(super) fn protocol_name(self) -> &'static [u8] {
        if self == Self::V3_1 { b"MQIsdp" } else { b"MQTT" }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(clippy::enum_variant_names, reason = "the specification names them")]
pub(crate) enum Qos {
    #[default]
    AtMostOnce = 0,
    AtLeastOnce = 1,
    ExactlyOnce = 2,
}

impl Qos {
    pub(crate) const ALL: [Self; 3] = [Self::AtMostOnce, Self::AtLeastOnce, Self::ExactlyOnce];

    pub(crate) fn from_number(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number)).copied()
    }
}

/// Acknowledgements begin with the packet identifier that they answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each message an allocation")]
pub(crate) enum Packet {
    Connect(Box<Connect>),
    ConnAck { session_present: bool, reason: Reason, properties: Box<Properties> },
    Publish(Publish),
    PubAck(u16, Reason),
    PubRec(u16, Reason),
    PubRel(u16, Reason),
    PubComp(u16, Reason),
    Subscribe { id: u16, subscription_id: Option<u32>, filters: Vec<(String, SubscribeOptions)> },
    SubAck(u16, Vec<Reason>),
    Unsubscribe(u16, Vec<String>),
    UnsubAck(u16, Vec<Reason>),
    PingReq,
    PingResp,
    Disconnect(Reason, Box<Properties>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Connect {
    pub(crate) version: Version,
    pub(crate) client_id: String,
    pub(crate) clean_start: bool,
    /// In seconds, or 0 for none.
    pub(crate) keep_alive: u16,
    pub(crate) will: Option<Publish>,
    pub(crate) user_name: Option<String>,
    pub(crate) password: Option<Bytes>,
    pub(crate) properties: Properties,
}

/// A PUBLISH, a will or a retained message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Publish {
    /// Empty if an alias stands for it.
    pub(crate) topic: String,
    pub(crate) payload: Bytes,
    pub(crate) qos: Qos,
    pub(crate) retain: bool,
    pub(crate) dup: bool,
    /// 0 at QoS 0.
    pub(crate) id: u16,
    pub(crate) properties: Properties,
}

/// When a subscription gets the retained messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RetainHandling {
    #[default]
    Always = 0,
    IfNew = 1,
    Never = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SubscribeOptions {
    pub(crate) qos: Qos,
    pub(crate) no_local: bool,
    pub(crate) retain_as_published: bool,
    pub(crate) retain_handling: RetainHandling,
}

impl SubscribeOptions {
    pub(crate) fn from_byte(byte: u8) -> Result<Self, Violation> {
        let retain_handling = match byte >> 4 {
            0 => RetainHandling::Always,
            1 => RetainHandling::IfNew,
            2 => RetainHandling::Never,
            3 => return Err(Violation::protocol("a subscription has the retain handling 3")),
            _ => return Err(Violation::malformed("a subscription sets reserved bits")),
        };
        let qos = Qos::from_number(byte & 3).ok_or(Violation::protocol("a subscription asks for QoS 3"))?;
        Ok(Self { qos, no_local: byte & 4 != 0, retain_as_published: byte & 8 != 0, retain_handling })
    }

    pub(crate) fn to_byte(self) -> u8 {
        self.qos as u8
            | u8::from(self.no_local) << 2
            | u8::from(self.retain_as_published) << 3
            | (self.retain_handling as u8) << 4
    }
}
