"""Transactions that collect some writes, and make them together just before they commit."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from django.db import IntegrityError, transaction

from supervaize.db import availability, late_locking, writes
from supervaize.protocol.errors import Conflict

_TRIES = 5
# An agent's own heartbeat can outdate one.
_LATE_TRIES = 2

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Overtaken(Conflict):
    """Another transaction changed what this one had read. Running it again is safe.

    `lock` waits for such changes and keeps further ones out, so that the next run gets through.
    """

    code = "stale"

    def __init__(self, message: str, *, lock: Callable[[], None] | None = None) -> None:
        super().__init__(message)
        self.lock = lock


class _Deferred(NamedTuple):
    is_last: bool
    write: Callable[[list[Any]], None]
    item: Any


_deferred: ContextVar[list[_Deferred] | None] = ContextVar("deferred", default=None)
_first_lock: ContextVar[Callable[[], None] | None] = ContextVar("first_lock", default=None)


@contextmanager
def atomic(*, savepoint: bool = False) -> Iterator[None]:
    """Begin a transaction, or join the open one.

    An error then fails the whole transaction. To catch one and go on, ask for a savepoint.
    """
    deferred = _deferred.get()
    if deferred is not None:
        earlier = len(deferred)
        try:
            with transaction.atomic(savepoint=savepoint):
                yield
        except BaseException:
            del deferred[earlier:]
            raise
    else:
        with availability.taking_turns(), _begun():
            yield


@contextmanager
def _begun() -> Iterator[None]:
    deferred: list[_Deferred] = []
    token = _deferred.set(deferred)
    try:
        with transaction.atomic(), writes.held_back():
            if lock := _first_lock.get():
                lock()
            yield
            if not transaction.get_rollback():
                _write(deferred)
                writes.send()
    finally:
        _deferred.reset(token)


@contextmanager
def rolled_back() -> Iterator[None]:
    """Run operations for their result or their error, and store nothing."""
    token = _deferred.set([])
    try:
        with transaction.atomic(), writes.held_back():
            yield
            transaction.set_rollback(True)
    finally:
        _deferred.reset(token)


def before_commit(write: Callable[[list[_Item]], None], item: _Item, *, last: bool = False) -> None:
    """Have `write` called once, with all the items that this transaction has given it."""
    if (deferred := _deferred.get()) is None:
        with atomic():
            return before_commit(write, item, last=last)
    deferred.append(_Deferred(last, write, item))


def deferred_for(write: Callable[[list[_Item]], None]) -> Iterator[_Item]:
    """The items that the open transaction has given to `write` so far."""
    return (entry.item for entry in _deferred.get() or () if entry.write is write)


def retried(operation: Callable[[], _Result]) -> _Result:
    """Run an operation, and again if it lost a race. It then finds what the winner stored."""
    token = _first_lock.set(_first_lock.get())
    try:
        for _ in range(_TRIES - 1):
            try:
                return operation()
            except IntegrityError:
                continue
            except Overtaken as error:
                _first_lock.set(error.lock or _first_lock.get())
        return operation()
    finally:
        _first_lock.reset(token)


def retried_locking_late(operation: Callable[[], _Result]) -> _Result:
    """`retried`, for one transaction that spends long working out what to write.

    On SQLite it first tries that without the lock, which would hold up every workspace.
    """
    for _ in range(_LATE_TRIES if late_locking.is_useful() else 0):
        lost_race = suppress(late_locking.Outdated, Overtaken, IntegrityError)
        with lost_race, late_locking.taken_late(), _begun():
            return operation()
    return retried(operation)


def _write(deferred: list[_Deferred]) -> None:
    batches = defaultdict(list)
    for _, write, item in sorted(deferred, key=lambda entry: entry.is_last):
        batches[write].append(item)
    for write, items in batches.items():
        write(items)
