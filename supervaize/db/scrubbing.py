"""Clearing deleted rows out of SQLite's own files."""

import time
from contextlib import closing
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections

from supervaize.protocol.errors import Unavailable

_PATIENCE_SECONDS = 30
_SHORTEST_TRY_SECONDS, _LONGEST_TRY_SECONDS = 0.1, 2


def scrub() -> None:
    """Rewrite the database, and empty its log. `secure_delete` would miss rows that had moved."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as own, own.cursor() as cursor:
        cursor.execute("VACUUM")
        _empty_log(cursor)


def _empty_log(cursor: Any) -> None:
    """Truncating holds up writers while it waits for readers, so it rests between its tries."""
    deadline, seconds = time.monotonic() + _PATIENCE_SECONDS, _SHORTEST_TRY_SECONDS
    while time.monotonic() < deadline:
        # This does the copying, and holds up nobody.
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
        is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not is_busy:
            return
        time.sleep(2 * seconds)
        seconds = min(2 * seconds, _LONGEST_TRY_SECONDS)
    raise Unavailable(
        "It is erased, but a long read, such as a backup, keeps it in SQLite's log. "
        "Erase it again once that has ended."
    )
