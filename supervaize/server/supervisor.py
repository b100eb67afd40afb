"""Keeps web processes and clusters running, and leaves none behind."""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from scheduling.models import Queue

logger = logging.getLogger(__name__)

_STARTUP_SECONDS = 120
# A worker killed while it waits on its queue keeps the queue's lock, which wedges the cluster.
_STALL_SECONDS = 10
_GRACE_SECONDS = 5
_RESTART_GAP = 1


class Child:
    """A supervised process. It has its own process group, so ending it ends all that it forked."""

    def __init__(
        self, name: str, environment: Mapping[str, str], listener: socket.socket | None = None
    ) -> None:
        self.name, self._environment, self._listener = name, environment, listener
        self._start()

    def fileno(self) -> int:
        return self._line.fileno()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def hear(self) -> None:
        if self._line.recv(4096):
            self.is_ready, self._heard_at = True, time.monotonic()
        else:
            self.hung_up = True

    def check(self) -> None:
        silence = time.monotonic() - self._heard_at
        patience = _STALL_SECONDS if self.is_ready else _STARTUP_SECONDS
        stalled = silence > patience
        if (stalled or not self.is_running) and time.monotonic() - self._started_at > _RESTART_GAP:
            logger.warning("Replacing %s, which %s.", self.name, "stalled" if stalled else "ended")
            self.kill()
            self._start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._line.close()

    def _start(self) -> None:
        self._line, theirs = socket.socketpair()
        shared = [theirs.fileno(), *([self._listener.fileno()] if self._listener else [])]
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps a file in the current folder from hiding one of our packages.
                [sys.executable, "-P", "-m", "supervaize", "child", self.name, *map(str, shared)],
                env={**os.environ, **self._environment},
                stdin=subprocess.DEVNULL,
                pass_fds=shared,
                start_new_session=True,
            )
        self.is_ready = self.hung_up = False
        self._started_at = self._heard_at = time.monotonic()


def clusters(environment: Mapping[str, str]) -> list[Child]:
    return [Child(name, {**environment, "Q_CLUSTER_NAME": name}) for name in Queue.values]


def supervise(start: Callable[[], Sequence[Child]], on_ready: Callable[[], None]) -> None:
    """Run until SIGINT, SIGTERM or SIGHUP. A second signal ends the children at once."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: signals.append(caught))
    children, announced = start(), False
    try:
        while not signals:
            listening = [child for child in children if not child.hung_up]
            for child in select.select(listening, [], [], 0.25)[0]:
                child.hear()
            for child in children:
                child.check()
            if not announced and all(child.is_ready for child in children):
                announced = True
                on_ready()
    finally:
        for child in children:
            child.ask_to_stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        while len(signals) < 2 and time.monotonic() < deadline:
            if not any(child.is_running for child in children):
                break
            time.sleep(0.05)
        for child in children:
            child.kill()
