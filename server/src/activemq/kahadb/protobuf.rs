//! As much of Protocol Buffers as KahaDB uses. One of its messages has two fields with the same number, which
//! generated parsers refuse.

use std::borrow::Cow;

/// The highest field number that KahaDB uses.
const FIELD_MAX: usize = 9;

#[derive(Clone, Copy)]
enum Value<'a> {
    Absent,
    Number(u64),
    Bytes(&'a [u8]),
}

/// The fields of one message. Of two with the same number, the last counts.
pub(super) struct Fields<'a>([Value<'a>; FIELD_MAX + 1]);

impl<'a> Fields<'a> {
    pub(super) fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let mut fields = [Value::Absent; FIELD_MAX + 1];
        while !bytes.is_empty() {
            let tag = varint(&mut bytes)?;
            let value = match tag & 7 {
                0 => Value::Number(varint(&mut bytes)?),
                2 => Value::Bytes(delimited(&mut bytes)?),
                _ => return None,
            };
            if let Some(field) = fields.get_mut(usize::try_from(tag >> 3).ok()?) {
                *field = value;
            }
        }
        Some(Self(fields))
    }

    pub(super) fn number(&self, field: usize) -> Option<u64> {
        if let Value::Number(number) = self.0[field] { Some(number) } else { None }
    }

    pub(super) fn bytes(&self, field: usize) -> Option<&'a [u8]> {
        if let Value::Bytes(bytes) = self.0[field] { Some(bytes) } else { None }
    }

    pub(super) fn text(&self, field: usize) -> Option<Cow<'a, str>> {
        self.bytes(field).map(String::from_utf8_lossy)
    }

    pub(super) fn nested(&self, field: usize) -> Option<Self> {
        Self::parse(self.bytes(field)?)
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Takes a length and as many bytes.
pub(super) fn delimited<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

/// A journal record as its command's number and its fields.
pub(super) fn record(mut bytes: &[u8]) -> Option<(u8, Fields<'_>)> {
    match bytes.split_off_first() {
        // A trace may be empty, and says nothing in any case.
        None | Some(0) => Some((0, Fields::parse(&[])?)),
        Some(&command) => Some((command, Fields::parse(delimited(&mut bytes)?)?)),
    }
}
