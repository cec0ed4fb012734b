//! What was confirmed survives every way of ending the broker.

use std::fs;

use cairn_broker::Destination;
use cairn_server::client::{Client, Consumer, ConsumerOptions};
use rustix::process::Signal;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::harness::{Broker, PATIENCE, connect, drain, numbered, receive, send_all};

fn orders() -> Destination {
    Destination::queue("orders")
}

fn news() -> Destination {
    Destination::topic("news")
}

async fn subscribe(broker: &Broker, client_id: &str) -> (Client, Consumer) {
    let client = connect(broker, Some(client_id)).await;
    let mut options = ConsumerOptions::default();
    options.subscription = Some("all".to_owned());
    let consumer = client.consumer(news(), &options).await.unwrap();
    (client, consumer)
}

async fn consume(consumer: &mut Consumer, expected: &[String]) {
    for text in expected {
        assert_eq!(&receive(consumer).await, text);
    }
    consumer.acknowledge().unwrap().await.unwrap();
}

/// Leaves a queue and a subscription with 60 messages each, of which 20 are acknowledged.
async fn build_history(broker: &Broker) {
    let (_subscriber, mut subscription) = subscribe(broker, "reader").await;
    let client = connect(broker, None).await;
    let mut consumer = client.consumer(orders(), &ConsumerOptions::default()).await.unwrap();
    for (destination, consumer) in [(orders(), &mut consumer), (news(), &mut subscription)] {
        send_all(broker, &destination, &numbered(0..40)).await;
        consume(consumer, &numbered(0..20)).await;
        send_all(broker, &destination, &numbered(40..60)).await;
    }
}

async fn assert_history(broker: &Broker) {
    assert_eq!(drain(broker, &orders()).await, numbered(20..60));
    send_all(broker, &news(), &numbered(60..61)).await;
    let (_subscriber, mut subscription) = subscribe(broker, "reader").await;
    consume(&mut subscription, &numbered(20..61)).await;
}

#[tokio::test]
async fn messages_acknowledgements_and_subscriptions_survive_each_signal() {
    for signal in [Signal::KILL, Signal::TERM, Signal::INT] {
        let mut broker = Broker::started();
        build_history(&broker).await;

        let ended = broker.end_with(signal);
        assert_eq!(ended.status.success(), signal != Signal::KILL, "{ended:#?}");

        broker.start();
        assert_history(&broker).await;
    }
}

#[tokio::test]
async fn a_deleted_index_is_rebuilt_to_the_same_state() {
    for signal in [Signal::KILL, Signal::TERM] {
        let mut broker = Broker::started();
        build_history(&broker).await;
        broker.end_with(signal);

        fs::remove_file(broker.store().join("index")).unwrap();

        broker.start();
        assert_history(&broker).await;
    }
}

#[tokio::test]
async fn only_a_committed_transaction_survives_a_kill() {
    let mut broker = Broker::started();
    let client = connect(&broker, None).await;
    let mut producer = client.producer(orders()).await.unwrap();
    let (open, committed) = (client.begin().unwrap(), client.begin().unwrap());
    for (transaction, texts) in [(&open, numbered(0..5)), (&committed, numbered(5..10))] {
        for text in texts {
            let message = producer.text(&text);
            producer.send_in(transaction, message).await.unwrap();
        }
    }
    committed.commit().await.unwrap();

    broker.kill_and_restart();

    assert_eq!(drain(&broker, &orders()).await, numbered(5..10));
}

/// Sends `NAME 0`, `NAME 1`... until the connection breaks, and returns how many were confirmed.
async fn send_until_killed(client: Client, name: String, progress: mpsc::UnboundedSender<()>) -> u32 {
    let mut producer = client.producer(orders()).await.unwrap();
    progress.send(()).unwrap();
    let mut confirmed = 0;
    loop {
        let message = producer.text(&format!("{name} {confirmed} {:500}", ""));
        if async { producer.send(message).await?.await }.await.is_err() {
            return confirmed;
        }
        confirmed += 1;
        progress.send(()).unwrap();
    }
}

async fn kill_under_load_loses_and_repeats_nothing(strategy: &str) {
    // Small segments and frequent upkeep, so that the kills also meet rolls and checkpoints.
    let mut broker = Broker::configured(&format!(
        r#"journalDiskSyncStrategy="{strategy}" journalMaxFileLength="1mb" checkpointInterval="20"
           cleanupInterval="20""#
    ));
    let mut confirmed = Vec::new();
    broker.start();
    for (life, sends_before_kill) in [150, 1700, 40, 600].into_iter().enumerate() {
        let (progress, mut confirmations) = mpsc::unbounded_channel();
        let mut writers = JoinSet::new();
        for writer in 0..4 {
            let name = format!("{life}.{writer}");
            let sending = send_until_killed(connect(&broker, None).await, name.clone(), progress.clone());
            writers.spawn(async move { (name, sending.await) });
            confirmations.recv().await;
        }
        for _ in 0..sends_before_kill {
            timeout(PATIENCE, confirmations.recv()).await.expect("no send was confirmed");
        }
        broker.kill();
        confirmed.extend(timeout(PATIENCE, writers.join_all()).await.unwrap());
        broker.start();
    }

    let delivered = drain(&broker, &orders()).await;
    let mut accounted_for = 0;
    for (name, confirmed) in confirmed {
        let own = delivered.iter().filter_map(|text| text.strip_prefix(&format!("{name} ")));
        let numbers: Vec<u32> = own.map(|number| number.trim().parse().unwrap()).collect();
        // The send that the kill cut off may or may not have been stored.
        let whole = |count| numbers.iter().copied().eq(0..count);
        assert!(whole(confirmed) || whole(confirmed + 1), "{name}: {confirmed} confirmed, got {numbers:?}");
        accounted_for += numbers.len();
    }
    assert_eq!(accounted_for, delivered.len());

    broker.kill_and_restart();
    assert_eq!(drain(&broker, &orders()).await, [""; 0], "acknowledged messages came back");
}

#[tokio::test]
async fn a_kill_under_load_loses_and_repeats_nothing_when_always_syncing() {
    kill_under_load_loses_and_repeats_nothing("always").await;
}

#[tokio::test]
async fn a_kill_under_load_loses_and_repeats_nothing_when_syncing_periodically() {
    kill_under_load_loses_and_repeats_nothing("periodic").await;
}

#[tokio::test]
async fn a_kill_under_load_loses_and_repeats_nothing_when_never_syncing() {
    kill_under_load_loses_and_repeats_nothing("never").await;
}

#[tokio::test]
async fn sql_with_journal_keeps_its_history_and_leaves_a_whole_database_only_by_a_clean_stop() {
    let mut broker = Broker::configured("");
    let database = format!("sqlite://{}", broker.home().join("store.db").display());
    let (plain, journaled) = (format!("--store {database}"), format!("--store journal+{database}"));
    broker.start_with(&journaled);
    build_history(&broker).await;
    broker.kill();
    broker.refused_start(&plain).failure(&["journal"]);

    broker.start_with(&journaled);
    broker.stop();
    broker.start_with(&plain);
    assert_history(&broker).await;
}
