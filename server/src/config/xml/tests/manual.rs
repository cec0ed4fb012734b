//! Keeps docs/configuration.md complete.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::config::{Config, StoreSetting};

/// What these are given is not applied, and the reader itself says so.
const DISMISSALS: [&str; 4] = [".no_effect(", ".unsupported(", ".only(", "wiring::refuse("];
const READS: [&str; 5] = [".attribute(", ".required(", ".hidden(", ".child(", ".children("];
/// The manual, and the pages that it links for stores and for logins.
const PAGES: [&str; 4] = ["configuration.md", "stores.md", "high-availability.md", "security.md"];
/// These read other languages than the configuration's.
const NO_READERS: [&str; 5] = ["cursor.rs", "jaas.rs", "property_file.rs", "text.rs", "user_files.rs"];

/// The names that a reader asks for: what follows one of `READS`, and every other string in camel case.
fn applied_names(source: &str) -> Vec<String> {
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.concat().replace("\\\"", "").replace("'\"'", "").replace("')'", "");
    let parts: Vec<_> = code.split('"').collect();
    let (mut names, mut dismissed_depth) = (Vec::new(), 0);
    for pair in parts.chunks_exact(2) {
        let (before, text) = (pair[0], pair[1]);
        for (at, c) in before.char_indices() {
            match c {
                '(' if dismissed_depth > 0 || DISMISSALS.iter().any(|it| before[..=at].ends_with(it)) => {
                    dismissed_depth += 1
                }
                ')' if dismissed_depth > 0 => dismissed_depth -= 1,
                _ => {}
            }
        }
        let is_camel = text.starts_with(char::is_lowercase)
            && text.contains(char::is_uppercase)
            && text.chars().all(char::is_alphanumeric);
        if dismissed_depth == 0 && (is_camel || READS.iter().any(|it| before.trim_end().ends_with(it))) {
            names.push(text.to_owned());
        }
    }
    names
}

#[test]
fn the_manual_names_everything_that_a_reader_applies() {
    let server = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = PAGES.map(|page| fs::read_to_string(server.join("../docs").join(page)).unwrap()).concat();
    let words: BTreeSet<_> = manual.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(server.join("src/config/xml")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() && !NO_READERS.iter().any(|name| path.ends_with(name)) {
            names.extend(applied_names(&fs::read_to_string(path).unwrap()));
        }
    }
    assert!(["brokerName", "uri", "advisoryWhenFull"].iter().all(|name| names.contains(*name)), "{names:?}");
    names.retain(|name| !words.contains(name.as_str()));
    assert!(names.is_empty(), "docs/configuration.md lacks {names:?}");
}

#[test]
fn the_manual_lists_every_store_setting_with_its_default() {
    let manual = include_str!("../../../../../docs/configuration.md");
    for setting in StoreSetting::ALL {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{}` |", setting.name)));
        let default = format!("| `{}` |", setting.get(&Config::default()));
        assert!(row.is_some_and(|row| row.contains(&default)), "{} lacks {default}", setting.name);
    }
}
