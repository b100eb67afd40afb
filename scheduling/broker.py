"""A django-q2 broker whose queue is the table of queued work.

Packages are built when a row is claimed, so nothing signed or pickled is ever stored, and a change
of secret key loses no work.
"""

import logging
import os
import struct
import time
import uuid
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NoReturn

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.brokers.orm import ORM
from django_q.conf import Conf
from django_q.signing import SignedPackage

from scheduling import wakeups
from scheduling.dispatch import LOOK_AHEAD, Dispatcher
from scheduling.liveness import waiting_for_database
from scheduling.models import Queue

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2.0
_Package = tuple[int | None, str]
# A row's key and attempt number, as a worker reports them when it is free again.
_DONE = struct.Struct("qq")


class WorkBroker(ORM):  # type: ignore[misc]
    """Serves the queue that the cluster is named for, or both."""

    def __init__(self, list_key: str | None = None) -> None:
        super().__init__(Conf.PREFIX)
        self._queues = [Queue(list_key)] if list_key in Queue.values else list(Queue)
        self._feed = wakeups.Feed()
        self._heartbeat_at = 0.0
        self._database_was_up = True
        # Made before the cluster forks, so that its workers and its pusher share it.
        _done_pipe()

    def enqueue(self, task: str) -> NoReturn:
        raise NotImplementedError("These workers run only queued work. See scheduling.queue.")

    @waiting_for_database()
    def dequeue(self) -> list[_Package]:
        packages = []
        if time.monotonic() - self._heartbeat_at >= HEARTBEAT_SECONDS:
            self._heartbeat_at = time.monotonic()
            names = [name.value for name in self._queues]
            packages.append(_package(f"{__name__}.beat", names))
        timeout = LOOK_AHEAD.total_seconds()
        try:
            self._release_done()
            for dispatcher in self._dispatchers:
                packages += self._take(dispatcher)
                timeout = min(timeout, dispatcher.seconds_to_next())
            self._database_was_up = True
        except DatabaseError as error:
            # Left to django-q2, this would pause the cluster for ten seconds.
            if self._database_was_up:
                logger.warning("The database is unavailable; waiting for it: %s", error)
            self._database_was_up = False
            connection.close()
        if not packages:
            self._sleep(timeout)
        return packages

    @cached_property
    def _dispatchers(self) -> list[Dispatcher]:
        return [Dispatcher(name) for name in self._queues]

    def _take(self, dispatcher: Dispatcher) -> list[_Package]:
        runner = run if dispatcher.name == Queue.SLOW else run_quick
        return [_package(f"{__name__}.{runner.__name__}", *row) for row in dispatcher.claim()]

    def _sleep(self, timeout: float) -> None:
        """Sleep until a worker is free, one of our queues gets work, or the time is up."""
        done, deadline = _done_pipe()[0], time.monotonic() + timeout
        while True:
            topics = self._feed.wait(deadline - time.monotonic(), or_readable=done)
            woken = not topics.isdisjoint([*self._queues, wakeups.EVERYTHING])
            if woken:
                for dispatcher in self._dispatchers:
                    dispatcher.expire_due_times()
            if self._release_done() or woken or time.monotonic() >= deadline:
                return

    def _release_done(self) -> bool:
        try:
            done = list(_DONE.iter_unpack(os.read(_done_pipe()[0], 256 * _DONE.size)))
        except BlockingIOError:
            return False
        for dispatcher in self._dispatchers:
            dispatcher.release(done)
        return True


def run(pk: int, attempt: int) -> None:
    try:
        import_string(settings.SUPERVAIZE_WORK_RUNNER)(pk, attempt)
    finally:
        # If the pipe is full, the pusher learns it from the database instead.
        with suppress(BlockingIOError):
            os.write(_done_pipe()[1], _DONE.pack(pk, attempt))


@waiting_for_database()
def run_quick(pk: int, attempt: int) -> None:
    run(pk, attempt)


@waiting_for_database()
def beat(queues: list[str]) -> None:
    import_string(settings.SUPERVAIZE_HEARTBEAT_RUNNER)(queues)


@cache
def _done_pipe() -> tuple[int, int]:
    ends = os.pipe()
    for end in ends:
        os.set_blocking(end, False)
    return ends


def _package(function: str, *arguments: Any) -> _Package:
    task_id = uuid.uuid4().hex
    task = {
        "id": task_id,
        "name": task_id,
        "func": function,
        "args": arguments,
        "kwargs": {},
        "started": timezone.now(),
        # `renewing_lease` enforces each method's own timeout.
        "timeout": -1,
    }
    # With no acknowledgement id, django-q2 leaves the bookkeeping to us.
    return None, SignedPackage.dumps(task)
