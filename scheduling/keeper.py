"""Keeps a worker's lease alive while it works, and ends the worker when its time is up."""

import faulthandler
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import Error as DatabaseError
from django.db import connection

from scheduling import queue
from scheduling.models import Work

logger = logging.getLogger(__name__)

_BACKSTOP_SECONDS = 10


@contextmanager
def keeping(work: Work, timeout: float, on_timeout: Callable[[], None]) -> Iterator[None]:
    """An exception could be caught by the hung code, so a timeout ends the whole process."""
    done = threading.Event()
    deadline = time.monotonic() + timeout
    interval = queue.lease().total_seconds() / 3

    def keep() -> None:
        while not done.wait(min(interval, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                try:
                    on_timeout()
                finally:
                    os._exit(1)
            _renew(work)

    # For code that hangs while holding the GIL, when no other thread can run.
    faulthandler.dump_traceback_later(
        timeout + _BACKSTOP_SECONDS, exit=True, file=sys.__stderr__ or 2
    )
    keeper = threading.Thread(target=keep, name="lease-keeper", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        faulthandler.cancel_dump_traceback_later()
        keeper.join()


def _renew(work: Work) -> None:
    try:
        queue.renew(Work.objects.filter(pk=work.pk), work.attempts, work.worker)
    except DatabaseError as error:
        logger.warning("Could not renew the lease of %s: %s", work.public_id, error)
    finally:
        connection.close()
