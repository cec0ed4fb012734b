use bytes::Buf;

use super::Version::{V3_1, V3_1_1, V5};
use super::*;
use crate::net::Output;

fn encoded(packet: &Packet, version: Version, max_bytes: usize) -> Result<Vec<u8>, TooLarge> {
    let mut output = Output::default();
    let outcome = encode(packet, version, max_bytes, &mut output);
    assert!(outcome.is_ok() || !output.has_remaining(), "a failure must write nothing");
    outcome.map(|()| output.copy_to_bytes(output.remaining()).to_vec())
}

fn framed(first: u8, body: &[u8]) -> Vec<u8> {
    [&[first, body.len() as u8], body].concat()
}

fn publish() -> Publish {
    let properties = Properties {
        payload_is_text: Some(true),
        message_expiry: Some(9),
        content_type: Some("t".into()),
        correlation_data: Some("c".into()),
        user: vec![("k".into(), "1".into()), ("k".into(), "2".into())],
        ..Properties::default()
    };
    Publish {
        topic: "a/b".into(),
        payload: "hi".into(),
        qos: Qos::AtLeastOnce,
        id: 7,
        properties,
        ..Publish::default()
    }
}

fn samples(version: Version) -> Vec<Packet> {
    let connect = Connect {
        version,
        client_id: "phone".into(),
        clean_start: true,
        keep_alive: 30,
        will: Some(publish()),
        user_name: Some("ann".into()),
        password: Some("secret".into()),
        properties: Properties {
            session_expiry: Some(60),
            receive_maximum: Some(3),
            ..Properties::default()
        },
    };
    let options = SubscribeOptions::from_byte(0b10_1101).unwrap();
    vec![
        Packet::Connect(connect.into()),
        Packet::ConnAck { session_present: true, reason: Reason::SUCCESS, properties: Box::default() },
        Packet::Publish(publish()),
        Packet::PubAck(1, Reason::QUOTA_EXCEEDED),
        Packet::PubRec(2, Reason::SUCCESS),
        Packet::PubRel(3, Reason::SUCCESS),
        Packet::PubComp(4, Reason::PACKET_ID_NOT_FOUND),
        Packet::Subscribe { id: 5, subscription_id: Some(300), filters: vec![("a/#".into(), options)] },
        Packet::SubAck(5, vec![Reason::granted(Qos::ExactlyOnce), Reason::BAD_FILTER]),
        Packet::Unsubscribe(6, vec!["a/#".into(), "b".into()]),
        Packet::UnsubAck(6, vec![Reason::NO_SUBSCRIPTION_EXISTED]),
        Packet::PingReq,
        Packet::PingResp,
        Packet::Disconnect(Reason(0x04), Box::default()),
    ]
}

#[test]
fn packets_have_the_bytes_that_the_specifications_give() {
    let bytes = |packet: &Packet, version| encoded(packet, version, MAX_PACKET_BYTES).unwrap();
    let packet = Packet::Publish(publish());
    assert_eq!(bytes(&packet, V3_1_1), b"\x32\x09\0\x03a/b\0\x07hi");
    let properties = b"\x1d\x01\x01\x02\0\0\0\x09\x03\0\x01t\x09\0\x01c\x26\0\x01k\0\x011\x26\0\x01k\0\x012";
    let expected = framed(0x32, &[b"\0\x03a/b\0\x07", &properties[..], b"hi"].concat());
    assert_eq!(bytes(&packet, V5), expected);
    assert_eq!(decode(&expected, V5, 100), Ok(Some((packet, expected.len()))));

    let connect = b"\0\x06MQIsdp\x03\xce\0\x1e\0\x05phone\0\x03a/b\0\x02hi\0\x03ann\0\x06secret";
    assert_eq!(bytes(&samples(V3_1)[0], V3_1), framed(0x10, connect));
}

#[test]
fn a_refusal_is_put_in_the_terms_of_an_older_version() {
    let bytes = |packet: Packet| encoded(&packet, V3_1_1, 100).unwrap();
    let connack = |reason| Packet::ConnAck { session_present: false, reason, properties: Box::default() };
    assert_eq!(bytes(connack(Reason::BAD_CLIENT_ID)), [0x20, 2, 0, 2]);
    assert_eq!(bytes(connack(Reason::QUOTA_EXCEEDED)), [0x20, 2, 0, 3]);
    assert_eq!(bytes(connack(Reason::MALFORMED)), b"");
    assert_eq!(bytes(Packet::SubAck(1, vec![Reason::BAD_FILTER])), [0x90, 3, 0, 1, 0x80]);
    assert_eq!(bytes(Packet::Disconnect(Reason::TAKEN_OVER, Box::default())), b"");
}

#[test]
fn a_packet_is_decoded_only_once_all_of_it_is_there() {
    for version in Version::ALL {
        for packet in samples(version) {
            let bytes = encoded(&packet, version, MAX_PACKET_BYTES).unwrap();
            (0..bytes.len()).for_each(|end| assert_eq!(decode(&bytes[..end], version, 200), Ok(None)));
            assert_eq!(decode(&bytes.repeat(2), version, 200).unwrap().unwrap().1, bytes.len(), "{packet:?}");
        }
    }
}

#[test]
fn a_claimed_size_is_refused_before_the_bytes_come() {
    let violation = decode(b"\x30\xff\xff\xff\x7f", V5, 1 << 20).unwrap_err();
    assert_eq!(violation.reason, Reason::PACKET_TOO_LARGE);
    assert_eq!(decode(b"\x30\xff\xff\xff\x7f", V5, MAX_PACKET_BYTES), Ok(None));
    assert_eq!(decode(b"\x30\xff\xff\xff\xff", V5, MAX_PACKET_BYTES).unwrap_err().reason, Reason::MALFORMED);
}

#[test]
fn a_list_in_a_packet_has_a_limit() {
    let unsubscribe = |count| {
        let bytes = encoded(&Packet::Unsubscribe(1, vec!["a".into(); count]), V5, MAX_PACKET_BYTES).unwrap();
        decode(&bytes, V5, MAX_PACKET_BYTES).map(drop).map_err(|violation| violation.reason)
    };
    assert_eq!(unsubscribe(MAX_LIST_ITEMS), Ok(()));
    assert_eq!(unsubscribe(MAX_LIST_ITEMS + 1), Err(Reason::QUOTA_EXCEEDED));
}

#[test]
fn a_violation_gets_the_reason_that_the_specification_names() {
    let (malformed, protocol) = (Reason::MALFORMED, Reason::PROTOCOL_ERROR);
    let cases: &[(&str, Version, u8, &[u8], Reason)] = &[
        ("type 0", V5, 0x00, b"", malformed),
        ("fixed flags", V3_1_1, 0x80, b"\0\x01\0\x01a\0", malformed),
        ("a ping with a body", V3_1_1, 0xC0, b"x", malformed),
        ("an old DISCONNECT with a reason", V3_1_1, 0xE0, b"\0", malformed),
        ("AUTH", V5, 0xF0, b"", protocol),
        ("another protocol", V5, 0x10, b"\0\x04HTTP\x04\x02\0\0\0\0", malformed),
        ("another level", V5, 0x10, b"\0\x04MQTT\x06\x02\0\0\0\0", Reason::UNSUPPORTED_VERSION),
        ("the reserved flag", V5, 0x10, b"\0\x04MQTT\x04\x03\0\0\0\0", malformed),
        ("will QoS and no will", V5, 0x10, b"\0\x04MQTT\x04\x0a\0\0\0\0", malformed),
        ("a password alone", V5, 0x10, b"\0\x04MQTT\x04\x42\0\0\0\0\0\0", malformed),
        ("bytes after a CONNECT", V5, 0x10, b"\0\x04MQTT\x04\x02\0\0\0\0x", malformed),
        ("receive maximum 0", V5, 0x10, b"\0\x04MQTT\x05\x02\0\0\x03\x21\0\0\0\0", protocol),
        ("QoS 3", V5, 0x36, b"\0\x01a\0\x01\0", malformed),
        ("a duplicate at QoS 0", V3_1_1, 0x38, b"\0\x01a", protocol),
        ("identifier 0", V5, 0x32, b"\0\x01a\0\0\0", protocol),
        ("character 0", V3_1_1, 0x30, b"\0\x01\0", malformed),
        ("a surrogate", V3_1_1, 0x30, b"\0\x03\xed\xa0\x80", malformed),
        ("no topic", V5, 0x30, b"\0\0\0", protocol),
        ("alias 0", V5, 0x30, b"\0\x01a\x03\x23\0\0", Reason::BAD_TOPIC_ALIAS),
        ("a repeated property", V5, 0x30, b"\0\x01a\x04\x01\0\x01\0", protocol),
        ("a misplaced property", V5, 0x30, b"\0\x01a\x03\x21\0\x01", malformed),
        ("properties beyond the end", V5, 0x30, b"\0\x01a\x09\x01\0", malformed),
        ("no filter", V5, 0x82, b"\0\x01\0", protocol),
        ("subscription identifier 0", V5, 0x82, b"\0\x01\x02\x0b\0\0\x01a\0", protocol),
        ("reserved options", V5, 0x82, b"\0\x01\0\0\x01a\x40", malformed),
        ("retain handling 3", V5, 0x82, b"\0\x01\0\0\x01a\x30", protocol),
        ("new options in an old version", V3_1_1, 0x82, b"\0\x01\0\x01a\x04", malformed),
    ];
    for &(what, version, first, body, reason) in cases {
        let outcome = decode(&framed(first, body), version, 100).map_err(|violation| violation.reason);
        assert_eq!(outcome, Err(reason), "{what}");
    }
    assert_eq!(claimed_version(&framed(0x10, b"\0\x04MQTT\x05\x03")), Some(V5));
}

#[test]
fn version_3_1_may_mark_a_resent_pubrel() {
    assert_eq!(decode(b"\x6a\x02\0\x01", V3_1, 9), Ok(Some((Packet::PubRel(1, Reason::SUCCESS), 4))));
}

#[test]
fn explanations_give_way_to_the_clients_maximum_size_and_content_does_not() {
    let properties = Properties { reason_string: Some("a long explanation".into()), ..Properties::default() };
    let packet = Packet::Disconnect(Reason::MALFORMED, properties.into());
    assert_eq!(encoded(&packet, V5, 10), Ok(vec![0xE0, 2, 0x81, 0]));
    let packet = Packet::Publish(publish());
    assert_eq!(encoded(&packet, V5, 41).map(|bytes| bytes.len()), Ok(41));
    assert_eq!(encoded(&packet, V5, 40), Err(TooLarge));
}

#[test]
fn mutated_packets_are_refused_or_come_back_the_same() {
    let encode_all =
        |version| samples(version).into_iter().map(move |packet| encoded(&packet, version, 200).unwrap());
    let originals: Vec<_> = Version::ALL.into_iter().flat_map(encode_all).collect();
    let mut decoded = 0;
    for seed in 0..30_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = random.choice(&originals).unwrap().clone();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] ^= 1 << random.u8(..8),
                2 => bytes.insert(at, random.u8(..0x2B)),
                _ => bytes.truncate(at.max(2)),
            }
        }
        if random.bool() {
            bytes[1] = bytes.len() as u8 - 2;
        }
        let packets = std::panic::catch_unwind(|| crate::mqtt::fuzzing::check(&bytes));
        decoded += packets.unwrap_or_else(|_| panic!("seed {seed}"));
    }
    assert!(decoded > 10_000, "only {decoded} packets got through the decoder");
}
