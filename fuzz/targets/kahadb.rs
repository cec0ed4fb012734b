//! The first byte chooses a store that ActiveMQ wrote, and the others change its files.
#![no_main]

#[path = "../../tests/e2e/kahadb/sample.rs"]
mod sample;

use std::path::Path;
use std::sync::LazyLock;

use sample::{STORES, Sample};

static SAMPLES: LazyLock<[Sample; STORES.len()]> = LazyLock::new(|| {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    STORES.map(|store| Sample::unpack(&repository, store).without_checksums())
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [choice, edits @ ..] = input {
        SAMPLES[usize::from(*choice) % SAMPLES.len()].exercise(edits);
    }
});
