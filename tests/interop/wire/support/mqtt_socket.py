"""MQTT packet by packet, for what Paho will not do: withhold a reply, or stop mid-handshake."""

from __future__ import annotations

import select
import socket
from dataclasses import dataclass

from brokers import HOST

from .expectations import PATIENCE, QUIET, check, text

KINDS = [
    "reserved",
    "CONNECT",
    "CONNACK",
    "PUBLISH",
    "PUBACK",
    "PUBREC",
    "PUBREL",
    "PUBCOMP",
    "SUBSCRIBE",
    "SUBACK",
    "UNSUBSCRIBE",
    "UNSUBACK",
    "PINGREQ",
    "PINGRESP",
    "DISCONNECT",
    "AUTH",
]
DUP = 0b1000


def two_bytes(number: int) -> bytes:
    return number.to_bytes(2, "big")


def string(value: str) -> bytes:
    return two_bytes(len(value.encode())) + value.encode()


def variable_integer(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + variable_integer(rest) if rest else bytes([low])


@dataclass(frozen=True)
class Packet:
    kind: str  # "closed" once the connection has ended
    flags: int = 0
    body: bytes = b""


@dataclass(frozen=True)
class Delivery:
    packet_id: int
    dup: bool


class MqttSocket:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((HOST, port), timeout=PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._is_v5 = False

    def connect(
        self,
        client_id: str,
        version: str = "3.1.1",
        clean: bool = True,
        keep_alive: int = 0,
        will_topic: str | None = None,
        properties: bytes = b"",
    ) -> None:
        """The will, if there is one, says "gone"."""
        self._is_v5 = version == "5"
        flags = (0b10 if clean else 0) | (0b100 if will_topic else 0)
        body = string("MQTT") + bytes([5 if self._is_v5 else 4, flags]) + two_bytes(keep_alive)
        body += self._properties(properties) + string(client_id)
        if will_topic:
            body += self._properties() + string(will_topic) + string("gone")
        self.send("CONNECT", body)
        check("CONNACK code", self.expect("CONNACK").body[1], 0)

    def subscribe(self, topic_filter: str, qos: int) -> MqttSocket:
        body = two_bytes(1) + self._properties() + string(topic_filter) + bytes([qos])
        self.send("SUBSCRIBE", body, flags=0b10)
        check("QoS granted", self.expect("SUBACK").body[-1], qos)
        return self

    def publish(
        self,
        topic: str,
        payload: str,
        qos: int,
        packet_id: int = 1,
        dup: bool = False,
        properties: bytes = b"",
    ) -> None:
        body = string(topic) + (two_bytes(packet_id) if qos else b"") + self._properties(properties)
        self.send("PUBLISH", body + payload.encode(), flags=qos << 1 | (DUP if dup else 0))

    def reply(self, kind: str, packet_id: int) -> None:
        self.send(kind, two_bytes(packet_id), flags=0b10 if kind == "PUBREL" else 0)

    def send(self, kind: str, body: bytes = b"", flags: int = 0) -> None:
        head = bytes([KINDS.index(kind) << 4 | flags]) + variable_integer(len(body))
        self._socket.sendall(head + body)

    def expect(self, kind: str, packet_id: int | None = None) -> Packet:
        packet = self.read()
        check("next packet", packet.kind, kind)
        if packet_id is not None:
            check(f"packet id of {kind}", int.from_bytes(packet.body[:2], "big"), packet_id)
        return packet

    def expect_delivery(self, payload: str) -> Delivery:
        """The next packet, which must be a PUBLISH of QoS 1 or 2 with this payload."""
        packet = self.expect("PUBLISH")
        rest = packet.body[2 + int.from_bytes(packet.body[:2], "big") :]
        start = 3 + rest[2] if self._is_v5 else 2  # no scenario has 128 bytes of properties
        check("payload", text(rest[start:]), payload)
        return Delivery(int.from_bytes(rest[:2], "big"), bool(packet.flags & DUP))

    def expect_silence(self) -> None:
        if select.select([self._socket], [], [], QUIET)[0]:
            raise AssertionError(f"expected silence, got {self.read()}")

    def read(self) -> Packet:
        try:
            first = self._read(1)[0]
            length = 0
            for shift in range(0, 28, 7):
                byte = self._read(1)[0]
                length |= (byte & 127) << shift
                if byte < 128:
                    break
            return Packet(KINDS[first >> 4], first & 15, self._read(length))
        except ConnectionError:
            return Packet("closed")
        except TimeoutError:
            return Packet("nothing")

    def close(self) -> None:
        self._socket.close()

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (chunk := self._socket.recv(count - len(data))):
                raise ConnectionError
            data += chunk
        return data

    def _properties(self, encoded: bytes = b"") -> bytes:
        return variable_integer(len(encoded)) + encoded if self._is_v5 else b""
