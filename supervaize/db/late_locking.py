"""A long transaction on SQLite that leaves the one write lock free until it first writes.

Until then its statements run on their own, and what they read is noted. Once it has the lock it
reads all that again, and goes on only if nothing differs.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connections

from supervaize.db import availability


class Outdated(Exception):
    """Something that the transaction read has changed since. It has stored no row."""


class _Read(NamedTuple):
    sql: str
    values: Any
    rows: list[Any]


class _LateLock:
    def __init__(self, until_the_end: ExitStack) -> None:
        self._link: Any = connections[DEFAULT_DB_ALIAS]
        self._until_the_end = until_the_end
        self._reads: list[_Read] = []
        self.is_waiting = True

    def __call__(
        self, execute: Callable[..., Any], sql: str, values: Any, many: bool, context: Any
    ) -> Any:
        if self.is_waiting and sql.startswith("BEGIN"):
            return None
        if self.is_waiting and not sql.startswith("SELECT"):
            self.take()
        result = execute(sql, values, many, context)
        if self.is_waiting:
            self._note(sql, values, context["cursor"].cursor)
        return result

    def take(self) -> None:
        if self.is_waiting:
            self.is_waiting = False
            self._until_the_end.enter_context(availability.turn())
            self._run("BEGIN IMMEDIATE")
            self.require_same_reads()

    def require_same_reads(self) -> None:
        if any(self._run(read.sql, read.values) != read.rows for read in self._reads):
            raise Outdated
        self._reads.clear()

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        with availability.turn():
            self._run("BEGIN IMMEDIATE")
            self.is_waiting = False
            yield
            self._run("COMMIT")
            self.is_waiting = True

    def _note(self, sql: str, values: Any, cursor: Any) -> None:
        self._reads.append(read := _Read(sql, values, []))

        def keep(_: Any, row: Any) -> Any:
            read.rows.append(row)
            return row

        cursor.row_factory = keep

    def _run(self, sql: str, values: Any = None) -> list[Any]:
        """Run a statement past every wrapper, so that it sends no held write."""
        with self._link.wrap_database_errors, closing(self._link.cursor().cursor) as cursor:
            return list(cursor.execute(sql, values))


_current: ContextVar[_LateLock | None] = ContextVar("late_lock", default=None)


def is_useful() -> bool:
    link = connections[DEFAULT_DB_ALIAS]
    return link.vendor == "sqlite" and not link.in_atomic_block


@contextmanager
def taken_late() -> Iterator[None]:
    """Wrap a transaction, in place of `taking_turns`. After Outdated, run it again."""
    with ExitStack() as stack:
        lock = _LateLock(stack)
        stack.callback(_current.reset, _current.set(lock))
        stack.enter_context(connections[DEFAULT_DB_ALIAS].execute_wrapper(lock))
        try:
            yield
        finally:
            # An answer or a refusal that came with no write rests on its reads too.
            if lock.is_waiting:
                lock.require_same_reads()


@contextmanager
def apart() -> Iterator[None]:
    """Commit these writes at once if the lock has yet to be taken. No rollback undoes them then."""
    if (lock := _current.get()) and lock.is_waiting:
        with lock.stepping_aside():
            yield
    else:
        yield
