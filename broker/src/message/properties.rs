//! A message's properties, kept as they arrived and decoded only when someone asks.

use bytes::Bytes;

/// Names with typed values, in the encoding of JMS clients (`docs/format.md`, "primitive map").
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(Bytes);

impl Properties {
    /// Wraps encoded properties without checking them. Empty means none.
    pub fn from_encoded(encoded: Bytes) -> Self {
        Self(encoded)
    }

    /// The encoded form, which is empty if there are none.
    pub fn encoded(&self) -> &Bytes {
        &self.0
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
