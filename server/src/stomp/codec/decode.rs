//! Finds and parses a client's frames.
//!
//! Invariant: however a frame is cut into pieces, each byte is looked at a fixed number of times, and a limit
//! is enforced as soon as the bytes so far show that it is passed.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

use super::{Frame, Verb, Version};
use crate::stomp::{Violation, quoted};

const MAX_COMMAND_BYTES: usize = 1 << 10;
const MAX_HEADER_BYTES: usize = 10 << 10;
const MAX_HEADERS: usize = 1_000;
/// The command and all headers together.
const MAX_HEAD_BYTES: usize = 1 << 20;

/// What the input starts with.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    /// Part of a frame. Pass it again, with more behind it.
    Incomplete,
    /// This many bytes between frames, such as heart-beats.
    Padding(usize),
    /// A frame of this length.
    Frame(Frame<'a>, usize),
}

/// How far the frame at the start of the input has been looked at.
#[derive(Debug, Default)]
pub(crate) struct Decoder {
    max_body_bytes: usize,
    scanned: usize,
    /// Where the unfinished line starts, or the body once that is reached.
    start: usize,
    verb: Option<Verb>,
    header_count: usize,
    content_length: Option<usize>,
    in_body: bool,
}

impl Decoder {
    pub(crate) fn new(max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..Self::default() }
    }

    pub(crate) fn decode<'a>(
        &mut self,
        input: &'a [u8],
        version: Version,
        max_bytes: usize,
    ) -> Result<Step<'a>, Violation> {
        let padding = input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r' | b' ' | 0)).count();
        if padding > 0 {
            return Ok(Step::Padding(padding));
        }
        let end = if self.scan_head(input)? { self.scan_body(input, max_bytes)? } else { None };
        if end.map_or(input.len(), |end| end + 1) > max_bytes {
            return Err(too_large(max_bytes));
        }
        let (Some(end), Some(verb)) = (end, self.verb) else { return Ok(Step::Incomplete) };
        let mut headers = Vec::with_capacity(self.header_count);
        for line in lines(&input[..self.start]).skip(1).take(self.header_count) {
            headers.push(parse_header(line, verb, version)?);
        }
        let frame = Frame { verb, headers, body: &input[self.start..end] };
        *self = Self::new(self.max_body_bytes);
        Ok(Step::Frame(frame, end + 1))
    }

    /// The `receipt` of a frame that could not be decoded, if that much of it can be read.
    pub(crate) fn receipt<'a>(&self, input: &'a [u8], version: Version) -> Option<Cow<'a, str>> {
        let mut head = lines(input).skip(1).take(MAX_HEADERS).take_while(|line| !is_blank(line));
        let line = head.find(|line| line.starts_with(b"receipt:") && line.len() <= MAX_HEADER_BYTES)?;
        parse_header(line, self.verb.unwrap_or(Verb::Send), version).ok().map(|(_, value)| value)
    }

    /// Returns whether the blank line after the headers has been reached.
    fn scan_head(&mut self, input: &[u8]) -> Result<bool, Violation> {
        while !self.in_body {
            let found = memchr2(b'\n', 0, &input[self.scanned..]).map(|offset| self.scanned + offset);
            let end = found.unwrap_or(input.len());
            let line = &input[self.start..end];
            match self.verb {
                None if line.len() > MAX_COMMAND_BYTES => return Err(unknown_command(line)),
                _ if line.len() > MAX_HEADER_BYTES => {
                    return Err(Violation(format!("a header may have at most {MAX_HEADER_BYTES} bytes")));
                }
                _ if end > MAX_HEAD_BYTES => {
                    return Err(Violation(format!(
                        "a frame's headers may have {MAX_HEAD_BYTES} bytes in all"
                    )));
                }
                _ if found.is_none() => {
                    self.scanned = end;
                    return Ok(false);
                }
                None => self.verb = Some(Verb::parse(line).ok_or_else(|| unknown_command(line))?),
                Some(_) if is_blank(line) => self.in_body = true,
                Some(verb) => self.note_header(verb, line)?,
            }
            if input[end] == 0 {
                return Err(Violation::new("the frame ends before the blank line that follows its headers"));
            }
            (self.start, self.scanned) = (end + 1, end + 1);
        }
        Ok(true)
    }

    fn note_header(&mut self, verb: Verb, line: &[u8]) -> Result<(), Violation> {
        self.header_count += 1;
        if self.header_count > MAX_HEADERS {
            return Err(Violation(format!("a frame may have at most {MAX_HEADERS} headers")));
        }
        if let Some(value) = line.strip_prefix(b"content-length:")
            && verb == Verb::Send
            && self.content_length.is_none()
        {
            let digits = value.trim_ascii();
            if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
                return Err(Violation::new("the content-length header must be a number of bytes"));
            }
            let append =
                |sum: usize, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
            self.content_length = Some(digits.iter().fold(0, append));
        }
        Ok(())
    }

    /// Returns where the NUL that ends the frame is.
    fn scan_body(&mut self, input: &[u8], max_bytes: usize) -> Result<Option<usize>, Violation> {
        let Some(length) = self.content_length else {
            let end = memchr(0, &input[self.scanned..]).map(|offset| self.scanned + offset);
            self.scanned = end.unwrap_or(input.len());
            return self.check_body(self.scanned - self.start).map(|()| end);
        };
        self.check_body(length)?;
        let end = self.start.saturating_add(length);
        match input.get(end) {
            _ if end >= max_bytes => Err(too_large(max_bytes)),
            None => Ok(None),
            Some(0) => Ok(Some(end)),
            Some(_) => Err(Violation(format!(
                "no NUL follows the {length} bytes that content-length announces; it counts bytes, not characters"
            ))),
        }
    }

    fn check_body(&self, length: usize) -> Result<(), Violation> {
        match self.max_body_bytes {
            limit if length > limit => {
                Err(Violation(format!("the body is larger than the limit of {limit} bytes")))
            }
            _ => Ok(()),
        }
    }
}

/// The finished lines, without their line feeds.
fn lines(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', input).map(move |end| &input[std::mem::replace(&mut start, end + 1)..end])
}

fn is_blank(line: &[u8]) -> bool {
    matches!(line, b"" | b"\r")
}

fn parse_header(
    line: &[u8],
    verb: Verb,
    version: Version,
) -> Result<(Cow<'_, str>, Cow<'_, str>), Violation> {
    let line = if version == Version::V1_1 { line } else { line.strip_suffix(b"\r").unwrap_or(line) };
    let line = str::from_utf8(line).map_err(|_| Violation::new("a header is not UTF-8"))?;
    let (name, value) = line
        .split_once(':')
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| Violation::new("a header must be a name, a colon and a value"))?;
    Ok(match (verb, version) {
        // Clients disagree on whether this frame is escaped, and a password may hold a backslash.
        (Verb::Stomp, _) => {
            let value = value.trim_ascii();
            (name.into(), unescape(value).unwrap_or(value.into()))
        }
        (Verb::Connect, _) | (_, Version::V1_0) => (name.into(), value.trim_ascii().into()),
        _ => (unescape(name)?, unescape(value)?),
    })
}

fn unescape(text: &str) -> Result<Cow<'_, str>, Violation> {
    if !text.contains('\\') {
        return Ok(text.into());
    }
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        plain.push(match character {
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('c') => ':',
                Some('\\') => '\\',
                _ => {
                    return Err(Violation::new(r"a header has an undefined escape; write a backslash as \\"));
                }
            },
            other => other,
        });
    }
    Ok(plain.into())
}

fn unknown_command(line: &[u8]) -> Violation {
    let start = String::from_utf8_lossy(&line[..line.len().min(32)]);
    Violation(format!("{} is not a command of a STOMP client", quoted(&start)))
}

fn too_large(max_bytes: usize) -> Violation {
    Violation(format!("the frame is larger than the limit of {max_bytes} bytes"))
}
