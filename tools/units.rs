//! Sizes and durations on the command line, which are read as in a configuration file.

pub(crate) use cairn_server::config::{parse_duration as duration, parse_size as size};
