//! Reason codes, and the violations that they answer.

use std::borrow::Cow;

use super::Qos;

/// A reason code of version 5. The codec translates it for older clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reason(pub(crate) u8);

impl Reason {
    pub(crate) const SUCCESS: Self = Self(0x00);
    pub(crate) const NO_SUBSCRIPTION_EXISTED: Self = Self(0x11);
    pub(crate) const UNSPECIFIED: Self = Self(0x80);
    pub(crate) const MALFORMED: Self = Self(0x81);
    pub(crate) const PROTOCOL_ERROR: Self = Self(0x82);
    pub(crate) const IMPLEMENTATION_SPECIFIC: Self = Self(0x83);
    pub(crate) const UNSUPPORTED_VERSION: Self = Self(0x84);
    pub(crate) const BAD_CLIENT_ID: Self = Self(0x85);
    pub(crate) const BAD_CREDENTIALS: Self = Self(0x86);
    pub(crate) const NOT_AUTHORIZED: Self = Self(0x87);
    pub(crate) const SERVER_UNAVAILABLE: Self = Self(0x88);
    pub(crate) const SHUTTING_DOWN: Self = Self(0x8B);
    pub(crate) const BAD_AUTH_METHOD: Self = Self(0x8C);
    pub(crate) const KEEP_ALIVE_TIMEOUT: Self = Self(0x8D);
    pub(crate) const TAKEN_OVER: Self = Self(0x8E);
    pub(crate) const BAD_FILTER: Self = Self(0x8F);
    pub(crate) const BAD_TOPIC: Self = Self(0x90);
    pub(crate) const PACKET_ID_NOT_FOUND: Self = Self(0x92);
    pub(crate) const RECEIVE_MAXIMUM_EXCEEDED: Self = Self(0x93);
    pub(crate) const BAD_TOPIC_ALIAS: Self = Self(0x94);
    pub(crate) const PACKET_TOO_LARGE: Self = Self(0x95);
    pub(crate) const QUOTA_EXCEEDED: Self = Self(0x97);

    /// What the return codes of a CONNACK mean before version 5, in their order.
    pub(super) const RETURN_CODES: [Self; 6] = [
        Self::SUCCESS,
        Self::UNSUPPORTED_VERSION,
        Self::BAD_CLIENT_ID,
        Self::SERVER_UNAVAILABLE,
        Self::BAD_CREDENTIALS,
        Self::NOT_AUTHORIZED,
    ];

    /// Answers a subscription.
    pub(crate) fn granted(qos: Qos) -> Self {
        Self(qos as u8)
    }

    pub(crate) fn is_failure(self) -> bool {
        self.0 >= 0x80
    }

    /// What a CONNACK says for it before version 5, if it can say anything.
    pub(super) fn return_code(self) -> Option<u8> {
        let is_busy = matches!(self, Self::QUOTA_EXCEEDED | Self::SHUTTING_DOWN);
        let reason = if is_busy { Self::SERVER_UNAVAILABLE } else { self };
        (0..).zip(Self::RETURN_CODES).find_map(|(code, known)| (known == reason).then_some(code))
    }
}

/// What a peer did wrong. The detail holds none of the peer's own text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Violation {
    pub(crate) reason: Reason,
    pub(crate) detail: Cow<'static, str>,
}

impl Violation {
    pub(crate) fn new(reason: Reason, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { reason, detail: detail.into() }
    }

    /// Bytes that cannot be read as a packet.
    pub(crate) fn malformed(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Reason::MALFORMED, detail)
    }

    /// A packet that can be read, and says what is not allowed.
    pub(crate) fn protocol(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Reason::PROTOCOL_ERROR, detail)
    }
}
