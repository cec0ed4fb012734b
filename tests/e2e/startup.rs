//! Where settings come from, and what keeps a broker from starting.

use std::fs;
use std::net::TcpListener;

use cairn_broker::Destination;
use rustix::process::Signal;

use crate::harness::{
    Broker, Process, contents, drain, find_in_store, names_in, numbered, run, send_all, temp_dir,
};

/// The default port may belong to someone else, so nothing connects to it, and either outcome must name it.
#[test]
fn with_no_arguments_the_default_address_is_used_and_named() {
    let folder = temp_dir();
    let mut process = Process::start(folder.path(), "run");

    let listens = process.watch_log(|log| log.to_lowercase().contains("listening").then_some(()));

    if listens.is_some() {
        let ended = process.end_with(Signal::INT);
        assert!(ended.status.success() && ended.stderr.contains("127.0.0.1:61616"), "{ended:#?}");
    } else {
        process.wait().failure(&["127.0.0.1:61616", "in use"]);
    }
}

#[test]
fn the_default_store_is_in_the_current_folder_and_is_named() {
    let folder = temp_dir();
    let mut process = Process::start(folder.path(), "run --listen tcp://127.0.0.1:0");
    process.watch_log(|log| log.to_lowercase().contains("listening").then_some(())).expect("no start");

    let ended = process.end_with(Signal::TERM);

    assert!(ended.status.success() && ended.stderr.contains("cairnmq-data"), "{ended:#?}");
    assert_eq!(names_in(folder.path()), ["cairnmq-data"]);
}

/// Sends 3 MB, and says whether its first and last message lie in one file.
async fn stays_in_one_segment(broker: &mut Broker, store: &str) -> bool {
    let texts: Vec<_> = numbered(0..30).iter().map(|text| text.clone() + &" ".repeat(100_000)).collect();
    send_all(broker, &Destination::queue("orders"), &texts).await;
    broker.stop();
    let file_of = |number: usize| find_in_store(&broker.home().join(store), &numbered(0..30)[number]).0;
    file_of(0) == file_of(29)
}

#[tokio::test]
async fn flags_override_the_file() {
    let mut broker = Broker::configured(r#"journalMaxFileLength="1mb""#);
    broker.start_with("--data-dir elsewhere --journal-max-file-length 8mb");
    assert!(stays_in_one_segment(&mut broker, "elsewhere").await);
    assert!(!broker.store().exists());

    broker.start();
    assert!(!stays_in_one_segment(&mut broker, "store").await);
}

#[test]
fn a_wrong_setting_stops_start_up_before_a_store_is_made() {
    for (attributes, flags, causes) in [
        (r#"journalDiskSyncStrategy="sometimes""#, "", ["journalDiskSyncStrategy", "sometimes"]),
        (r#"journalMaxFileLength="huge""#, "", ["journalMaxFileLength", "huge"]),
        (r#"journalMaxFileLenght="1mb""#, "", ["journalMaxFileLenght", "activemq.xml"]),
        ("", "--journal-disk-sync-strategy sometimes", ["--journal-disk-sync-strategy", "sometimes"]),
        ("", "--index-cache-size many", ["--index-cache-size", "many"]),
    ] {
        let broker = Broker::configured(attributes);
        broker.refused_start(flags).failure(&causes);
        assert!(!broker.store().exists());
    }
}

#[test]
fn a_missing_file_stops_start_up() {
    run(temp_dir().path(), "run --config absent.xml --listen tcp://127.0.0.1:0").failure(&["absent.xml"]);
}

#[test]
fn a_port_in_use_stops_start_up() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let broker = Broker::configured("");
    broker.configure("", &format!("tcp://{address}"));

    broker.refused_start("").failure(&[&address, "in use"]);
}

#[tokio::test]
async fn a_held_store_stops_the_second_broker_and_not_the_first() {
    let (broker, queue) = (Broker::started(), Destination::queue("orders"));
    send_all(&broker, &queue, &numbered(0..5)).await;

    broker.refused_start("--fail-if-locked").failure(&[broker.store().to_str().unwrap(), "lock"]);

    assert_eq!(drain(&broker, &queue).await, numbered(0..5));
}

#[test]
fn a_kahadb_directory_is_never_taken_for_an_empty_store() {
    for files in [&["db-1.log", "db.data", "db.redo", "lock"][..], &["db-37.log"], &["db.data"]] {
        let broker = Broker::configured("");
        fs::create_dir(broker.store()).unwrap();
        for name in files {
            fs::write(broker.store().join(name), name).unwrap();
        }
        let before = contents(&broker.store());

        broker.refused_start("").failure(&["KahaDB", broker.store().to_str().unwrap()]);

        assert_eq!(contents(&broker.store()), before);
    }
}
