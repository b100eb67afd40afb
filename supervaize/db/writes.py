"""A transaction's writes, held back so that each row is written once, and many in one round trip.

Nobody can tell that they were held. They are sent before the commit, and before any statement that
names one of their tables, takes a lock or sets a savepoint. They send no signals.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

from supervaize.db import keys, statements, write_statements
from supervaize.db.statements import Statement

# Far below either database's limit on the values in one statement.
_ROWS_AT_ONCE = 200


class _Held:
    def __init__(self) -> None:
        self.spare_keys: defaultdict[type[Model], deque[int]] = defaultdict(deque)
        self._forget()

    def _forget(self) -> None:
        self.tables: set[str] = set()
        # Rows by their identity, since they may have no key yet.
        self.new: dict[int, Model] = {}
        self.changed: dict[tuple[type[Model], int], dict[str, Any]] = {}
        self.sweeps: dict[str, Statement] = {}
        self.calls: list[Statement] = []

    def before(self, execute: Callable[..., Any], sql: str, *others: Any) -> Any:
        if sql.startswith("ROLLBACK"):
            self.spare_keys.clear()
            self._forget()
        elif self.tables and (
            sql.startswith("SAVEPOINT")
            or (" FOR " in sql and " UPDATE" in sql)
            or any(map(sql.__contains__, self.tables))
        ):
            self.send()
        return execute(sql, *others)

    def send(self) -> None:
        if not self.tables:
            return
        shapes: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)
        for (model, pk), columns in self.changed.items():
            sql, values = write_statements.update(model, columns, "id = %s", [pk])
            shapes[sql].append(values)
        batches, together = [*_in_batches(self.new.values())], [*self.sweeps.values(), *self.calls]
        self._forget()
        for sql, value_sets in shapes.items():
            if len(value_sets) == 1:
                together.append((sql, value_sets[0]))
            else:
                statements.run_for_each(sql, value_sets)
        # A sweep must not see the new rows, so it goes with the first. A full batch goes alone.
        while batches or together:
            is_last = all(len(rows) < _ROWS_AT_ONCE for rows in batches)
            now, batches = (batches, []) if is_last else (batches[:1], batches[1:])
            results = statements.run_together(*together, *map(write_statements.insertion, now))
            for rows, returned in zip(now, results[len(together) :], strict=True):
                _give_keys(rows, returned)
            together = []


_held: ContextVar[_Held | None] = ContextVar("held", default=None)


@contextmanager
def held_back() -> Iterator[None]:
    """Hold writes within this part of a transaction. What is unsent at its end is dropped."""
    send()
    token = _held.set(held := _Held())
    try:
        with connections[DEFAULT_DB_ALIAS].execute_wrapper(held.before):
            yield
    finally:
        _held.reset(token)


def send() -> None:
    if held := _held.get():
        held.send()


@contextmanager
def not_needed() -> Iterator[None]:
    """Go on holding the writes, for statements whose results none of them can change."""
    held = _held.get() or _Held()
    waiting, held.tables = held.tables, set()
    try:
        yield
    finally:
        held.tables |= waiting


def add(*rows: Model) -> None:
    """Insert rows as they stand when they are sent.

    Those with no key get theirs then. Until then, change them with `save` and not with the ORM.
    """
    for row in rows:
        _follow_relations(row)
    held = _held.get() or _Held()
    for row in rows:
        held.new[id(row)] = row
        held.tables.add(row._meta.db_table)
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    _send_unless_held(held)


def reserve_keys(counts: Mapping[type[Model], int]) -> None:
    """Take in one round trip the keys that `give_key` is about to need."""
    held = _held.get()
    assert held, "Keys are reserved inside a transaction."
    short = {model: count - len(held.spare_keys[model]) for model, count in counts.items()}
    short = {model: count for model, count in short.items() if count > 0}
    if short:
        # It names their tables, and reads none.
        with not_needed():
            taken = keys.take({model._meta.db_table: count for model, count in short.items()})
        for model, new in zip(short, taken, strict=True):
            held.spare_keys[model].extend(new)


def give_key(row: Model) -> None:
    """Give a row its key before it is added, so that others can refer to it."""
    held, model = _held.get(), type(row)
    reserve_keys({model: 1})
    assert held
    row.pk = held.spare_keys[model].popleft()


def save(row: Model, *names: str) -> None:
    """Update these columns of a row."""
    held, table = _held.get() or _Held(), row._meta.db_table
    if id(row) not in held.new:
        if table in held.sweeps:
            held.send()
        columns = held.changed.setdefault((type(row), row.pk), {})
        columns.update({name: getattr(row, name) for name in names})
        held.tables.add(table)
        _send_unless_held(held)


def sweep(model: type[Model], statement: Statement) -> None:
    """Update or delete the rows of one table that meet a condition on that table alone."""
    held, table = _held.get() or _Held(), model._meta.db_table
    # Parts of one statement do not see each other's writes.
    if table in held.tables:
        held.send()
    held.sweeps[table] = statement
    held.tables.add(table)
    _send_unless_held(held)


def call(statement: Statement) -> None:
    """Run a SELECT that has an effect, and reads no table."""
    held = _held.get() or _Held()
    held.calls.append(statement)
    held.tables.add(statement[0])
    _send_unless_held(held)


def is_unsent(row: Model) -> bool:
    """Whether a row is new, and the database has yet to hear of it."""
    held = _held.get()
    return held is not None and id(row) in held.new


def _send_unless_held(held: _Held) -> None:
    if held is not _held.get():
        held.send()


def _follow_relations(row: Model) -> None:
    """Copy the keys of the related rows that had none when they were assigned."""
    for field in _relations_of(type(row)):
        if vars(row)[field.attname] is None and (related := field.get_cached_value(row, None)):
            if related.pk is None:
                send()
            setattr(row, field.attname, related.pk)


@cache
def _relations_of(model: type[Model]) -> list[Any]:
    return [field for field in model._meta.concrete_fields if field.is_relation]


def _in_batches(rows: Any) -> Iterator[list[Model]]:
    alike = defaultdict(list)
    for row in rows:
        alike[type(row), row.pk is None].append(row)
    for group in alike.values():
        yield from (group[at : at + _ROWS_AT_ONCE] for at in range(0, len(group), _ROWS_AT_ONCE))


def _give_keys(rows: list[Model], returned: list[int]) -> None:
    # Keys rise in the order of insertion, whatever order they are returned in.
    for row, key in zip(rows, sorted(returned), strict=False):
        row.pk = key
