"""ActiveMQ's Java client, driven through JmsPeer.java."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brokers import java_command

from .expectations import PATIENCE

PEER = Path(__file__).with_name("JmsPeer.java")


class JmsClient:
    """Destinations are written queue://name or topic://name."""

    def __init__(self, url: str) -> None:
        self._process = subprocess.Popen(
            [*java_command([PEER], PEER.stem), url],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    def subscribe(self, destination: str) -> JmsClient:
        """Later calls of receive() read from this subscription."""
        self._call("subscribe", destination=destination)
        return self

    def send(
        self,
        destination: str,
        body: str | bytes,
        properties: Mapping[str, object] | None = None,
        correlation_id: str | None = None,
    ) -> None:
        """Sends a persistent TextMessage or BytesMessage."""
        content = {"text": body} if isinstance(body, str) else {"hex": body.hex()}
        self._call(
            "send",
            destination=destination,
            correlationId=correlation_id,
            properties=properties or {},
            **content,
        )

    def receive(self) -> dict[str, Any]:
        """The message's headers, and a "body" that is str or bytes according to its type."""
        message = self._call("receive", millis=int(PATIENCE * 1000))
        body = bytes.fromhex(message["hex"]) if "hex" in message else message.get("text")
        return {**message, "body": body}

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _call(self, action: str, **arguments: object) -> dict[str, Any]:
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.write(json.dumps({"action": action, **arguments}).encode() + b"\n")
        reply: dict[str, Any] = json.loads(self._process.stdout.readline() or '{"error": "ended"}')
        if "error" in reply:
            raise AssertionError(f"JMS {action}: {reply['error']}")
        return reply
