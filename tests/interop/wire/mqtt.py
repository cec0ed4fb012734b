"""MQTT 3.1 and 3.1.1. Bracketed clauses are those of the 3.1.1 specification."""

import subprocess
import time

from brokers import HOST
from wire.support import Case, check, fails_on, numbered, scenario

PROTOCOLS = ("mqtt",)

# Sessions


@scenario
def durable_session_collects_while_offline(case: Case) -> None:
    publisher = case.mqtt("pub")
    for version, qos in [("3.1", 1), ("3.1", 2), ("3.1.1", 1), ("3.1.1", 2)]:
        role = f"v{version.replace('.', '')}q{qos}"
        topic = f"{case.name}/{role}"
        case.mqtt(role, version=version, clean=False).subscribe(topic, qos).disconnect()
        publisher.publish(topic, *numbered(30), qos=qos)
        phone = case.mqtt(role, version=version, clean=False)  # it does not subscribe again
        check("QoS", {message.qos for message in phone.expect(*numbered(30))}, {qos})
        phone.disconnect()
        case.mqtt(role, version=version, clean=False).expect()


@scenario
def durable_session_survives_kill(case: Case) -> None:
    for qos in (1, 2):
        case.mqtt(f"q{qos}", clean=False).subscribe(f"{case.name}/{qos}/#", qos).disconnect()
        case.mqtt(f"pub{qos}").publish(f"{case.name}/{qos}/films", *numbered(200), qos=qos)
    case.crash()
    for qos in (1, 2):
        case.mqtt(f"pub{qos}").publish(f"{case.name}/{qos}/films", "later", qos=qos)
        case.mqtt(f"q{qos}", clean=False).expect(*numbered(200), "later")


@scenario
def subscribing_again_on_reconnect_loses_and_repeats_nothing(case: Case) -> None:
    # Most applications subscribe in their on-connect callback, session or no session.
    case.mqtt("phone", clean=False).subscribe(case.name).disconnect()
    publisher = case.mqtt("pub")
    publisher.publish(case.name, *numbered(20))
    phone = case.mqtt("phone", clean=False).subscribe(case.name)
    publisher.publish(case.name, "live")
    phone.expect(*numbered(20), "live")


@fails_on(activemq="hands a new subscriber the backlog that it holds for others")
@scenario
def new_durable_subscription_starts_with_the_next_message(case: Case) -> None:
    # Only a retained message may reach a subscription made after it [MQTT-3.3.1-12].
    case.mqtt("old", clean=False).subscribe(case.name).disconnect()
    publisher = case.mqtt("pub")
    publisher.publish(case.name, "before")
    newcomer = case.mqtt("new", clean=False).subscribe(case.name)
    publisher.publish(case.name, "after")
    newcomer.expect("after")
    case.mqtt("old", clean=False).expect("before", "after")


@scenario
def qos0_subscription_collects_nothing_while_offline(case: Case) -> None:
    # The pitfall: cleanSession=false alone is not enough, the subscription needs QoS 1 or 2.
    case.mqtt("phone", clean=False).subscribe(case.name, qos=0).disconnect()
    publisher = case.mqtt("pub")
    publisher.publish(case.name, "missed")
    phone = case.mqtt("phone", clean=False).subscribe(case.name, qos=0)
    publisher.publish(case.name, "live")
    phone.expect("live")


@fails_on(activemq="forgets QoS 0 subscriptions on disconnect [MQTT-3.1.2-4]")
@scenario
def qos0_subscription_resumes_with_the_session(case: Case) -> None:
    case.mqtt("phone", clean=False).subscribe(case.name, qos=0).disconnect()
    phone = case.mqtt("phone", clean=False)
    case.mqtt("pub").publish(case.name, "live")
    phone.expect("live")


@fails_on(mosquitto="does not queue QoS 0, which the specification leaves optional")
@scenario
def qos0_publish_waits_for_a_durable_subscriber(case: Case) -> None:
    # As in JMS, the subscription decides what is kept, and the message only what survives a crash.
    case.mqtt("phone", clean=False).subscribe(case.name).disconnect()
    case.mqtt("pub").publish(case.name, "cheap", qos=0)
    case.mqtt("phone", clean=False).expect("cheap")


@scenario
def clean_session_wipes_the_stored_one(case: Case) -> None:
    case.mqtt("phone", clean=False).subscribe(case.name).disconnect()
    publisher = case.mqtt("pub")
    publisher.publish(case.name, "queued")
    phone = case.mqtt("phone", clean=True)
    check("session present", phone.session_present, False)
    phone.expect()
    phone.disconnect()
    phone = case.mqtt("phone", clean=False)
    check("session present", phone.session_present, False)
    publisher.publish(case.name, "live")
    phone.expect()


@fails_on(activemq="never sets the session present flag [MQTT-3.2.2-2]")
@scenario
def session_present_tells_a_resumed_session(case: Case) -> None:
    phone = case.mqtt("phone", clean=False)
    check("session present at first", phone.session_present, False)
    phone.subscribe(case.name).disconnect()
    phone = case.mqtt("phone", clean=False)
    check("session present on return", phone.session_present, True)
    case.crash()
    check("session present after a kill", case.mqtt("phone", clean=False).session_present, True)


@scenario
def unsubscribe_ends_a_durable_subscription(case: Case) -> None:
    phone = case.mqtt("phone", clean=False)
    phone.subscribe(f"{case.name}/dropped").subscribe(f"{case.name}/kept")
    phone.unsubscribe(f"{case.name}/dropped")
    phone.disconnect()
    publisher = case.mqtt("pub")
    publisher.publish(f"{case.name}/dropped", "dropped")
    publisher.publish(f"{case.name}/kept", "kept")
    case.mqtt("phone", clean=False).expect("kept")


@scenario
def second_connection_takes_the_session_over(case: Case) -> None:
    stale = case.mqtt("phone", clean=False).subscribe(case.name)
    fresh = case.mqtt("phone", clean=False)
    stale.expect_closed()  # [MQTT-3.1.4-2]
    case.mqtt("pub").publish(case.name, "live")
    fresh.expect("live")


# Delivery guarantees


@scenario
def delivery_has_the_lower_of_the_two_qos(case: Case) -> None:
    subscribers = [case.mqtt(f"q{qos}").subscribe(case.name, qos) for qos in range(3)]
    publisher = case.mqtt("pub")
    for published in range(3):
        publisher.publish(case.name, "reading", qos=published)
        got = [subscriber.messages.take().qos for subscriber in subscribers]
        check(f"deliveries of QoS {published}", got, [min(published, qos) for qos in range(3)])


@scenario
def unacknowledged_qos1_returns_as_a_duplicate(case: Case) -> None:
    phone = case.mqtt_socket("phone", clean=False).subscribe(case.name, qos=1)
    case.mqtt("pub").publish(case.name, "once")
    first = phone.expect_delivery("once")
    phone.close()
    second = case.mqtt_socket("phone", clean=False).expect_delivery("once")
    check("DUP flags", (first.dup, second.dup), (False, True))  # [MQTT-3.3.1-1]
    check("packet id", second.packet_id, first.packet_id)  # [MQTT-4.4.0-1]


def resend_qos2_publish(case: Case, crash: bool) -> None:
    """A publisher that never saw its PUBREC sends the PUBLISH again."""
    case.mqtt("billing", clean=False).subscribe(case.name, qos=2).disconnect()
    meter = case.mqtt_socket("meter", clean=False)
    meter.publish(case.name, "charge", qos=2, packet_id=7)
    meter.expect("PUBREC", 7)
    if crash:
        case.crash()
    meter.close()
    meter = case.mqtt_socket("meter", clean=False)
    meter.publish(case.name, "charge", qos=2, packet_id=7, dup=True)
    meter.expect("PUBREC", 7)
    meter.reply("PUBREL", 7)
    meter.expect("PUBCOMP", 7)
    case.mqtt("billing", clean=False).expect("charge")


@fails_on(activemq="delivers a resent QoS 2 publish twice [MQTT-4.3.3-2]")
@scenario
def qos2_publish_counts_once_across_reconnect(case: Case) -> None:
    resend_qos2_publish(case, crash=False)


@fails_on(activemq="delivers a resent QoS 2 publish twice [MQTT-4.3.3-2]")
@scenario
def qos2_publish_counts_once_across_kill(case: Case) -> None:
    resend_qos2_publish(case, crash=True)


@fails_on(activemq="sends the PUBLISH again after its PUBREL [MQTT-4.3.3-1]")
@scenario
def qos2_delivery_resumes_at_pubrel_across_kill(case: Case) -> None:
    billing = case.mqtt_socket("billing", clean=False).subscribe(case.name, qos=2)
    case.mqtt("meter").publish(case.name, "charge", qos=2)
    packet_id = billing.expect_delivery("charge").packet_id
    billing.reply("PUBREC", packet_id)
    billing.expect("PUBREL", packet_id)
    case.crash()
    billing = case.mqtt_socket("billing", clean=False)
    billing.expect("PUBREL", packet_id)
    billing.reply("PUBCOMP", packet_id)
    billing.expect_silence()


# Retained messages and wills


@scenario
def retained_message_is_replaced_and_cleared(case: Case) -> None:
    publisher = case.mqtt("pub")
    publisher.publish(case.name, "old", "new", retain=True)
    display = case.mqtt("display").subscribe(case.name)
    check("retain flag when stored", display.expect("new")[0].retain, True)
    publisher.publish(case.name, "newer", retain=True)
    check("retain flag when live", display.expect("newer")[0].retain, False)  # [MQTT-3.3.1-9]
    publisher.publish(case.name, "", retain=True)
    case.mqtt("late").subscribe(case.name).expect()


@fails_on(activemq="keeps retained messages in memory only")
@scenario
def retained_message_survives_kill(case: Case) -> None:
    publisher = case.mqtt("pub")
    publisher.publish(f"{case.name}/kept", "old", "new", retain=True)
    publisher.publish(f"{case.name}/cleared", "old", "", retain=True)
    case.crash()
    [message] = case.mqtt("display").subscribe(f"{case.name}/+").expect("new")
    check("retain flag", message.retain, True)


@scenario
def will_is_published_only_without_a_goodbye(case: Case) -> None:
    monitor = case.mqtt("monitor").subscribe(case.name)
    case.mqtt("polite", will={"topic": case.name, "payload": "polite", "qos": 1}).disconnect()
    case.mqtt("lost", will={"topic": case.name, "payload": "lost", "qos": 1}).close()
    check("QoS of the will", monitor.expect("lost")[0].qos, 1)


@scenario
def keep_alive_spares_a_pinging_client_and_drops_a_silent_one(case: Case) -> None:
    monitor = case.mqtt("monitor").subscribe(case.name)
    sensor = case.mqtt_socket("sensor", keep_alive=2, will_topic=case.name)
    for _ in range(7):  # longer than the 3 s of silence that are allowed [MQTT-3.1.2-24]
        time.sleep(0.5)
        sensor.send("PINGREQ")
        sensor.expect("PINGRESP")
    monitor.expect()
    sensor.expect("closed")
    monitor.expect("gone")


# Topics


@scenario
def wildcards_match_whole_levels(case: Case) -> None:
    topics = ["home", "home/hall", "home/hall/temp", "home/attic/temp", "homes/hall", "Home/hall"]
    matches = {
        "home/+": ["home/hall"],
        "home/+/temp": ["home/hall/temp", "home/attic/temp"],
        "+/hall": ["home/hall", "homes/hall", "Home/hall"],
        "home/#": topics[:4],  # the parent level too [MQTT-4.7.1-2]
    }
    subscribers = [
        case.mqtt(f"sub{index}").subscribe(f"{case.name}/{topic_filter}")
        for index, topic_filter in enumerate(matches)
    ]
    publisher = case.mqtt("pub")
    for topic in topics:
        publisher.publish(f"{case.name}/{topic}", topic)
    for subscriber, expected in zip(subscribers, matches.values(), strict=True):
        got = [message.payload.decode() for message in subscriber.messages.take_all(len(expected))]
        check("topics matched", sorted(got), sorted(expected))


@scenario
def leading_wildcard_skips_dollar_topics(case: Case) -> None:
    subscriber = case.mqtt("sub").subscribe(f"+/{case.name}")
    publisher = case.mqtt("pub")
    publisher.publish(f"$private/{case.name}", "hidden")  # [MQTT-4.7.2-1]
    publisher.publish(f"public/{case.name}", "seen")
    subscriber.expect("seen")


@scenario
def topics_and_payloads_arrive_unchanged(case: Case) -> None:
    subscriber = case.mqtt("sub").subscribe(f"{case.name}/#")
    publisher = case.mqtt("pub")
    for level, payload in [
        ("电影/推送", "新片上映".encode()),
        ("café au lait/🌡", bytes(range(256)) * 1024),
        ("v1.2/a*b/c>d", b""),  # characters that are special in ActiveMQ's own names
    ]:
        publisher.publish(f"{case.name}/{level}", payload)
        message = subscriber.messages.take()
        check("topic", message.topic, f"{case.name}/{level}")
        check("payload", message.payload, payload)


@fails_on(activemq="reads a comma as a list of destinations")
@scenario
def comma_is_an_ordinary_character(case: Case) -> None:
    topic = f"{case.name}/52.5,13.4"
    subscriber = case.mqtt("sub").subscribe(f"{case.name}/+")
    case.mqtt("pub").publish(topic, "here")
    check("topic", subscriber.expect("here")[0].topic, topic)


@scenario
def mosquitto_tools_keep_a_durable_session(case: Case) -> None:
    def run(tool: str, *options: str) -> list[str]:
        address = ["-h", HOST, "-p", str(case.port("mqtt")), "-t", case.name, "-q", "1"]
        return subprocess.check_output([tool, *address, *options], text=True).split()

    session = ["-c", "-i", case.client_id("shell")]
    run("mosquitto_sub", *session, "-E")  # exits once subscribed
    run("mosquitto_pub", "-V", "mqttv31", "-m", "first")
    run("mosquitto_pub", "-V", "mqttv311", "-m", "second")
    check("output", run("mosquitto_sub", *session, "-C", "2", "-W", "15"), ["first", "second"])
