//! Memory and disk stay within their limits, and what a limit holds back goes on once there is room.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cairn_broker::{Destination, Message};
use cairn_server::client::{ClientError, ConsumerOptions, Producer};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::harness::{Broker, PATIENCE, connect, drain, numbered, receive, send_all};

const MIB: u64 = 1 << 20;
/// How many messages make a MiB.
const PER_MIB: u32 = 64;
const SMALL_QUEUE: &str = r#"<destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="orders" memoryLimit="1mb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>
    </policyEntries></policyMap></destinationPolicy>"#;

fn orders() -> Destination {
    Destination::queue("orders")
}

/// `attributes` and `children` go on the `broker` element.
fn configured(attributes: &str, children: &str) -> Broker {
    let broker = Broker::configured(r#"journalMaxFileLength="1mb" journalDiskSyncStrategy="never""#);
    let file = broker.home().join("activemq.xml");
    let xml = fs::read_to_string(&file).unwrap();
    fs::write(file, xml.replace("/core\">", &format!("/core\" {attributes}>{children}"))).unwrap();
    broker
}

fn started(children: &str, flags: &str) -> Broker {
    let mut broker = configured("", children);
    broker.start_with(flags);
    broker
}

fn system_usage(attributes: &str) -> String {
    format!("<systemUsage><systemUsage {attributes}/></systemUsage>")
}

fn text(number: u32) -> String {
    format!("{number:07} ").repeat(MIB as usize / PER_MIB as usize / 8)
}

fn message(producer: &mut Producer, number: u32, persistent: bool) -> Message {
    let mut message = producer.text(&text(number));
    message.persistent = persistent;
    message
}

/// The size of the files directly in a folder, which may come and go meanwhile.
fn bytes_in(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).filter(|it| it.is_file()).map(|it| it.len()).sum()
}

async fn until(what: &str, is_so: impl Fn() -> bool) {
    let waiting = async {
        while !is_so() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, waiting).await.expect(what);
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Persistent,
    NonPersistent,
    /// Persistent, and written as fast as the socket takes them.
    Unconfirmed,
}

/// A producer that sends to `orders` on a connection of its own.
struct Flood {
    count: u32,
    sent: Arc<AtomicU32>,
    task: JoinHandle<()>,
}

impl Flood {
    async fn start(broker: &Broker, mebibytes: u32, mode: Mode) -> Self {
        let (count, sent) = (mebibytes * PER_MIB, Arc::new(AtomicU32::new(0)));
        let (client, progress) = (connect(broker, None).await, sent.clone());
        let task = tokio::spawn(async move {
            let mut producer = client.producer(orders()).await.unwrap();
            for number in 0..count {
                let message = message(&mut producer, number, mode != Mode::NonPersistent);
                match mode {
                    Mode::Unconfirmed => producer.send_unconfirmed(message).await.unwrap(),
                    _ => producer.send(message).await.unwrap().await.unwrap(),
                }
                progress.fetch_add(1, Ordering::Relaxed);
            }
            client.close().await.unwrap();
        });
        Self { count, sent, task }
    }

    /// Waits until it has sent a MiB and then stands still. A slow machine can only make this return early.
    async fn held(&self) {
        let sent = || self.sent.load(Ordering::Relaxed);
        until("too little was taken", || sent() >= PER_MIB).await;
        let mut before = 0;
        while std::mem::replace(&mut before, sent()) != before {
            sleep(Duration::from_millis(300)).await;
        }
        assert!(before < self.count, "the producer was never held");
    }

    async fn finish(self) {
        timeout(PATIENCE, self.task).await.expect("the producer is still held").unwrap();
    }
}

/// Takes `count` messages from `orders`, each whole and in its turn, and calls `check` after each.
async fn consume(broker: &Broker, count: u32, check: impl Fn()) {
    let client = connect(broker, None).await;
    let mut options = ConsumerOptions::default();
    options.prefetch = 16;
    let mut consumer = client.consumer(orders(), &options).await.unwrap();
    for number in 0..count {
        let received = receive(&mut consumer).await;
        assert!(received == text(number), "expected {number}, got {}", &received[..8]);
        drop(consumer.acknowledge().unwrap());
        check();
    }
    client.close().await.unwrap();
}

async fn assert_another_queue_flows(broker: &Broker) {
    let other = Destination::queue("other");
    send_all(broker, &other, &numbered(0..10)).await;
    assert_eq!(drain(broker, &other).await, numbered(0..10));
}

#[tokio::test]
async fn a_non_persistent_backlog_spills_to_disk_and_comes_back_in_order() {
    let mut broker = started("", "--memory-usage 2mb");
    let (temp, idle) = (broker.store().join("temp"), broker.process().peak_memory_bytes());
    Flood::start(&broker, 48, Mode::NonPersistent).await.finish().await;
    assert!(bytes_in(&temp) >= 46 * MIB);

    consume(&broker, 48 * PER_MIB, || ()).await;

    until("temporary files remain", || bytes_in(&temp) == 0).await;
    let grown = broker.process().peak_memory_bytes() - idle;
    assert!(grown < 24 * MIB, "memory grew by {grown} bytes");
}

#[tokio::test]
async fn temp_usage_holds_while_persistent_traffic_goes_on_and_the_producer_resumes() {
    let broker = started("", "--memory-usage 2mb --temp-usage 4mb");
    let temp = broker.store().join("temp");
    let flood = Flood::start(&broker, 12, Mode::NonPersistent).await;
    until("nothing spilled", || bytes_in(&temp) > 3 * MIB).await;
    flood.held().await;
    assert!(bytes_in(&temp) <= 4 * MIB);
    assert_another_queue_flows(&broker).await;

    consume(&broker, flood.count, || ()).await;
    flood.finish().await;
}

#[tokio::test]
async fn store_usage_holds_and_the_producer_resumes() {
    let broker = started("", "--store-usage 24mb");
    let check = || {
        let used = bytes_in(&broker.store());
        assert!(used <= 24 * MIB, "the store takes {used} bytes");
    };
    let flood = Flood::start(&broker, 48, Mode::Persistent).await;
    flood.held().await;
    check();

    consume(&broker, flood.count, check).await;
    flood.finish().await;
}

#[tokio::test]
async fn a_connection_that_is_no_longer_read_resumes_and_holds_up_no_other() {
    let broker = started(SMALL_QUEUE, "");
    // More than the kernel's buffers take.
    let flood = Flood::start(&broker, 64, Mode::Unconfirmed).await;
    flood.held().await;
    assert_another_queue_flows(&broker).await;

    consume(&broker, flood.count, || ()).await;
    flood.finish().await;
}

#[tokio::test]
async fn send_fail_if_no_space_names_the_limit_and_keeps_exactly_what_was_confirmed() {
    let (at_once, later) = ("sendFailIfNoSpace='true'", "sendFailIfNoSpaceAfterTimeout='50'");
    for (children, flags, persistent, limit) in [
        (system_usage(at_once) + SMALL_QUEUE, "", true, "memoryLimit"),
        (SMALL_QUEUE.replace("memoryLimit", &format!("{later} memoryLimit")), "", false, "memoryLimit"),
        (system_usage(later), "--memory-usage 1mb --temp-usage 1mb", false, "tempUsage"),
        (system_usage(at_once), "--store-usage 24mb", true, "storeUsage"),
    ] {
        let broker = started(&children, flags);
        let client = connect(&broker, None).await;
        let mut producer = client.producer(orders()).await.unwrap();
        let mut confirmed = 0;
        let refusal = loop {
            assert!(confirmed < 24 * PER_MIB, "{limit} refused nothing");
            let message = message(&mut producer, confirmed, persistent);
            match timeout(PATIENCE, producer.send(message).await.unwrap()).await.unwrap() {
                Ok(()) => confirmed += 1,
                Err(refusal) => break refusal,
            }
        };
        let ClientError::Refused { class, message, .. } = &refusal else { panic!("{refusal}") };
        assert!(class.ends_with("ResourceAllocationException") && message.contains(limit), "{refusal}");
        assert!(confirmed >= PER_MIB / 2, "{limit} took only {confirmed}");

        consume(&broker, confirmed, || ()).await;
        // The store frees its room in the background, and a marker would be refused until it has.
        let mut marker = producer.text("end");
        marker.persistent = false;
        producer.send(marker).await.unwrap().await.unwrap();
        let mut consumer = client.consumer(orders(), &ConsumerOptions::default()).await.unwrap();
        assert!(receive(&mut consumer).await == "end", "a message refused at {limit} was kept");
    }
}

#[tokio::test]
async fn an_abandoned_subscription_goes_for_good_with_a_log_line_and_one_in_use_stays() {
    let timeouts = "offlineDurableSubscriberTimeout='200' offlineDurableSubscriberTaskSchedule='20'";
    let mut broker = configured(timeouts, "");
    broker.start();
    let (news, mut options) = (Destination::topic("news"), ConsumerOptions::default());
    options.subscription = Some("all".to_owned());
    let (present, absent) = (connect(&broker, Some("present")).await, connect(&broker, Some("absent")).await);
    let mut in_use = present.consumer(news.clone(), &options).await.unwrap();
    let _abandoned = absent.consumer(news.clone(), &options).await.unwrap();
    send_all(&broker, &news, &numbered(0..1)).await;
    absent.close().await.unwrap();

    let line = r#"removed the durable subscription "all" of client "absent""#;
    broker.process().watch_log(|log| log.contains(line).then_some(())).unwrap();
    assert_eq!([receive(&mut in_use).await], *numbered(0..1));
    assert!(!broker.process().log().contains(r#"of client "present""#));

    broker.stop();
    broker.configure("", "tcp://127.0.0.1:0");
    broker.start();
    let returned = connect(&broker, Some("absent")).await;
    let mut anew = returned.consumer(news.clone(), &options).await.unwrap();
    send_all(&broker, &news, &numbered(1..2)).await;
    assert_eq!([receive(&mut anew).await], *numbered(1..2));
}

#[tokio::test]
async fn a_transaction_far_larger_than_memory_takes_effect_whole_or_not_at_all() {
    for persistent in [true, false] {
        let mut broker = started("", "--memory-usage 4mb");
        let idle = broker.process().peak_memory_bytes();
        let client = connect(&broker, None).await;
        let mut producer = client.producer(orders()).await.unwrap();
        for (mebibytes, commits) in [(8, false), (48, true)] {
            let transaction = client.begin().unwrap();
            for number in 0..mebibytes * PER_MIB {
                let message = message(&mut producer, number, persistent);
                timeout(PATIENCE, producer.send_in(&transaction, message)).await.unwrap().unwrap();
            }
            match commits {
                true => timeout(PATIENCE, transaction.commit()).await.unwrap().unwrap(),
                false => timeout(PATIENCE, transaction.rollback()).await.unwrap().unwrap(),
            }
        }
        let grown = broker.process().peak_memory_bytes() - idle;
        assert!(grown < 32 * MIB, "memory grew by {grown} bytes (persistent: {persistent})");
        if persistent {
            broker.kill_and_restart();
        }

        consume(&broker, 48 * PER_MIB, || ()).await;
        assert!(drain(&broker, &orders()).await.is_empty());
    }
}

#[tokio::test]
async fn a_second_broker_is_refused_a_tmp_data_directory_and_a_restart_empties_it() {
    let mut broker = configured("tmpDataDirectory='spill'", "");
    broker.start_with("--memory-usage 1mb");
    let temp = broker.home().join("spill/cairnmq-temp");
    Flood::start(&broker, 4, Mode::NonPersistent).await.finish().await;

    broker.refused_start("--data-dir other").failure(&["another broker", "tmpDataDirectory"]);
    assert!(bytes_in(&temp) >= 3 * MIB);

    broker.kill_and_restart();
    assert_eq!(bytes_in(&temp), 0);
}
