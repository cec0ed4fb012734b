//! The bytes and names on disk. Every integer is little-endian.

pub(crate) mod directory;
pub(crate) mod frame;
pub(crate) mod header;
