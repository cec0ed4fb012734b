//! Any bytes as an OpenWire stream, in any format that two sides can agree on.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| cairn_server::fuzzing::openwire(input));
