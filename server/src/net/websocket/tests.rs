//! The layer alone, over a pipe in memory.

use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{Settings, Subprotocol, accept};
use crate::config::{ConnectorConfig, Protocol};
use crate::net::{End, Stream, Transport};

const REQUEST: &str = "GET /any HTTP/1.1\r\nHost: mq\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\
                       Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
const MAX_MESSAGE_BYTES: usize = 512 << 10;

impl Transport for DuplexStream {}

/// Returns the outcome, the head of the response, and the client's end.
async fn ask(request: &[u8]) -> (Result<(Subprotocol, Stream), End>, String, DuplexStream) {
    let config = ConnectorConfig {
        max_frame_size: MAX_MESSAGE_BYTES,
        ..ConnectorConfig::new(Protocol::WebSocket, "", 0)
    };
    let (mut client, server) = duplex(1 << 20);
    client.write_all(request).await.unwrap();
    let outcome = accept(Box::new(server), &Settings::new(&config, ([127, 0, 0, 1], 1).into())).await;
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await.unwrap().into());
    }
    (outcome, head, client)
}

async fn open(subprotocol: &str) -> (Stream, WebSocketStream<DuplexStream>) {
    let (outcome, _, client) =
        ask(format!("{REQUEST}Sec-WebSocket-Protocol: {subprotocol}\r\n\r\n").as_bytes()).await;
    (outcome.unwrap().1, WebSocketStream::from_raw_socket(client, Role::Client, None).await)
}

#[tokio::test]
async fn the_best_offer_is_chosen_and_none_means_stomp() {
    for (offers, chosen, expected) in [
        ("v10.stomp, v12.stomp,v11.stomp", Some("v12.stomp"), Subprotocol::Stomp),
        ("amqp, mqttv3.1", Some("mqttv3.1"), Subprotocol::Mqtt),
        ("", None, Subprotocol::Stomp),
    ] {
        let (outcome, head, _) =
            ask(format!("{REQUEST}Sec-WebSocket-Protocol: {offers}\r\n\r\n").as_bytes()).await;
        assert_eq!(outcome.unwrap().0, expected);
        assert_eq!(head.lines().find_map(|line| line.strip_prefix("sec-websocket-protocol: ")), chosen);
    }
}

#[tokio::test]
async fn a_refused_request_gets_a_status_and_a_reason() {
    for (request, status, cause) in [
        (format!("{REQUEST}Origin: https://other.example\r\n\r\n"), 403, "allowedOrigins"),
        (format!("{REQUEST}Sec-WebSocket-Protocol: amqp\r\n\r\n"), 400, "\"amqp\" is not served"),
        (format!("{REQUEST}Cookie: {}\r\n\r\n", "x".repeat(40_000)), 431, "longer than"),
        (format!("{REQUEST}{}\r\n", "A: b\r\n".repeat(200)), 400, "opens none"),
        ("GET / HTTP/1.1\r\nHost: mq\r\n\r\n".to_owned(), 400, "opens none"),
        ("\x10\x0c\0\x04MQTT".to_owned(), 400, "opens none"),
    ] {
        let (outcome, head, _) = ask(request.as_bytes()).await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
        assert!(matches!(outcome, Err(End::Fault(reason)) if reason.contains(cause)), "{cause}");
    }
}

#[tokio::test]
async fn a_message_that_comes_with_the_request_is_not_lost() {
    let (outcome, _, _client) = ask(&[REQUEST.as_bytes(), b"\r\n\x81\x81\0\0\0\0x"].concat()).await;
    assert_eq!(outcome.unwrap().1.read_u8().await.unwrap(), b'x');
}

#[tokio::test]
async fn a_long_message_is_heard_at_once_but_held_only_for_a_client_that_was_answered() {
    let (mut server, mut client) = open("mqtt").await;
    let mut body = vec![0; 300 << 10];
    client.send(Message::binary(vec![7; body.len()])).await.unwrap();
    assert!(tokio::task::unconstrained(server.read_u8()).now_or_never().is_none());
    assert!(server.take_heard() && !server.take_heard());

    server.write_all(b"answer").await.unwrap();
    server.read_exact(&mut body).await.unwrap();
    assert!(body.iter().all(|byte| *byte == 7));
}

#[tokio::test]
async fn a_message_that_breaks_a_rule_closes_with_the_code_for_it() {
    for (message, code) in [
        (Message::binary(vec![0; MAX_MESSAGE_BYTES + 1]), CloseCode::Size),
        (Message::text("text"), CloseCode::Unsupported),
    ] {
        let (mut server, mut client) = open("mqtt").await;
        client.send(message).await.unwrap();
        assert!(server.read_u8().await.is_err());
        server.shutdown().await.unwrap();
        assert!(matches!(client.next().await, Some(Ok(Message::Close(Some(close)))) if close.code == code));
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_the_writer_and_then_gets_everything() {
    let (mut server, mut client) = open("stomp").await;
    let frame = format!("MESSAGE\n\n{}\0", "x".repeat(10_000));
    let mut written = 0;
    while tokio::task::unconstrained(server.write_all(frame.as_bytes())).now_or_never().is_some() {
        written += 1;
        assert!(written < 200, "it takes frames without bound");
    }
    let reader = async {
        for _ in 0..written {
            assert_eq!(client.next().await.unwrap().unwrap(), Message::text(frame.clone()));
        }
    };
    tokio::join!(server.flush(), reader).0.unwrap();
}

#[tokio::test]
async fn a_ping_and_a_close_are_answered() {
    let (mut server, mut client) = open("stomp").await;
    client.send(Message::Ping("there?".into())).await.unwrap();
    client.close(None).await.unwrap();
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    server.write_all(b"RECEIPT\n\n\0").await.unwrap();
    server.shutdown().await.unwrap();
    assert_eq!(client.next().await.unwrap().unwrap(), Message::Pong("there?".into()));
    assert_eq!(client.next().await.unwrap().unwrap(), Message::Close(None));
}
