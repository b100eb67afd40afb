"""Keeps web processes and clusters running, and leaves none behind."""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from django.conf import settings

from scheduling.liveness import Stopwatch
from scheduling.models import Queue
from supervaize.server.supervisor_link import HEARTBEAT, SPARING_SIGNAL

logger = logging.getLogger(__name__)

_STARTUP_SECONDS = 120
# A worker killed while it waits on its queue keeps the queue's lock, which wedges the cluster.
_STALL_SECONDS = 10
_WEB_GRACE_SECONDS = 5
_RESTART_GAP = 1
_TICK_SECONDS = 0.25


class Child:
    """A supervised process. It has its own process group, so ending it ends all that it forked."""

    def __init__(
        self, name: str, environment: Mapping[str, str], listener: socket.socket | None = None
    ) -> None:
        self.name, self._environment, self._listener = name, environment, listener
        self._line, theirs = socket.socketpair()
        shared = [theirs.fileno(), *([listener.fileno()] if listener else [])]
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps a file in the current folder from hiding one of our packages.
                [sys.executable, "-P", "-m", "supervaize", "child", name, *map(str, shared)],
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                pass_fds=shared,
                start_new_session=True,
            )
        self.is_cluster = listener is None
        # It has hung up once every process of its own has ended.
        self.is_ready = self.hung_up = False
        self._age, self._heard_at = Stopwatch(), 0.0

    def fileno(self) -> int:
        return self._line.fileno()

    def hear(self) -> None:
        signs = self._line.recv(4096)
        self.hung_up = not signs
        self.is_ready = self.is_ready or HEARTBEAT in signs
        self._heard_at = self._age.read()

    def fault(self) -> str | None:
        """Why this process must be replaced, or None if it is healthy."""
        age = self._age.read()
        if age - self._heard_at > (_STALL_SECONDS if self.is_ready else _STARTUP_SECONDS):
            return "stalled"
        return "ended" if age > _RESTART_GAP and self._process.poll() is not None else None

    def successor(self) -> "Child":
        return Child(self.name, self._environment, self._listener)

    def ask_to_stop(self) -> None:
        if self.is_cluster:
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_WR)
        else:
            self._process.terminate()
        self._signal(signal.SIGCONT)

    def end_idle_processes(self) -> None:
        self._signal(SPARING_SIGNAL if self.is_cluster else signal.SIGKILL)
        # A stopped process would neither take that signal nor finish its method.
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._line.close()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


def clusters(environment: Mapping[str, str]) -> list[Child]:
    return [Child(name, {**environment, "Q_CLUSTER_NAME": name}) for name in Queue.values]


def supervise(start: Callable[[], Sequence[Child]], on_ready: Callable[[], None]) -> None:
    """Run until SIGINT, SIGTERM or SIGHUP, then drain. A second signal ends all at once."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: signals.append(caught))
    children, announced = list(start()), False
    # Replaced, but kept until their running methods have ended.
    retired: list[Child] = []
    try:
        while not signals:
            _listen(children + retired)
            for place, child in enumerate(children):
                if not signals and (fault := child.fault()):
                    logger.warning("Replacing %s, which %s.", child.name, fault)
                    retired.append(child)
                    children[place] = child.successor()
            for child in list(retired):
                child.end_idle_processes()
                if child.hung_up:
                    child.kill()
                    retired.remove(child)
            if not announced and all(child.is_ready for child in children):
                announced = True
                on_ready()
    finally:
        everyone = children + retired
        # Web goes last, since a method that is running may still call it.
        for are_clusters, most in (
            (True, settings.SUPERVAIZE_DRAIN_SECONDS),
            (False, _WEB_GRACE_SECONDS),
        ):
            group = [child for child in everyone if child.is_cluster == are_clusters]
            _stop(group, most, is_urgent=lambda: len(signals) > 1)


def _listen(children: Sequence[Child]) -> None:
    listening = [child for child in children if not child.hung_up]
    for child in select.select(listening, [], [], _TICK_SECONDS)[0]:
        child.hear()


def _stop(children: Sequence[Child], most: float, is_urgent: Callable[[], bool]) -> None:
    for child in children:
        child.ask_to_stop()
    clock = Stopwatch()
    while clock.read() < most and not is_urgent() and not all(child.hung_up for child in children):
        _listen(children)
    for child in children:
        if child.is_cluster and not child.hung_up:
            logger.warning("Ending %s, although a method may still be running.", child.name)
        child.kill()
