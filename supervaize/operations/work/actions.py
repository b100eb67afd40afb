"""A worker's try at sending an approved action, and its reading of the reply."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import httpx

from approvals import records
from approvals.declarations import credentials, outgoing
from approvals.models import ApprovalRequest
from cases import lookup
from scheduling import outbound
from scheduling.backoff import Undelivered
from scheduling.calls import job_of
from scheduling.lease_renewal import renewing_lease
from scheduling.models import Work
from supervaize.db import availability, encryption, transactions
from supervaize.operations.approvals import requests, sending
from supervaize.operations.approvals.sending import Effect
from supervaize.operations.work import attempts
from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Invalid
from supervaize.workspaces.access import Actor
from supervaize.workspaces.masking import Mask

# Finding a host's address has no deadline of its own.
_MARGIN_SECONDS = 60
_TOO_MANY = 429
# The service may be at work on this very request.
_IN_DOUBT = (408, 409)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_Result = TypeVar("_Result")


class _Stopped(Exception):
    """The gate shut while the connection was being made."""


def carry_out(work: Work) -> None:
    if request := _stored(partial(_pass_gate, work, is_connected=False)):
        with suppress(_Stopped):
            _stored(partial(_report, work, *_Try(work, request).make()))


class _Try:
    def __init__(self, work: Work, request: ApprovalRequest) -> None:
        assert request.declaration.run
        self._work, self._request, self._run = work, request, request.declaration.run
        self._has_left = False
        self._own_mask = Mask({})

    def make(self) -> tuple[Effect, dict[str, Any], float]:
        """Send the action. Returns the effect, the masked result, and any wait that was asked."""
        try:
            with renewing_lease(
                self._work, self._run.timeout_seconds + _MARGIN_SECONDS, lambda: None
            ):
                reply = self._send()
        except (Undelivered, encryption.Undecryptable) as fault:
            is_final = isinstance(fault, Undelivered) and fault.permanent
            unsent = Effect.REFUSED if is_final else Effect.NOT_YET
            error = exact_json.escape_unstorable(self._masked(str(fault)))
            return Effect.DOUBTFUL if self._has_left else unsent, sending.no_reply(error), 0
        result = {"status_code": reply.status, **self._body_of(reply)}
        return _effect_of(reply.status), result, reply.retry_after

    def _send(self) -> outbound.Reply:
        request, run = self._request, self._run
        declared = request.workspace.declarations.in_force().filter(name=request.action_name)
        # If the declaration has ended since the gate, the gate says so again before any byte.
        secrets = {name: value for one in declared for name, value in one.secret_headers().items()}
        self._own_mask = Mask(credentials.secrets_of(secrets))
        built = outgoing.build(run, request.argument_tree())
        headers = httpx.Headers({"Content-Type": built.content_type} if built.content_type else {})
        headers.update(run.headers)
        headers.update(secrets)
        if run.idempotency_header:
            headers[run.idempotency_header] = records.idempotency_key(request)
        return outbound.send(
            run.method,
            built.url,
            headers=headers,
            body=built.body,
            timeout=run.timeout_seconds,
            on_connected=self._on_connected,
            drop_over=limits.REPLY_BYTES,
        )

    def _on_connected(self) -> None:
        began = time.monotonic()
        if not _stored(partial(_pass_gate, self._work, is_connected=True)):
            raise _Stopped
        # With too little time left for an answer, sending would only leave it in doubt.
        if time.monotonic() - began > self._run.timeout_seconds / 2:
            raise outbound.NotSent("Nothing was sent, since our database was slow.")
        self._has_left = True

    def _body_of(self, reply: outbound.Reply) -> dict[str, Any]:
        """A body is kept whole or not at all, since half of a secret cannot be masked."""
        text = reply.body.decode(errors="replace")
        is_packed = reply.headers.get("Content-Encoding", "identity").lower() != "identity"
        if not reply.is_whole:
            most = limits.REPLY_BYTES // 1024
            return {"body": None, "body_omitted": f"It broke off, or is over {most} KiB."}
        if is_packed or _CONTROL.search(text):
            return {"body": None, "body_omitted": "It is not UTF-8 text."}
        try:
            return {"body": self._masked(exact_json.parse(text, depth=limits.JSON_DEPTH - 4))}
        except Invalid:
            return {"body": self._masked(text) or None}

    def _masked(self, value: Any) -> Any:
        # The workspace's mask has these too, unless the operator had it forget its secrets.
        return self._own_mask(self._request.workspace.mask(value))


def _effect_of(status: int) -> Effect:
    if httpx.codes.is_success(status):
        return Effect.DONE
    if status == _TOO_MANY:
        return Effect.NOT_YET
    is_refusal = httpx.codes.is_client_error(status) and status not in _IN_DOUBT
    return Effect.REFUSED if is_refusal else Effect.DOUBTFUL


def _pass_gate(seen: Work, *, is_connected: bool) -> ApprovalRequest | None:
    with _locked(seen) as (request, work):
        if not (attempts.may_report(work, seen.attempts) and sending.may_send(request, work)):
            return None
        if is_connected:
            sending.note_sending(work)
        return request


def _report(seen: Work, effect: Effect, result: dict[str, Any], retry_after: float) -> None:
    with _locked(seen) as (request, work):
        if attempts.may_report(work, seen.attempts):
            sending.note_effect(request, work, effect, result, retry_after)
        elif effect == Effect.DONE:
            sending.note_success(request, result)


@contextmanager
def _locked(seen: Work) -> Iterator[tuple[ApprovalRequest, Work]]:
    with transactions.atomic():
        job = lookup.lock_job(job_of(seen).pk)
        named = job.requests.values_list("approval_request_id", "round").get(step=seen.question_id)
        request = requests.lock_in_job(Actor.system(job.workspace), job, *named)
        (work,) = attempts.lock_row(seen.pk)
        yield request, work


def _stored(write: Callable[[], _Result]) -> _Result:
    return availability.until_stored(partial(transactions.retried, write))
