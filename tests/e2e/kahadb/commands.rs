//! `check` and `inspect` on a KahaDB directory.

use std::fs::File;

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;

use super::sample;
use crate::harness::{contents, run};

#[test]
fn check_tells_a_sound_store_from_a_damaged_one_and_changes_nothing() {
    let mut store = sample("queues-clean");
    let folder = store.write();
    let before = contents(folder.path());
    assert_eq!(run(folder.path(), "check .").success(), "Sound. Pending messages in this KahaDB: 56.\n");
    assert_eq!(contents(folder.path()), before);

    store.0.remove("db-2.log");
    let folder = store.write();
    let text = run(folder.path(), "check .");
    assert_eq!(text.status.code(), Some(1));
    assert!(text.stdout.starts_with("DAMAGED. ") && text.stdout.contains("db-2.log is missing"), "{text:?}");
    let report: Value = serde_json::from_str(&run(folder.path(), "check . --json").stdout).unwrap();
    assert_eq!((&report["verdict"], &report["damage"][0]["file"]), (&"damaged".into(), &"./db-2.log".into()));
}

#[test]
fn inspect_says_who_keeps_each_file() {
    let text = |name| run(sample(name).write().path(), "inspect .").success();
    let kept_by = |text: &str, what| text.lines().any(|line| line.starts_with("db-") && line.contains(what));
    let compacted = text("compacted");
    for what in ["queue://", "subscription ", "acknowledgements for db-", "current file"] {
        assert!(kept_by(&compacted, what), "{what} is not in:\n{compacted}");
    }
    assert!(text("crash-transactions").contains("prepared transaction "));

    let json = run(sample("index-needed").write().path(), "inspect . --json").success();
    let store = &serde_json::from_str::<Value>(&json).unwrap()["stores"][0];
    let holders =
        store["files"].as_array().unwrap().iter().flat_map(|file| file["holders"].as_array().unwrap());
    assert_eq!(holders.map(|holder| holder["messages"].as_u64().unwrap()).sum::<u64>(), 5);
    assert_eq!(store["basis"], "index");
}

#[test]
fn a_store_that_activemq_has_open_is_refused() {
    let folder = sample("queues-clean").write();
    let lock = File::options().write(true).open(folder.path().join("lock")).unwrap();
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    for command in ["check .", "inspect ."] {
        run(folder.path(), command).failure(&["Stop ActiveMQ", &format!("process {}", std::process::id())]);
    }
}
