//! Cuts what a session writes into WebSocket messages.
//!
//! MQTT clients read the messages as one stream. Many STOMP clients take each for exactly one frame.

use bytes::{Buf, Bytes, BytesMut};
use memchr::{memchr, memmem};
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::Subprotocol;

/// A longer message leaves in fragments, since the library's buffer never shrinks.
pub(super) const FRAGMENT_BYTES: usize = 64 << 10;

pub(super) struct Outgoing {
    subprotocol: Subprotocol,
    /// What has been written and is in no message yet.
    waiting: BytesMut,
    /// How much of the STOMP body in `waiting` is known not to end it.
    searched: usize,
    /// The rest of a message whose first fragment has gone.
    rest: Bytes,
}

impl Outgoing {
    pub(super) fn new(subprotocol: Subprotocol) -> Self {
        Self { subprotocol, waiting: BytesMut::new(), searched: 0, rest: Bytes::new() }
    }

    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.waiting.extend_from_slice(bytes);
    }

    pub(super) fn next_fragment(&mut self) -> Option<Frame> {
        let mut kind = Data::Continue;
        if self.rest.is_empty() {
            (kind, self.rest) = self.next_message()?;
        }
        let fragment = if self.rest.len() > FRAGMENT_BYTES {
            self.rest.split_to(FRAGMENT_BYTES)
        } else {
            std::mem::take(&mut self.rest)
        };
        Some(Frame::message(fragment, OpCode::Data(kind), self.rest.is_empty()))
    }

    fn next_message(&mut self) -> Option<(Data, Bytes)> {
        if self.waiting.is_empty() {
            self.waiting = BytesMut::new();
            return None;
        }
        if self.subprotocol == Subprotocol::Mqtt {
            return Some((Data::Binary, self.waiting.split().freeze()));
        }
        let length = self.stomp_frame_length()?;
        let frame = self.waiting.split_to(length).freeze();
        self.searched = 0;
        // The frame is sign of life enough, and a line end after it would be a message of its own.
        self.waiting.advance(self.waiting.iter().take_while(|byte| **byte == b'\n').count());
        Some((if str::from_utf8(&frame).is_ok() { Data::Text } else { Data::Binary }, frame))
    }

    /// The length of the first frame or heart-beat, once all of it is there. These are the server's own frames,
    /// so they are well formed and their lines end in LF alone.
    fn stomp_frame_length(&mut self) -> Option<usize> {
        let bytes = &self.waiting[..];
        if bytes.starts_with(b"\n") {
            return Some(1);
        }
        let body = memmem::find(bytes, b"\n\n")? + 2;
        let mut lines = bytes[..body].split(|byte| *byte == b'\n');
        let stated = lines.find_map(|line| line.strip_prefix(b"content-length:"));
        let stated = stated.and_then(|digits| str::from_utf8(digits).ok()?.parse::<usize>().ok());
        let from = body.saturating_add(stated.unwrap_or(0)).max(self.searched);
        self.searched = bytes.len();
        Some(from + memchr(0, bytes.get(from..)?)? + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stomp_frame_is_one_message_however_the_writes_are_cut() {
        let long = [b"MESSAGE\n\n", "é".repeat(FRAGMENT_BYTES).as_bytes(), b"\0"].concat();
        let frames: [(Data, &[u8]); 5] = [
            (Data::Text, b"CONNECTED\nversion:1.2\n\n\0"),
            (Data::Binary, b"MESSAGE\ncontent-length:5\ncontent-length:1\n\n\0\n\n\xff\0\0"),
            (Data::Text, &long),
            (Data::Text, b"MESSAGE\nx-content-length:99\n\n\ncontent-length:99\n\n\0"),
            (Data::Text, b"MESSAGE\ncontent-length:0\n\n\0"),
        ];
        let written = frames.map(|(_, frame)| frame).concat();
        for step in [1, 7, 4096, written.len()] {
            let (mut outgoing, mut messages) =
                (Outgoing::new(Subprotocol::Stomp), Vec::<(Data, Vec<u8>)>::new());
            let mut finished = 0;
            for piece in written.chunks(step) {
                outgoing.put(piece);
                while let Some(fragment) = outgoing.next_fragment() {
                    assert!(fragment.payload().len() <= FRAGMENT_BYTES);
                    match fragment.header().opcode {
                        OpCode::Data(Data::Continue) => messages[finished].1.extend(fragment.payload()),
                        OpCode::Data(kind) => messages.push((kind, fragment.payload().to_vec())),
                        OpCode::Control(_) => panic!("a control frame"),
                    }
                    finished += usize::from(fragment.header().is_final);
                }
            }
            assert!(messages == frames.map(|(kind, frame)| (kind, frame.to_vec())), "step {step}");
            assert_eq!(finished, frames.len());
        }
    }

    #[test]
    fn a_line_end_is_a_message_only_as_a_heart_beat() {
        let mut outgoing = Outgoing::new(Subprotocol::Stomp);
        for (written, sent) in [(&b"RECEIPT\n\n\0\n"[..], &b"RECEIPT\n\n\0"[..]), (b"\n", b"\n")] {
            outgoing.put(written);
            assert_eq!(outgoing.next_fragment().unwrap().payload(), sent);
            assert!(outgoing.next_fragment().is_none());
        }
    }
}
