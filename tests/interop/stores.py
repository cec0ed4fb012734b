"""The XML that puts a broker on each kind of store, and the database servers that it needs."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from brokers import HOST, JOURNAL, Storage
from databases import USER, MariaDb, Postgres, Server

EMBEDDED = {
    "journal": JOURNAL,
    "lsm": Storage('<levelDB directory="{directory}" {attributes}/>'),
    "sqlite": Storage('<jdbcPersistenceAdapter dataDirectory="{directory}" {attributes}/>'),
    "memory": Storage("<memoryPersistenceAdapter/>", durable=False),
}
SERVERS: dict[str, Callable[[], Server]] = {"postgres": Postgres, "mysql": MariaDb, "journaled": Postgres}

SQL = '<jdbcPersistenceAdapter dataDirectory="{directory}" dataSource="#db" {attributes}/>'
SQL_WITH_JOURNAL = '<journaledJDBC dataDirectory="{directory}" dataSource="#db" {attributes}/>'

DATA_SOURCE = """<bean id="db" class="org.apache.commons.dbcp2.BasicDataSource" destroy-method="close">
    <property name="url" value="jdbc:{driver}://{addresses}/{database}"/>
    <property name="username" value="{user}"/>
    <property name="password" value="{password}"/>
    {more}
  </bean>"""


def in_database(database: str, *servers: Server, adapter: str = SQL, bean_properties: str = "") -> Storage:
    """The servers after the first are its standbys."""
    bean = DATA_SOURCE.format(
        driver="postgresql" if isinstance(servers[0], Postgres) else "mariadb",
        addresses=",".join(f"{HOST}:{server.port}" for server in servers),
        database=database + ("?targetServerType=primary" if servers[1:] else ""),
        user=USER,
        password=servers[0].password,
        more=bean_properties,
    )
    return Storage(adapter, bean)


@contextmanager
def empty_stores(kind: str) -> Iterator[Callable[[], Storage]]:
    """Gives a function that makes a new, empty store of that kind on each call."""
    if kind in EMBEDDED:
        yield lambda: EMBEDDED[kind]
        return
    adapter = SQL_WITH_JOURNAL if kind == "journaled" else SQL
    with closing(SERVERS[kind]()) as server:
        server.start()
        yield lambda: in_database(server.create_database(), server, adapter=adapter)


def add_store_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        choices=[*EMBEDDED, *SERVERS],
        default="journal",
        help="journaled is PostgreSQL behind a journal; memory skips the scenarios that restart the broker",
    )
