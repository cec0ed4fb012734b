//! Sends and receives text with the project's OpenWire client.

use std::ops::Range;

use cairn_broker::Destination;
use cairn_server::client::{Client, ClientOptions, Consumer, ConsumerOptions, body};
use tokio::time::timeout;

use super::{Broker, PATIENCE};

/// Texts of one length, none of which is part of another.
pub(crate) fn numbered(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("order {number:06} of the day")).collect()
}

pub(crate) async fn connect(broker: &Broker, client_id: Option<&str>) -> Client {
    let mut options = ClientOptions::default();
    options.client_id = client_id.map(str::to_owned);
    options.timeout = PATIENCE;
    Client::connect(&broker.url(), &options).await.unwrap()
}

/// Sends persistent messages, each confirmed before the next.
pub(crate) async fn send_all(broker: &Broker, destination: &Destination, texts: &[String]) {
    let client = connect(broker, None).await;
    let mut producer = client.producer(destination.clone()).await.unwrap();
    for text in texts {
        let message = producer.text(text);
        timeout(PATIENCE, producer.send(message).await.unwrap()).await.unwrap().unwrap();
    }
    client.close().await.unwrap();
}

/// The next message, not acknowledged.
pub(crate) async fn receive(consumer: &mut Consumer) -> String {
    let received = timeout(PATIENCE, consumer.receive()).await.expect("no message came").unwrap();
    body::text(&received.message).unwrap()
}

/// Consumes all that a queue holds. A marker sent behind it shows where it ends, so nothing is timed.
pub(crate) async fn drain(broker: &Broker, queue: &Destination) -> Vec<String> {
    let marker = format!("end {}", fastrand::u64(..));
    send_all(broker, queue, std::slice::from_ref(&marker)).await;

    let client = connect(broker, None).await;
    let mut consumer = client.consumer(queue.clone(), &ConsumerOptions::default()).await.unwrap();
    let mut texts = Vec::new();
    loop {
        let text = receive(&mut consumer).await;
        let acknowledged = consumer.acknowledge().unwrap();
        if text == marker {
            timeout(PATIENCE, acknowledged).await.unwrap().unwrap();
            client.close().await.unwrap();
            return texts;
        }
        texts.push(text);
    }
}
