use super::harness::*;

fn charge(payload: &str) -> Publish {
    message("meter", payload, Qos::ExactlyOnce)
}

#[test]
fn a_publish_that_is_repeated_after_a_crash_counts_once_and_its_id_is_free_after_pubcomp() {
    let mut server = TestServer::start();
    server.connect(lasting("billing", 60)).subscribe("meter", Qos::AtLeastOnce).disconnect();
    for dup in [false, true] {
        let mut meter = server.connect(lasting("meter", 60));
        assert_eq!(meter.ask(Packet::Publish(Publish { dup, ..charge("first") })), Packet::PubRec(1, OK));
        server = server.crash();
    }
    assert_eq!(server.connect(lasting("meter", 60)).ask(Packet::PubRel(1, OK)), Packet::PubComp(1, OK));
    server = server.crash();
    server.connect(lasting("meter", 60)).publish(charge("second"));
    let mut billing = server.connect(lasting("billing", 60));
    billing.expect("first");
    billing.expect("second");
}

#[test]
fn a_delivery_resumes_at_each_step_after_a_crash() {
    let mut server = TestServer::start();
    let mut billing = server.connect(lasting("billing", 60)).subscribe("meter", Qos::ExactlyOnce);
    server.connect(clean("meter")).publish(charge("first"));
    let first = billing.expect("first");
    let id = first.id;

    server = server.crash();
    billing = server.connect(lasting("billing", 60));
    assert_eq!(billing.expect("first"), Publish { dup: true, ..first });
    assert_eq!(billing.ask(Packet::PubRec(id, OK)), Packet::PubRel(id, OK));

    server = server.crash();
    billing = server.connect(lasting("billing", 60));
    assert_eq!(billing.next(), Packet::PubRel(id, OK));
    billing.send(Packet::PubComp(id, OK));
    assert_eq!(billing.ask(Packet::PingReq), Packet::PingResp);

    server = server.crash();
    server.connect(clean("meter")).publish(charge("second"));
    assert!(!server.connect(lasting("billing", 60)).expect("second").dup);
}

#[test]
fn an_id_whose_message_is_gone_is_released_before_it_is_used_again() {
    let server = TestServer::start();
    let mut billing = server.connect(lasting("billing", 60)).subscribe("meter", Qos::ExactlyOnce);
    server.connect(clean("meter")).publish(charge("first"));
    let id = billing.expect("first").id;
    assert_eq!(billing.ask(Packet::Unsubscribe(1, vec!["meter".into()])), Packet::UnsubAck(1, vec![OK]));
    assert_eq!(server.crash().connect(lasting("billing", 60)).next(), Packet::PubRel(id, OK));
}
