"""The changes of state while the server runs an action: before each send, and after it.

The row of work keeps what a later attempt must know in its `memo`:

- `sending`: the attempt whose first byte may have left, and whose answer is not stored;
- `doubtful`: some send may have taken effect;
- `halted`: why nothing more is to be sent.

Callers hold the job's lock and the request's.
"""

from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any

from django.utils import timezone

from approvals.models import ApprovalRequest
from cases import ledger
from cases.models import Step, StepType
from scheduling import backoff, queue
from scheduling.models import OUTSTANDING, Work, WorkKind
from supervaize.db import writes
from supervaize.operations.approvals import ending, gate, redeeming
from supervaize.operations.jobs import job_status
from supervaize.protocol.errors import Frozen
from supervaize.protocol.statuses import RedemptionStatus, WorkStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

FROZEN = "Its agent was frozen."
_RESENDING_FOR = timedelta(hours=1)
_ATTEMPT = "server"
_LOST = "A worker stopped while it was sending this."


class Effect(Enum):
    """What one try shows of whether the action took effect."""

    DONE = auto()
    REFUSED = auto()
    NOT_YET = auto()
    DOUBTFUL = auto()


def may_send(request: ApprovalRequest, work: Work) -> bool:
    """Pass the gate, redeeming the approval the first time. If it is shut, hold or end the work."""
    _notice_lost_answer(work)
    if request.redemption_or_none is None:
        return _redeem(request, work)
    if cause := _why_not_again(request, work):
        _conclude(request, work, cause)
    return cause is None


def note_sending(work: Work) -> None:
    """Say that the first byte leaves as soon as this commits."""
    work.memo["sending"] = work.attempts
    work.save(update_fields=["memo", "result"])


def note_effect(
    request: ApprovalRequest, work: Work, effect: Effect, result: Any, retry_after: float = 0
) -> None:
    """Store what came of a try, and then end the work or queue the next try."""
    _notice_lost_answer(work)
    work.memo.pop("sending", None)
    work.reported_attempt, work.result = work.attempts, result
    if effect == Effect.DONE:
        note_success(request, result)
        _finish(request, work, WorkStatus.COMPLETED)
        return
    if effect == Effect.DOUBTFUL:
        work.memo["doubtful"] = True
    work.error = result.get("error") or f"The service answered HTTP {result['status_code']}."
    at = timezone.now() + backoff.before_resending(work.attempts, retry_after)
    cause = "" if effect == Effect.REFUSED else _why_not_again(request, work, at)
    if cause is None:
        queue.requeue(work, at, note=work.error)
    else:
        _conclude(request, work, cause)


def note_success(request: ApprovalRequest, result: Any) -> None:
    """Store a 2xx. It counts even from an attempt that was given up, or over a settlement."""
    redemption = request.redemption
    if redemption.outcome_at is None or redemption.settled_by:
        if redemption.given_up:
            redemption.given_up = False
            writes.save(redemption, "given_up")
        redeeming.store_outcome(_server(request), request.job, request, "succeeded", result)


def halt(request: ApprovalRequest, cause: str) -> None:
    """Send a request no more. A send that is under way still has its answer stored."""
    for work in _outstanding(request):
        if work.status == WorkStatus.EXECUTING:
            work.memo["halted"] = cause
            work.save(update_fields=["memo"])
        elif request.redemption_or_none:
            _conclude(request, work, cause)
        else:
            _finish(request, work, WorkStatus.CANCELLED, cause)


def doubt_after_restore(request: ApprovalRequest) -> None:
    """Make an action's outcome unknown, since it may have been sent after the backup was made."""
    for work in _outstanding(request):
        is_over = request.revoked_at or request.withdrawn or not request.is_latest
        if not (request.redemption_or_none or is_over):
            redeeming.spend(_server(request), request, _ATTEMPT)
        if request.redemption_or_none:
            work.memo["doubtful"] = True
            _conclude(request, work, "It may have been sent since the restored backup was made.")


def no_reply(error: str) -> dict[str, Any]:
    return {"status_code": None, "body": None, "error": error}


def _outstanding(request: ApprovalRequest) -> list[Work]:
    queued = Work.objects.filter(question=request.step_id, kind=WorkKind.ACTION)
    return list(queued.filter(status__in=OUTSTANDING).select_for_update(no_key=True))


def _notice_lost_answer(work: Work) -> None:
    if work.memo.get("sending", work.attempts) != work.attempts:
        del work.memo["sending"]
        work.memo["doubtful"], work.result = True, no_reply(_LOST)


def _redeem(request: ApprovalRequest, work: Work) -> bool:
    refusal = None
    if request.is_redeemable and not (refusal := gate.refusal(request)):
        redeeming.spend(_server(request), request, _ATTEMPT)
        return True
    if isinstance(refusal, Frozen):
        # It has not started, so the queue holds it until the freeze is over.
        work.started_at = None
        queue.requeue(work, timezone.now(), note="Held: its agent is frozen.")
    else:
        is_revoked = request.redemption_status == RedemptionStatus.REVOKED
        how = "was revoked" if is_revoked else "was withdrawn" if request.withdrawn else "lapsed"
        _finish(request, work, WorkStatus.CANCELLED, f"Not sent: its approval {how}.")
    return False


def _why_not_again(request: ApprovalRequest, work: Work, at: datetime | None = None) -> str | None:
    """Why a redeemed action must not be sent at this time, which is now unless it is given."""
    redemption, run = request.redemption, request.declaration.run
    if redemption.outcome_at:
        return "Its outcome has been settled."
    if work.memo.get("doubtful") and not (run and run.idempotency_header):
        return "It has no idempotency header, so it is not sent again."
    if "halted" in work.memo:
        return str(work.memo["halted"])
    if request.job.stopped_at:
        return "Its job was stopped."
    if (at or timezone.now()) > redemption.redeemed_at + _RESENDING_FOR:
        return "Its hour for trying is over."
    if refusal := gate.refusal(request):
        return FROZEN if isinstance(refusal, Frozen) else refusal.message
    return None


def _conclude(request: ApprovalRequest, work: Work, cause: str) -> None:
    """End a redeemed action that had no 2xx: as failed, unless some send may have taken effect."""
    is_doubtful = work.memo.get("doubtful") or "sending" in work.memo
    result = work.result or no_reply(_LOST if "sending" in work.memo else "Nothing was sent.")
    said = " ".join(filter(None, [work.error, cause]))
    if request.redemption.outcome_at:
        _finish(request, work, WorkStatus.CANCELLED, cause)
    elif is_doubtful:
        _leave_unknown(request, result, cause)
        _finish(request, work, WorkStatus.CANCELLED, said)
    else:
        redeeming.store_outcome(_server(request), request.job, request, "failed", result, cause)
        _finish(request, work, WorkStatus.FAILED, said)


def _leave_unknown(request: ApprovalRequest, result: Any, cause: str) -> None:
    note = f"It may have taken effect. {cause}".strip()
    redemption, request_id = request.redemption, request.approval_request_id
    # The last answer is for the manager who will settle it. It is no outcome.
    redemption.given_up, redemption.outcome_result, redemption.settlement_note = True, result, note
    writes.save(redemption, "given_up", "outcome_result", "settlement_note")
    step = Step(
        step_type=StepType.OUTCOME,
        name=f"{request.action_name}: the outcome is unknown",
        message=note,
        payload={"approval_request_id": request_id, "status": "unknown", "result": result},
    )
    ledger.add_steps(request.job, request.case, [step])
    trail.record(_server(request), "redemption.unknown", request.subject, result=result, note=note)


def _finish(request: ApprovalRequest, work: Work, status: WorkStatus, error: str = "") -> None:
    queue.finish(work, status, error=error)
    ending.wake_waiters(request)
    job_status.refresh_status(request.job)


def _server(request: ApprovalRequest) -> Actor:
    return Actor.system(request.workspace)
