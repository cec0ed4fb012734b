"""MQTT 5. Bracketed clauses are those of its specification."""

import time
from typing import Any

from wire.support import Case, check, fails_on, numbered, scenario
from wire.support.expectations import PATIENCE
from wire.support.mqtt_socket import two_bytes

PROTOCOLS = ("mqtt",)
KNOWN_FAILURES = {"activemq": "does not speak MQTT 5"}

LASTING = {"clean": False, "SessionExpiryInterval": 3600}
RECEIVE_MAXIMUM, TOPIC_ALIAS = b"\x21", b"\x23"  # property identifiers


@scenario
def session_lasts_as_long_as_its_expiry_interval(case: Case) -> None:
    intervals = {"none": 0, "short": 1, "long": 3600}
    for role, seconds in intervals.items():
        client = case.mqtt5(role, clean=False, SessionExpiryInterval=seconds)
        client.subscribe(case.name).disconnect()
    case.mqtt5("pub").publish(case.name, "queued")
    time.sleep(3.5)  # brokers count expiry in whole seconds
    returned = {role: case.mqtt5(role, clean=False) for role in intervals}
    present = [client.session_present for client in returned.values()]
    check("session present", present, [False, False, True])
    returned["short"].expect()
    returned["long"].expect("queued")


@scenario
def queued_message_expires_or_counts_down(case: Case) -> None:
    case.mqtt5("phone", **LASTING).subscribe(case.name).disconnect()
    publisher = case.mqtt5("pub")
    publisher.publish(case.name, "stale", MessageExpiryInterval=1)
    publisher.publish(case.name, "fresh", MessageExpiryInterval=600)
    time.sleep(2.5)
    left = case.mqtt5("phone", **LASTING).expect("fresh")[0].properties.MessageExpiryInterval
    check(f"{left} s left is 600 less the wait", 550 < left < 599, True)  # [MQTT-3.3.2-6]


@scenario
def message_properties_survive_kill(case: Case) -> None:
    fields: dict[str, Any] = {
        "UserProperty": [("b", "1"), ("a", "电影"), ("b", "2")],  # order and repeats count
        "ContentType": "application/json",
        "PayloadFormatIndicator": 1,
        "ResponseTopic": "replies/7",
        "CorrelationData": b"\x00\xff",
    }
    case.mqtt5("phone", **LASTING).subscribe(case.name).disconnect()
    live = case.mqtt5("live").subscribe(case.name)
    case.mqtt5("pub").publish(case.name, "{}", **fields)
    messages = [*live.expect("{}")]
    case.crash()
    messages += case.mqtt5("phone", **LASTING).expect("{}")
    for message in messages:
        got = {name: getattr(message.properties, name, None) for name in fields}
        check("properties", got, fields)


@scenario
def shared_subscription_gives_each_message_to_one_member(case: Case) -> None:
    members = [case.mqtt5(role).subscribe(f"$share/workers/{case.name}") for role in ("a", "b")]
    other_group = case.mqtt5("audit").subscribe(f"$share/audit/{case.name}")
    case.mqtt5("pub").publish(case.name, *numbered(40))
    other_group.expect(*numbered(40))
    shares: list[list[str]] = [[], []]
    deadline = time.monotonic() + PATIENCE
    while sum(map(len, shares)) < 40 and time.monotonic() < deadline:
        for member, share in zip(members, shares, strict=True):
            share += [message.payload.decode() for message in member.messages.take_all(0)]
    check("payloads", sorted(shares[0] + shares[1]), sorted(numbered(40)))
    check("both members had work", all(shares), True)


@scenario
def subscription_identifier_names_the_filter_that_matched(case: Case) -> None:
    client = case.mqtt5("sub")
    client.subscribe(f"{case.name}/a/+", identifier=7)
    client.subscribe(f"{case.name}/b/#", identifier=268_435_455)
    publisher = case.mqtt5("pub")
    for level, identifier in [("a", 7), ("b", 268_435_455)]:
        publisher.publish(f"{case.name}/{level}/x", level)
        [message] = client.expect(level)
        check("identifiers", message.properties.SubscriptionIdentifier, [identifier])


@scenario
def receive_maximum_limits_messages_in_flight(case: Case) -> None:
    slow = case.mqtt_socket("slow", version="5", properties=RECEIVE_MAXIMUM + two_bytes(2))
    slow.subscribe(case.name, qos=1)
    case.mqtt5("pub").publish(case.name, *numbered(3))
    first = slow.expect_delivery("m0")
    slow.expect_delivery("m1")
    slow.expect_silence()  # [MQTT-3.3.4-9]
    slow.reply("PUBACK", first.packet_id)
    slow.expect_delivery("m2")


@scenario
def topic_alias_stands_for_a_topic_within_one_connection(case: Case) -> None:
    subscriber = case.mqtt5("sub").subscribe(f"{case.name}/+")
    check("aliases offered", getattr(subscriber.connack, "TopicAliasMaximum", 0) > 0, True)
    alias = TOPIC_ALIAS + two_bytes(1)
    sensor = case.mqtt_socket("sensor", version="5")
    for topic, level in [(f"{case.name}/a", "a"), ("", "a"), (f"{case.name}/b", "b"), ("", "b")]:
        sensor.publish(topic, "reading", qos=0, properties=alias)
        check("topic", subscriber.messages.take().topic, f"{case.name}/{level}")
    sensor = case.mqtt_socket("sensor", version="5")
    sensor.publish("", "orphan", qos=0, properties=alias)  # [MQTT-3.3.2-7]
    check("DISCONNECT is for an error", sensor.expect("DISCONNECT").body[0] >= 0x80, True)
    subscriber.expect()


@scenario
def reason_codes_say_what_happened(case: Case) -> None:
    client = case.mqtt5("sub").subscribe(case.name)
    check("UNSUBACK", client.unsubscribe(case.name), 0)
    check("UNSUBACK without a subscription", client.unsubscribe(case.name), 0x11)
    sensor = case.mqtt_socket("sensor", version="5", will_topic=case.name)
    client.subscribe(case.name)
    sensor.send("DISCONNECT", b"\x04")  # "with will message"
    client.expect("gone")


@fails_on(mosquitto="2.0.11 closes without a DISCONNECT [MQTT-3.1.4-3]")
@scenario
def takeover_tells_the_old_connection_why(case: Case) -> None:
    stale = case.mqtt_socket("phone", version="5")
    case.mqtt5("phone")
    check("reason", stale.expect("DISCONNECT").body[0], 0x8E)  # [MQTT-3.1.4-3]
    stale.expect("closed")


@scenario
def no_local_withholds_a_clients_own_messages(case: Case) -> None:
    bridge = case.mqtt5("bridge").subscribe(case.name, noLocal=True)
    other = case.mqtt5("other").subscribe(case.name)
    bridge.publish(case.name, "mine")
    other.expect("mine")
    other.publish(case.name, "theirs")
    bridge.expect("theirs")


@scenario
def retain_options_choose_what_is_sent_and_flagged(case: Case) -> None:
    publisher = case.mqtt5("pub")
    publisher.publish(case.name, "stored", retain=True)
    for handling, copies in [(0, 2), (1, 1), (2, 0)]:  # always, if the subscription is new, never
        client = case.mqtt5(f"h{handling}")
        for _ in range(2):
            client.subscribe(case.name, retainHandling=handling)
        client.expect(*["stored"] * copies)
    bridge = case.mqtt5("bridge").subscribe(case.name, retainHandling=2, retainAsPublished=True)
    publisher.publish(case.name, "live", retain=True)
    check("retain flag", bridge.expect("live")[0].retain, True)


@scenario
def will_delay_forgives_a_quick_reconnect(case: Case) -> None:
    monitor = case.mqtt5("monitor").subscribe(case.name)
    for role in ("back", "lost"):
        will = {"topic": case.name, "payload": role, "qos": 1}
        case.mqtt5(role, will=will, will_fields={"WillDelayInterval": 3}, **LASTING).close()
    monitor.expect()
    case.mqtt5("back", **LASTING)  # [MQTT-3.1.3-9]
    monitor.expect("lost")
