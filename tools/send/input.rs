//! Cuts standard input into the bodies of messages.

use std::io::{BufRead, Read};

use anyhow::{Context, bail};
use bytes::Bytes;

/// No broker takes more unless it is set up to.
const MAX_BODY_BYTES: u64 = 100 << 20;

#[derive(Debug, PartialEq)]
pub(super) enum Body {
    Text(String),
    Bytes(Bytes),
}

pub(super) struct Input<R> {
    reader: R,
    whole: bool,
    as_bytes: bool,
    bodies_read: u64,
}

impl<R: BufRead> Input<R> {
    pub(super) fn new(reader: R, whole: bool, as_bytes: bool) -> Self {
        Self { reader, whole, as_bytes, bodies_read: 0 }
    }

    /// Text loses a leading byte order mark, and a line of text its CR too. Bytes lose only the LF that ends them.
    pub(super) fn next_body(&mut self) -> anyhow::Result<Option<Body>> {
        if self.whole && self.bodies_read > 0 {
            return Ok(None);
        }
        self.bodies_read += 1;
        let mut body = Vec::new();
        let mut reader = (&mut self.reader).take(MAX_BODY_BYTES + 1);
        let read =
            if self.whole { reader.read_to_end(&mut body) } else { reader.read_until(b'\n', &mut body) };
        if read.context("cannot read standard input")? == 0 && !self.whole {
            return Ok(None);
        }
        if body.len() as u64 > MAX_BODY_BYTES {
            bail!("{} is longer than 100 MiB, the limit for one message", self.place());
        }
        if !self.whole && body.pop_if(|last| *last == b'\n').is_some() && !self.as_bytes {
            body.pop_if(|last| *last == b'\r');
        }
        if self.as_bytes {
            return Ok(Some(Body::Bytes(body.into())));
        }
        let Ok(mut text) = String::from_utf8(body) else {
            bail!("{} is not UTF-8. Convert it, or send it as it is with --bytes", self.place());
        };
        if self.bodies_read == 1 && text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Some(Body::Text(text)))
    }

    fn place(&self) -> String {
        if self.whole {
            "standard input".to_owned()
        } else {
            format!("line {} of standard input", self.bodies_read)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bodies(input: &[u8], whole: bool, as_bytes: bool) -> anyhow::Result<Vec<Body>> {
        let mut input = Input::new(input, whole, as_bytes);
        std::iter::from_fn(|| input.next_body().transpose()).collect()
    }

    #[test]
    fn lines_are_the_same_however_the_file_was_saved() {
        for input in ["a\n\nb\n", "a\n\nb", "\u{feff}a\r\n\r\nb\r\n"] {
            assert_eq!(
                bodies(input.as_bytes(), false, false).unwrap(),
                ["a", "", "b"].map(|it| Body::Text(it.into()))
            );
        }
    }

    #[test]
    fn whole_bytes_are_left_as_they_are() {
        let input = b"\xef\xbb\xbf\xff\r\n\0\n";
        assert_eq!(bodies(input, true, true).unwrap(), [Body::Bytes(Bytes::from_static(input))]);
    }

    #[test]
    fn text_in_another_encoding_is_refused_with_its_line() {
        let error = bodies(b"fine\ncaf\xe9\n", false, false).unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains("--bytes"), "{error}");
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error =
            Input::new(std::io::BufReader::new(std::io::repeat(b'x')), false, false).next_body().unwrap_err();
        assert!(error.to_string().contains("100 MiB"), "{error}");
    }
}
