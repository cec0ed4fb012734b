//! Bytes to frames and back, with no I/O.

mod decode;
mod encode;

use std::borrow::Cow;

use super::Violation;
pub(crate) use decode::{Decoder, Step};
pub(crate) use encode::FrameWriter;

/// What a connection speaks. It decides how headers are escaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    /// The newest first.
    pub(crate) const ALL: [Self; 3] = [Self::V1_2, Self::V1_1, Self::V1_0];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }
}

/// What a client's frame asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Connect,
    /// The same as `Connect`, but its headers are escaped.
    Stomp,
    Send,
    Subscribe,
    Unsubscribe,
    Ack,
    Nack,
    Begin,
    Commit,
    Abort,
    Disconnect,
}

impl Verb {
    fn parse(line: &[u8]) -> Option<Self> {
        Some(match line.trim_ascii() {
            b"SEND" => Self::Send,
            b"ACK" => Self::Ack,
            b"NACK" => Self::Nack,
            b"BEGIN" => Self::Begin,
            b"COMMIT" => Self::Commit,
            b"ABORT" => Self::Abort,
            // ActiveMQ takes the short forms too.
            b"SUBSCRIBE" | b"SUB" => Self::Subscribe,
            b"UNSUBSCRIBE" | b"UNSUB" => Self::Unsubscribe,
            b"CONNECT" => Self::Connect,
            b"STOMP" => Self::Stomp,
            b"DISCONNECT" => Self::Disconnect,
            _ => return None,
        })
    }
}

/// A client's frame, which borrows from the bytes that were read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) verb: Verb,
    /// Unescaped and in order. Of several with one name the first counts.
    pub(crate) headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub(crate) body: &'a [u8],
}

impl Frame<'_> {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| &**value)
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, Violation> {
        self.header(name).ok_or_else(|| {
            let command = format!("{:?}", self.verb).to_uppercase();
            Violation(format!("{command} needs the header {name:?}"))
        })
    }
}
