"""A pull agent: fetches its calls, keeps their leases, and reports their results."""

import logging
import secrets
import threading
import time
import weakref
from typing import Any

from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.errors import Conflict, Invalid, NotFound, SupervaizeError, Unauthorized
from supervaize.sdk.client.connection import Connection, path_of
from supervaize.sdk.client.sync import run_blocking
from supervaize.sdk.runtime.declaration import Declaration
from supervaize.sdk.runtime.execution import execute
from supervaize.sdk.runtime.running import RunningCall

logger = logging.getLogger(__name__)

_CLAIM_SECONDS = 20
_TICK_SECONDS = 0.1


class Runner:
    def __init__(self, agent: Declaration, connection: Connection, concurrency: int) -> None:
        if concurrency < 1:
            raise Invalid.at("concurrency", "Give 1 or more.")
        self._agent, self._connection, self._concurrency = agent, connection, concurrency
        self._sender = {"agent": agent.slug, "instance": secrets.token_hex(8)}
        self._held: dict[str, RunningCall] = {}
        # Also those that are no longer held, whose guarded function may still be running.
        self._begun: weakref.WeakSet[RunningCall] = weakref.WeakSet()
        self._changed, self._closing = threading.Condition(), threading.Event()
        # A plain flag, because a signal handler must not take a lock.
        self._stopping = False
        self._fatal: SupervaizeError | None = None
        self.registered = threading.Event()

    def stop(self) -> None:
        self._stopping = True

    def run(self, grace: float, drain: float = 0) -> None:
        for method in self._agent.all_methods():
            method.function()
        threading.Thread(target=self._fetch_calls, name="claimer", daemon=True).start()
        threading.Thread(target=self._renew_leases, name="heartbeat", daemon=True).start()
        while not self._stopping:
            time.sleep(_TICK_SECONDS)
            for running in self.held_calls():
                if running.is_overdue and not running.finished:
                    self._time_out(running)
        drain_until = time.monotonic() + drain
        with self._changed:
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._working(), grace)
            self._closing.set()
            acting = [running for running in self._begun if running.is_acting]
        self._hand_back(but=acting)
        for running in acting:
            running.wait_for_actions(max(drain_until - time.monotonic(), 0))
        if acting:
            with self._changed:
                left = min(grace, drain_until - time.monotonic())
                self._changed.wait_for(lambda: not self._working(), left)
            self._hand_back(but=[])
        if self._fatal:
            raise self._fatal
        if self.registered.is_set():
            self._beat({}, stopping=True)

    def _hand_back(self, *, but: list[RunningCall]) -> None:
        for running in self.held_calls():
            if running not in but and not running.finished and self._drop(running):
                self._release(running.call)

    def _send(self, method: str, path: str, body: Any, **options: Any) -> Any:
        return run_blocking(self._connection.call(method, path, body, **options))

    def held_calls(self) -> list[RunningCall]:
        with self._changed:
            return list(self._held.values())

    def _working(self) -> int:
        return sum(not running.is_paused for running in self._held.values())

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _drop(self, running: RunningCall) -> bool:
        """Let go of a call. Its code may run on, but can send nothing more."""
        with self._changed:
            if self._held.get(running.call_id) is not running:
                return False
            running.abandoned = not running.finished
            del self._held[running.call_id]
            self._changed.notify_all()
            return True

    def _fetch_calls(self) -> None:
        slug = self._agent.slug
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._stopping or self._working() < self._concurrency
                )
            if self._stopping:
                return
            try:
                if not self.registered.is_set():
                    self._send("PUT", path_of("v1", "agents", slug), self._agent.spec, retry_for=3)
                    self.registered.set()
                    logger.info("%s is serving %s.", slug, self._connection.url)
                claimed = self._send(
                    "POST", "/v1/calls/claim", self._sender, wait=_CLAIM_SECONDS, retry_for=10
                )
            except SupervaizeError as error:
                if error.status < 500:
                    self._fatal, self._stopping = error, True
                    return
                logger.warning("%s Trying again.", error)
                time.sleep(1)
                continue
            if claimed["call"]:
                self._begin(Call.model_validate(claimed["call"]))

    def _begin(self, call: Call) -> None:
        if self._stopping:
            self._release(call)
            return
        with self._changed:
            running = self._held.get(call.call_id)
            # One that has finished here is being reported, and this attempt may be its retry.
            if running and not running.finished:
                # Its lease ran out while the server was away, but it is still running here.
                running.call = call
                return
            running = RunningCall(
                call, self._connection, on_pause_change=self._notify, closing=self._closing
            )
            self._begun.add(running)
            self._held[call.call_id] = running
        threading.Thread(target=self._run, args=[running], daemon=True).start()

    def _run(self, running: RunningCall) -> None:
        result = execute(self._agent, running)
        if running.abandoned:
            return
        if result.error:
            logger.warning("Call %s failed. The job's page shows why.", running.call_id)
        self._report(running, result)
        self._drop(running)

    def _time_out(self, running: RunningCall) -> None:
        if self._drop(running):
            result = CallResult(error=f"Timed out after {running.call.timeout:g} seconds.")
            threading.Thread(target=self._report, args=[running, result], daemon=True).start()

    def _report(self, running: RunningCall, result: CallResult) -> None:
        path = path_of("v1", "calls", running.call_id, "result")
        while True:
            try:
                numbered = result.model_copy(update={"attempt": running.attempt})
                self._send("POST", path, numbered, retry_for=2)
                return
            except (Conflict, NotFound, Unauthorized) as error:
                logger.warning("The result of %s was not taken: %s", running.call_id, error)
                return
            except SupervaizeError as error:
                if error.status < 500:
                    result = CallResult(error=f"The method's result was refused: {error}")
                time.sleep(1)

    def _release(self, call: Call) -> None:
        path = path_of("v1", "calls", call.call_id, "result")
        try:
            self._send("POST", path, CallResult(attempt=call.attempt, released=True), retry_for=0)
        except SupervaizeError as error:
            logger.warning("%s returns when its lease ends: %s", call.call_id, error)

    def _renew_leases(self) -> None:
        beaten_at = time.monotonic()
        while not self._stopping or self.held_calls():
            time.sleep(_TICK_SECONDS)
            held = {running: running.attempt for running in self.held_calls()}
            if not held:
                beaten_at = time.monotonic()
            elif time.monotonic() - beaten_at >= min(r.call.lease_seconds for r in held) / 3:
                beaten_at = time.monotonic()
                self._beat(held)

    def _beat(self, held: dict[RunningCall, int], **news: bool) -> None:
        beat = {**self._sender, **news, "calls": {r.call_id: held[r] for r in held}}
        try:
            lost = self._send("POST", "/v1/calls/heartbeat", beat, retry_for=0)["lost"]
        except SupervaizeError as error:
            logger.warning("No heartbeat: %s", error)
            return
        for running, attempt in held.items():
            if running.call_id in lost and running.attempt == attempt and not running.finished:
                self._drop(running)
