//! Reads the protocol's basic values from one packet.

use bytes::Bytes;

use super::{MAX_LIST_ITEMS, Reason, Violation};

pub(super) type Result<T> = std::result::Result<T, Violation>;

/// The variable-length integer at the start of `input` and its length, or `None` until all of it is there.
pub(super) fn variable_integer(input: &[u8]) -> Result<Option<(u32, usize)>> {
    let mut value = 0;
    for (index, byte) in input.iter().take(4).enumerate() {
        value |= u32::from(byte & 0x7F) << (7 * index);
        if byte & 0x80 == 0 {
            return Ok(Some((value, index + 1)));
        }
    }
    if input.len() < 4 { Ok(None) } else { Err(Violation::malformed("a length has more than four bytes")) }
}

/// Adds to a list, unless it is full.
pub(super) fn push<T>(list: &mut Vec<T>, item: T, things: &str) -> Result<()> {
    if list.len() == MAX_LIST_ITEMS {
        let detail = format!("a packet has more than {MAX_LIST_ITEMS} {things}");
        return Err(Violation::new(Reason::QUOTA_EXCEEDED, detail));
    }
    list.push(item);
    Ok(())
}

fn cut_off() -> Violation {
    Violation::malformed("a packet ends in the middle of a value")
}

/// What is left of a packet.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(cut_off)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| cut_off())
    }

    pub(super) fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(super) fn variable(&mut self) -> Result<u32> {
        let (value, length) = variable_integer(self.0)?.ok_or_else(cut_off)?;
        self.take(length)?;
        Ok(value)
    }

    /// Bytes behind their length.
    pub(super) fn slice(&mut self) -> Result<&'a [u8]> {
        let length = self.u16()?;
        self.take(length.into())
    }

    pub(super) fn binary(&mut self) -> Result<Bytes> {
        self.slice().map(Bytes::copy_from_slice)
    }

    pub(super) fn string(&mut self) -> Result<String> {
        match str::from_utf8(self.slice()?) {
            Ok(text) if text.contains('\0') => Err(Violation::malformed("a string holds the character 0")),
            Ok(text) => Ok(text.to_owned()),
            Err(_) => Err(Violation::malformed("a string is not UTF-8")),
        }
    }

    pub(super) fn packet_id(&mut self) -> Result<u16> {
        match self.u16()? {
            0 => Err(Violation::protocol("a packet has the identifier 0")),
            id => Ok(id),
        }
    }

    /// Reads items up to the packet's end. There must be one at least.
    pub(super) fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is_empty() {
            return Err(Violation::protocol("a packet names no topic filter"));
        }
        let mut items = Vec::new();
        while !self.is_empty() {
            push(&mut items, item(self)?, "topic filters")?;
        }
        Ok(items)
    }
}
