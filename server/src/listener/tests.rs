//! Whole servers on loopback.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use cairn_broker::Broker;
use cairn_broker::store::MemoryStore;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::Server;
use crate::client::{Client, ClientOptions};
use crate::config::{Config, ConnectorConfig, Protocol};
use crate::tls::{self, tests::Party};

/// Only ends a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(60);
const MQTT_CONNECT: &[u8] = b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01a";
const STOMP_CONNECT: &[u8] = b"CONNECT\naccept-version:1.2\nhost:localhost\n\n\0";

fn listening_on(uri: &str) -> Config {
    Config { connectors: vec![ConnectorConfig::from_uri(uri).unwrap().0], ..Config::default() }
}

async fn with_server(config: Config, test: impl AsyncFnOnce(SocketAddr)) {
    let server = Server::bind(&config).unwrap();
    let address = server.local_addresses()[0];
    let broker = Broker::start(Arc::new(MemoryStore::default()), config.broker).unwrap();
    server.serve(broker.clone(), async { timeout(PATIENCE, test(address)).await.unwrap() }).await;
    broker.stop().unwrap();
}

async fn say(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(bytes).await.unwrap();
    socket
}

async fn read_until(socket: &mut (impl AsyncRead + Unpin), end: &[u8]) {
    let mut heard = Vec::new();
    while !heard.ends_with(end) {
        heard.push(socket.read_u8().await.unwrap_or_else(|_| panic!("only {}", heard.escape_ascii())));
    }
}

async fn is_closed_without_a_word(mut socket: TcpStream) -> bool {
    let ends = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset];
    socket.read_u8().await.is_err_and(|error| ends.contains(&error.kind()))
}

#[tokio::test]
async fn one_auto_port_serves_three_protocols_and_turns_amqp_away() {
    with_server(listening_on("auto://127.0.0.1:0"), async |address| {
        assert!(is_closed_without_a_word(say(address, b"AMQP\0\x01\0\0").await).await);
        read_until(&mut say(address, MQTT_CONNECT).await, b"\x20\x02\0\0").await;
        read_until(&mut say(address, STOMP_CONNECT).await, b"CONNECTED\n").await;
        Client::connect(&format!("tcp://{address}"), &ClientOptions::default()).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn every_protocol_is_served_within_tls() {
    const UPGRADE: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
        Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n";
    let broker = Party::new("broker", None);
    for (schemes, greeting, answer) in [
        ("ssl nio+ssl", &b""[..], &b"ActiveMQ"[..]),
        ("mqtt+ssl mqtt+nio+ssl auto+ssl", MQTT_CONNECT, b"\x20\x02\0\0"),
        ("stomp+ssl stomp+nio+ssl auto+nio+ssl", STOMP_CONNECT, b"CONNECTED\n"),
        ("wss", UPGRADE, b"HTTP/1.1 101"),
    ] {
        for scheme in schemes.split(' ') {
            let config =
                Config { tls: broker.trusting(&[]), ..listening_on(&format!("{scheme}://127.0.0.1:0")) };
            with_server(config, async |address| {
                let socket = Box::new(TcpStream::connect(address).await.unwrap());
                let mut stream = tls::connect(socket, "localhost", &broker.trusted()).await.unwrap();
                stream.write_all(greeting).await.unwrap();
                read_until(&mut stream, answer).await;
            })
            .await;
        }
    }
}

#[tokio::test]
async fn auto_serves_only_the_protocols_that_it_lists() {
    with_server(listening_on("auto://127.0.0.1:0?auto.protocols=stomp"), async |address| {
        assert!(is_closed_without_a_word(say(address, MQTT_CONNECT).await).await);
        read_until(&mut say(address, STOMP_CONNECT).await, b"CONNECTED\n").await;
    })
    .await;
}

#[tokio::test]
async fn a_client_that_stalls_before_its_session_is_dropped() {
    for (uri, start) in [
        ("auto://127.0.0.1:0?protocolDetectionTimeOut=50&transport.connectAttemptTimeout=1h", "CONN"),
        ("ws://127.0.0.1:0?transport.connectAttemptTimeout=50", "GET / HTTP/1.1\r\n"),
    ] {
        with_server(listening_on(uri), async |address| {
            assert!(is_closed_without_a_word(say(address, start.as_bytes()).await).await);
        })
        .await;
    }
}

#[tokio::test]
async fn a_taken_port_is_left_out_only_if_its_connector_is_optional() {
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = ConnectorConfig::new(Protocol::Mqtt, "127.0.0.1", other.local_addr().unwrap().port());
    let mut config = listening_on("stomp://127.0.0.1:0");
    config.connectors.insert(0, taken);
    assert!(Server::bind(&config).unwrap_err().is_port_taken());

    config.connectors[0].optional = true;
    let server = Server::bind(&config).unwrap();
    assert_eq!(
        server.connectors().map(|(connector, _)| connector.protocol).collect::<Vec<_>>(),
        [Protocol::Stomp]
    );
}

#[tokio::test]
async fn abort_connection_closes_a_socket_that_is_stuck() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let xml = r#"<broker xmlns="http://activemq.apache.org/schema/core">
          <destinationPolicy><policyMap><policyEntries><policyEntry queue=">"><slowConsumerStrategy>
            <abortSlowConsumerStrategy checkPeriod="100" maxSlowDuration="200" abortConnection="true"/>
          </slowConsumerStrategy></policyEntry></policyEntries></policyMap></destinationPolicy>
          <transportConnectors><transportConnector uri="stomp://127.0.0.1:0"/></transportConnectors>
        </broker>"#;
    std::fs::write(&file, xml).unwrap();
    with_server(Config::read(file.path(), []).unwrap().0, async |address| {
        let mut stuck = say(address, STOMP_CONNECT).await;
        // Far more than the kernel's buffers hold.
        let header = b"SEND\ndestination:/queue/q\ncontent-length:1048576\n\n";
        stuck.write_all(&[header, &[1; 1 << 20][..], b"\0"].concat().repeat(32)).await.unwrap();
        stuck.write_all(b"SUBSCRIBE\nid:1\ndestination:/queue/q\nack:client\n\n\0").await.unwrap();
        // Reading would free the socket, so only a failed write can show that it is closed.
        while stuck.write_all(b"\n").await.is_ok() {
            sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}
