"""Running SQL of a fixed shape with as little ceremony as the database allows."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    with _raw_cursor(link) as cursor:
        cursor.execute(_numbered(sql), values)
        return [] if cursor.rownumber is None else cursor.fetchall()


def run_together(*writes: Statement) -> list[list[Any]]:
    """Run writes to different rows, in one round trip on PostgreSQL.

    Returns the first column of each one's rows.
    """
    if len(writes) < 2 or connections[DEFAULT_DB_ALIAS].vendor != "postgresql":
        return [[row[0] for row in run(*write)] for write in writes]
    values = [value for _, own in writes for value in own]
    return [column or [] for column in run(_joined(tuple(sql for sql, _ in writes)), values)[0]]


def run_for_each(sql: str, value_sets: Sequence[Sequence[Any]]) -> None:
    """Run one write with each set of values, without waiting for each."""
    link: Any = connections[DEFAULT_DB_ALIAS]
    if link.vendor != "postgresql":
        with link.cursor() as cursor:
            cursor.executemany(sql, value_sets)
        return
    with _raw_cursor(link) as cursor:
        cursor.executemany(_numbered(sql), value_sets)


@contextmanager
def _raw_cursor(link: Any) -> Iterator[Any]:
    if link.connection is None:
        link.ensure_connection()
    with link.wrap_database_errors, psycopg.RawCursor(link.connection) as cursor:
        yield link._prepare_cursor(cursor)


@lru_cache(maxsize=256)
def _joined(writes: tuple[str, ...]) -> str:
    named = ", ".join(f"write_{place} AS ({sql})" for place, sql in enumerate(writes))
    results = (
        f"ARRAY(TABLE write_{place})" if sql.startswith("SELECT") or "RETURNING" in sql else "NULL"
        for place, sql in enumerate(writes)
    )
    return f"WITH {named} SELECT {', '.join(results)}"


@lru_cache(maxsize=256)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub("%[s%]", lambda found: "%" if found[0] == "%%" else f"${next(numbers)}", sql)
