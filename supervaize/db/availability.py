"""Living with a database that is slow, away or read-only."""

import logging
import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections
from django.db import Error as DatabaseError
from django.db.backends.signals import connection_created

logger = logging.getLogger(__name__)

_TIMEOUTS = (
    "SET statement_timeout = '30s'; SET lock_timeout = '20s'; "
    # Frees the locks of a host that has frozen or vanished.
    "SET idle_in_transaction_session_timeout = '30s'"
)
# A server that has become read-only, and a session that outstayed the last of those timeouts.
_PASSING_STATES = ("25006", "25P03")
_RETRY_SECONDS = 0.5
_turn = cache(threading.RLock)
os.register_at_fork(after_in_child=_turn.cache_clear)

_Result = TypeVar("_Result")


def limit_statements() -> None:
    """Give each of this process's statements a timeout. Migrations and backups have none."""
    connection_created.connect(_set_timeouts)


def is_outage(error: BaseException) -> bool:
    """Whether the same statement may succeed later, on a new connection."""
    state = getattr(error.__cause__, "sqlstate", None)
    return isinstance(error, OperationalError | InterfaceError) or state in _PASSING_STATES


def reconnect_after(error: BaseException) -> None:
    """Log an outage, and drop the connection, so that the next one can reach a new primary."""
    logger.warning("The database is unavailable: %s", str(error).partition("\n")[0])
    if not connection.in_atomic_block:
        connection.close()


def until_stored(write: Callable[[], _Result]) -> _Result:
    """Run a transaction whose loss would repeat work that is done, through any outage."""
    while True:
        drop_dead_connection()
        try:
            return write()
        except DatabaseError as error:
            if not is_outage(error):
                raise
            reconnect_after(error)
        time.sleep(_RETRY_SECONDS)


@contextmanager
def taking_turns() -> Iterator[None]:
    """Wrap a transaction. On SQLite, the next of this process's threads begins as soon as it ends.

    Left to SQLite they would poll, ever more slowly, and could miss their turn again and again.
    """
    link = connections[DEFAULT_DB_ALIAS]
    if link.vendor != "sqlite" or link.in_atomic_block:
        yield
    else:
        with turn():
            yield


@contextmanager
def turn() -> Iterator[None]:
    """Hold this process's turn to write to SQLite."""
    seconds = connections[DEFAULT_DB_ALIAS].settings_dict["OPTIONS"]["timeout"]
    if not (lock := _turn()).acquire(timeout=seconds):
        raise OperationalError("database is locked")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def giving_way() -> Iterator[None]:
    """Wrap one batch of many. On SQLite, then rest as long as it took, so others can write.

    SQLite's waiting writers only poll for its lock, and would never find it free.
    """
    began = time.monotonic()
    yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(min(time.monotonic() - began, 1))


def is_read_only(link: Any) -> bool:
    """Whether a driver's PostgreSQL connection leads to a server that takes no writes."""
    return bool(link.execute("SHOW transaction_read_only").fetchone()[0] == "on")


def drop_dead_connection() -> None:
    """Close the connection if the server has hung up.

    It has then sent something, so unlike a ping, this check costs no round trip.
    """
    link = connections[DEFAULT_DB_ALIAS]
    if link.vendor == "postgresql" and link.connection and not link.in_atomic_block:
        if link.connection.closed:
            link.close()
            return
        poller = select.poll()
        poller.register(link.connection.fileno(), select.POLLIN)
        if poller.poll(0):
            link.close()


def _set_timeouts(connection: Any, **_: Any) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_TIMEOUTS)
