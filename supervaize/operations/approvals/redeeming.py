"""Redeeming an approval, once, and recording what came of it."""

from typing import Any

from django.utils import timezone

from approvals.models import ApprovalRequest, Redemption
from cases import ledger, lookup
from cases.models import Job, Step, StepType
from supervaize.db import transactions, writes
from supervaize.operations.approvals import ending, gate, requests
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import (
    Action,
    ActionHeartbeat,
    Redeem,
    Redeemer,
    RefuseEdit,
    ReportOutcome,
)
from supervaize.protocol.errors import Conflict, Invalid, JobStopped, NotFound
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

_OUTCOME_COLUMNS = (
    "outcome_status",
    "outcome_result",
    "outcome_at",
    "tool_error",
    "settled_by",
    "settlement_note",
)


def redeem(actor: Actor, request_id: str, claim: Redeem) -> tuple[ApprovalRequest, bool]:
    """Redeem an approval.

    Returns its request, and whether this call was the first. Call it outside a transaction, since a
    refusal's audit event must commit.
    """
    action = {"name": claim.action.name, "arguments": claim.action.arguments}
    exact_json.check_item_size(action, "This action")
    with transactions.atomic():
        _, request = requests.lock_request(actor, request_id)
        actor.require_agent("redeem an approval")
        refusal = _claim_refusal(actor, request, claim, action)
        if refusal is None:
            return request, _spend_once(actor, request, claim)
        details = {"round": request.round, "attempt": claim.attempt, "action": action}
        trail.record(actor, "redemption.refused", request.subject, code=refusal.code, **details)
    raise refusal


def redeem_as_asked(
    actor: Actor, request: ApprovalRequest, claim: Redeemer, asked: Action
) -> bool | None:
    """Redeem a locked request if it is approved as it was asked, and nothing forbids that.

    Returns whether this call was the first, or None if it is not this attempt's to run.
    """
    actor.require_agent("redeem an approval")
    try:
        refusal = _claim_refusal(actor, request, claim, dict(asked))
    except NotFound:
        # Like any refusal, an unknown job is reported when the caller redeems by itself.
        return None
    return None if refusal else _spend_once(actor, request, claim)


def _claim_refusal(
    actor: Actor, request: ApprovalRequest, claim: Redeemer, action: dict[str, Any]
) -> Conflict | None:
    refusal = _refusal(request, claim.attempt, action)
    if refusal or _is_spent(request):
        return refusal
    if claim.job_id and claim.job_id != request.job.job_id:
        # A stop commits under the audit head's lock, so it is seen here or comes after.
        actor.workspace.lock_audit_head()
        acting = lookup.find_job(actor, claim.job_id)
        if acting.stopped_at:
            return JobStopped(f"Job {acting.job_id!r} was stopped: {acting.stop_reason}")
        if acting.is_open and acting.is_overdue:
            return JobStopped(f"Job {acting.job_id!r} is past its max_duration.")
    return gate.refusal(request)


def _spend_once(actor: Actor, request: ApprovalRequest, claim: Redeemer) -> bool:
    is_first = not _is_spent(request)
    if is_first:
        spend(actor, request, claim.attempt, heartbeats=claim.heartbeats)
    return is_first


def spend(
    actor: Actor,
    request: ApprovalRequest,
    attempt: str,
    *,
    handover: bool = False,
    heartbeats: bool = False,
) -> None:
    """Store the redemption of a locked request. The agent's own takes over from a handover."""
    redemption = request.redemption_or_none or Redemption(
        workspace_id=request.workspace_id,
        approval_request_id=request.approval_request_id,
        request=request,
        spends_id=bool(request.action_name),
        by_server=request.run,
    )
    redemption.attempt, redemption.is_handover = attempt, handover
    redemption.key_prefix = actor.key_prefix
    redemption.heartbeat_at = timezone.now() if heartbeats else None
    if redemption.pk:
        # What was taken for the handover's outcome says nothing of an action that is yet to run.
        redemption.outcome_status, redemption.given_up = "", False
        redemption.outcome_at = redemption.outcome_result = None
        redemption.save()
    else:
        writes.add(redemption)
    request.redemption = redemption
    details = {"round": request.round, "attempt": attempt, "action": request.action}
    trail.record(actor, "redemption.made", request.subject, **details)


@transactions.atomic()
def record_outcome(actor: Actor, request_id: str, outcome: ReportOutcome) -> ApprovalRequest:
    job, request = requests.lock_request(actor, request_id)
    actor.require_agent("record an outcome")
    exact_json.check_item_size(outcome.result, "This result")
    _redemption_by(request, outcome.attempt)
    store_outcome(
        actor, job, request, outcome.status, outcome.result, tool_error=outcome.tool_error
    )
    return request


@transactions.atomic()
def note_heartbeat(actor: Actor, request_id: str, beat: ActionHeartbeat) -> ApprovalRequest:
    """Note that the attempt which redeemed an approval is still running, or has given up."""
    _, request = requests.lock_request(actor, request_id)
    actor.require_agent("report on an action")
    redemption = _redemption_by(request, beat.attempt)
    if not redemption.outcome_at and not redemption.given_up:
        redemption.heartbeat_at, redemption.given_up = timezone.now(), beat.given_up
        writes.save(redemption, "heartbeat_at", "given_up")
    return request


@transactions.atomic()
def settle_outcome(actor: Actor, request_id: str, status: str, note: str) -> ApprovalRequest:
    """Record an unknown outcome for a manager, who has looked where the action takes effect."""
    job, request = requests.lock_request(actor, request_id)
    actor.require_manager("settle an outcome")
    if status not in ("succeeded", "failed"):
        raise Invalid.at("status", "Say whether it succeeded or failed.")
    if request.run and _redemption_of(request).is_running:
        raise Conflict("The server is still trying. Revoke the approval to end that first.")
    store_outcome(actor, job, request, status, None, note=note)
    return request


@transactions.atomic()
def refuse_edit(actor: Actor, request_id: str, refusal: RefuseEdit) -> ApprovalRequest:
    """Note for reviewers that the agent cannot run the edited action. The approval is unspent."""
    _, request = requests.lock_request(actor, request_id)
    actor.require_agent("refuse an edit")
    if request.run:
        raise _run_by_server()
    if request.revision != refusal.revision:
        raise Conflict(f"This request is now at revision {request.revision}.", code="stale")
    if request.redemption_or_none:
        raise Conflict("This approval has been redeemed.", code="already_redeemed")
    if request.status != RequestStatus.APPROVED:
        raise Conflict(f"This request is {request.status}, not approved.", code="not_approved")
    if request.edit_refusal != refusal.reason:
        request.edit_refusal = refusal.reason
        request.save(update_fields=["edit_refusal"])
        trail.record(
            actor, "request.edit_refused", request.subject, round=request.round, **dict(refusal)
        )
    return request


def _refusal(request: ApprovalRequest, attempt: str, action: dict[str, Any]) -> Conflict | None:
    if request.run:
        return _run_by_server()
    if request.status != RequestStatus.APPROVED:
        return Conflict(f"This request is {request.status}, not approved.", code="not_approved")
    if _is_spent(request) and _redemption_of(request).attempt != attempt:
        return Conflict("Another attempt has redeemed this approval.", code="already_redeemed")
    is_open = not _is_spent(request)
    if is_open and (request.revoked_at or (request.redeem_by and request.job.stopped_at)):
        return Conflict("This approval was revoked.", code="revoked")
    if is_open and request.redeem_by and request.redeem_by <= timezone.now():
        return Conflict("This approval was not redeemed in time.", code="redemption_expired")
    if not exact_json.same(request.action, action):
        return Conflict(
            "This is not the action that was approved. Read the request's `action`: "
            "a reviewer may have edited it.",
            code="action_mismatch",
        )
    return None


def _run_by_server() -> Conflict:
    cause = "The server runs this action. Wait for its outcome with ?wait=60&for=outcome."
    return Conflict(cause, code="run_by_server")


def _is_spent(request: ApprovalRequest) -> bool:
    redemption = request.redemption_or_none
    return bool(redemption and (not redemption.is_handover or redemption.settled_by))


def _redemption_of(request: ApprovalRequest) -> Redemption:
    if request.redemption_or_none is None:
        raise Conflict("This request has not been redeemed.", code="not_redeemed")
    return request.redemption_or_none


def _redemption_by(request: ApprovalRequest, attempt: str) -> Redemption:
    if request.run:
        raise _run_by_server()
    redemption = _redemption_of(request)
    if redemption.attempt != attempt:
        raise Conflict("Another attempt redeemed this approval.", code="already_redeemed")
    return redemption


def store_outcome(
    actor: Actor,
    job: Job,
    request: ApprovalRequest,
    status: str,
    result: Any,
    note: str = "",
    *,
    tool_error: bool = False,
) -> None:
    redemption = _redemption_of(request)
    # The attempt knows what a manager could only look up, so its word replaces a settlement.
    replaced = "" if actor.membership else redemption.settled_by
    if redemption.outcome_status and not replaced:
        is_same = (redemption.outcome_status, redemption.tool_error) == (
            status,
            tool_error,
        ) and exact_json.same(redemption.outcome_result, result)
        # Another manager's settlement has a note of its own, which would be dropped.
        if is_same and (
            not actor.membership
            or (redemption.settled_by, redemption.settlement_note) == (str(actor.membership), note)
        ):
            return
        by = f", by {redemption.settled_by}" if redemption.settled_by else ""
        raise Conflict(
            f"The outcome is already recorded as {redemption.outcome_status}{by}.",
            code="outcome_recorded",
        )
    if replaced:
        note = f"This replaces {redemption.outcome_status}, as settled by {replaced}."
    redemption.outcome_status, redemption.outcome_result = status, result
    redemption.outcome_at, redemption.settled_by = timezone.now(), str(actor.membership or "")
    redemption.settlement_note, redemption.tool_error = note, tool_error
    writes.save(redemption, *_OUTCOME_COLUMNS)
    request_id = request.approval_request_id
    said = {"status": status, "result": result} | ({"tool_error": True} if tool_error else {})
    how = ": the tool reported an error" if tool_error else f" {status}"
    step = Step(
        step_type=StepType.OUTCOME,
        name=f"{request.action_name or request.title}{how}",
        message=note or None,
        payload={"approval_request_id": request_id, **said},
    )
    # After a handover, the agent's own report of its end is in the timeline already.
    if note or not redemption.is_handover:
        ledger.add_steps(job, request.case, [step])
    trail.record(actor, "redemption.outcome", request.subject, **said, note=note)
    if request.run:
        ending.wake_waiters(request)
