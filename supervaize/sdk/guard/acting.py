"""One attempt at an approved action: redeeming it, and seeing that its outcome is stored."""

import asyncio
import atexit
import logging
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

from supervaize.protocol.approvals import Redeemed, RequestRecord
from supervaize.protocol.errors import (
    Conflict,
    Invalid,
    NotFound,
    SupervaizeError,
    TooLarge,
    Unavailable,
)
from supervaize.sdk.client import asking, sync
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.wire import plain, storable_text

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 2
_POLL_SECONDS = 0.4
# How long another attempt may be silent before its outcome counts as unknown, and may run.
SILENCE_SECONDS = 10
_LONGEST_WAIT = 600
_DISOWNING, _DISOWNING_SECONDS = "supervaize-disowning", 3
NOT_RUN = "It was not run, since its caller had stopped waiting."


class _Tries:
    """Counts the tries at sending a request, and holds its lock during each."""

    def __init__(self) -> None:
        self.count, self.lock = 0, threading.Lock()

    def __enter__(self) -> None:
        self.count += 1
        self.lock.acquire()

    def __exit__(self, *_: object) -> None:
        self.lock.release()


class Attempt:
    """One try at an approved action. Until it is closed, a shutdown waits for it."""

    def __init__(self, link: Link, request_id: str) -> None:
        self._link, self._connection, self._running = link, link.connection, link.running
        self._request_id, self._name = request_id, uuid.uuid4().hex
        self._over, self._asking = threading.Event(), _Tries()
        self._may_be_spent = False
        if self._running:
            self._running.begin_action()

    async def ask(self, keys: dict[str, Any], job_id: str | None) -> RequestRecord:
        """Ask, and have the server redeem the request if it is approved as it is sent."""
        claim = {"attempt": self._name, "job_id": job_id, "heartbeats": True}
        try:
            return await asking.ask(self._link, {**keys, "redeem": claim}, holding=self._asking)
        except BaseException as error:
            is_refusal = isinstance(error, SupervaizeError) and error.status < 500
            # Any try but a refused one may have been carried out.
            if self._asking.count > is_refusal:
                self.disown()
            raise

    def disown(self) -> None:
        """Record that nothing ran, in case the asking redeemed it. The caller does not wait."""
        threading.Thread(target=self._report_not_run, name=_DISOWNING, daemon=True).start()

    def begin(self) -> None:
        threading.Thread(target=self._send_heartbeats, name="action", daemon=True).start()
        self._may_be_spent = True

    async def redeem(self, action: Any, job_id: str | None) -> Redeemed:
        """Redeem the approval, through any outage, for as long as this call may still act."""
        body = {"action": action, "job_id": job_id, "heartbeats": True}
        # Until it is refused, a redemption whose answer was lost may have been made.
        self._may_be_spent = True
        while True:
            try:
                redeemed = await self._post("redeem", body, retry_for=_HEARTBEAT_SECONDS)
                break
            except Unavailable as error:
                logger.warning("Still redeeming %r. %s", self._request_id, error)
                await sync.sleep(_POLL_SECONDS)
            except SupervaizeError as error:
                self._may_be_spent = error.status >= 500
                raise
            if self._running:
                self._running.require_time_to_act()
        return Redeemed.model_validate(redeemed)

    async def close(self, status: str | None, result: Any = None, **more: bool) -> None:
        """Store the outcome, however long the server is away. None says that it is unknown."""
        if sync.is_blocking():
            self._close(status, result, more)
        else:
            # In a thread, which goes on if the caller is cancelled.
            loop = asyncio.get_running_loop()
            await asyncio.shield(loop.run_in_executor(None, self._close, status, result, more))

    def _close(self, status: str | None, result: Any, more: dict[str, bool]) -> None:
        try:
            if status:
                sync.run_blocking(self._record({"status": status, **more}, result))
            elif self._may_be_spent:
                self._beat(given_up=True)
        finally:
            self._over.set()
            if self._running:
                self._running.end_action()

    async def _record(self, outcome: dict[str, Any], result: Any) -> None:
        """Send the outcome. A result that is refused, by a proxy too, is sent as text instead."""
        sent, is_shortened = _recordable(result), False
        while True:
            try:
                await self._post("outcome", {**outcome, "result": sent})
                return
            except SupervaizeError as error:
                if isinstance(error, Invalid | TooLarge) and not is_shortened:
                    sent, is_shortened = _as_text(result), True
                elif error.status < 500:
                    raise
                else:
                    logger.warning("Still sending the outcome of %r. %s", self._request_id, error)
                    await sync.sleep(1)

    def _report_not_run(self) -> None:
        outcome = {"status": "failed", "result": NOT_RUN}
        try:
            with self._asking.lock, suppress(Conflict, NotFound):
                sync.run_blocking(self._post("outcome", outcome, retry_for=_LONGEST_WAIT))
        except SupervaizeError as error:
            logger.warning("%r did not run, and may show as unknown. %s", self._request_id, error)

    def _send_heartbeats(self) -> None:
        while not self._over.wait(_HEARTBEAT_SECONDS):
            self._beat()

    def _beat(self, **news: bool) -> None:
        try:
            sync.run_blocking(self._post("heartbeat", news, retry_for=0))
        except SupervaizeError as error:
            logger.warning("No heartbeat for %r: %s", self._request_id, error)

    async def _post(self, verb: str, body: dict[str, Any], **options: Any) -> Any:
        # Not through the link, which is silent once a call is interrupted: this must be known.
        path = asking.request_path(self._request_id, verb)
        return await self._connection.call("POST", path, {"attempt": self._name, **body}, **options)


@atexit.register
def wait_for_disowned() -> None:
    """Give the attempts that were disowned a moment to be recorded."""
    deadline = time.monotonic() + _DISOWNING_SECONDS
    for thread in threading.enumerate():
        if thread.name == _DISOWNING:
            thread.join(max(deadline - time.monotonic(), 0))


def _recordable(result: Any) -> Any:
    """A result as JSON, or else as text. Its action is done, so nothing here may raise."""
    try:
        return plain(result, consume=False)
    except Exception as error:  # noqa: BLE001 - a model's own serializer may raise anything
        logger.warning("A result is recorded as text, after %s.", type(error).__name__)
        return _as_text(result)


def _as_text(result: Any) -> str:
    try:
        text = repr(result)
    except Exception as error:  # noqa: BLE001 - the outcome must be reported, whatever it holds
        text = f"<{type(result).__name__}, whose repr() raised {type(error).__name__}>"
    return storable_text(text)


async def wait_for_outcome(
    link: Link, request: RequestRecord, timeout: float | None
) -> RequestRecord:
    """Wait while the attempt that redeemed a request may still be running."""
    running = link.running
    patience = SILENCE_SECONDS + (running.call.lease_seconds if running else 0)
    most = _LONGEST_WAIT if timeout is None else timeout
    deadline = time.monotonic() + min(most, running.call.timeout / 2 if running else most)
    silence = 0.0
    while not (request.outcome or request.given_up):
        if silence >= patience or time.monotonic() >= deadline:
            break
        await sync.sleep(_POLL_SECONDS)
        began, heard_at = time.monotonic(), request.heartbeat_at
        try:
            request = await _read_as_a_writer(link, request.approval_request_id)
        except Unavailable:
            # What keeps us from the server may keep the other attempt from it too.
            silence = 0
        else:
            took = time.monotonic() - began
            is_steady = request.heartbeat_at == heard_at and took < _HEARTBEAT_SECONDS
            silence = silence + _POLL_SECONDS + took if is_steady else 0
    return request


async def _read_as_a_writer(link: Link, request_id: str) -> RequestRecord:
    """Read a request, after a write that is refused only once it has a heartbeat's locks."""
    with suppress(Conflict):
        path = asking.request_path(request_id, "heartbeat")
        await link.call("POST", path, {"attempt": uuid.uuid4().hex}, retry_for=0)
    return await asking.read(link, request_id, retry_for=0)
