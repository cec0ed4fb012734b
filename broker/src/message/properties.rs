//! A message's properties, kept as they arrived and decoded only when someone asks.
//!
//! Invariant: the bytes are untrusted. Reading them never panics, and allocates in proportion to their length.

use std::borrow::Cow;

use bytes::{BufMut, Bytes};

use super::java_text::{self, InvalidText};

/// How deep maps and lists may nest.
const MAX_DEPTH: usize = 32;
/// How many values one decoding may produce. A null takes one byte encoded, and many more decoded.
const MAX_VALUES: usize = 1 << 20;
/// Java writes a string of this many characters or more with a 32-bit length.
const LONG_STRING_BYTES: usize = 8191;

mod tag {
    pub(super) const NULL: u8 = 0;
    pub(super) const BOOL: u8 = 1;
    pub(super) const BYTE: u8 = 2;
    pub(super) const CHAR: u8 = 3;
    pub(super) const SHORT: u8 = 4;
    pub(super) const INT: u8 = 5;
    pub(super) const LONG: u8 = 6;
    pub(super) const DOUBLE: u8 = 7;
    pub(super) const FLOAT: u8 = 8;
    pub(super) const STRING: u8 = 9;
    pub(super) const BYTES: u8 = 10;
    pub(super) const MAP: u8 = 11;
    pub(super) const LIST: u8 = 12;
    pub(super) const LONG_STRING: u8 = 13;
}

/// Why properties cannot be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PropertiesError {
    /// A length or count goes beyond the bytes that there are.
    #[error("the properties end in the middle of a value")]
    CutOff,
    /// A value has a type that does not exist.
    #[error("a property has the unknown type {0}")]
    UnknownType(u8),
    /// A name or a string is not text.
    #[error("a property's {0}")]
    Text(#[from] InvalidText),
    /// Maps and lists nest too deep.
    #[error("the properties nest more than {MAX_DEPTH} deep")]
    TooDeep,
    /// There are too many values.
    #[error("the properties hold more than {MAX_VALUES} values")]
    TooMany,
    /// A name or a value does not fit its length field.
    #[error("a property's name is longer than 65,535 bytes, or its value longer than 2 GiB")]
    TooLong,
}

type Result<T> = std::result::Result<T, PropertiesError>;

/// Names with typed values, in the encoding of JMS clients (`docs/format.md`, "primitive map").
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(Bytes);

impl Properties {
    /// Wraps encoded properties without checking them. Empty means none.
    pub fn from_encoded(encoded: Bytes) -> Self {
        Self(encoded)
    }

    /// Encodes names and values, in order.
    pub fn from_pairs<N: AsRef<str>>(pairs: &[(N, Value)]) -> Result<Self> {
        let mut encoded = Vec::new();
        if !pairs.is_empty() {
            put_map(&mut encoded, pairs, 0)?;
        }
        Ok(Self(encoded.into()))
    }

    /// The encoded form, which is empty if there are none.
    pub fn encoded(&self) -> &Bytes {
        &self.0
    }

    /// Decodes every name and value, in order.
    pub fn to_pairs(&self) -> Result<Vec<(String, Value)>> {
        if self.0.is_empty() { Ok(Vec::new()) } else { Cursor::new(&self.0).map(0) }
    }

    /// Finds a property without allocating or decoding any value. Of two with one name the last counts, as
    /// it does for a Java client.
    pub fn get(&self, name: &str) -> Result<Option<Property<'_>>> {
        let wanted = java_text::encode(name);
        let mut found = None;
        self.for_each(|name, value, _| {
            if *name == *wanted {
                found = Some(Property(value));
            }
        })?;
        Ok(found)
    }

    /// A copy in which `name` has this value. The other properties keep their bytes.
    pub fn with(&self, name: &str, value: &Value) -> Result<Self> {
        self.replace(name, Some(value))
    }

    /// A copy that lacks `name`. The other properties keep their bytes.
    pub fn without(&self, name: &str) -> Result<Self> {
        self.replace(name, None)
    }

    fn replace(&self, name: &str, value: Option<&Value>) -> Result<Self> {
        let unwanted = java_text::encode(name);
        let mut encoded = Vec::with_capacity(self.0.len());
        encoded.put_i32(0);
        let mut count = 0;
        self.for_each(|name, _, entry| {
            if *name != *unwanted {
                encoded.put_slice(entry);
                count += 1;
            }
        })?;
        if let Some(value) = value {
            put_entry(&mut encoded, name, value, 0)?;
            count += 1;
        }
        if count == 0 {
            return Ok(Self::default());
        }
        encoded[..4].copy_from_slice(&length_field(count)?.to_be_bytes());
        // Spare capacity would not be counted against any memory limit.
        Ok(Self(encoded.into_boxed_slice().into()))
    }

    /// Visits the bytes of each name, of its tagged value, and of the whole entry.
    fn for_each<'a>(&'a self, mut visit: impl FnMut(&'a [u8], &'a [u8], &'a [u8])) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut cursor = Cursor::new(&self.0);
        for _ in 0..cursor.count(0)? {
            let entry = cursor.rest;
            let name = cursor.short_bytes()?;
            let value = cursor.rest;
            cursor.skip(0)?;
            let after = cursor.rest.len();
            visit(name, &value[..value.len() - after], &entry[..entry.len() - after]);
        }
        Ok(())
    }
}

/// A value that [`Properties::get`] found, still encoded.
#[derive(Clone, Copy, Debug)]
pub struct Property<'a>(&'a [u8]);

impl<'a> Property<'a> {
    /// Decodes it. Only strings, bytes, maps and lists allocate.
    pub fn value(self) -> Result<Value> {
        Cursor::new(self.0).value(0)
    }

    /// Its text if it is a string, borrowed wherever the two encodings agree.
    pub fn text(self) -> Result<Option<Cow<'a, str>>> {
        match self.0 {
            [tag::STRING, _, _, text @ ..] | [tag::LONG_STRING, _, _, _, _, text @ ..] => {
                Ok(Some(java_text::decode(text)?))
            }
            _ => Ok(None),
        }
    }
}

/// The value of a property.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// A boolean.
    Bool(bool),
    /// An 8-bit integer.
    Byte(i8),
    /// One UTF-16 code unit.
    Char(u16),
    /// A 16-bit integer.
    Short(i16),
    /// A 32-bit integer.
    Int(i32),
    /// A 64-bit integer.
    Long(i64),
    /// A 32-bit floating-point number.
    Float(f32),
    /// A 64-bit floating-point number.
    Double(f64),
    /// Text.
    String(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Names with values, in order.
    Map(Vec<(String, Value)>),
    /// Values in order.
    List(Vec<Value>),
}

struct Cursor<'a> {
    rest: &'a [u8],
    values_left: usize,
}

impl<'a> Cursor<'a> {
    fn new(rest: &'a [u8]) -> Self {
        Self { rest, values_left: MAX_VALUES }
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or(PropertiesError::CutOff)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| PropertiesError::CutOff)
    }

    fn short_bytes(&mut self) -> Result<&'a [u8]> {
        let length = u16::from_be_bytes(self.array()?);
        self.take(length.into())
    }

    fn long_bytes(&mut self) -> Result<&'a [u8]> {
        let length = u32::from_be_bytes(self.array()?);
        self.take(length as usize)
    }

    /// The size of a map or list. A negative one stands for null, which holds nothing.
    fn count(&mut self, depth: usize) -> Result<usize> {
        if depth > MAX_DEPTH {
            return Err(PropertiesError::TooDeep);
        }
        let count = usize::try_from(i32::from_be_bytes(self.array()?)).unwrap_or(0);
        if count > self.rest.len() {
            return Err(PropertiesError::CutOff);
        }
        self.values_left = self.values_left.checked_sub(count).ok_or(PropertiesError::TooMany)?;
        Ok(count)
    }

    fn skip(&mut self, depth: usize) -> Result<()> {
        match self.array::<1>()?[0] {
            tag::NULL => Ok(()),
            tag::BOOL | tag::BYTE => self.take(1).map(drop),
            tag::CHAR | tag::SHORT => self.take(2).map(drop),
            tag::INT | tag::FLOAT => self.take(4).map(drop),
            tag::LONG | tag::DOUBLE => self.take(8).map(drop),
            tag::STRING => self.short_bytes().map(drop),
            tag::BYTES | tag::LONG_STRING => self.long_bytes().map(drop),
            tag::MAP => (0..self.count(depth + 1)?).try_for_each(|_| {
                self.short_bytes()?;
                self.skip(depth + 1)
            }),
            tag::LIST => (0..self.count(depth + 1)?).try_for_each(|_| self.skip(depth + 1)),
            unknown => Err(PropertiesError::UnknownType(unknown)),
        }
    }

    fn map(&mut self, depth: usize) -> Result<Vec<(String, Value)>> {
        (0..self.count(depth)?)
            .map(|_| Ok((java_text::decode(self.short_bytes()?)?.into_owned(), self.value(depth)?)))
            .collect()
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        Ok(match self.array::<1>()?[0] {
            tag::NULL => Value::Null,
            tag::BOOL => Value::Bool(self.array()? != [0]),
            tag::BYTE => Value::Byte(i8::from_be_bytes(self.array()?)),
            tag::CHAR => Value::Char(u16::from_be_bytes(self.array()?)),
            tag::SHORT => Value::Short(i16::from_be_bytes(self.array()?)),
            tag::INT => Value::Int(i32::from_be_bytes(self.array()?)),
            tag::LONG => Value::Long(i64::from_be_bytes(self.array()?)),
            tag::DOUBLE => Value::Double(f64::from_be_bytes(self.array()?)),
            tag::FLOAT => Value::Float(f32::from_be_bytes(self.array()?)),
            tag::STRING => Value::String(java_text::decode(self.short_bytes()?)?.into_owned()),
            tag::LONG_STRING => Value::String(java_text::decode(self.long_bytes()?)?.into_owned()),
            tag::BYTES => Value::Bytes(self.long_bytes()?.to_vec()),
            tag::MAP => Value::Map(self.map(depth + 1)?),
            tag::LIST => Value::List(
                (0..self.count(depth + 1)?).map(|_| self.value(depth + 1)).collect::<Result<_>>()?,
            ),
            unknown => return Err(PropertiesError::UnknownType(unknown)),
        })
    }
}

fn length_field(length: usize) -> Result<i32> {
    length.try_into().map_err(|_| PropertiesError::TooLong)
}

fn put_count(out: &mut Vec<u8>, count: usize, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(PropertiesError::TooDeep);
    }
    out.put_i32(length_field(count)?);
    Ok(())
}

fn put_map<N: AsRef<str>>(out: &mut Vec<u8>, pairs: &[(N, Value)], depth: usize) -> Result<()> {
    put_count(out, pairs.len(), depth)?;
    pairs.iter().try_for_each(|(name, value)| put_entry(out, name.as_ref(), value, depth))
}

fn put_entry(out: &mut Vec<u8>, name: &str, value: &Value, depth: usize) -> Result<()> {
    let name = java_text::encode(name);
    out.put_u16(name.len().try_into().map_err(|_| PropertiesError::TooLong)?);
    out.put_slice(&name);
    put_value(out, value, depth)
}

fn put_value(out: &mut Vec<u8>, value: &Value, depth: usize) -> Result<()> {
    let mut put = |tag: u8, bytes: &[u8]| {
        out.put_u8(tag);
        out.put_slice(bytes);
    };
    match value {
        Value::Null => put(tag::NULL, &[]),
        Value::Bool(value) => put(tag::BOOL, &[u8::from(*value)]),
        Value::Byte(value) => put(tag::BYTE, &value.to_be_bytes()),
        Value::Char(value) => put(tag::CHAR, &value.to_be_bytes()),
        Value::Short(value) => put(tag::SHORT, &value.to_be_bytes()),
        Value::Int(value) => put(tag::INT, &value.to_be_bytes()),
        Value::Long(value) => put(tag::LONG, &value.to_be_bytes()),
        Value::Float(value) => put(tag::FLOAT, &value.to_be_bytes()),
        Value::Double(value) => put(tag::DOUBLE, &value.to_be_bytes()),
        Value::String(text) => {
            let text = java_text::encode(text);
            if text.len() < LONG_STRING_BYTES {
                put(tag::STRING, &(text.len() as u16).to_be_bytes());
            } else {
                put(tag::LONG_STRING, &length_field(text.len())?.to_be_bytes());
            }
            out.put_slice(&text);
        }
        Value::Bytes(bytes) => {
            put(tag::BYTES, &length_field(bytes.len())?.to_be_bytes());
            out.put_slice(bytes);
        }
        Value::Map(pairs) => {
            out.put_u8(tag::MAP);
            put_map(out, pairs, depth + 1)?;
        }
        Value::List(values) => {
            out.put_u8(tag::LIST);
            put_count(out, values.len(), depth + 1)?;
            values.iter().try_for_each(|value| put_value(out, value, depth + 1))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_of_each() -> Vec<(String, Value)> {
        let values = [
            Value::Null,
            Value::Bool(true),
            Value::Byte(-7),
            Value::Char(0x4E2D),
            Value::Short(300),
            Value::Int(i32::MIN),
            Value::Long(i64::MAX),
            Value::Float(1.5),
            Value::Double(-2.25e100),
            Value::String("订单 😀 \0".into()),
            Value::Bytes(vec![1, 2]),
            Value::Map(vec![("inner".into(), Value::List(vec![Value::Int(1), Value::Null]))]),
        ];
        values.into_iter().enumerate().map(|(number, value)| (format!("属性😀{number}"), value)).collect()
    }

    fn encoded(bytes: &[u8]) -> Properties {
        Properties::from_encoded(Bytes::copy_from_slice(bytes))
    }

    #[test]
    fn every_type_is_decoded_and_found_as_it_was_encoded() {
        let mut pairs = one_of_each();
        pairs.push(("long".into(), Value::String("x".repeat(70_000))));
        let properties = Properties::from_pairs(&pairs).unwrap();
        assert_eq!(properties.to_pairs().unwrap(), pairs);
        for (name, value) in pairs {
            let found = properties.get(&name).unwrap().unwrap();
            assert_eq!(found.value().unwrap(), value);
            let text = if let Value::String(text) = &value { Some(text.as_str()) } else { None };
            assert_eq!(found.text().unwrap().as_deref(), text);
        }
        assert!(properties.get("absent").unwrap().is_none());
    }

    #[test]
    fn double_and_float_have_javas_tags() {
        let properties = Properties::from_pairs(&[("d", Value::Double(2.0)), ("f", Value::Float(2.0))]);
        assert_eq!(properties, Ok(encoded(b"\0\0\0\x02\0\x01d\x07\x40\0\0\0\0\0\0\0\0\x01f\x08\x40\0\0\0")));
    }

    #[test]
    fn editing_one_property_leaves_the_bytes_of_the_others() {
        // Encoding `a` afresh would turn its true from 9 into 1.
        let original = encoded(b"\0\0\0\x02\0\x01b\0\0\x01a\x01\x09");
        let edited = original.with("b", &Value::Byte(5)).unwrap();
        assert_eq!(edited, encoded(b"\0\0\0\x02\0\x01a\x01\x09\0\x01b\x02\x05"));
        assert_eq!(edited.without("b"), Ok(encoded(b"\0\0\0\x01\0\x01a\x01\x09")));
        assert_eq!(edited.without("b").unwrap().without("a"), Ok(Properties::default()));
        assert_eq!(Properties::default().with("n", &Value::Null), Ok(encoded(b"\0\0\0\x01\0\x01n\0")));
    }

    #[test]
    fn the_last_of_two_namesakes_counts() {
        let properties = Properties::from_pairs(&[("a", Value::Int(1)), ("a", Value::Int(2))]).unwrap();
        assert_eq!(properties.get("a").unwrap().unwrap().value(), Ok(Value::Int(2)));
    }

    #[test]
    fn unreadable_properties_say_why() {
        let nested = [b"\0\0\0\x01\0\0".as_slice(), &b"\x0C\0\0\0\x01".repeat(1000), b"\0"].concat();
        let nulls = [b"\0\0\0\x01\0\0\x0C\0\x20\0\0".as_slice(), &vec![0; 2 << 20]].concat();
        let cases: [(&[u8], _); 5] = [
            (b"\x7F\xFF\xFF\xFF", PropertiesError::CutOff),
            (b"\0\0\0\x01\0\0\x0A\xFF\xFF\xFF\xFF", PropertiesError::CutOff),
            (b"\0\0\0\x01\0\0\x63", PropertiesError::UnknownType(99)),
            (&nested, PropertiesError::TooDeep),
            (&nulls, PropertiesError::TooMany),
        ];
        for (bytes, error) in cases {
            assert_eq!(encoded(bytes).to_pairs(), Err(error));
            assert_eq!(encoded(bytes).get("a").err(), Some(error));
            assert_eq!(encoded(bytes).with("a", &Value::Null), Err(error));
        }
    }

    #[test]
    fn whatever_decodes_after_damage_can_be_searched_and_edited() {
        let intact = Properties::from_pairs(&one_of_each()).unwrap();
        for seed in 0..5_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bytes = intact.encoded().to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                bytes[at] = if random.bool() { random.u8(..16) } else { random.u8(..) };
            }
            let edited = encoded(&bytes).with("new", &Value::Int(1));
            if encoded(&bytes).to_pairs().is_ok() {
                let found = edited.as_ref().ok().and_then(|edited| edited.get("new").ok()?);
                assert_eq!(found.map(Property::value), Some(Ok(Value::Int(1))), "seed {seed}");
            }
        }
    }
}
