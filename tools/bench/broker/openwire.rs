//! The connections of an OpenWire run: writers that fill a queue, and a reader that empties and checks it.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use cairn_broker::Destination;
use cairn_server::client::{Client, Consumer, ConsumerOptions, Producer, body};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Remote;
use super::ledger::{Bodies, Ledger};
use super::patience::{AFTERMATH, PATIENCE, SHORT_PATIENCE, watched};
use crate::bench::interrupt;
use crate::bench::latency::Latencies;
use crate::bench::load::Load;
use crate::bench::pace::Round;

const PREFETCH_BYTES: usize = 64 << 20;
const MAX_PREFETCH: usize = 1000;

/// One run's traffic on one queue.
pub(super) struct Traffic {
    queue: Destination,
    pipeline: usize,
    prefetch: u32,
    reader: Client,
    connections: Vec<Client>,
    writers: Vec<Writer>,
    shared: Arc<Shared>,
    ledger: Ledger,
}

struct Shared {
    bodies: Bodies,
    /// Counts confirmations and deliveries, to tell a slow broker from a stuck one.
    progress: AtomicU64,
}

struct Writer {
    number: u32,
    producer: Producer,
    sent: u64,
}

impl Traffic {
    /// Connects, without creating anything on the broker yet.
    pub(super) async fn connect(remote: &Remote<'_>, load: &Load, pipeline: usize) -> Result<Self> {
        let reader = Client::connect(remote.url, &remote.options).await?;
        let mut connections = Vec::new();
        for _ in 0..load.writers() {
            connections.push(Client::connect(remote.url, &remote.options).await?);
        }
        Ok(Self {
            queue: Destination::queue(format!("cairnmq-bench-{:032x}", fastrand::u128(..))),
            pipeline,
            prefetch: (PREFETCH_BYTES / load.message_size).clamp(2, MAX_PREFETCH) as u32,
            reader,
            connections,
            writers: Vec::new(),
            shared: Arc::new(Shared { bodies: Bodies::new(load.message_size), progress: AtomicU64::new(0) }),
            ledger: Ledger::new(load.writers()),
        })
    }

    pub(super) fn provider(&self) -> &str {
        self.reader.provider()
    }

    pub(super) fn verified(&self) -> u64 {
        self.ledger.verified()
    }

    pub(super) async fn add_producers(&mut self) -> Result<()> {
        for (number, connection) in (0..).zip(&self.connections) {
            let producer = connection.producer(self.queue.clone()).await?;
            self.writers.push(Writer { number, producer, sent: 0 });
        }
        Ok(())
    }

    /// Sends what the round admits, and waits for every confirmation.
    pub(super) async fn send(&mut self, round: &Arc<Round>) -> Result<Latencies> {
        let mut tasks = JoinSet::new();
        for writer in self.writers.drain(..) {
            tasks.spawn(writer.send(Arc::clone(round), Arc::clone(&self.shared), self.pipeline));
        }
        let mut latencies = Latencies::new();
        let gather = async {
            while let Some(ended) = tasks.join_next().await {
                let (writer, its_latencies) = ended??;
                latencies.merge(&its_latencies);
                self.ledger.sent[writer.number as usize] = writer.sent;
                self.writers.push(writer);
            }
            Ok(())
        };
        watched(&self.shared.progress, gather).await.context("a send was not confirmed")?;
        Ok(latencies)
    }

    /// Receives and checks all that was sent, and returns how long that took. The queue must then be empty.
    pub(super) async fn read_back(&mut self) -> Result<Duration> {
        let shared = Arc::clone(&self.shared);
        let read = async {
            let mut options = ConsumerOptions::default();
            options.prefetch = self.prefetch;
            let began = Instant::now();
            let mut consumer = self.reader.consumer(self.queue.clone(), &options).await?;
            let outcome = self.drain(&mut consumer, began).await;
            let closed = consumer.close().await;
            let elapsed = outcome?;
            closed?;
            Ok(elapsed)
        };
        let outcome = watched(&shared.progress, read).await;
        interrupt::check()?;
        outcome.with_context(|| {
            format!("verification failed with {} confirmed messages not yet back", self.ledger.outstanding())
        })
    }

    async fn drain(&mut self, consumer: &mut Consumer, began: Instant) -> Result<Duration> {
        while self.ledger.outstanding() > 0 {
            interrupt::check()?;
            // Never waits with anything unacknowledged: ActiveMQ reads its next page only on an acknowledgement.
            let first = consumer.receive().await?;
            let waiting = iter::from_fn(|| consumer.try_receive());
            for received in iter::once(first).chain(waiting).take(self.prefetch as usize / 2) {
                self.ledger.check(&self.shared.bodies, &body::bytes(&received.message)?)?;
                self.shared.progress.fetch_add(1, Ordering::Relaxed);
            }
            let acknowledged = consumer.acknowledge()?;
            // The last confirmation covers those before it.
            if self.ledger.outstanding() == 0 {
                acknowledged.await?;
            }
        }
        let elapsed = began.elapsed();
        if let Ok(surplus) = timeout(AFTERMATH, consumer.receive()).await {
            self.ledger.check(&self.shared.bodies, &body::bytes(&surplus?.message)?)?;
            bail!("more messages arrived than were sent");
        }
        Ok(elapsed)
    }

    /// Removes the queue with whatever it still holds.
    pub(super) async fn remove_queue(self, remote: &Remote<'_>) -> Result<()> {
        // First, since a send still on its way would create the queue anew, and a consumer would keep it.
        let mut goodbyes = JoinSet::new();
        for client in self.connections.into_iter().chain([self.reader]) {
            goodbyes.spawn(async move { timeout(SHORT_PATIENCE, client.close()).await });
        }
        goodbyes.join_all().await;

        let remove = async {
            let client = Client::connect(remote.url, &remote.options).await?;
            client.remove_destination(self.queue.clone()).await?;
            Ok(client.close().await?)
        };
        let removed = timeout(PATIENCE, remove).await.context("the broker does not answer").flatten();
        removed.with_context(|| format!("cannot remove {} from the broker; remove it by hand", self.queue))
    }
}

impl Writer {
    async fn send(
        mut self,
        round: Arc<Round>,
        shared: Arc<Shared>,
        pipeline: usize,
    ) -> Result<(Self, Latencies)> {
        let mut latencies = Latencies::new();
        let mut in_flight = VecDeque::new();
        loop {
            while in_flight.len() < pipeline
                && let Some(began) = round.admit()
            {
                let message = self.producer.bytes(shared.bodies.make(self.number, self.sent));
                in_flight.push_back((began, self.producer.send(message).await?));
                self.sent += 1;
            }
            let Some((began, confirmation)) = in_flight.pop_front() else {
                return Ok((self, latencies));
            };
            confirmation.await?;
            latencies.record(began.elapsed());
            shared.progress.fetch_add(1, Ordering::Relaxed);
        }
    }
}
