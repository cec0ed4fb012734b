//! `cairnmq send` and `cairnmq receive` against `cairnmq run`.

use crate::harness::{Broker, Ended, Process, numbered, poll};

fn start(broker: &Broker, arguments: &str, input: &str) -> Process {
    Process::start_with_input(broker.home(), &format!("{arguments} --url {}", broker.url()), input)
}

fn command(broker: &Broker, arguments: &str) -> Ended {
    start(broker, arguments, "").wait()
}

#[test]
fn a_queue_hands_out_each_message_once_and_in_order() {
    let broker = Broker::started();
    command(&broker, "send queue://订单 één δύο 三").success();

    assert_eq!(command(&broker, "receive queue://订单 --count 2").success(), "één\nδύο\n");
    command(&broker, "send queue://订单 four").success();
    assert_eq!(command(&broker, "receive queue://订单 --count 2").success(), "三\nfour\n");
}

#[test]
fn lines_of_standard_input_come_out_unchanged_after_a_kill() {
    let mut broker = Broker::started();
    let lines = numbered(0..3000).join("\n") + "\n";
    start(&broker, "send queue://orders", &lines).wait().success();

    broker.kill_and_restart();

    assert!(command(&broker, "receive queue://orders --count 3000").success() == lines);
}

#[test]
fn a_message_larger_than_a_segment_survives_a_kill() {
    let mut broker = Broker::configured(r#"journalMaxFileLength="1mb""#);
    broker.start();
    let body = numbered(0..100_000).join("\n");
    start(&broker, "send queue://scans --whole --bytes", &body).wait().success();

    broker.kill_and_restart();

    assert!(command(&broker, "receive queue://scans --count 1 --raw").success() == body);
}

#[test]
fn a_topic_reaches_every_listener_and_keeps_nothing_for_latecomers() {
    let broker = Broker::started();
    command(&broker, "send topic://news early").success();

    let mut listeners = [(); 2].map(|()| start(&broker, "receive topic://news --count 1", ""));
    // A listener does not say when it is ready, so publish until each has heard something.
    let all_heard = poll(|| {
        command(&broker, "send topic://news live").success();
        listeners.iter_mut().all(|listener| !listener.is_running()).then_some(())
    });

    all_heard.expect("a listener heard nothing");
    assert_eq!(listeners.map(|listener| listener.wait().success()), ["live\n"; 2]);
}

#[test]
fn a_durable_subscription_collects_from_its_creation_until_it_is_removed() {
    let mut broker = Broker::started();
    let receive = |broker: &Broker, flags: &str| {
        command(broker, &format!("receive topic://news --client-id me --subscription all {flags}")).success()
    };
    command(&broker, "send topic://news before").success();
    receive(&broker, "--count 0");
    command(&broker, "send topic://news one two three").success();

    broker.kill_and_restart();
    assert_eq!(receive(&broker, "--count 1"), "one\n");
    assert_eq!(receive(&broker, "--count 1 --unsubscribe"), "two\n");

    broker.kill_and_restart();
    command(&broker, "send topic://news unheard").success();
    receive(&broker, "--count 0");
    command(&broker, "send topic://news anew").success();
    assert_eq!(receive(&broker, "--count 1"), "anew\n");
}

#[test]
fn a_restart_keeps_only_persistent_messages() {
    let mut broker = Broker::started();
    command(&broker, "send queue://orders fleeting --non-persistent").success();
    command(&broker, "send queue://orders lasting").success();

    broker.stop();
    broker.start();

    assert_eq!(command(&broker, "receive queue://orders --count 1").success(), "lasting\n");
}

#[test]
fn too_few_messages_before_the_timeout_are_a_failure() {
    let broker = Broker::started();
    command(&broker, "receive queue://empty --count 1 --timeout 50ms").failure(&["0 of 1", "--timeout"]);
}

#[test]
fn a_selector_takes_its_messages_and_leaves_the_rest() {
    let broker = Broker::started();
    command(&broker, "send queue://orders plain").success();
    command(&broker, "send queue://orders eastern --property region=east").success();

    let selected = command(&broker, "receive queue://orders --count 1 --selector region='east'");
    assert_eq!(selected.success(), "eastern\n");
    assert_eq!(command(&broker, "receive queue://orders --count 1").success(), "plain\n");
}
