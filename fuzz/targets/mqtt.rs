//! Any bytes as MQTT packets, in each version.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| cairn_server::fuzzing::mqtt(input));
