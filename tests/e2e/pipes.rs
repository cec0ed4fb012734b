//! What `send` and `receive` do when their input, their output or their broker fails them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};

use cairn_broker::Destination;
use cairn_server::client::{ConsumerOptions, body};

use crate::harness::{Broker, connect, drain, numbered, send_all};

fn cairnmq(broker: &Broker, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cairnmq"));
    command.args(arguments.split(' ')).env_clear().env("CAIRNMQ_URL", broker.url());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn orders() -> Destination {
    Destination::queue("orders")
}

#[track_caller]
fn assert_failed(output: &Output, cause: &str) {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
}

#[tokio::test]
async fn what_receive_did_not_write_stays_with_the_broker_unmarked() {
    let broker = Broker::started();
    let texts = numbered(0..5);
    send_all(&broker, &orders(), &texts).await;

    let (_, closed_pipe) = std::io::pipe().unwrap();
    let output = cairnmq(&broker, "receive orders").stdout(closed_pipe).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let output = cairnmq(&broker, "receive orders --count 2").output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>(), texts[..2]);

    let client = connect(&broker, None).await;
    let mut consumer = client.consumer(orders(), &ConsumerOptions::default()).await.unwrap();
    for text in &texts[2..] {
        let received = consumer.receive().await.unwrap();
        assert_eq!((&body::text(&received.message).unwrap(), received.redeliveries), (text, 0));
    }
}

#[tokio::test]
async fn receive_leaves_a_message_that_it_cannot_print() {
    let broker = Broker::started();
    let client = connect(&broker, None).await;
    let mut producer = client.producer(orders()).await.unwrap();
    let (good, mut damaged) = (producer.text("good"), producer.text("not deflated"));
    damaged.compressed = true;
    producer.send(good).await.unwrap();
    producer.send(damaged).await.unwrap().await.unwrap();

    for printed in ["good\n", ""] {
        let output = cairnmq(&broker, "receive orders").output().unwrap();
        assert_failed(&output, "It stays with the broker");
        assert_eq!(output.stdout, printed.as_bytes());
    }
}

#[tokio::test]
async fn send_stops_at_bad_input_and_says_how_far_it_came() {
    let broker = Broker::started();
    let mut send = cairnmq(&broker, "send orders").spawn().unwrap();
    send.stdin.take().unwrap().write_all(b"one\r\ntwo\r\ncaf\xe9\r\nfour\r\n").unwrap();

    let output = send.wait_with_output().unwrap();

    assert_failed(&output, "line 3 of standard input is not UTF-8");
    assert_failed(&output, "confirmed the first 2, and no other");
    assert_eq!(drain(&broker, &orders()).await, ["one", "two"]);
}

#[test]
fn send_and_receive_fail_when_the_broker_dies() {
    let mut broker = Broker::started();
    let mut send = cairnmq(&broker, "send orders").spawn().unwrap();
    let mut receive = cairnmq(&broker, "receive orders").spawn().unwrap();
    let (mut input, mut printed) =
        (send.stdin.take().unwrap(), BufReader::new(receive.stdout.take().unwrap()));
    input.write_all(b"before\n").unwrap();
    let mut line = String::new();
    printed.read_line(&mut line).unwrap();
    assert_eq!(line, "before\n");

    broker.kill();
    // It may have noticed already, and closed its input.
    let _ = input.write_all(b"after\n");
    drop(input);

    assert_failed(&send.wait_with_output().unwrap(), "connection to the broker ended");
    assert_failed(&receive.wait_with_output().unwrap(), "connection to the broker ended");
}
