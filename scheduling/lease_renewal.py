"""Renews a worker's lease while it works, and ends the worker when its time is up."""

import faulthandler
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import Error as DatabaseError
from django.db import connection

from scheduling import queue
from scheduling.models import Work

logger = logging.getLogger(__name__)

_BACKSTOP_SECONDS = 10
_TICK_SECONDS = 0.1


@dataclass
class _Watch:
    work: Work
    deadline: float
    on_timeout: Callable[[], None]
    renewed_at: float = field(default_factory=time.monotonic)

    def check(self) -> None:
        now = time.monotonic()
        if now >= self.deadline:
            try:
                self.on_timeout()
            finally:
                os._exit(1)
        if now - self.renewed_at >= queue.lease().total_seconds() / 3 - _TICK_SECONDS:
            self.renewed_at = now
            _renew(self.work)


class _LeaseRenewer:
    """The thread that renews the lease.

    It outlasts a burst of work, since starting threads costs more than a short method does.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watch: _Watch | None = None
        self._is_awake = False
        self._backstop_at = 0.0

    def begin(self, watch: _Watch) -> None:
        with self._lock:
            self._watch = watch
            # For code that hangs while holding the GIL, when no other thread can run.
            if abs(watch.deadline + _BACKSTOP_SECONDS - self._backstop_at) > 1:
                self._backstop_at = watch.deadline + _BACKSTOP_SECONDS
                faulthandler.dump_traceback_later(
                    self._backstop_at - time.monotonic(), exit=True, file=sys.__stderr__ or 2
                )
            if not self._is_awake:
                threading.Thread(target=self._run, name="lease-renewal", daemon=True).start()
                self._is_awake = True

    def end(self) -> None:
        with self._lock:
            self._watch = None
            if not self._is_awake:
                self._disarm()

    def _disarm(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._backstop_at = 0.0

    def _run(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                # Set again below, so that a check which raises leaves the next work a new thread.
                self._is_awake = False
                if self._watch is None:
                    self._disarm()
                    return
                self._watch.check()
                self._is_awake = True


_renewer = _LeaseRenewer()


@contextmanager
def renewing_lease(work: Work, timeout: float, on_timeout: Callable[[], None]) -> Iterator[None]:
    """Renew the lease of work while it runs.

    A timeout ends the process, since hung code could catch an exception.
    """
    _renewer.begin(_Watch(work, time.monotonic() + timeout, on_timeout))
    try:
        yield
    finally:
        _renewer.end()


def _renew(work: Work) -> None:
    try:
        queue.renew(Work.objects.filter(pk=work.pk), work.attempts, work.worker)
    except DatabaseError as error:
        logger.warning("Could not renew the lease of %s: %s", work.public_id, error)
    finally:
        connection.close()
