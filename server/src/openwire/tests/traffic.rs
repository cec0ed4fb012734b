//! Well-behaved clients, over a socket to a real broker.

use std::time::Duration;

use bytes::Bytes;

use super::harness::*;
use crate::openwire::codec::{AckType, Command, ConnectionInfo, Name, Outcome, SessionId, WireFormat};

#[test]
fn bodies_of_every_size_cross_between_formats() {
    let server = TestServer::start(|_| {});
    let mut producer = server.connect("p");
    let mut consumer =
        server.greet(&WireFormat { version: 6, tight: false, cache: false, ..WireFormat::default() });
    consumer.tell(connection_info("c"));
    consumer.tell(consume(&endpoint("c", 1, 1), "q", 100));
    let mut random = fastrand::Rng::with_seed(1);
    let bodies = [0, 1, 8191, 8192, 200_000, 3 << 20, 5]
        .map(|size| (0..size).map(|_| random.u8(..)).collect::<Bytes>());
    for (sequence, body) in (1..).zip(&bodies) {
        producer.tell(send(message("p", "q", sequence, body.clone())));
    }
    for body in bodies {
        assert!(consumer.receive().message.body == Some(body));
    }
    assert_eq!(server.stop(), [""; 0]);
}

#[test]
fn a_frame_may_arrive_a_byte_at_a_time() {
    let server = TestServer::start(|_| {});
    let mut peer = server.connect("a");
    for byte in peer.encode(send(message("a", "q", 1, "slow")), false) {
        peer.write(&[byte]);
    }
    peer.tell(consume(&endpoint("a", 1, 1), "q", 1));
    assert_eq!(peer.receive().message.body, Some("slow".into()));
}

#[test]
fn a_failover_client_may_replay_everything_without_waiting() {
    let server = TestServer::start(|_| {});
    let mut peer = server.greet(&WireFormat::default());
    let consumer = endpoint("a", 1, 1);
    let replay = [
        Command::ConnectionControl { fault_tolerant: true },
        connection_info("a"),
        consume(&consumer, "q", 0),
        send(message("a", "q", 1, vec![7; 100_000])),
        Command::ConsumerControl { consumer, destination: None, close: false, prefetch: 10 },
    ];
    let bytes = replay.map(|command| peer.encode(command, false)).concat();
    peer.write(&bytes);
    assert_eq!(peer.receive().message.id.sequence, 1);
}

#[test]
fn a_client_that_does_not_read_is_still_heard() {
    let server = TestServer::start(|_| {});
    let (mut stuck, mut other) = (server.connect("stuck"), server.connect("other"));
    let consumer = endpoint("stuck", 1, 1);
    stuck.tell(consume(&consumer, "flood", 1000));
    let body = Bytes::from(vec![0; 1 << 20]);
    for sequence in 1..=24 {
        assert_eq!(other.request(send(message("other", "flood", sequence, body.clone()))), Outcome::Done);
    }
    let first = stuck.receive();
    stuck.tell(Command::MessageAck(ack(&consumer, AckType::Standard, &first)));
    stuck.tell(send(message("stuck", "proof", 1, "heard")));
    other.tell(consume(&endpoint("other", 1, 1), "proof", 1));
    assert_eq!(other.receive().message.body, Some("heard".into()));

    drop(stuck);
    other.tell(consume(&endpoint("other", 1, 2), "flood", 1000));
    let mut sequences: Vec<_> = (2..=24).map(|_| other.receive().message.id.sequence).collect();
    sequences.sort_unstable();
    assert_eq!(sequences, Vec::from_iter(2..=24));
}

#[test]
fn closing_a_session_returns_its_consumers_messages() {
    let server = TestServer::start(|_| {});
    let mut peer = server.connect("a");
    peer.tell(consume(&endpoint("a", 1, 1), "q", 10));
    peer.tell(send(message("a", "q", 1, "x")));
    let last_delivered = peer.receive().tag;
    peer.tell(consume(&endpoint("a", 2, 1), "q", 10));
    let session = Name::Session(SessionId { connection: "a".into(), value: 1 });
    peer.tell(Command::RemoveInfo { object: session, last_delivered });
    assert_eq!(peer.receive().redeliveries, 1);
}

#[test]
fn a_pull_that_finds_nothing_gets_an_empty_dispatch() {
    let server = TestServer::start(|_| {});
    let mut peer = server.connect("a");
    let consumer = endpoint("a", 1, 1);
    peer.tell(consume(&consumer, "q", 0));
    for timeout in [-1, 5] {
        peer.tell(Command::MessagePull { consumer: consumer.clone(), destination: None, timeout });
        assert_eq!(peer.next(), Command::MessageDispatch { consumer: consumer.clone(), envelope: None });
    }
}

#[test]
fn an_idle_connection_gets_keep_alives() {
    let server = TestServer::start(|connector| connector.max_inactivity_initial_delay = Duration::MAX);
    let (max_inactivity, initial_delay) = (Duration::from_millis(60), Duration::MAX);
    let mut peer = server.greet(&WireFormat { max_inactivity, initial_delay, ..WireFormat::default() });
    assert_eq!([(); 2].map(|()| peer.next_of_any_kind()), [Command::KeepAlive, Command::KeepAlive]);
}

#[test]
fn a_client_whose_id_is_taken_is_told_and_then_closed() {
    let server = TestServer::start(|_| {});
    let info = |id: &str| {
        Command::ConnectionInfo(ConnectionInfo {
            id: id.into(),
            client_id: Some("a\nb".into()),
            ..Default::default()
        })
    };
    let (mut holder, mut rival) =
        (server.greet(&WireFormat::default()), server.greet(&WireFormat::default()));
    assert_eq!(holder.request(info("1")), Outcome::Done);
    assert!(failure(rival.request(info("2"))).starts_with("javax.jms.InvalidClientIDException"));
    server.expect_dropped(rival, r#""a\nb""#);
    assert_eq!(holder.request(Command::Flush), Outcome::Done);
}

#[test]
fn a_socket_carries_a_new_connection_after_the_first_has_closed() {
    let server = TestServer::start(|_| {});
    let mut peer = server.connect("a");
    let close = Command::RemoveInfo { object: Name::Connection("a".into()), last_delivered: -1 };
    assert_eq!(peer.request(close), Outcome::Done);
    assert_eq!(peer.request(connection_info("a")), Outcome::Done);
    assert_eq!(peer.request(send(message("a", "q", 1, "x"))), Outcome::Done);
}

#[test]
fn shutdown_closes_every_connection_without_complaint() {
    let server = TestServer::start(|_| {});
    let mut peers = [server.connect("a"), server.greet(&WireFormat::default())];
    assert_eq!(server.stop(), [""; 0]);
    peers.iter_mut().for_each(Peer::expect_closed);
}
