//! Turns a file's bytes into text, however it was saved, and offsets in that text into lines and columns.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// What is wrong with a file's text, and at which line and column.
pub(super) type Fault = (Option<(usize, usize)>, String);

pub(super) fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 4 MiB, the limit for a configuration"));
    }
    Ok(bytes)
}

/// The text of an XML file, with every line ending as `\n`.
pub(in crate::config) fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let (encoding, bytes) = detect(bytes).map_err(|text| (Some((1, 1)), text))?;
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0);
    let mut text = String::with_capacity(room);
    let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if outcome == DecoderResult::InputEmpty {
        return Ok(text);
    }
    let cause = format!(
        "the bytes here are not {}. Save the file as UTF-8, or name its real encoding in the first line, as in \
         <?xml version=\"1.0\" encoding=\"GBK\"?>",
        encoding.name()
    );
    Err((Some(Positions::new(&text).at(text.len())), cause))
}

/// Editors change a file's encoding and leave its declaration, so what the bytes show comes first.
fn detect(bytes: &[u8]) -> Result<(&'static Encoding, &[u8]), String> {
    if let [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] = bytes {
        return Err("the file is UTF-32 or no text at all; save it as UTF-8".to_owned());
    }
    if let Some((encoding, mark)) = Encoding::for_bom(bytes) {
        return Ok((encoding, &bytes[mark..]));
    }
    let encoding = match (bytes, declared_label(bytes)) {
        ([_, 0, ..], _) => UTF_16LE,
        ([0, _, ..], _) => UTF_16BE,
        (_, None) => UTF_8,
        // A declaration that could be read bytewise is not in UTF-16, whatever it says.
        (_, Some(label)) => {
            Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding).ok_or_else(
                || format!("the encoding {label:?} is unknown; save the file as UTF-8 and declare that"),
            )?
        }
    };
    Ok((encoding, bytes))
}

fn declared_label(bytes: &[u8]) -> Option<&str> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let (_, rest) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    rest.split(['"', '\'']).nth(1)
}

/// Finds the lines and columns of rising offsets in one pass.
pub(in crate::config) struct Positions<'a> {
    chars: std::iter::Peekable<std::str::CharIndices<'a>>,
    position: (usize, usize),
}

impl<'a> Positions<'a> {
    pub(in crate::config) fn new(text: &'a str) -> Self {
        Self { chars: text.char_indices().peekable(), position: (1, 1) }
    }

    pub(in crate::config) fn at(&mut self, offset: usize) -> (usize, usize) {
        while let Some((_, passed)) = self.chars.next_if(|(at, _)| *at < offset) {
            let (line, column) = self.position;
            self.position = if passed == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        self.position
    }
}
