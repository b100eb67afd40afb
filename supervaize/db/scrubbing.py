"""Clearing deleted rows out of SQLite's own files."""

import time

from django.db import connection

from supervaize.protocol.errors import Unavailable

_PATIENCE_SECONDS = 30


def scrub() -> None:
    """Rewrite the database, and empty its log. `secure_delete` would miss rows that had moved."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # It waits for readers and writers by itself, but not for another's checkpoint.
        while cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                raise Unavailable(
                    "It is erased, but a long read, such as a backup, keeps it in SQLite's log. "
                    "Erase it again once that has ended."
                )
            time.sleep(0.05)
