//! Advisories as a client sees them.

use cairn_broker::{Destination, DestinationKind};

use super::harness::*;
use crate::openwire::codec::{Command, ConnectionInfo, ConsumerInfo, Object, Password, WireFormat};

fn listen(session: i64, topic: &str) -> Command {
    let Command::ConsumerInfo(info) = consume(&endpoint("listener", session, 1), "", 1) else {
        unreachable!()
    };
    let destination = Destination::topic(format!("ActiveMQ.Advisory.{topic}"));
    Command::ConsumerInfo(ConsumerInfo { destination, no_local: true, ..info })
}

fn subject(peer: &mut Peer) -> Command {
    match peer.receive().attachment.map(|it| *it) {
        Some(Object::Command(frame)) => frame.command,
        other => panic!("expected a command, got {other:?}"),
    }
}

#[test]
fn a_connection_is_announced_with_its_user_and_without_its_password() {
    let server = TestServer::start(|_| {});
    let mut user = server.greet(&WireFormat::default());
    user.request(Command::ConnectionInfo(ConnectionInfo {
        id: "user".into(),
        user_name: Some("ann".into()),
        password: Some(Password("secret".into())),
        ..ConnectionInfo::default()
    }));
    let mut listener = server.connect("listener");
    listener.tell(listen(1, "Connection"));
    let Command::ConnectionInfo(info) = subject(&mut listener) else { panic!("expected a connection") };
    assert_eq!((&*info.id, info.user_name, info.password), ("user", Some("ann".into()), None));
}

#[test]
fn a_connections_own_listener_hears_of_temporary_queues_beyond_its_prefetch() {
    let server = TestServer::start(|_| {});
    let (mut owner, mut listener) = (server.connect("owner"), server.connect("listener"));
    listener.request(listen(-1, "TempQueue,ActiveMQ.Advisory.TempTopic"));
    for (name, remove) in [("owner:1", false), ("owner:2", false), ("owner:1", true)] {
        let destination = Destination::new(DestinationKind::TempQueue, name);
        let change = Command::DestinationInfo { connection: None, destination, remove };
        owner.request(change.clone());
        assert_eq!(subject(&mut listener), change);
    }
}
