//! Whole files, one for each setup that ActiveMQ's tutorials describe.

use std::fs;
use std::path::Path;

use super::{Outcome, read_in};
use crate::config::Severity;

/// Each file's store, or `None` if it is refused, and a part of each of its warnings and errors.
const VERDICTS: [(&str, Option<&str>, &[&str]); 13] = [
    ("amq-store", Some("journal"), &[]),
    ("jdbc-mysql", Some("mysql://"), &[]),
    ("jdbc-oracle", None, &["racle"]),
    ("journal-factory", Some("journal+mysql://"), &[]),
    ("journaled-jdbc", Some("journal+sqlite"), &[]),
    ("kahadb-before-5.14", Some("journal"), &[]),
    ("kahadb-misspelled", None, &["Did you mean `indexCacheSize`?", "Did you mean `always`?"]),
    ("kahadb-tuned", Some("journal"), &[]),
    ("leveldb", Some("lsm"), &[]),
    ("memory", Some("memory"), &["<persistenceAdapter> has no effect"]),
    ("multi-kahadb", Some("journal"), &[]),
    ("policies", Some("journal"), &[]),
    ("virtual-destinations", Some("journal"), &[]),
];

fn sample(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/config/xml/tests/samples");
    fs::read_to_string(folder.join(format!("{name}.xml"))).unwrap()
}

#[test]
fn every_sample_gets_its_verdict() {
    let folder = tempfile::tempdir().unwrap();
    for (name, store, remarks) in VERDICTS {
        let (chosen, mut notices) = match read_in(folder.path(), sample(name), &[]) {
            Ok((config, notices)) => (Some(config.store_choice.to_string()), notices),
            Err(error) => (None, error.notices().to_vec()),
        };
        let is_expected = |store: &str, chosen: &str| {
            chosen == store || store.ends_with("://") && chosen.starts_with(store)
        };
        assert_eq!(chosen.is_some(), store.is_some(), "{name}: {notices:?}");
        assert!(
            store.zip(chosen.as_deref()).is_none_or(|(store, chosen)| is_expected(store, chosen)),
            "{name}: {chosen:?}"
        );
        notices.retain(|notice| notice.severity > Severity::Note);
        assert_eq!(notices.len(), remarks.len(), "{name}: {notices:?}");
        for (notice, remark) in notices.iter().zip(remarks) {
            assert!(notice.text.contains(remark), "{name}: {notice}");
        }
    }
}

#[test]
fn every_sample_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| -> Outcome { read_in(folder.path(), bytes, &[]) };
    for (name, ..) in VERDICTS {
        let text = sample(name) + "<!-- 消息存储 -->\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for (form, bytes) in [
            ("UTF-16", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("BOM and CRLF", windows.into_bytes()),
            ("GBK", encoding_rs::GBK.encode(&text.replace("UTF-8", "GBK")).0.into_owned()),
        ] {
            assert_eq!(read(&bytes), read(text.as_bytes()), "{name} as {form}");
        }
    }
}
