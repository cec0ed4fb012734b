"""Mosquitto as a second opinion on the MQTT scenarios that ActiveMQ fails or cannot run."""

from __future__ import annotations

import getpass

from brokers import HOST, Broker

CONFIG = """listener {port} {host}
allow_anonymous true
user {user}
persistence true
persistence_location {store}/
"""


class Mosquitto(Broker):
    def __init__(self) -> None:
        super().__init__("/usr/sbin/mosquitto", protocols=("mqtt",))
        self.store.mkdir(parents=True)
        self.config = self.home / "mosquitto.conf"
        self.config.write_text(
            CONFIG.format(port=self.ports["mqtt"], host=HOST, user=getpass.getuser(), store=self.store)
        )

    def command(self) -> list[str]:
        return [self.program, "-c", str(self.config)]

    def kill(self) -> None:
        # Mosquitto saves only every 30 minutes and on exit. Letting it exit shows that a crash
        # scenario expects the right thing; it says nothing about Mosquitto's durability.
        self.stop()
