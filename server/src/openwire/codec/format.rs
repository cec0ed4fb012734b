//! The greeting (`WireFormatInfo`), and the encoding that two greetings agree on.

use std::time::Duration;

use bytes::Bytes;
use cairn_broker::{Properties, Value};

use super::{DecodeError, type_code};
use crate::net::Output;

pub(super) const OLDEST_VERSION: i32 = 6;
const NEWEST_VERSION: i32 = 12;
const MAGIC: &[u8; 8] = b"ActiveMQ";
/// What a cache size of 0 stands for, and the most that there can be.
const MAX_CACHE_SLOTS: u16 = 16_383;

/// What one side offers, or what both have agreed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WireFormat {
    pub(crate) version: i32,
    pub(crate) tight: bool,
    pub(crate) cache: bool,
    /// 0 means the most that there can be.
    pub(crate) cache_size: u16,
    pub(crate) stack_traces: bool,
    /// How long a side may stay silent. Zero turns keep-alives off.
    pub(crate) max_inactivity: Duration,
    /// How long after the greeting that rule starts to apply.
    pub(crate) initial_delay: Duration,
    pub(crate) max_frame_size: usize,
}

impl Default for WireFormat {
    fn default() -> Self {
        Self {
            version: NEWEST_VERSION,
            tight: true,
            cache: true,
            cache_size: 1024,
            // We have none to send, and an empty one would replace the trace that the client makes itself.
            stack_traces: false,
            max_inactivity: Duration::from_secs(30),
            initial_delay: Duration::from_secs(10),
            max_frame_size: 100 << 20,
        }
    }
}

impl WireFormat {
    /// The largest greeting that is read. The Java client's takes about 400 bytes.
    pub(crate) const MAX_GREETING_BYTES: usize = 8 << 10;

    /// Writes the frame that offers this format.
    pub(crate) fn write_greeting(&self, output: &mut Output) {
        let long = |value: u128| Value::Long(value.try_into().unwrap_or(i64::MAX));
        // The Java client casts each value, so the types matter. So does the misspelling.
        let options = Properties::from_pairs(&[
            ("TightEncodingEnabled", Value::Bool(self.tight)),
            ("CacheEnabled", Value::Bool(self.cache)),
            ("CacheSize", Value::Int(self.cache_size.into())),
            ("StackTraceEnabled", Value::Bool(self.stack_traces)),
            ("TcpNoDelayEnabled", Value::Bool(true)),
            ("SizePrefixDisabled", Value::Bool(false)),
            ("MaxInactivityDuration", long(self.max_inactivity.as_millis())),
            ("MaxInactivityDurationInitalDelay", long(self.initial_delay.as_millis())),
            ("MaxFrameSize", long(self.max_frame_size as u128)),
            ("ProviderName", Value::String("CairnMQ".into())),
            ("ProviderVersion", Value::String(env!("CARGO_PKG_VERSION").into())),
        ])
        .expect("the options are few and short");
        let start = output.mark();
        output.put(&[type_code::WIRE_FORMAT_INFO]);
        output.put(MAGIC);
        output.put(&self.version.to_be_bytes());
        output.put(&[1]);
        output.put(&(options.encoded().len() as u32).to_be_bytes());
        output.put(options.encoded());
        output.insert(start, &(output.bytes_since(start) as u32).to_be_bytes());
    }

    /// Reads what the other side offers from its first frame.
    pub(crate) fn read_greeting(frame: &[u8]) -> Result<Self, DecodeError> {
        let fields =
            frame.strip_prefix(&[type_code::WIRE_FORMAT_INFO]).and_then(|rest| rest.strip_prefix(MAGIC));
        let (version, rest) = fields.and_then(<[u8]>::split_first_chunk).ok_or(DecodeError::NotOpenWire)?;
        let version = i32::from_be_bytes(*version);
        if version < OLDEST_VERSION {
            return Err(DecodeError::OldVersion(version));
        }
        let options = match *rest {
            [0] => Properties::default(),
            [1, a, b, c, d, ref map @ ..] if u32::from_be_bytes([a, b, c, d]) as usize == map.len() => {
                Properties::from_encoded(Bytes::copy_from_slice(map))
            }
            _ => return Err(DecodeError::CutOff),
        };
        let options = options.to_pairs()?;
        let option = |wanted: &str| options.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value);
        let flag = |name| option(name) == Some(&Value::Bool(true));
        let number = |name| match option(name) {
            Some(Value::Long(number)) => u64::try_from(*number).unwrap_or(0),
            Some(Value::Int(number)) => u64::try_from(*number).unwrap_or(0),
            _ => 0,
        };
        Ok(Self {
            version,
            tight: flag("TightEncodingEnabled"),
            cache: flag("CacheEnabled"),
            cache_size: number("CacheSize").min(MAX_CACHE_SLOTS.into()) as u16,
            stack_traces: flag("StackTraceEnabled"),
            max_inactivity: Duration::from_millis(number("MaxInactivityDuration")),
            initial_delay: Duration::from_millis(number("MaxInactivityDurationInitalDelay")),
            max_frame_size: match number("MaxFrameSize") {
                0 => usize::MAX,
                size => size.try_into().unwrap_or(usize::MAX),
            },
        })
    }

    /// The format that both sides use after their greetings.
    pub(crate) fn negotiate(&self, other: &Self) -> Self {
        Self {
            version: self.version.min(other.version),
            tight: self.tight && other.tight,
            cache: self.cache && other.cache,
            cache_size: self.cache_size.min(other.cache_size),
            stack_traces: self.stack_traces && other.stack_traces,
            max_inactivity: self.max_inactivity.min(other.max_inactivity),
            initial_delay: self.initial_delay.min(other.initial_delay),
            max_frame_size: self.max_frame_size.min(other.max_frame_size),
        }
    }

    pub(super) fn cache_slots(&self) -> u16 {
        if self.cache_size == 0 { MAX_CACHE_SLOTS } else { self.cache_size.min(MAX_CACHE_SLOTS) }
    }
}
