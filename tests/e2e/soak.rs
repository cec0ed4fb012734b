//! Steady traffic under random kill -9, with stragglers in every segment so that compaction never rests.
//!
//! `CAIRN_SOAK_SECONDS=600 cargo test --release --test e2e soak -- --nocapture` runs it for ten minutes, and
//! `CAIRN_SOAK_SEED` chooses the moments of the kills.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cairn_broker::Destination;
use cairn_server::client::{Client, ClientError, ClientOptions, ConsumerOptions, body};
use tokio::time::{sleep, timeout};

use crate::harness::{Broker, PATIENCE, disk_bytes};

const MIB: u64 = 1 << 20;
const SEGMENT_BYTES: u64 = 2 * MIB;
const BODY_BYTES: usize = 1_000;
/// Keeps the traffic to a rate that any disk can follow.
const PAUSE: Duration = Duration::from_millis(10);

/// The books of one queue or durable subscription.
struct Channel {
    destination: Destination,
    /// How many are sent in each round, and how many are left waiting.
    batch: u64,
    backlog: usize,
    sent: u64,
    /// What may still come, and whether it must: a kill that cuts a commit off leaves that open.
    pending: BTreeMap<u64, bool>,
    consumed: u64,
}

fn text(number: u64) -> String {
    format!("{number:<10}").repeat(BODY_BYTES / 10)
}

impl Channel {
    fn new(destination: Destination, batch: u64, backlog: usize) -> Self {
        Self { destination, batch, backlog, sent: 0, pending: BTreeMap::new(), consumed: 0 }
    }

    /// Sends and consumes for `rounds`, or until the connection breaks.
    async fn run(&mut self, url: &str, rounds: usize) -> Result<(), ClientError> {
        let (mut options, mut reading) = (ClientOptions::default(), ConsumerOptions::default());
        options.client_id = Some(self.destination.to_string());
        reading.subscription = (!self.destination.is_queue()).then(|| "soak".to_owned());
        reading.prefetch = 100;
        let client = Client::connect(url, &options).await?;
        let mut consumer = client.consumer(self.destination.clone(), &reading).await?;
        let mut producer = client.producer(self.destination.clone()).await?;
        for _ in 0..rounds {
            let (transaction, numbers) = (client.begin()?, self.sent..self.sent + self.batch);
            self.sent = numbers.end;
            for number in numbers.clone() {
                let message = producer.text(&text(number));
                producer.send_in(&transaction, message).await?;
            }
            self.pending.extend(numbers.clone().map(|number| (number, false)));
            transaction.commit().await?;
            self.pending.extend(numbers.map(|number| (number, true)));

            let (transaction, mut received) = (client.begin()?, Vec::new());
            let mut owed = self.pending.values().filter(|&&is_owed| is_owed).count();
            while owed > self.backlog && received.len() < 100 {
                let delivery = timeout(PATIENCE, consumer.receive()).await.expect("a message was lost")?;
                let number = self.audit(&body::text(&delivery.message)?, received.last().copied());
                owed -= usize::from(self.pending[&number]);
                received.push(number);
            }
            consumer.acknowledge_in(&transaction)?;
            self.pending.extend(received.iter().map(|&number| (number, false)));
            transaction.commit().await?;
            if let Some(last) = received.last() {
                self.pending = self.pending.split_off(&(last + 1));
                self.consumed += received.len() as u64;
            }
            sleep(PAUSE).await;
        }
        client.close().await
    }

    /// Returns the number of a delivery that is intact, new, and passes nothing that is owed.
    fn audit(&self, delivered: &str, previous: Option<u64>) -> u64 {
        let (name, number) = (&self.destination, delivered[..10].trim().parse().unwrap());
        assert_eq!(delivered, text(number), "{name}: a damaged body");
        assert!(previous < Some(number) && self.pending.contains_key(&number), "{name}: {number} came twice");
        let lost = self.pending.range(previous.map_or(0, |it| it + 1)..number).find(|(_, is_owed)| **is_owed);
        assert_eq!(lost, None, "{name}: lost before {number}");
        number
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test]
async fn kills_during_compaction_lose_and_repeat_nothing_and_usage_stays_flat() {
    let (seconds, seed) = (setting("CAIRN_SOAK_SECONDS", 6), setting("CAIRN_SOAK_SEED", 0));
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut broker = Broker::configured(&format!(
        r#"journalMaxFileLength="{SEGMENT_BYTES}" checkpointInterval="300" cleanupInterval="200""#
    ));
    let mut channels = [
        Channel::new(Destination::queue("busy"), 50, 0),
        Channel::new(Destination::queue("slow"), 1, 1_000),
        Channel::new(Destination::topic("slow"), 1, 2_000),
    ];
    let longest_life = (seconds * 1_000 / 4).min(8_000);
    let (began, mut samples) = (Instant::now(), Vec::new());
    while began.elapsed().as_secs() < seconds {
        broker.start();
        let ([busy, queue, topic], url) = (&mut channels, broker.url());
        let kill = async {
            sleep(Duration::from_millis(random.u64(0..longest_life))).await;
            let memory = broker.process().peak_memory_bytes();
            broker.kill();
            samples.push((memory, disk_bytes(&broker.store())));
        };
        let forever = usize::MAX;
        let ended =
            tokio::join!(busy.run(&url, forever), queue.run(&url, forever), topic.run(&url, forever), kill);
        assert!(ended.0.is_err() && ended.1.is_err() && ended.2.is_err());
    }

    broker.start();
    for channel in &mut channels {
        // Whatever is stored comes before these last messages.
        channel.backlog = 0;
        channel.run(&broker.url(), 1 + channel.pending.len() / 40).await.unwrap();
        assert_eq!(channel.pending, BTreeMap::new(), "{}", channel.destination);
    }
    let consumed: u64 = channels.iter().map(|channel| channel.consumed).sum();
    println!("{} kills, {consumed} messages", samples.len());
    for (quarter, samples) in samples.chunks(samples.len().div_ceil(4)).enumerate() {
        let (memory, disk) = samples.iter().fold((0, 0), |peak, it| (peak.0.max(it.0), peak.1.max(it.1)));
        println!(
            "quarter {}: at most {} MiB of memory, {} MiB of disk",
            quarter + 1,
            memory / MIB,
            disk / MIB
        );
        assert!(memory < 64 * MIB && disk < 20 * SEGMENT_BYTES);
    }
}
