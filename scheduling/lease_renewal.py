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
from scheduling.liveness import Stopwatch
from scheduling.models import Work

logger = logging.getLogger(__name__)

# It counts a pause of the machine too, so it is long.
_BACKSTOP_SECONDS = 600
_AFTER_OUTAGE_SECONDS = 10
_SLOW_SECONDS = 2
_TICK_SECONDS = 0.1


@dataclass
class _Watch:
    work: Work
    timeout: float
    on_timeout: Callable[[], None]
    clock: Stopwatch = field(default_factory=Stopwatch)
    renewed_at: float = field(default_factory=time.monotonic)
    database_is_away: bool = False

    def check(self) -> None:
        now, is_late = time.monotonic(), self.clock.read() >= self.timeout
        gap = 1 if self.database_is_away else queue.lease().total_seconds() / 3 - _TICK_SECONDS
        if is_late or now - self.renewed_at >= gap:
            self.renewed_at = now
            self.database_is_away = not _renew(self.work) or time.monotonic() - now > _SLOW_SECONDS
        if self.database_is_away:
            # The method may only be waiting to store what it has done.
            self.timeout = max(self.timeout, self.clock.read() + _AFTER_OUTAGE_SECONDS)
        elif is_late:
            try:
                self.on_timeout()
            finally:
                os._exit(1)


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
            self._arm(watch)
            if not self._is_awake:
                threading.Thread(target=self._run, name="lease-renewal", daemon=True).start()
                self._is_awake = True

    def _arm(self, watch: _Watch) -> None:
        """Set the backstop for code that hangs while holding the GIL, when no thread can run."""
        left = watch.timeout - watch.clock.read() + _BACKSTOP_SECONDS
        if abs(time.monotonic() + left - self._backstop_at) > 1:
            self._backstop_at = time.monotonic() + left
            faulthandler.dump_traceback_later(left, exit=True, file=sys.__stderr__ or 2)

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
                self._arm(self._watch)
                self._is_awake = True


_renewer = _LeaseRenewer()


@contextmanager
def renewing_lease(work: Work, timeout: float, on_timeout: Callable[[], None]) -> Iterator[None]:
    """Renew the lease of work while it runs.

    A timeout ends the process, since hung code could catch an exception.
    """
    _renewer.begin(_Watch(work, timeout, on_timeout))
    try:
        yield
    finally:
        _renewer.end()


def _renew(work: Work) -> bool:
    """Extend the lease. Returns whether the database answered."""
    try:
        queue.renew(Work.objects.filter(pk=work.pk), work.attempts, work.worker)
    except DatabaseError as error:
        logger.warning("Could not renew the lease of %s: %s", work.public_id, error)
        return False
    finally:
        connection.close()
    return True
