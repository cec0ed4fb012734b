//! `cairnmq inspect`, beside a running broker and after it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use cairn_broker::Destination;
use serde_json::Value;

use crate::harness::{Broker, Process, contents, names_in, numbered, poll, run, send_all, temp_dir};

fn inspection(broker: &Broker) -> Value {
    serde_json::from_str(&run(broker.home(), "inspect store --json").success()).unwrap()
}

fn receive(broker: &Broker, arguments: &str) {
    run(broker.home(), &format!("receive --url {} {arguments}", broker.url())).success();
}

#[tokio::test]
async fn ack_locations_are_those_of_the_acknowledged_messages_records() {
    let mut broker = Broker::started();
    let durable = "topic://news --client-id desk --subscription all";
    receive(&broker, &format!("{durable} --timeout 1ms"));
    send_all(&broker, &Destination::topic("news"), &numbered(0..9)).await;
    send_all(&broker, &Destination::queue("orders"), &numbered(0..20)).await;
    receive(&broker, &format!("{durable} --count 4"));
    receive(&broker, "queue://orders --count 7");
    broker.stop();
    let before = contents(&broker.store());

    let found = inspection(&broker);
    let records = run(broker.home(), "inspect store --records --json").success();
    let records: Vec<Value> = records.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (text, lines) = (
        run(broker.home(), "inspect store").success(),
        run(broker.home(), "inspect store --records").success(),
    );

    for (destination, position, lag) in [("topic://news", 4, 5), ("queue://orders", 7, 13)] {
        let own = found["subscriptions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["destination"] == destination)
            .unwrap();
        let (lane, at) = (&own["lanes"][0], &own["lanes"][0]["last_acknowledged"]);
        assert_eq!((&lane["ack_position"], &own["lag"]), (&position.into(), &lag.into()));
        let record = records
            .iter()
            .find(|it| ["segment", "offset", "length"].iter().all(|key| it[key] == at[key]))
            .unwrap();
        assert_eq!(
            (&record["destination"], &record["slots"][0]["number"]),
            (&destination.into(), &position.into())
        );
        let location = format!("{}:{}", at["segment"], at["offset"]);
        assert!(text.contains(&location) && lines.contains(&format!("\n{location} message ")), "{text}");
    }
    assert!(found["subscriptions"][0]["offline_since"].is_u64(), "{found}");
    assert!(text.starts_with("18 pending messages in 2 destinations."), "{text}");
    assert_eq!(contents(&broker.store()), before);
}

#[tokio::test]
async fn one_command_names_what_holds_the_rest_of_the_disk() {
    let mut broker = Broker::configured(r#"journalMaxFileLength="32kb" cleanupInterval="20""#);
    broker.start();
    receive(&broker, "topic://audit --client-id gone --subscription forgotten --timeout 1ms");
    let bulk = vec!["x".repeat(4_000); 30];
    for round in 0..6 {
        send_all(&broker, &Destination::topic("audit"), &numbered(round..round + 1)).await;
        send_all(&broker, &Destination::queue("work"), &bulk).await;
    }
    receive(&broker, "queue://work --count 180");
    let segments = || names_in(&broker.store()).iter().filter(|name| name.starts_with("segment-")).count();
    poll(|| (segments() <= 2).then_some(())).expect("the disk was not given back");

    let text = run(broker.home(), "inspect store").success();
    assert!(text.contains("Most is held by topic://audit: 6 messages"), "{text}");
    let names_it = |line: &str| {
        line.contains("topic://audit holds") && line.contains(r#"for "forgotten" of client "gone""#)
    };
    assert!(text.lines().any(|line| line.starts_with("segment-") && names_it(line)), "{text}");
}

#[tokio::test]
async fn names_stay_text_and_a_closed_pipe_or_a_store_without_write_permission_is_no_failure() {
    let mut broker = Broker::started();
    send_all(&broker, &Destination::queue("a\u{1b}[2Jb\u{9b}\u{202e}c"), &numbered(0..3)).await;
    broker.kill();
    for name in names_in(&broker.store()).iter().filter(|name| broker.store().join(name).is_file()) {
        fs::set_permissions(broker.store().join(name), Permissions::from_mode(0o444)).unwrap();
    }
    for arguments in ["inspect store", "inspect store --records"] {
        let text = Process::start(broker.home(), arguments).wait().success();
        assert!(text.is_ascii() && text.contains(r"queue://a\u{1b}[2Jb\u{9b}\u{202e}c"), "{text}");

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_cairnmq"));
        command.args(arguments.split(' ')).current_dir(broker.home()).stdout(writer).stderr(Stdio::piped());
        let ended = command.output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
    }
}

#[test]
fn a_folder_without_a_store_is_named_and_stays_empty() {
    let home = temp_dir();
    run(home.path(), "inspect .").failure(&["holds no CairnMQ store"]);
    run(home.path(), "inspect typo").failure(&["typo"]);
    run(home.path(), "backup typo --into copy").failure(&["typo"]);
    assert_eq!(names_in(home.path()), [""; 0]);
}
