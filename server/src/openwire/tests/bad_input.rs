//! A client that breaks the rules loses its own connection, with one log line, and nothing else happens.

use std::io::{ErrorKind, Write};
use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use cairn_broker::Destination;

use super::harness::*;
use crate::Server;
use crate::config::{Config, ConnectorConfig};
use crate::openwire::codec::{Command, Outcome, WireFormat};

const BRIEFLY: Duration = Duration::from_millis(60);

#[test]
fn another_protocol_or_an_old_version_is_named() {
    let server = TestServer::start(|_| {});
    let old = greeting(&WireFormat { version: 5, ..WireFormat::default() });
    let cases: [(&[u8], _); 3] = [
        (b"GET / HTTP/1.1\r\n\r\n", "not an OpenWire greeting"),
        (b"\0\0\0\x03abc", "not an OpenWire greeting"),
        (&old, "OpenWire version 5"),
    ];
    for (bytes, why) in cases {
        let mut peer = server.dial();
        peer.write(bytes);
        server.expect_dropped(peer, why);
    }
}

#[test]
fn a_malformed_frame_closes_only_its_own_connection() {
    let server = TestServer::start(|connector| connector.max_frame_size = 1 << 20);
    let mut bystander = server.connect("bystander");
    let cases: [(&[u8], _); 5] = [
        (b"\0\0\0\0", "a size of 0 bytes"),
        (b"\x80\0\0\0", "a size of -2147483648 bytes"),
        (b"\0\x10\0\x01", "1048577 bytes exceeds the limit of 1048576 (wireFormat.maxFrameSize)"),
        (b"\0\0\0\x07\x63\x01\0\0\0\0\0", "type 99"),
        (b"\0\0\0\x03\x1C\0\0", "ends in the middle of a field"),
    ];
    for (number, (bytes, why)) in cases.into_iter().enumerate() {
        let mut peer = server.connect(&format!("bad {number}"));
        peer.write(bytes);
        server.expect_dropped(peer, why);
    }
    assert_eq!(bystander.request(send(message("bystander", "q", 1, "fine"))), Outcome::Done);
    assert_eq!(server.stop(), [""; 0]);
}

#[test]
fn good_frames_before_a_bad_one_still_count() {
    let server = TestServer::start(|_| {});
    let mut peer = server.connect("a");
    let good = peer.encode(send(message("a", "q", 1, "kept")), false);
    peer.write(&[&good[..], b"\0\0\0\0"].concat());
    server.expect_dropped(peer, "a size of 0 bytes");

    let mut reader = server.connect("b");
    reader.tell(consume(&endpoint("b", 1, 1), "q", 1));
    assert_eq!(reader.receive().message.body, Some("kept".into()));
}

#[test]
fn a_cut_off_frame_is_reported_and_not_delivered() {
    let server = TestServer::start(|_| {});
    let mut peer = server.connect("a");
    let frame = peer.encode(send(message("a", "q", 1, "cut off")), false);
    peer.write(&frame[..frame.len() - 1]);
    peer.socket.shutdown(Shutdown::Write).unwrap();
    server.expect_dropped(peer, "unfinished frame");

    let mut reader = server.connect("b");
    reader.tell(consume(&endpoint("b", 1, 1), "q", 1));
    reader.tell(send(message("b", "q", 1, "whole")));
    assert_eq!(reader.receive().message.body, Some("whole".into()));
}

#[test]
fn a_frame_must_be_small_until_the_client_is_accepted() {
    let server = TestServer::start(|_| {});
    let mut peer = server.greet(&WireFormat::default());
    peer.write(b"\0\x01\0\x01");
    server.expect_dropped(peer, "65537 bytes before it had logged in");
}

#[test]
fn a_client_that_never_greets_is_dropped() {
    let server = TestServer::start(|connector| connector.max_inactivity_initial_delay = BRIEFLY);
    server.expect_dropped(server.dial(), "did not finish its handshake");
}

#[test]
fn a_client_that_falls_silent_is_dropped() {
    let server = TestServer::start(|_| {});
    let offer =
        WireFormat { max_inactivity: BRIEFLY, initial_delay: Duration::ZERO, ..WireFormat::default() };
    server.expect_dropped(server.greet(&offer), "nothing was heard from it for 60ms");
}

#[test]
fn a_client_cannot_turn_the_limit_off_before_it_says_who_it_is() {
    let server = TestServer::start(|connector| connector.max_inactivity_duration = BRIEFLY);
    let offer =
        WireFormat { max_inactivity: Duration::ZERO, initial_delay: Duration::ZERO, ..WireFormat::default() };
    server.expect_dropped(server.greet(&offer), "nothing was heard from it");
}

#[test]
fn a_client_that_never_reads_its_replies_is_no_longer_read() {
    let server = TestServer::start(|_| {});
    let mut peer = server.greet(&WireFormat { cache: false, ..WireFormat::default() });
    let refused =
        Command::DestinationInfo { connection: None, destination: Destination::queue("q"), remove: false };
    let requests = peer.encode(refused, true).repeat(4096);
    peer.socket.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    // Far more than the kernel's buffers hold.
    let blocked = (0..(128 << 20) / requests.len()).find_map(|_| peer.socket.write_all(&requests).err());
    assert!(matches!(blocked.map(|error| error.kind()), Some(ErrorKind::WouldBlock | ErrorKind::TimedOut)));
    server.connect("bystander");
}

#[test]
fn connections_beyond_the_maximum_are_turned_away_until_one_leaves() {
    let server = TestServer::start(|connector| connector.maximum_connections = Some(1));
    let mut first = server.connect("first");
    server.expect_dropped(server.dial(), "maximumConnections of 1");

    first.tell(Command::Shutdown);
    first.expect_closed();
    server.connect("second");
}

#[tokio::test]
async fn a_port_in_use_is_a_clear_error() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    let connectors = vec![ConnectorConfig::openwire("127.0.0.1", address.port())];
    let error = Server::bind(&Config { connectors, ..Config::default() }).unwrap_err().to_string();
    assert!(
        error.contains(&format!("cannot listen on {address}")) && error.contains("another port"),
        "{error}"
    );
}
