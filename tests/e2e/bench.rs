//! `cairnmq bench` reports what it did, and leaves nothing behind.

use std::fs;
use std::path::Path;

use cairn_broker::Destination;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Broker, Process, contents, drain, names_in, numbered, poll, run, send_all, temp_dir};

const BENCHMARKS: [&str; 3] = ["journal", "index", "broker"];

fn figures(folder: &Path, arguments: &str) -> Value {
    let output = run(folder, &format!("bench {arguments} --json")).success();
    serde_json::from_str(&output).expect("one JSON value and nothing else")
}

#[track_caller]
fn number(figures: &Value, field: &str) -> f64 {
    figures[field].as_f64().unwrap_or_else(|| panic!("no {field} in {figures}"))
}

#[test]
fn each_benchmark_reports_consistent_figures_under_each_strategy() {
    let folder = temp_dir();
    for benchmark in BENCHMARKS {
        for strategy in ["always", "periodic", "never"] {
            let flags = format!("--messages 203 --writers 3 --message-size 100 --sync {strategy}");
            let figures = figures(folder.path(), &format!("{benchmark} {flags}"));

            assert_eq!(figures["benchmark"], benchmark);
            assert_eq!(figures["sync_strategy"], strategy);
            let counts = ["messages", "writers", "message_size_bytes"].map(|field| number(&figures, field));
            assert_eq!(counts, [203.0, 3.0, 100.0]);
            let implied = number(&figures, "messages_per_second") * number(&figures, "seconds");
            assert!((implied - 203.0).abs() < 0.001, "{figures}");
            let latencies = ["p50", "p99", "p99_9", "max"]
                .map(|percentile| number(&figures, &format!("latency_{percentile}_microseconds")));
            assert!(latencies[0] > 0.0 && latencies.is_sorted(), "{figures}");
            assert_eq!(names_in(folder.path()), [""; 0]);
        }
    }
}

#[test]
fn the_journal_is_shown_beside_the_disk_in_a_table() {
    let folder = temp_dir();
    let table = run(folder.path(), "bench journal --duration 200ms --pipeline 8").success();
    for row in ["Messages per second", "p50", "p99.9", "Disk: synced writes per second"] {
        assert!(table.contains(row), "no {row:?} in:\n{table}");
    }
}

#[tokio::test]
async fn no_benchmark_touches_an_existing_store() {
    let (mut broker, queue) = (Broker::configured(""), Destination::queue("orders"));
    broker.start_with("--data-dir cairnmq-data");
    send_all(&broker, &queue, &numbered(0..10)).await;
    broker.stop();
    let before = contents(broker.home());

    for benchmark in BENCHMARKS {
        figures(broker.home(), &format!("{benchmark} --messages 50"));
        figures(broker.home(), &format!("{benchmark} --messages 50 --dir cairnmq-data"));
    }

    assert_eq!(contents(broker.home()), before);
    broker.start_with("--data-dir cairnmq-data");
    assert_eq!(drain(&broker, &queue).await, numbered(0..10));
}

#[tokio::test]
async fn a_running_broker_is_driven_and_verified_without_disturbing_its_queues() {
    let (broker, queue) = (Broker::started(), Destination::queue("orders"));
    send_all(&broker, &queue, &numbered(0..10)).await;

    let flags = format!("--url {} --messages 2500 --writers 4 --pipeline 16", broker.url());
    let figures = figures(broker.home(), &format!("broker {flags}"));

    assert_eq!(figures["messages_verified"], 2500);
    assert_eq!(figures.get("sync_strategy"), None, "a client cannot know how a broker syncs");
    assert_eq!(drain(&broker, &queue).await, numbered(0..10));
}

#[test]
fn an_mqtt_broker_is_driven_and_every_message_verified() {
    let mut broker = Broker::configured("");
    broker.configure("", "mqtt://127.0.0.1:0");
    broker.start();
    let flags = format!("--url mqtt://{} --messages 2500 --writers 4 --pipeline 16", broker.address());

    assert_eq!(figures(broker.home(), &format!("broker {flags}"))["messages_verified"], 2500);

    let other = Broker::started();
    run(broker.home(), &format!("bench broker --url mqtt://{}", other.address()))
        .failure(&["another protocol"]);
}

#[test]
fn a_broker_that_dies_fails_the_run_and_gives_no_figure() {
    let mut broker = Broker::configured(r#"journalMaxFileLength="1mb""#);
    broker.start();
    let bench = Process::start(broker.home(), &format!("bench broker --url {} --duration 1h", broker.url()));
    let holds_a_message = |name: &String| {
        let bytes = fs::read(broker.store().join(name)).unwrap_or_default();
        bytes.windows(14).filter(|window| window == b"cairnmq-bench-").count() > 20
    };
    poll(|| names_in(&broker.store()).iter().any(holds_a_message).then_some(())).expect("nothing was sent");

    broker.kill();

    let ended = bench.wait();
    assert_eq!(ended.stdout, "");
    ended.failure(&["not confirmed", "cannot remove queue://cairnmq-bench-"]);
}

#[test]
fn ctrl_c_removes_the_scratch_folder_and_gives_no_figure() {
    for benchmark in BENCHMARKS {
        let folder = temp_dir();
        let bench = Process::start(folder.path(), &format!("bench {benchmark} --duration 1h"));
        let in_use =
            || names_in(folder.path()).iter().any(|name| !names_in(&folder.path().join(name)).is_empty());
        poll(|| in_use().then_some(())).expect("no scratch folder appeared");

        let ended = bench.end_with(Signal::INT);

        assert_eq!(ended.stdout, "");
        ended.failure(&["interrupted"]);
        assert_eq!(names_in(folder.path()), [""; 0]);
    }
}

#[test]
fn bad_values_are_refused_by_the_name_of_their_flag() {
    let (folder, broker) = (temp_dir(), Broker::started());
    for (arguments, flag) in [
        ("journal --writers 0", "--writers"),
        ("journal --writers 100000", "--writers"),
        ("journal --messages 0", "--messages"),
        ("journal --message-size 0", "--message-size"),
        ("journal --message-size 9gb", "--message-size"),
        ("journal --message-size lots", "--message-size"),
        ("journal --duration 0s", "--duration"),
        ("journal --duration 1s --messages 5", "--messages"),
        ("journal --sync sometimes", "--journal-disk-sync-strategy"),
        ("journal --pipeline 0", "--pipeline"),
        ("journal --message-size 16mb --writers 64 --pipeline 64", "--pipeline"),
        ("journal --dir missing", "--dir"),
        ("index --index-cache-size 0", "--index-cache-size"),
        ("broker --message-size 4", "--message-size"),
        (&format!("broker --url {} --sync never", broker.url()), "--url"),
    ] {
        run(folder.path(), &format!("bench {arguments}")).failure(&[flag]);
    }
    assert_eq!(names_in(folder.path()), [""; 0]);
}
