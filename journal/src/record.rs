//! Records, and the places where they lie.

use std::fmt;

/// A point between two groups. Later points compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The segment's number. The first is 1.
    pub segment: u64,
    /// Bytes from the start of the segment's file.
    pub offset: u32,
}

impl Position {
    /// Before every record. A scan from here begins with the oldest segment that exists.
    pub const START: Self = Self { segment: 0, offset: 0 };
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.segment, self.offset)
    }
}

/// Where one record lies. Later records compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The segment's number.
    pub segment: u64,
    /// Bytes from the start of the segment's file to the record's frame.
    pub offset: u32,
    /// The bytes that the record occupies, framing included.
    pub length: u32,
}

impl Location {
    /// The point just before the record.
    pub fn start(self) -> Position {
        Position { segment: self.segment, offset: self.offset }
    }

    /// The point just after the record.
    pub fn end(self) -> Position {
        Position { segment: self.segment, offset: self.offset.saturating_add(self.length) }
    }
}

/// What a record is. The journal stores this and gives it no meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tag {
    /// The type of the payload.
    pub kind: u8,
    /// The version of that type's encoding.
    pub version: u8,
    /// Whether a reader that does not know the kind or version may pass over the record.
    pub skippable: bool,
}

impl Tag {
    /// A tag that every reader must understand.
    pub const fn new(kind: u8, version: u8) -> Self {
        Self { kind, version, skippable: false }
    }

    /// The same tag, for a record that a reader may pass over.
    pub const fn skippable(self) -> Self {
        Self { skippable: true, ..self }
    }
}

/// A record that has passed its checksum.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Where it lies.
    pub location: Location,
    /// What it is.
    pub tag: Tag,
    /// The bytes that were appended.
    pub payload: &'a [u8],
}
