"""Clearing deleted rows out of SQLite's own files."""

import time
from contextlib import closing
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections

from supervaize.protocol.errors import Unavailable

_PATIENCE_SECONDS = 30
_TRY_MILLISECONDS, _REST_SECONDS = 100, 0.2


def scrub() -> None:
    """Rewrite the database, and empty its log. `secure_delete` would miss rows that had moved."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as own, own.cursor() as cursor:
        cursor.execute("VACUUM")
        _empty_log(cursor)


def _empty_log(cursor: Any) -> None:
    """Truncating holds up writers while it waits for readers, so it is tried only briefly."""
    cursor.execute(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        # This does the copying, and holds up nobody.
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not is_busy:
            return
        time.sleep(_REST_SECONDS)
    raise Unavailable(
        "It is erased, but a long read, such as a backup, keeps it in SQLite's log. "
        "Erase it again once that has ended."
    )
