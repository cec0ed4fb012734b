//! Writes the server's frames.
//!
//! Invariant: no name or value, whatever it holds, can end its header or its frame.

use bytes::Bytes;

use super::Version;
use crate::net::Output;

/// A frame that is being written: headers, and then [`FrameWriter::finish`].
#[must_use]
pub(crate) struct FrameWriter<'a> {
    output: &'a mut Output,
    version: Version,
}

impl<'a> FrameWriter<'a> {
    pub(crate) fn new(output: &'a mut Output, version: Version, command: &str) -> Self {
        output.put(command.as_bytes());
        output.put(b"\n");
        Self { output, version }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.escaped(name, true);
        self.output.put(b":");
        self.escaped(value, false);
        self.output.put(b"\n");
        self
    }

    pub(crate) fn optional(self, name: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.header(name, value),
            None => self,
        }
    }

    /// Ends a frame that has no body.
    pub(crate) fn finish(self) {
        self.finish_with(&Bytes::new(), false);
    }

    /// Scripts take a `content-length` to mean bytes, so text has one only if a NUL in it would end the frame.
    pub(crate) fn finish_with(self, body: &Bytes, is_binary: bool) {
        let length = (is_binary || memchr::memchr(0, body).is_some()).then(|| body.len().to_string());
        let output = self.optional("content-length", length.as_deref()).output;
        output.put(b"\n");
        output.put_shared(body);
        // Clients that read by the line wait for the line feed.
        output.put(b"\0\n");
    }

    /// Version 1.0 has no escapes, and gets those of the later ones where the frame would break otherwise.
    fn escaped(&mut self, text: &str, is_name: bool) {
        let (bytes, mut start) = (text.as_bytes(), 0);
        for (index, byte) in bytes.iter().enumerate() {
            let escape = match byte {
                b'\n' => r"\n",
                b'\r' if self.version != Version::V1_1 => r"\r",
                b':' if is_name || self.version != Version::V1_0 => r"\c",
                b'\\' if self.version != Version::V1_0 => r"\\",
                0 => "\u{FFFD}",
                _ => continue,
            };
            self.output.put(&bytes[start..index]);
            self.output.put(escape.as_bytes());
            start = index + 1;
        }
        self.output.put(&bytes[start..]);
    }
}
