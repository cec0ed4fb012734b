//! `cairnmq send`.
//!
//! Invariant: it succeeds only if the broker confirmed every message. Otherwise it says how many it did confirm.

mod input;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use anyhow::{Context, anyhow};
use cairn_broker::{Destination, Properties, Value};
use cairn_server::client::{Confirmation, Producer};
use tokio::sync::mpsc;

use self::input::{Body, Input};
use crate::process::{self, StopSignals};
use crate::remote::{self, RemoteArgs};
use crate::units;

/// Enough for messages to share the broker's syncs.
const MAX_UNCONFIRMED: usize = 1000;
const BODIES_READ_AHEAD: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cairnmq send queue://orders 'first order' 'second order'
  cairnmq send topic://news < headlines.txt
  cairnmq send queue://scans --whole --bytes < scan.pdf

The exit status is 0 only if the broker confirmed every message.")]
pub(crate) struct SendArgs {
    /// Where to send: queue://NAME or topic://NAME. A bare name is a queue
    #[arg(value_parser = remote::destination)]
    destination: Destination,
    /// One message for each. Without any, one for each line of standard input
    #[arg(value_name = "MESSAGE")]
    messages: Vec<String>,
    /// Send all of standard input as one message
    #[arg(long, conflicts_with = "messages")]
    whole: bool,
    /// Send bytes messages, not text messages
    #[arg(long)]
    bytes: bool,
    /// Let the broker keep the messages in memory only
    #[arg(long)]
    non_persistent: bool,
    /// From 0, the lowest, to 9
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(0..=9))]
    priority: u8,
    /// Let the messages expire after this long, as in 500ms or 10min
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    ttl: Option<Duration>,
    /// Give each message a string property. May be repeated
    #[arg(long = "property", value_name = "NAME=VALUE", value_parser = property)]
    properties: Vec<(String, Value)>,
    #[command(flatten)]
    remote: RemoteArgs,
}

fn property(text: &str) -> Result<(String, Value), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), Value::String(value.to_owned()))),
        _ => Err("expected NAME=VALUE"),
    }
}

pub(crate) fn run(args: SendArgs) -> anyhow::Result<()> {
    process::block_on(async {
        let properties = Properties::from_pairs(&args.properties)?;
        let client = args.remote.connect(None).await?;
        let mut sender = Sender {
            producer: client.producer(args.destination).await?,
            persistent: !args.non_persistent,
            priority: args.priority,
            ttl: args.ttl.filter(|ttl| !ttl.is_zero()),
            properties,
            unconfirmed: VecDeque::new(),
            sent: 0,
            confirmed: 0,
        };
        let bodies = read_bodies(args.messages, args.whole, args.bytes)?;
        let mut signals = StopSignals::catch()?;
        let outcome = tokio::select! {
            outcome = sender.send_all(bodies) => outcome,
            signal = signals.next() => Err(anyhow!("stopped by {signal}")),
        };
        outcome.map_err(|cause| anyhow!("{cause:#}\n{}", sender.account()))?;
        // Everything is confirmed. To fail now would invite sending it all again.
        if let Err(cause) = client.close().await {
            tracing::warn!("every message was confirmed, but the connection did not close cleanly: {cause}");
        }
        Ok(())
    })
}

/// Reads on a thread of its own, so that the connection stays alive while the input is quiet.
fn read_bodies(
    arguments: Vec<String>,
    whole: bool,
    as_bytes: bool,
) -> anyhow::Result<mpsc::Receiver<anyhow::Result<Body>>> {
    let (bodies, receiver) = mpsc::channel(BODIES_READ_AHEAD);
    let read = move || {
        let pass_on = |body| bodies.blocking_send(body).is_ok();
        if arguments.is_empty() {
            let mut input = Input::new(io::stdin().lock(), whole, as_bytes);
            std::iter::from_fn(|| input.next_body().transpose()).all(pass_on)
        } else {
            let body = |text: String| Ok(if as_bytes { Body::Bytes(text.into()) } else { Body::Text(text) });
            arguments.into_iter().map(body).all(pass_on)
        }
    };
    std::thread::Builder::new().name("input".to_owned()).spawn(read).context("cannot start a thread")?;
    Ok(receiver)
}

struct Sender {
    producer: Producer,
    persistent: bool,
    priority: u8,
    ttl: Option<Duration>,
    properties: Properties,
    unconfirmed: VecDeque<Confirmation>,
    sent: u64,
    confirmed: u64,
}

impl Sender {
    async fn send_all(&mut self, mut bodies: mpsc::Receiver<anyhow::Result<Body>>) -> anyhow::Result<()> {
        let outcome = loop {
            let has_room = self.unconfirmed.len() < MAX_UNCONFIRMED;
            tokio::select! {
                biased;
                Some(confirmed) = self.confirm_oldest() => confirmed?,
                body = bodies.recv(), if has_room => match body {
                    None => break Ok(()),
                    Some(Err(cause)) => break Err(cause),
                    Some(Ok(body)) => if let Err(cause) = self.send(body).await {
                        break Err(cause);
                    },
                },
            }
        };
        // Also after bad input, so that the account is exact.
        while let Some(confirmed) = self.confirm_oldest().await {
            confirmed?;
        }
        outcome
    }

    async fn send(&mut self, body: Body) -> anyhow::Result<()> {
        let mut message = match body {
            Body::Text(text) => self.producer.text(&text),
            Body::Bytes(bytes) => self.producer.bytes(bytes),
        };
        message.persistent = self.persistent;
        message.priority = self.priority;
        message.expiration = self.ttl.map_or(0, |ttl| message.timestamp + ttl.as_millis() as u64);
        message.properties = self.properties.clone();
        self.unconfirmed.push_back(self.producer.send(message).await?);
        self.sent += 1;
        Ok(())
    }

    async fn confirm_oldest(&mut self) -> Option<anyhow::Result<()>> {
        let outcome = self.unconfirmed.front_mut()?.await;
        self.unconfirmed.pop_front();
        self.confirmed += u64::from(outcome.is_ok());
        Some(outcome.map_err(Into::into))
    }

    fn account(&self) -> String {
        match (self.confirmed, self.sent - self.confirmed) {
            (0, 0) => "Nothing was sent.".to_owned(),
            (confirmed, 0) => {
                format!("The broker confirmed the first {confirmed}, and no other message was sent.")
            }
            (confirmed, open) => format!(
                "The broker confirmed the first {confirmed}. The next {open} went out unconfirmed: check whether \
                 they arrived before you send them again."
            ),
        }
    }
}
