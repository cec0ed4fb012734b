"""stomp.py, made synchronous by asking for receipts; and a bare socket for exact bytes."""

from __future__ import annotations

import itertools
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress

from brokers import HOST

from .expectations import PATIENCE, Inbox, check, text

os.environ["STOMP_SKIP_HOSTNAME_SCAN"] = "1"  # or the import below waits for DNS
import stomp
from stomp.utils import Frame, parse_frame

logging.getLogger("stomp.py").setLevel(logging.CRITICAL)  # lost connections are expected here

VERSIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}

Headers = dict[str, str]


class StompClient:
    def __init__(self, port: int, version: str) -> None:
        self.messages: Inbox[Frame] = Inbox("STOMP message")
        self.version = version
        self._replies: Inbox[Frame] = Inbox("CONNECTED, RECEIPT or ERROR")
        self._receipt_ids = itertools.count()
        self._connection = VERSIONS[version]([(HOST, port)], reconnect_attempts_max=1, auto_decode=False)
        listener = stomp.ConnectionListener()
        listener.on_message = self.messages.put
        listener.on_connected = listener.on_receipt = listener.on_error = self._replies.put
        self._connection.set_listener("scenario", listener)

    def connect(self, headers: Headers) -> None:
        self._connection.connect(headers=headers)
        reply = self._replies.take()
        check("reply to CONNECT", reply.cmd, "CONNECTED")
        check("version", reply.headers.get("version", "1.0"), self.version)

    def request(self, command: str, headers: Headers, body: str | bytes = "") -> None:
        """Sends a frame and waits for its receipt."""
        receipt = f"r{next(self._receipt_ids)}"
        self._connection.send_frame(command, {**headers, "receipt": receipt}, body)
        reply = self._replies.take()
        check(f"reply to {command}", (reply.cmd, reply.headers.get("message")), ("RECEIPT", None))
        check("receipt-id", reply.headers.get("receipt-id"), receipt)

    def send(self, destination: str, *bodies: str | bytes, headers: Headers | None = None) -> None:
        """Bytes go with a content-length and text without, which decides the JMS message type."""
        for body in bodies:
            length = {"content-length": str(len(body))} if isinstance(body, bytes) else {}
            self.request("SEND", {"destination": destination, **length, **(headers or {})}, body)

    def subscribe(self, destination: str, ack: str = "auto", headers: Headers | None = None) -> StompClient:
        """The subscription's id is "s", unless `headers` has one."""
        self.request("SUBSCRIBE", {"destination": destination, "id": "s", "ack": ack, **(headers or {})})
        return self

    def ack(self, message: Frame, **headers: str) -> None:
        self.request("ACK", self._naming(message) | headers)

    def nack(self, message: Frame) -> None:
        self.request("NACK", self._naming(message))

    def expect(self, *bodies: str) -> Sequence[Frame]:
        """Exactly these bodies, in this order, and then silence."""
        messages = self.messages.take_all(len(bodies))
        check("STOMP bodies", [text(message.body) for message in messages], list(bodies))
        return messages

    def disconnect(self) -> None:
        self.request("DISCONNECT", {})
        self.close()

    def close(self) -> None:
        """Drops the connection without a DISCONNECT."""
        if connection := self._connection.transport.socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _naming(self, message: Frame) -> Headers:
        """Each version has its own way to say which message an ACK or NACK means."""
        if self.version == "1.2":
            return {"id": message.headers["ack"]}
        names = ["message-id"] if self.version == "1.0" else ["message-id", "subscription"]
        return {name: message.headers[name] for name in names}


class StompSocket:
    """Reads only frames whose bodies hold no NUL."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((HOST, port), timeout=PATIENCE)

    def connect(self, *headers: str, versions: str = "1.2") -> Frame:
        lines = ["CONNECT", f"accept-version:{versions}", "host:localhost", *headers]
        self.write("\n".join(lines) + "\n\n\0")
        return self.expect("CONNECTED")

    def write(self, data: str) -> None:
        self._socket.sendall(data.encode())

    def read_byte(self) -> bytes:
        """Empty once the broker has closed the connection."""
        try:
            return self._socket.recv(1)
        except ConnectionError:
            return b""

    def read_raw_frame(self) -> bytes:
        data = bytearray()
        while (byte := self.read_byte()) != b"\0":
            if not byte:
                raise AssertionError("expected a frame, got a closed connection")
            data += byte
        return bytes(data).lstrip(b"\r\n")

    def expect(self, command: str) -> Frame:
        frame = parse_frame(self.read_raw_frame())
        check("next frame", frame.cmd, command)
        return frame

    def expect_closed(self) -> None:
        """Whatever comes first, such as an ERROR frame, is ignored."""
        try:
            while self.read_byte():
                pass
        except TimeoutError:
            raise AssertionError("expected the broker to close the connection") from None

    def close(self) -> None:
        self._socket.close()
