//! Damage in a store is reported with its place, and never delivered.

use std::fs;
use std::path::Path;

use cairn_broker::Destination;

use crate::harness::{Broker, contents, drain, find_in_store, flip_byte, numbered, send_all};

const VICTIM: usize = 10;

/// A running broker with 30 messages, and no checkpoint since they came.
async fn broker_with_orders() -> Broker {
    let mut broker = Broker::configured(
        r#"journalMaxFileLength="1mb" checkpointInterval="3600000" cleanupInterval="3600000""#,
    );
    broker.start();
    send_all(&broker, &Destination::queue("orders"), &numbered(0..30)).await;
    broker
}

/// Where one body was changed.
struct Damage {
    file_name: String,
    /// The record begins somewhere in this range: behind the body before it.
    record_start: std::ops::RangeInclusive<u64>,
}

impl Damage {
    fn inflict(store: &Path) -> Self {
        let texts = numbered(0..30);
        let (file, offset) = find_in_store(store, &texts[VICTIM]);
        let (_, previous) = find_in_store(store, &texts[VICTIM - 1]);
        flip_byte(&file, offset);
        let file_name = file.file_name().unwrap().to_str().unwrap().to_owned();
        Self { file_name, record_start: previous + texts[VICTIM - 1].len() as u64..=offset }
    }

    fn is_named_in(&self, log: &str) -> bool {
        log.lines().filter(|line| line.contains(&self.file_name)).any(|line| {
            let mut numbers = line.split(|symbol: char| !symbol.is_ascii_digit()).flat_map(str::parse::<u64>);
            numbers.any(|number| self.record_start.contains(&number))
        })
    }
}

fn assert_damage_stops_start_up(broker: &Broker) {
    let damage = Damage::inflict(&broker.store());
    let before = contents(&broker.store());

    let explanation = broker.refused_start("").failure(&[]);

    assert!(damage.is_named_in(&explanation), "no file and offset in: {explanation}");
    assert_eq!(contents(&broker.store()), before);
}

#[tokio::test]
async fn damage_that_must_be_replayed_stops_start_up_and_changes_no_file() {
    let mut broker = broker_with_orders().await;
    broker.kill();
    assert_damage_stops_start_up(&broker);
}

#[tokio::test]
async fn damage_that_a_rebuild_must_replay_stops_start_up_and_changes_no_file() {
    let mut broker = broker_with_orders().await;
    broker.kill();
    fs::remove_file(broker.store().join("index")).unwrap();
    assert_damage_stops_start_up(&broker);
}

#[tokio::test]
async fn a_damaged_record_is_reported_and_never_delivered_and_the_rest_are() {
    let mut broker = broker_with_orders().await;
    broker.stop();
    let damage = Damage::inflict(&broker.store());

    broker.start();
    let delivered = drain(&broker, &Destination::queue("orders")).await;

    let mut undamaged = numbered(0..30);
    undamaged.remove(VICTIM);
    assert_eq!(delivered, undamaged);
    assert!(damage.is_named_in(&broker.process().log()), "the log gives no file and offset");
}

#[tokio::test]
async fn checking_finds_damage_at_start_up_and_ignoring_gives_up_only_that_message() {
    const CHECK: &str = "--check-for-corrupt-journal-files true";
    let mut broker = broker_with_orders().await;
    broker.stop();
    let damage = Damage::inflict(&broker.store());

    let explanation = broker.refused_start(CHECK).failure(&["ignoreMissingJournalfiles"]);
    assert!(damage.is_named_in(&explanation), "no file and offset in: {explanation}");

    broker.start_with(&format!("{CHECK} --ignoreMissingJournalfiles true"));
    let log = broker.process().log();
    assert!(damage.is_named_in(&log) && log.contains("Messages lost: 1"), "{log}");
    let mut undamaged = numbered(0..30);
    undamaged.remove(VICTIM);
    assert_eq!(drain(&broker, &Destination::queue("orders")).await, undamaged);
}
