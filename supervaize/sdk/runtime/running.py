"""The agent call that is running, and what makes its replay find its earlier work."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from hashlib import sha256
from typing import NoReturn

from supervaize.protocol import exact_json
from supervaize.protocol.agents import Call, Suspension
from supervaize.sdk.client import sync
from supervaize.sdk.client.connection import Connection, path_of
from supervaize.sdk.runtime.siblings import Siblings

running_call: ContextVar["RunningCall | None"] = ContextVar("running_call", default=None)
# The `once` block that we are in. A replay skips it, so what it makes is counted apart.
_scope = ContextVar("once_scope", default="")


class Interrupted(BaseException):
    """Unwinds a method that is suspended or no longer ours. `except Exception` lets it pass."""


class RunningCall:
    def __init__(
        self,
        call: Call,
        connection: Connection,
        *,
        suspends: bool = False,
        on_pause_change: Callable[[], None] = lambda: None,
        closing: threading.Event | None = None,
    ) -> None:
        self.call, self.connection, self.suspends = call, connection, suspends
        self.suspension: Suspension | None = None
        self.siblings = Siblings()
        self.abandoned = self.finished = self.released = False
        self._closing = closing or threading.Event()
        self._actions, self._actions_changed = 0, threading.Condition()
        self._on_pause_change = on_pause_change
        self._lock = threading.Lock()
        self._made: Counter[tuple[str, ...]] = Counter()
        self._versions: dict[str, str] = {}
        self.awaited: Counter[str] = Counter()
        self._worked, self._working_since = 0.0, time.monotonic()

    @property
    def call_id(self) -> str:
        """The call's id. It is the same on every attempt, so it can be an idempotency key."""
        return self.call.call_id

    @property
    def attempt(self) -> int:
        return self.call.attempt

    @property
    def job_id(self) -> str:
        return self.call.job_id

    @property
    def agent_parameters(self) -> dict[str, str]:
        return self.call.agent_parameters

    @sync.must_be_awaited
    async def is_stopped(self) -> bool:
        self.require_live()
        job = await self.connection.call("GET", path_of("v1", "jobs", self.job_id))
        return job["stopped_at"] is not None

    is_stopped_sync = sync.sync_version(is_stopped)

    @property
    def is_paused(self) -> bool:
        return bool(self.awaited)

    @property
    def is_overdue(self) -> bool:
        working = 0 if self.is_paused else time.monotonic() - self._working_since
        return self._worked + working > self.call.timeout

    def replay_key(self, *place: str) -> str:
        """A key for the nth thing made at this place, which is the same on every attempt."""
        place = (_scope.get(), *place)
        with self._lock:
            self._made[place] += 1
            return exact_json.fingerprint([self.call_id, *place, self._made[place]])[:40]

    def replay_version(self, path: str, content: bytes) -> str:
        """A digest of all that this run has written to a path.

        After one write differs from the last run's, the rest must follow.
        """
        with self._lock:
            self._versions[path] = sha256(
                self._versions.get(path, "").encode() + content
            ).hexdigest()
            return self._versions[path]

    def require_live(self) -> None:
        if self.suspension or self.abandoned or self.released:
            raise Interrupted

    def suspend(self, suspension: Suspension) -> NoReturn:
        self.suspension = self.suspension or suspension
        raise Interrupted

    @property
    def is_acting(self) -> bool:
        with self._actions_changed:
            return bool(self._actions)

    def begin_action(self) -> None:
        """Note that an approval is about to be spent, unless the process is about to end."""
        with self._actions_changed:
            self.require_time_to_act()
            self._actions += 1

    def require_time_to_act(self) -> None:
        self.released = self.released or self._closing.is_set()
        self.require_live()

    def end_action(self) -> None:
        with self._actions_changed:
            self._actions -= 1
            self._actions_changed.notify_all()

    def wait_for_actions(self, timeout: float | None = None) -> None:
        with self._actions_changed:
            self._actions_changed.wait_for(lambda: not self._actions, timeout)

    @contextmanager
    def paused(self, request_id: str) -> Iterator[None]:
        self._count_pause(request_id, +1)
        try:
            yield
        finally:
            self._count_pause(request_id, -1)

    def _count_pause(self, request_id: str, change: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._worked += 0 if self.is_paused else now - self._working_since
            self.awaited, self._working_since = self.awaited + Counter({request_id: change}), now
        self._on_pause_change()


@contextmanager
def skipped_on_replay(name: str) -> Iterator[None]:
    """Mark work whose result is stored, and which a replay therefore does not run."""
    token, running = _scope.set(f"{_scope.get()}/{name}"), current_call()
    try:
        with running.siblings.doing_unrepeatable_work() if running else nullcontext():
            yield
    finally:
        _scope.reset(token)


def current_call() -> RunningCall | None:
    """The agent call that this code runs in; None in a script."""
    return running_call.get()
