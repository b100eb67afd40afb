"""Taking primary keys ahead of their rows, so that rows which refer to each other go in at once."""

from collections.abc import Mapping
from itertools import starmap

from django.db import connection

from supervaize.db import late_locking, statements

# With its count as a parameter, PostgreSQL would plan it anew each time.
_NEXT = "ARRAY(SELECT nextval(pg_get_serial_sequence('{}', 'id')) FROM generate_series(1, {:d}))"


def take(counts: Mapping[str, int]) -> list[list[int]]:
    """That many new keys for each table, in rising order. Call it inside a transaction."""
    if connection.vendor == "postgresql":
        arrays = ", ".join(starmap(_NEXT.format, counts.items()))
        return [*statements.run(f"SELECT {arrays}", [])[0]]
    with late_locking.apart():
        return [_take_on_sqlite(table, count) for table, count in counts.items()]


def _take_on_sqlite(table: str, count: int) -> list[int]:
    raised = "UPDATE sqlite_sequence SET seq = seq + %s WHERE name = %s RETURNING seq"
    # A table is listed there only once it has had a row.
    first = "INSERT INTO sqlite_sequence (seq, name) VALUES (%s, %s) RETURNING seq"
    ((last,),) = statements.run(raised, [count, table]) or statements.run(first, [count, table])
    return [*range(last - count + 1, last + 1)]
