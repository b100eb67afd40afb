"""Running SQL of a fixed shape with as little ceremony as the database allows."""

import itertools
import re
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from sys import getsizeof
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from psycopg.pq import Format

Statement = tuple[str, Sequence[Any]]
_TIME = psycopg.adapters.types["timestamptz"].oid
_KEPT_CURSORS, _KEPT_BYTES = 100, 20_000


def run(sql: str, values: Sequence[Any]) -> list[Any]:
    """Run a statement and return its rows.

    PostgreSQL keeps its plan, and its own cursor keeps the converters for its values. Django's
    cursors would find both anew each time.
    """
    link: Any = connections[DEFAULT_DB_ALIAS]
    if link.vendor != "postgresql":
        with link.cursor() as cursor:
            cursor.execute(sql, values)
            return list(cursor.fetchall())
    with link.wrap_database_errors:
        kept = _kept_cursors(link)
        cursor = kept.pop(sql, None) or _new_cursor(link)
        link._prepare_cursor(cursor).execute(_numbered(sql), values)
        rows: list[Any] = [] if cursor.rownumber is None else cursor.fetchall()
    # A cursor holds on to its last values and rows.
    if sum(map(getsizeof, itertools.chain(values, *rows))) < _KEPT_BYTES:
        kept[sql] = cursor
        if len(kept) > _KEPT_CURSORS:
            kept.popitem(last=False)
    return rows


def run_together(*writes: Statement) -> list[list[Any]]:
    """Run writes to different rows, in one round trip on PostgreSQL.

    They run in no fixed order there. Returns the first column of each one's rows.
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
    with link.wrap_database_errors, _new_cursor(link) as cursor:
        cursor.executemany(_numbered(sql), value_sets)


def _kept_cursors(link: Any) -> OrderedDict[str, Any]:
    if link.connection is None:
        link.ensure_connection()
    if not hasattr(link.connection, "kept_cursors"):
        link.connection.kept_cursors = OrderedDict()
    kept: OrderedDict[str, Any] = link.connection.kept_cursors
    return kept


def _new_cursor(link: Any) -> Any:
    link.ensure_connection()
    cursor = psycopg.RawCursor(link.connection)
    # Django's own loader is in Python, and only sets the zone that this one has set.
    loader: Any = psycopg.adapters.get_loader(_TIME, Format.TEXT)
    cursor.adapters.register_loader(_TIME, loader)
    return cursor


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
