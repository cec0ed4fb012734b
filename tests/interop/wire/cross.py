"""One message, several protocols: how names, bodies and guarantees translate."""

from wire.support import Case, check, fails_on, numbered, scenario

PROTOCOLS = ("openwire", "mqtt", "stomp")
KNOWN_FAILURES = {"mosquitto": "speaks only MQTT"}

BINARY = bytes(range(256))
TEXT = "新片上映 café"


@scenario
def mqtt_and_stomp_names_swap_their_special_characters(case: Case) -> None:
    device = case.mqtt("device").subscribe(f"{case.name}/down/+/#")
    script = case.stomp().subscribe(f"{case.topic}.up.*.>")
    for mqtt_name, stomp_name in [("a/b", "a.b"), ("v1.2/x", "v1/2.x"), ("a*b/c>d", "a+b.c#d")]:
        device.publish(f"{case.name}/up/{mqtt_name}", "up")
        got = script.messages.take().headers["destination"]
        check("STOMP destination", got, f"{case.topic}.up.{stomp_name}")
    for mqtt_name, stomp_name in [("a/b", "a.b"), ("v1.2/x", "v1/2.x")]:
        script.send(f"{case.topic}.down.{stomp_name}", TEXT)
        check("MQTT topic", device.expect(TEXT)[0].topic, f"{case.name}/down/{mqtt_name}")


@scenario
def mqtt_publish_is_a_bytes_message_persistent_from_qos1(case: Case) -> None:
    service = case.jms().subscribe(f"topic://{case.name}.>")
    script = case.stomp().subscribe(f"{case.topic}.>")
    device = case.mqtt("device")
    for qos in range(3):
        device.publish(f"{case.name}/a/b", BINARY, qos=qos)
        message = service.receive()
        check("JMS body", message["body"], BINARY)
        check("JMS destination", message["destination"], f"topic://{case.name}.a.b")
        check("JMS persistence", message["persistent"], qos > 0)
        check("QoS property", message["properties"].get("ActiveMQ.MQTT.QoS"), qos)
        frame = script.messages.take()
        check("STOMP body", (frame.body, frame.headers.get("content-length")), (BINARY, "256"))


@scenario
def jms_text_and_bytes_reach_mqtt_and_stomp(case: Case) -> None:
    device = case.mqtt("device").subscribe(f"{case.name}/a")
    script = case.stomp().subscribe(f"{case.topic}.a")
    service = case.jms()
    service.send(f"topic://{case.name}.a", TEXT, {"count": 3, "urgent": True}, correlation_id="c1")
    service.send(f"topic://{case.name}.a", BINARY)
    payloads = [message.payload for message in device.messages.take_all(2)]
    check("MQTT payloads", payloads, [TEXT.encode(), BINARY])
    text, binary = script.messages.take_all(2)
    check("STOMP bodies", [text.body, binary.body], [TEXT.encode(), BINARY])
    # Scripts tell text from bytes by whether there is a content-length.
    check("content-length of text", text.headers.get("content-length"), None)
    check("content-length of bytes", binary.headers.get("content-length"), "256")
    headers = {"correlation-id": "c1", "count": "3", "urgent": "true", "persistent": "true"}
    check("STOMP headers", {name: text.headers.get(name) for name in headers}, headers)


@scenario
def content_length_decides_between_jms_text_and_bytes(case: Case) -> None:
    script = case.stomp()
    script.send(case.queue, TEXT, TEXT.encode())
    script.send(case.queue, TEXT.encode(), headers={"amq-msg-type": "text"})
    service = case.jms().subscribe(f"queue://{case.name}")
    check("JMS bodies", [service.receive()["body"] for _ in range(3)], [TEXT, TEXT.encode(), TEXT])


@scenario
def stomp_request_gets_a_jms_reply(case: Case) -> None:
    script = case.stomp().subscribe("/temp-queue/replies")
    script.send(
        case.queue,
        "ping",
        headers={
            "reply-to": "/temp-queue/replies",
            "correlation-id": "c1",
            "type": "order",
            "priority": "7",
            "persistent": "true",
            "count": "3",
        },
    )
    service = case.jms().subscribe(f"queue://{case.name}")
    request = service.receive()
    expected = {"correlationId": "c1", "type": "order", "priority": 7, "persistent": True}
    check("JMS headers", {name: request[name] for name in expected}, expected)
    check("JMS properties", request["properties"], {"count": "3"})  # always strings
    service.send(request["replyTo"], "pong", correlation_id="c1")
    check("correlation-id", script.expect("pong")[0].headers.get("correlation-id"), "c1")


@scenario
def jms_push_reaches_an_offline_phone_across_kill(case: Case) -> None:
    case.mqtt("phone", clean=False).subscribe(f"{case.name}/films").disconnect()
    service = case.jms()
    for body in numbered(20):
        service.send(f"topic://{case.name}.films", body)
    case.crash()
    case.mqtt("phone", clean=False).expect(*numbered(20))


def drop_a_push_before_puback(case: Case, properties: dict[str, int]) -> None:
    phone = case.mqtt_socket("phone", clean=False).subscribe(case.name, qos=1)
    case.jms().send(f"topic://{case.name}", "premiere", properties)
    phone.expect("PUBLISH")
    phone.close()
    check("QoS", case.mqtt("phone", clean=False).expect("premiere")[0].qos, 1)


@fails_on(activemq="sends persistent messages at QoS 0, so a dropped connection loses them")
@scenario
def persistent_jms_message_waits_for_the_phones_puback(case: Case) -> None:
    drop_a_push_before_puback(case, {})


@scenario
def jms_property_sets_the_mqtt_qos(case: Case) -> None:
    # The way around the loss above, so existing senders may well set it.
    drop_a_push_before_puback(case, {"ActiveMQ.MQTT.QoS": 1})
    phone = case.mqtt("exact").subscribe(f"{case.name}/x", qos=2)
    case.jms().send(f"topic://{case.name}.x", "once", {"ActiveMQ.MQTT.QoS": 2})
    check("QoS", phone.expect("once")[0].qos, 2)


@scenario
def mqtt_publish_feeds_virtual_topic_queues_across_kill(case: Case) -> None:
    queues = [f"Consumer.{team}.VirtualTopic.{case.name}" for team in ("billing", "audit")]
    for queue in queues:  # a consumer's queue collects from the moment it first exists
        case.stomp().subscribe(f"/queue/{queue}").disconnect()
    case.mqtt("device").publish(f"VirtualTopic/{case.name}", *numbered(10))
    case.crash()
    case.stomp().subscribe(f"/queue/{queues[0]}").expect(*numbered(10))
    service = case.jms().subscribe(f"queue://{queues[1]}")
    check("JMS bodies", [service.receive()["body"].decode() for _ in range(10)], numbered(10))
