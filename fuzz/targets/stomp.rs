//! Any bytes as a STOMP client's stream, in any version.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| cairn_server::fuzzing::stomp(input));
