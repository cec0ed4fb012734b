//! The client against our own server, on a store in memory.

use std::sync::Arc;

use cairn_broker::store::MemoryStore;
use cairn_broker::{Broker, Destination};

use crate::Server;
use crate::client::{Client, ClientError, ClientOptions, Consumer, ConsumerOptions, body};
use crate::config::{Config, ConnectorConfig};

/// Returns the broker's URL. It ends with the test's runtime.
fn start_broker() -> String {
    let config = Config { connectors: vec![ConnectorConfig::openwire("127.0.0.1", 0)], ..Config::default() };
    let broker = Broker::start(Arc::new(MemoryStore::default()), config.broker.clone()).unwrap();
    let server = Server::bind(&config).unwrap();
    let url = format!("tcp://{}", server.local_addresses()[0]);
    tokio::spawn(server.serve(broker, std::future::pending()));
    url
}

async fn connect(url: &str, client_id: &str) -> Result<Client, ClientError> {
    Client::connect(url, &ClientOptions { client_id: Some(client_id.into()), ..ClientOptions::default() })
        .await
}

fn orders() -> Destination {
    Destination::queue("orders")
}

async fn send(client: &Client, destination: Destination, texts: &[&str]) {
    let mut producer = client.producer(destination).await.unwrap();
    let mut confirmations = Vec::new();
    for text in texts {
        let message = producer.text(text);
        confirmations.push(producer.send(message).await.unwrap());
    }
    for confirmation in confirmations {
        confirmation.await.unwrap();
    }
}

async fn consume(client: &Client) -> Consumer {
    client.consumer(orders(), &ConsumerOptions::default()).await.unwrap()
}

/// The text, with a star if it is marked redelivered.
async fn next(consumer: &mut Consumer) -> String {
    let received = consumer.receive().await.unwrap();
    body::text(&received.message).unwrap() + if received.redeliveries > 0 { "*" } else { "" }
}

#[tokio::test]
async fn pipelined_messages_arrive_in_order_through_a_small_prefetch() {
    let client = connect(&start_broker(), "me").await.unwrap();
    assert!(client.provider().starts_with("CairnMQ "));
    let texts: Vec<_> = (0..3000).map(|number| format!("订单 {number}")).collect();
    send(&client, orders(), &texts.iter().map(String::as_str).collect::<Vec<_>>()).await;

    let options = ConsumerOptions { prefetch: 10, ..ConsumerOptions::default() };
    let mut consumer = client.consumer(orders(), &options).await.unwrap();
    for batch in texts.chunks(10) {
        for text in batch {
            assert_eq!(&next(&mut consumer).await, text);
        }
        consumer.acknowledge().unwrap();
    }
    client.close().await.unwrap();
    assert!(matches!(consumer.receive().await, Err(ClientError::Disconnected(_))));
}

#[tokio::test]
async fn closing_marks_what_was_received_and_releasing_marks_nothing() {
    let client = connect(&start_broker(), "me").await.unwrap();
    send(&client, orders(), &["a", "b", "c"]).await;

    let mut consumer = consume(&client).await;
    assert_eq!([next(&mut consumer).await, next(&mut consumer).await], ["a", "b"]);
    consumer.acknowledge_oldest(1).unwrap().await.unwrap();
    consumer.release().await.unwrap();

    let mut consumer = consume(&client).await;
    assert_eq!(next(&mut consumer).await, "b");
    consumer.close().await.unwrap();

    let mut consumer = consume(&client).await;
    assert_eq!([next(&mut consumer).await, next(&mut consumer).await], ["b*", "c"]);
}

#[tokio::test]
async fn only_a_committed_transaction_takes_effect() {
    let client = connect(&start_broker(), "me").await.unwrap();
    let mut producer = client.producer(orders()).await.unwrap();
    for text in ["rolled back", "dropped", "committed"] {
        let (transaction, message) = (client.begin().unwrap(), producer.text(text));
        producer.send_in(&transaction, message).await.unwrap();
        match text {
            "rolled back" => transaction.rollback().await.unwrap(),
            "dropped" => drop(transaction),
            _ => transaction.commit().await.unwrap(),
        }
    }
    send(&client, orders(), &["last"]).await;

    for (expected, commit) in [("committed", false), ("committed*", true), ("last", true)] {
        let (mut consumer, transaction) = (consume(&client).await, client.begin().unwrap());
        assert_eq!(next(&mut consumer).await, expected);
        consumer.acknowledge_in(&transaction).unwrap();
        if commit { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
}

#[tokio::test]
async fn a_durable_subscription_collects_until_it_is_removed() {
    let url = start_broker();
    let client = connect(&url, "me").await.unwrap();
    assert!(
        matches!(connect(&url, "me").await, Err(ClientError::Refused { class, .. }) if class.contains("ClientID"))
    );
    let news = || Destination::topic("news");
    let options = ConsumerOptions { subscription: Some("all".into()), ..ConsumerOptions::default() };

    client.consumer(news(), &options).await.unwrap().close().await.unwrap();
    send(&client, news(), &["kept", "removed"]).await;
    let mut consumer = client.consumer(news(), &options).await.unwrap();
    assert_eq!(next(&mut consumer).await, "kept");
    consumer.close().await.unwrap();

    client.unsubscribe("all").await.unwrap();
    let mut consumer = client.consumer(news(), &options).await.unwrap();
    send(&client, news(), &["new"]).await;
    assert_eq!(next(&mut consumer).await, "new");
}
