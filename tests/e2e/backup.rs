//! `cairnmq backup`, beside a broker that is writing and compacting.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use cairn_broker::Destination;
use cairn_server::client::ConsumerOptions;
use serde_json::Value;

use crate::harness::{Broker, connect, drain, names_in, numbered, receive, run, send_all};

fn restore(backup: &Path) -> Broker {
    let broker = Broker::configured(r#"checkForCorruptJournalFiles="true" journalMaxFileLength="1mb""#);
    fs::create_dir(broker.store()).unwrap();
    for name in names_in(backup) {
        fs::copy(backup.join(&name), broker.store().join(&name)).unwrap();
    }
    broker
}

#[tokio::test]
async fn a_backup_under_load_holds_every_message_that_was_confirmed_before_it() {
    let mut broker =
        Broker::configured(r#"journalMaxFileLength="16kb" cleanupInterval="5" checkpointInterval="5""#);
    broker.start();
    let (kept, churn) = (Destination::queue("kept"), Destination::queue("churn"));
    let (confirmed, is_over) = (Cell::new(0), Cell::new(false));

    // What is kept lies thinly among what is consumed, so that cleanup moves it all the time.
    let load = async {
        let client = connect(&broker, None).await;
        let mut keeping = client.producer(kept.clone()).await.unwrap();
        let mut churning = client.producer(churn.clone()).await.unwrap();
        let mut consumer = client.consumer(churn.clone(), &ConsumerOptions::default()).await.unwrap();
        while !is_over.get() {
            let number = confirmed.get();
            let (small, large) =
                (keeping.text(&numbered(number..number + 1)[0]), churning.text(&"x".repeat(3_000)));
            keeping.send(small).await.unwrap().await.unwrap();
            confirmed.set(number + 1);
            churning.send(large).await.unwrap().await.unwrap();
            receive(&mut consumer).await;
            consumer.acknowledge().unwrap().await.unwrap();
        }
    };
    let backups = async {
        let (mut taken, mut dropped) = (Vec::new(), 0);
        while taken.len() < 6 || dropped == 0 {
            assert!(taken.len() < 200, "cleanup never ran between two backups");
            let wanted = confirmed.get() + 30;
            while confirmed.get() < wanted {
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
            let (before, home) = (confirmed.get(), broker.home().to_owned());
            let (outcome, copy) = tokio::task::spawn_blocking(move || {
                let outcome = run(&home, "backup store --into backup --json").success();
                assert!(run(&home, "inspect store --json").success().contains(r#""damage":null"#));
                run(&home, "check backup").success();
                (outcome, restore(&home.join("backup")))
            })
            .await
            .unwrap();
            let outcome: Value = serde_json::from_str(&outcome).unwrap();
            assert_eq!(outcome["warnings"], Value::Array(Vec::new()));
            dropped += outcome["dropped_segments"].as_u64().unwrap();
            taken.push((before, copy));
        }
        is_over.set(true);
        taken
    };
    let ((), taken) = tokio::join!(load, backups);

    for (before, mut copy) in taken {
        copy.start();
        let texts = drain(&copy, &kept).await;
        assert!(texts.len() >= before as usize, "{} of {before}", texts.len());
        assert_eq!(texts, numbered(0..texts.len() as u32));
        assert!(drain(&copy, &churn).await.len() <= 1);
    }
}

#[tokio::test]
async fn a_backup_says_what_it_copied_and_never_overwrites_a_store() {
    let mut broker = Broker::started();
    send_all(&broker, &Destination::queue("orders"), &numbered(0..5)).await;
    let home = broker.home().to_owned();

    assert!(
        run(&home, "backup store --into new/backup").success().starts_with("Backed up 5 pending messages")
    );
    run(&home, "backup new/backup --into store").failure(&["in use"]);
    broker.stop();
    run(&home, "backup new/backup --into store").failure(&["not a backup"]);
    run(&home, "backup store --into ./store/").failure(&["the store itself"]);
    run(&home, "backup store --into .").failure(&["activemq.xml"]);
    run(&home, "backup store --into new/backup").success();
    assert!(run(&home, "backup store --into new/backup").success().contains("Copied 0 B"));
}
