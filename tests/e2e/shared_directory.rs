//! A master and a slave on one journal directory.

use std::fs;

use cairn_broker::Destination;
use rustix::process::Signal;
use tokio::time::timeout;

use crate::harness::{Broker, PATIENCE, connect, drain, numbered, send_all};

fn orders() -> Destination {
    Destination::queue("orders")
}

#[tokio::test]
async fn a_slave_takes_over_all_that_its_master_confirmed() {
    for signal in [Signal::KILL, Signal::TERM] {
        let mut broker = Broker::started();
        let slave = broker.start_slave();
        send_all(&broker, &orders(), &numbered(0..20)).await;
        assert!(!slave.log().to_lowercase().contains("listening"), "{}", slave.log());

        broker.end_with(signal);
        broker.follow(slave);

        assert_eq!(drain(&broker, &orders()).await, numbered(0..20));
        assert_eq!(broker.process().log().matches("is a slave").count(), 1);
    }
}

#[tokio::test]
async fn a_waiting_slave_stops_when_asked_and_leaves_its_master_alone() {
    let broker = Broker::started();
    broker.start_slave().end_with(Signal::TERM).success();
    send_all(&broker, &orders(), &numbered(0..3)).await;
    assert_eq!(drain(&broker, &orders()).await, numbered(0..3));
}

#[tokio::test]
async fn a_master_that_loses_its_lock_file_confirms_nothing_more_and_exits() {
    for is_replaced in [false, true] {
        let mut broker = Broker::started();
        let slave = broker.start_slave();
        send_all(&broker, &orders(), &numbered(0..5)).await;
        let client = connect(&broker, None).await;
        let mut producer = client.producer(orders()).await.unwrap();

        let (lock, other) = (broker.store().join("lock"), broker.home().join("other"));
        fs::write(&other, "").unwrap();
        if is_replaced { fs::rename(other, &lock) } else { fs::remove_file(&lock) }.unwrap();

        let message = producer.text("too late");
        if let Ok(receipt) = producer.send(message).await {
            assert!(timeout(PATIENCE, receipt).await.unwrap().is_err());
        }
        broker.wait().failure(&["lock", "removed or replaced"]);
        broker.follow(slave);
        assert_eq!(drain(&broker, &orders()).await, numbered(0..5));
        assert!(lock.exists());
    }
}

#[test]
fn an_idle_master_notices_that_its_lock_file_is_gone() {
    let mut broker = Broker::started();
    fs::remove_file(broker.store().join("lock")).unwrap();
    broker.wait().failure(&["lock", "removed or replaced"]);
}
