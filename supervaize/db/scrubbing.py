"""Clearing deleted rows out of SQLite's own files."""

from django.db import connection

from supervaize.protocol.errors import Unavailable


def scrub() -> None:
    """Rewrite the database, and empty its log. `secure_delete` would miss rows that had moved."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        is_busy = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    if is_busy:
        raise Unavailable(
            "It is erased, but a long read, such as a backup, keeps it in SQLite's log. "
            "Erase it again once that has ended."
        )
