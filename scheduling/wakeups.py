"""Telling other processes that a commit concerns them. A missed wakeup only costs time."""

import logging
import select
import sqlite3
import time
from typing import Any

import psycopg
from django.db import connection, models

from scheduling.models import Wakeup
from supervaize.db import availability, transactions, writes

logger = logging.getLogger(__name__)

EVERYTHING = "*"
_CHANNEL = "supervaize"
_SQLITE_POLL_SECONDS = 0.02
_RECONNECT_SECONDS = 0.5
_CHECK_SECONDS = 10
# A notification holds under 8,000 bytes.
_TOPICS_AT_ONCE = 200


def topic(model: type[models.Model], pk: object) -> str:
    return f"{model._meta.model_name}:{pk}"


def wake(*topics: str) -> None:
    """Wake whoever waits on these topics, once the current transaction commits."""
    transactions.before_commit(_send, topics)


def _send(wakeups: list[tuple[str, ...]]) -> None:
    topics = sorted({name for names in wakeups for name in names})
    for start in range(0, len(topics), _TOPICS_AT_ONCE):
        text = " ".join(topics[start : start + _TOPICS_AT_ONCE])
        if connection.vendor == "postgresql":
            writes.call(("SELECT 0 FROM pg_notify(%s, %s)", [_CHANNEL, text]))
        else:
            writes.add(Wakeup(topics=text))


class Feed:
    """Hears every wakeup, on a connection of its own."""

    def __init__(self) -> None:
        self._source: _Notifications | _WakeupRows | None = None

    def wait(self, timeout: float, *, or_readable: int | None = None) -> set[str]:
        """The topics woken since the last call; EVERYTHING if some may have been missed."""
        try:
            if self._source is None:
                postgres = connection.vendor == "postgresql"
                self._source = _Notifications() if postgres else _WakeupRows()
                return {EVERYTHING}
            return self._source.wait(timeout, [] if or_readable is None else [or_readable])
        except (psycopg.Error, sqlite3.Error) as error:
            if self._source is not None:
                logger.warning("Lost the database's change feed; reconnecting: %s", error)
            self.close()
            time.sleep(min(max(timeout, 0), _RECONNECT_SECONDS))
            return set()

    def close(self) -> None:
        if self._source is not None:
            self._source.link.close()
            self._source = None


class _Notifications:
    def __init__(self) -> None:
        self.link = _connect()
        self.link.autocommit = True
        self.link.execute(f"LISTEN {_CHANNEL}")
        self._checked_at = time.monotonic()

    def wait(self, timeout: float, descriptors: list[int]) -> set[str]:
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._checked_at, timeout = time.monotonic(), 0
            # After a failover, the old primary may keep the connection open and say nothing.
            if availability.is_read_only(self.link):
                raise psycopg.OperationalError("the server has become read-only")
        _readable([self.link.fileno(), *descriptors], timeout)
        notes = self.link.notifies(timeout=0)
        return {name for note in notes for name in note.payload.split()}


class _WakeupRows:
    def __init__(self) -> None:
        self.link = _connect()
        self._table = Wakeup._meta.db_table
        self._version = None
        self._last = self.link.execute(f"SELECT max(id) FROM {self._table}").fetchone()[0] or 0

    def wait(self, timeout: float, descriptors: list[int]) -> set[str]:
        deadline = time.monotonic() + timeout
        while not (topics := self._read()):
            left = deadline - time.monotonic()
            if left <= 0 or _readable(descriptors, min(left, _SQLITE_POLL_SECONDS)):
                break
        return topics

    def _read(self) -> set[str]:
        version = self.link.execute("PRAGMA data_version").fetchone()
        if version == self._version:
            return set()
        self._version = version
        newer = f"SELECT id, topics FROM {self._table} WHERE id > ? ORDER BY id"
        rows = self.link.execute(newer, [self._last]).fetchall()
        if rows:
            self._last = rows[-1][0]
        return {name for _, topics in rows for name in topics.split()}


def _connect() -> Any:
    return connection.get_new_connection(connection.get_connection_params())


def _readable(descriptors: list[int], timeout: float) -> bool:
    # poll(), because select() fails once a busy process has over 1,024 descriptors.
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(max(timeout, 0) * 1000))
