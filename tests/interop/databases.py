"""Throwaway PostgreSQL and MariaDB servers on loopback, with their data under TMPDIR."""

from __future__ import annotations

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from brokers import HOST, free_port

USER = "cairn"
START_SECONDS = 60


class Server(ABC):
    """One server, whose only network user is USER, who may do anything."""

    scheme: str
    account: str  # the system user that it runs as in place of root
    first_database: str
    stop_signal: signal.Signals

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"cairn-{self.scheme}-"))
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.process: subprocess.Popen[bytes] | None = None
        self._as_account: dict[str, Any] = {"cwd": self.folder}
        if os.geteuid() == 0:
            account = pwd.getpwnam(self.account)
            os.chown(self.folder, account.pw_uid, account.pw_gid)
            self._as_account |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}

    @abstractmethod
    def _create_files(self) -> None: ...

    @abstractmethod
    def _server_command(self) -> Sequence[str | Path]: ...

    @abstractmethod
    def _client_command(self, database: str, statement: str) -> Sequence[str | Path]: ...

    def url(self, database: str | None = None) -> str:
        return f"{self.scheme}://{USER}:{self.password}@{HOST}:{self.port}/{database or self.first_database}"

    def start(self) -> None:
        if not self.data.exists():
            self._create_files()
        with self.log.open("ab") as log:
            # In a session of its own, so that Ctrl-C does not stop it before those who use it.
            self.process = subprocess.Popen(
                self._server_command(), stdout=log, stderr=log, start_new_session=True, **self._as_account
            )
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.query("SELECT 1")
                return
            except RuntimeError:
                time.sleep(0.1)
        raise RuntimeError(f"{self.scheme} did not start: {self.log_tail()}")

    def log_tail(self) -> str:
        return self.log.read_text(errors="replace")[-2000:]

    def stop(self, how: signal.Signals | None = None) -> None:
        if self.process is not None:
            self.process.send_signal(how or self.stop_signal)
            self.process.wait()
            self.process = None

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def query(self, statement: str, database: str | None = None) -> list[list[str]]:
        """Runs plain SQL in the server's own client. Returns rows of text, in which null is NULL."""
        output = self._run(self._client_command(database or self.first_database, statement))
        return [line.split("\t") for line in output.splitlines()]

    def create_database(self) -> str:
        name = f"cairn_{secrets.token_hex(4)}"
        self.query(f"CREATE DATABASE {name}")
        return name

    def _run(self, command: Sequence[str | Path], stdin: str = "") -> str:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            check=False,
            env={
                "PGPASSWORD": self.password,
                "MYSQL_PWD": self.password,
                "PATH": os.defpath,
                "LANG": "C.UTF-8",
            },
            **self._as_account,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{command[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
        return str(done.stdout)


class Postgres(Server):
    scheme = "postgres"
    account = "postgres"
    first_database = "postgres"
    stop_signal = signal.SIGINT  # "fast": does not wait for clients to leave

    @staticmethod
    def program(name: str) -> Path:
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))
        if not versions:
            raise SystemExit("PostgreSQL is not installed: run tests/interop/install-peers")
        return versions[-1].with_name(name)

    def _create_files(self) -> None:
        password = self.folder / "password"
        password.write_text(self.password)
        password.chmod(0o644)  # the folder keeps others out
        options = ["--auth=scram-sha-256", f"--pwfile={password}", "--encoding=UTF8", "--no-sync"]
        self._run([self.program("initdb"), "-D", self.data, "-U", USER, *options])

    def _server_command(self) -> Sequence[str | Path]:
        address = ["-h", HOST, "-p", str(self.port), "-k", ""]
        return [self.program("postgres"), "-D", self.data, *address, "-c", "max_connections=200"]

    def _client_command(self, database: str, statement: str) -> Sequence[str | Path]:
        plain = ["-XqAt", "-F", "\t", "-P", "null=NULL"]
        return [self.program("psql"), *self.login(), *plain, "-d", database, "-c", statement]

    def login(self) -> list[str]:
        return ["-h", HOST, "-p", str(self.port), "-U", USER]

    def crash(self) -> None:
        """Ends every process of the server at once, with no checkpoint."""
        self.stop(signal.SIGQUIT)

    def follow(self, primary: Postgres) -> None:
        """Starts this server as the synchronous standby of `primary`."""
        self.password = primary.password
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self._run([self.program("pg_basebackup"), *primary.login(), "-D", self.data, *options])
        self.start()
        primary.query("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.query("SELECT pg_reload_conf()")
        deadline = time.monotonic() + START_SECONDS
        while primary.query("SELECT sync_state FROM pg_stat_replication") != [["sync"]]:
            if time.monotonic() > deadline:
                raise RuntimeError(f"the standby did not catch up: {self.log_tail()}")
            time.sleep(0.1)

    def promote(self) -> None:
        self.query("SELECT pg_promote()")


class MariaDb(Server):
    scheme = "mysql"
    account = "mysql"
    first_database = "cairn"
    stop_signal = signal.SIGTERM

    @staticmethod
    def program(name: str) -> str:
        found = shutil.which(name, path=f"{os.defpath}:/usr/sbin")
        if found is None:
            raise SystemExit("MariaDB is not installed: run tests/interop/install-peers")
        return found

    def _create_files(self) -> None:
        # Without --no-defaults it would read the settings, and so the data, of the system's own server.
        options = ["--no-defaults", f"--datadir={self.data}", "--skip-test-db", "--skip-name-resolve"]
        self._run([self.program("mariadb-install-db"), *options])
        first = self.folder / "first.sql"
        first.write_text(
            f"CREATE DATABASE IF NOT EXISTS {self.first_database};\n"
            f"GRANT ALL ON *.* TO '{USER}'@'{HOST}' IDENTIFIED BY '{self.password}';\n"
        )
        first.chmod(0o644)

    def _server_command(self) -> Sequence[str | Path]:
        return [
            self.program("mariadbd"),
            "--no-defaults",
            f"--datadir={self.data}",
            f"--tmpdir={self.folder}",
            f"--socket={self.folder / 'socket'}",
            f"--init-file={self.folder / 'first.sql'}",
            f"--bind-address={HOST}",
            f"--port={self.port}",
            "--skip-name-resolve",
        ]

    def _client_command(self, database: str, statement: str) -> Sequence[str | Path]:
        login = ["-h", HOST, "-P", str(self.port), "-u", USER]
        plain = ["--batch", "--skip-column-names", "--default-character-set=utf8mb4"]
        return [self.program("mariadb"), "--no-defaults", *login, *plain, "-e", statement, database]
