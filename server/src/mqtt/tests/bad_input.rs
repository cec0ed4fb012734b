use std::io::Write;

use super::harness::*;

fn subscribe(filters: impl IntoIterator<Item = String>, options: SubscribeOptions) -> Packet {
    let filters = filters.into_iter().map(|filter| (filter, options)).collect();
    Packet::Subscribe { id: 1, subscription_id: None, filters }
}

#[test]
fn a_violation_gets_its_reason_and_closes_only_that_connection() {
    let server = TestServer::with(|config| config.connectors[0].max_frame_size = 1_000);
    let mut bystander = server.connect(clean("bystander"));
    let aliased = |topic, alias| {
        let properties = Properties { topic_alias: Some(alias), ..Properties::default() };
        Packet::Publish(Publish { properties, ..message(topic, "", Qos::AtMostOnce) })
    };
    let no_local = SubscribeOptions { no_local: true, ..at(Qos::AtMostOnce) };
    let lasts = Properties { session_expiry: Some(1), ..Properties::default() };
    for (packet, reason) in [
        (Packet::Connect(Box::new(clean("again"))), Reason::PROTOCOL_ERROR),
        (Packet::PingResp, Reason::PROTOCOL_ERROR),
        (Packet::Publish(message("a/#", "", Qos::AtMostOnce)), Reason::BAD_TOPIC),
        (Packet::Publish(message("a", &"x".repeat(1_000), Qos::AtMostOnce)), Reason::PACKET_TOO_LARGE),
        (aliased("a", 65), Reason::BAD_TOPIC_ALIAS),
        (aliased("", 1), Reason::PROTOCOL_ERROR),
        (subscribe(["a/#/b".to_owned()], at(Qos::AtMostOnce)), Reason::BAD_FILTER),
        (subscribe(["$share/g/a".to_owned()], no_local), Reason::PROTOCOL_ERROR),
        (Packet::Disconnect(OK, Box::new(lasts)), Reason::PROTOCOL_ERROR),
    ] {
        let mut peer = server.connect(clean("offender"));
        peer.send(packet);
        peer.expect_closed(reason);
    }
    let mut old = server.connect(Connect { version: Version::V3_1_1, ..clean("old") });
    old.socket.write_all(&[0xf0, 0]).unwrap();
    old.expect_closed(Reason::MALFORMED);
    assert_eq!(bystander.ask(Packet::PingReq), Packet::PingResp);
}

#[test]
fn a_connect_that_cannot_be_served_is_told_why() {
    let server = TestServer::start();
    let scram = Properties { auth_method: Some("SCRAM-SHA-1".into()), ..Properties::default() };
    for (connect, why) in [
        (Connect { version: Version::V3_1_1, clean_start: false, ..clean("") }, Reason::BAD_CLIENT_ID),
        (Connect { properties: scram, ..clean("a") }, Reason::BAD_AUTH_METHOD),
        (Connect { will: Some(message("a/+", "", Qos::AtMostOnce)), ..clean("a") }, Reason::BAD_TOPIC),
    ] {
        let mut peer = server.dial(connect.version);
        let answer = peer.ask(Packet::Connect(Box::new(connect)));
        assert!(matches!(answer, Packet::ConnAck { reason, .. } if reason == why), "got {answer:?}");
        assert_eq!(peer.try_next(), None);
    }
}

#[test]
fn nothing_is_answered_before_a_connect() {
    let server = TestServer::start();
    let mut peer = server.dial(Version::V3_1_1);
    peer.send(Packet::PingReq);
    assert_eq!(peer.try_next(), None);
}

#[test]
fn a_subscription_beyond_the_limit_is_refused_and_the_others_stay() {
    let server = TestServer::start();
    let mut peer = server.connect(clean("greedy"));
    let all = subscribe((0..10_000).map(|number| number.to_string()), at(Qos::AtMostOnce));
    assert_eq!(peer.ask(all), Packet::SubAck(1, vec![OK; 10_000]));
    let more = subscribe(["more".to_owned(), "7".to_owned()], at(Qos::AtMostOnce));
    assert_eq!(peer.ask(more), Packet::SubAck(1, vec![Reason::QUOTA_EXCEEDED, OK]));
    peer.publish(message("9999", "still there", Qos::AtMostOnce));
    peer.expect("still there");
}

#[test]
fn more_unreleased_publishes_than_the_receive_maximum_end_the_connection() {
    let server = TestServer::start();
    let mut peer = server.connect(clean("hasty"));
    let publish = |id| Packet::Publish(Publish { id, ..message("a", "", Qos::ExactlyOnce) });
    (1..=1_024).for_each(|id| peer.send(publish(id)));
    (1..=1_024).for_each(|id| assert_eq!(peer.next(), Packet::PubRec(id, OK)));
    peer.send(publish(1_025));
    peer.expect_closed(Reason::RECEIVE_MAXIMUM_EXCEEDED);
}

#[test]
fn the_brokers_own_topics_take_no_publish_unless_the_connector_allows_it() {
    for (allowed, reason) in [(false, Reason::NOT_AUTHORIZED), (true, OK)] {
        let server = TestServer::with(|config| config.connectors[0].mqtt.publish_dollar_topics = allowed);
        let publish = Packet::Publish(message("$SYS/load", "", Qos::AtLeastOnce));
        assert_eq!(server.connect(clean("a")).ask(publish), Packet::PubAck(1, reason));
    }
}

#[test]
fn a_client_that_is_still_sending_hears_why_it_is_closed() {
    let server = TestServer::with(|config| config.connectors[0].max_frame_size = 1_000);
    let mut peer = server.connect(clean("offender"));
    peer.send(Packet::Publish(message("a", &"x".repeat(8 << 20), Qos::AtMostOnce)));
    peer.expect_closed(Reason::PACKET_TOO_LARGE);
}
