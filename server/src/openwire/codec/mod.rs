//! OpenWire versions 6 to 12 as bytes, in both directions and with no I/O.
//!
//! Each side first sends [`WireFormat::write_greeting`], reads the other's, and builds its [`Encoder`] and
//! [`Decoder`] from [`WireFormat::negotiate`]. From then on [`next_frame`] cuts the stream into frames.
//!
//! Invariant: no input panics, and memory grows only in proportion to bytes that have arrived. A class name
//! is text and nothing else.

mod command;
mod decode;
mod encode;
mod error;
mod format;
mod reader;
mod type_code;
mod writer;

pub(crate) use command::*;
pub(crate) use error::{DecodeError, EncodeError};
pub(crate) use format::WireFormat;
pub(crate) use reader::Decoder;
pub(crate) use writer::Encoder;

/// The bytes of the length that precedes each frame.
pub(crate) const SIZE_PREFIX_BYTES: usize = 4;

/// The first frame in `input` without its size prefix, or `None` until all of it has arrived. An oversized
/// frame is refused as soon as its size is known.
pub(crate) fn next_frame(input: &[u8], max_bytes: usize) -> Result<Option<&[u8]>, DecodeError> {
    let Some((size, rest)) = input.split_first_chunk() else { return Ok(None) };
    let size = i32::from_be_bytes(*size);
    match usize::try_from(size) {
        Ok(0) | Err(_) => Err(DecodeError::BadSize(size)),
        Ok(size) if size > max_bytes => Err(DecodeError::TooLarge { size, limit: max_bytes }),
        Ok(size) => Ok(rest.get(..size)),
    }
}

#[cfg(test)]
mod tests;
