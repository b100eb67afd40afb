"""Asking a person, and waiting for the answer."""

import logging
import time
import uuid
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from supervaize.protocol import limits
from supervaize.protocol.agents import AgentRecord, Suspension
from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Conflict, JobStopped, ReplayMismatch, Unavailable
from supervaize.protocol.statuses import MethodRole, RedemptionStatus
from supervaize.sdk.client import files, sync
from supervaize.sdk.client.connection import idempotent, path_of
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.results import ApprovalHeld, ApprovalPending
from supervaize.sdk.runtime.running import RunningCall

logger = logging.getLogger(__name__)

_POLL_SECONDS = limits.WAIT_SECONDS - 10
_PATIENCE_SECONDS = 5
_STOP_CHECK_SECONDS = _FREEZE_CHECK_SECONDS = 2


def request_path(request_id: str, *rest: str) -> str:
    return path_of("v1", "approvals", request_id, *rest)


async def ask(
    link: Link, keys: dict[str, Any], *, replay_key: str | None = None, **how: Any
) -> RequestRecord:
    body = {key: value for key, value in keys.items() if value is not None}
    body = await files.with_uploads(link, body)
    if link.running and "job_id" not in body:
        body["job_id"] = link.running.job_id
    by_order = None
    if "approval_request_id" not in body:
        by_order = link.replay_key("ask", str(body.get("job_id")), str(body.get("case_id")))
        body["approval_request_id"] = f"req_{by_order or uuid.uuid4().hex}"
    headers = idempotent(replay_key) if replay_key else None
    try:
        stored = await link.call("POST", "/v1/approvals", body, headers=headers, **how)
    except Conflict as error:
        if by_order and error.code == Conflict.code:
            raise ReplayMismatch("An earlier run of this call asked something else here.") from None
        raise
    return RequestRecord.model_validate(stored)


async def read(
    link: Link, request_id: str, round: int | None = None, until: str | None = None, **how: Any
) -> RequestRecord:
    query = {"round": round, "for": until}
    found = await link.call("GET", request_path(request_id), query=query, **how)
    return RequestRecord.model_validate(found)


async def wait(
    link: Link,
    request_id: str,
    timeout: float | None = None,
    asked: RequestRecord | None = None,
    *,
    for_outcome: bool = False,
) -> RequestRecord:
    """Wait for the round that was asked to end, or else for the latest.

    With `for_outcome`, wait on until the server has run its action, or never will.
    """
    running = link.running
    round, review_url = (asked.round, asked.review_url) if asked else (None, None)
    if running and running.suspends:
        return await _suspend_until_over(link, running, request_id, timeout, round, for_outcome)
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    # A stop cancels its own job's requests. A wait for another job's has to look out for it.
    watching = running if running and running.call.method != MethodRole.JOB_STOP else None
    with running.paused(request_id) if running else nullcontext():
        while True:
            left = max(deadline - time.monotonic(), 0)
            try:
                request = await read(
                    link,
                    request_id,
                    round,
                    wait=min(left, _STOP_CHECK_SECONDS if watching else _POLL_SECONDS),
                    retry_for=min(left, _PATIENCE_SECONDS),
                    until="outcome" if for_outcome else None,
                )
                if _ended_at(request, for_outcome):
                    return request
                round, review_url = request.round, request.review_url
                if watching and watching.job_id == request.job_id:
                    watching = None
                if watching and await watching.is_stopped():
                    raise JobStopped(f"Job {watching.job_id!r} was stopped.")
            except Unavailable as error:
                logger.warning("Still waiting for %r. %s", request_id, error)
                await sync.sleep(min(max(deadline - time.monotonic(), 0), 0.2))
            if time.monotonic() >= deadline:
                raise ApprovalPending(request_id, review_url)


async def is_held(link: Link, request: RequestRecord, **how: Any) -> bool:
    """Whether a request is approved and unspent, and its agent is frozen."""
    if request.redemption != RedemptionStatus.AVAILABLE:
        return False
    agent = await link.call("GET", path_of("v1", "agents", request.agent), **how)
    return AgentRecord.model_validate(agent).frozen


async def wait_out_freeze(link: Link, request: RequestRecord, deadline: float) -> RequestRecord:
    """An approved request, once no freeze holds it. Raises ApprovalHeld at the deadline.

    A hosted call gives its worker back instead, and is replayed after the freeze.
    """
    running, request_id = link.running, request.approval_request_id
    if running and running.suspends and time.monotonic() < deadline:
        # The server finds that request over, and queues the call again, where the freeze holds it.
        await _suspend(running, Suspension(approval_request_id=request_id, round=request.round))
    with running.paused(request_id) if running else nullcontext():
        while (left := deadline - time.monotonic()) > 0:
            await sync.sleep(min(left, _FREEZE_CHECK_SECONDS))
            try:
                request = await read(link, request_id, request.round, retry_for=0)
                if not await is_held(link, request, retry_for=0):
                    return request
            except Unavailable as error:
                logger.warning("Still waiting for %r. %s", request_id, error)
    raise ApprovalHeld(request_id, request.review_url)


async def _suspend_until_over(
    link: Link,
    running: RunningCall,
    request_id: str,
    timeout: float | None,
    round: int | None,
    for_outcome: bool,
) -> RequestRecord:
    """Return an ended request, or suspend the hosted call until it ends.

    A replay must meet the same timeout as the run that waited, so that time goes in the memo.
    """
    request, now = await read(link, request_id, round), datetime.now(UTC)
    until, memo, ended_at = None, {}, _ended_at(request, for_outcome)
    if timeout is not None:
        key = running.replay_key("wait", request_id)
        noted = running.call.memo.get(key)
        until = datetime.fromisoformat(noted) if noted else now + timedelta(seconds=timeout)
        memo = {key: until.isoformat()}
        if until <= (ended_at or now) and (noted or not ended_at):
            raise ApprovalPending(request_id, request.review_url)
    if ended_at:
        return request
    awaited: Any = {
        "approval_request_id": request_id,
        "round": request.round,
        "for_outcome": for_outcome,
    }
    await _suspend(running, Suspension(**awaited, until=until, memo=memo))


def _ended_at(request: RequestRecord, for_outcome: bool) -> datetime | None:
    if for_outcome and request.outcome:
        return request.outcome.recorded_at
    return None if for_outcome and not request.has_run else request.decided_at


async def _suspend(running: RunningCall, own: Suspension) -> NoReturn:
    """Unwind a hosted call, once its other tasks have finished what must not be cut short."""
    running.suspend(own if sync.is_blocking() else await running.siblings.pause_together(own))
