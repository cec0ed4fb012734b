"""Paho, made synchronous: each call returns once the broker has answered it."""

from __future__ import annotations

import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from brokers import HOST

from .expectations import PATIENCE, Inbox, check, text

VERSIONS = {"3.1": paho.MQTTv31, "3.1.1": paho.MQTTv311, "5": paho.MQTTv5}

Fields = dict[str, Any]  # MQTT 5 properties, by Paho's names for them


def properties(packet_type: int, fields: Fields | None) -> Properties | None:
    if not fields:
        return None
    result = Properties(packet_type)
    for name, value in fields.items():
        setattr(result, name, value)
    return result


def code_of(reason: Any) -> int:
    """Paho reports a plain number before MQTT 5, and an object from then on."""
    return int(getattr(reason, "value", reason))


class MqttClient:
    def __init__(
        self,
        port: int,
        client_id: str,
        version: str = "3.1.1",
        clean: bool = True,
        will: Fields | None = None,
        will_fields: Fields | None = None,
        **connect_fields: Any,
    ) -> None:
        """`will` holds the arguments of Paho's will_set."""
        self.messages: Inbox[paho.MQTTMessage] = Inbox("MQTT message")
        self.session_present = False
        self.connack: Any = None  # its MQTT 5 properties
        self._port = port
        self._is_v5 = version == "5"
        self._connect_options = (
            {
                "clean_start": clean,
                "properties": properties(PacketTypes.CONNECT, connect_fields),
            }
            if self._is_v5
            else {}
        )
        self._replies: Inbox[tuple[Any, ...]] = Inbox("CONNACK, SUBACK or UNSUBACK")
        self._confirmations: Inbox[None] = Inbox("PUBACK or PUBCOMP")
        self._endings: Inbox[None] = Inbox("closed connection")
        self._paho = paho.Client(
            client_id,
            None if self._is_v5 else clean,
            protocol=VERSIONS[version],
            reconnect_on_failure=False,
        )
        self._paho.on_connect = self._paho.on_subscribe = self._paho.on_unsubscribe = (
            lambda _client, _data, *reply: self._replies.put(reply)
        )
        self._paho.on_publish = lambda *_: self._confirmations.put(None)
        self._paho.on_disconnect = lambda *_: self._endings.put(None)
        self._paho.on_message = lambda _client, _data, message: self.messages.put(message)
        if will:
            self._paho.will_set(**will, properties=properties(PacketTypes.WILLMESSAGE, will_fields))

    def connect(self) -> None:
        self._paho.connect(HOST, self._port, **self._connect_options)
        self._paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._paho.loop_start()
        flags, reason, *rest = self._replies.take()
        check("CONNACK code", code_of(reason), 0)
        self.session_present = bool(flags["session present"])
        self.connack = rest[0] if rest else None

    def subscribe(
        self, topic_filter: str, qos: int = 1, identifier: int | None = None, **options: Any
    ) -> MqttClient:
        """`options` are those of Paho's SubscribeOptions."""
        if self._is_v5:
            fields = {"SubscriptionIdentifier": identifier} if identifier else None
            self._paho.subscribe(
                topic_filter,
                options=SubscribeOptions(qos, **options),
                properties=properties(PacketTypes.SUBSCRIBE, fields),
            )
        else:
            self._paho.subscribe(topic_filter, qos)
        granted = [code_of(reason) for reason in self._replies.take()[1]]
        check(f"QoS granted for {topic_filter}", granted, [qos])
        return self

    def unsubscribe(self, topic_filter: str) -> int:
        """Returns the reason code, which is 0 before MQTT 5."""
        self._paho.unsubscribe(topic_filter)
        reply = self._replies.take()
        return code_of(reply[-1]) if self._is_v5 else 0

    def publish(
        self, topic: str, *payloads: str | bytes, qos: int = 1, retain: bool = False, **fields: Any
    ) -> None:
        for payload in payloads:
            self._paho.publish(topic, payload, qos, retain, properties(PacketTypes.PUBLISH, fields))
        self._confirmations.take_many(len(payloads))
        if qos == 0:
            self._round_trip()

    def expect(self, *payloads: str) -> Sequence[paho.MQTTMessage]:
        """Exactly these payloads, in this order, and then silence."""
        messages = self.messages.take_all(len(payloads))
        check("MQTT payloads", [text(message.payload) for message in messages], list(payloads))
        return messages

    def expect_closed(self) -> None:
        self._endings.take()

    def disconnect(self, **fields: Any) -> None:
        """Returns once the broker has let go, so that what is published next finds us offline."""
        self._round_trip()  # Paho acknowledges a message only after handing it over
        with self._paho.socket().dup() as connection:
            self._paho.disconnect(properties=properties(PacketTypes.DISCONNECT, fields))
            self._endings.take()
            connection.shutdown(socket.SHUT_WR)
            if not select.select([connection], [], [], PATIENCE)[0]:
                raise AssertionError("expected the broker to close after DISCONNECT")

    def close(self) -> None:
        """Drops the connection without a DISCONNECT, as a device that loses power does."""
        if connection := self._paho.socket():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._paho.loop_stop()

    def _round_trip(self) -> None:
        self.unsubscribe("never/subscribed")
