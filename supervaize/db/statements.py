"""Running SQL of a fixed shape with as little ceremony as the database allows."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections

Statement = tuple[str, Sequence[Any]]


def run(sql: str, values: Sequence[Any]) -> list[Any]:
    """Run a statement and return its rows.

    PostgreSQL keeps its plan, which Django's own cursors have made anew each time.
    """
    link: Any = connections[DEFAULT_DB_ALIAS]
    if link.vendor != "postgresql":
        with link.cursor() as cursor:
            cursor.execute(sql, values)
            return list(cursor.fetchall())
    if link.connection is None:
        link.ensure_connection()
    with link.wrap_database_errors, psycopg.RawCursor(link.connection) as cursor:
        link._prepare_cursor(cursor).execute(_numbered(sql), values)
        return [] if cursor.rownumber is None else cursor.fetchall()


def run_together(*writes: Statement) -> list[Any]:
    """Run writes to different rows, in one round trip on PostgreSQL. Returns the last's rows."""
    if len(writes) == 1 or connections[DEFAULT_DB_ALIAS].vendor != "postgresql":
        return [run(*write) for write in writes][-1]
    *others, last = (sql for sql, _ in writes)
    named = ", ".join(f"write_{place} AS ({sql})" for place, sql in enumerate(others))
    return run(f"WITH {named} {last}", [value for _, values in writes for value in values])


@lru_cache(maxsize=256)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub("%[s%]", lambda found: "%" if found[0] == "%%" else f"${next(numbers)}", sql)
