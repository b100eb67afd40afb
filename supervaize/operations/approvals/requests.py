"""Finding a request as it stands now, and cancelling one."""

from django.db import transaction
from django.utils import timezone

from approvals import records
from approvals.models import ApprovalRequest, RequestQuerySet
from cases import lookup
from cases.models import Job
from supervaize.db.prepared import Prepared
from supervaize.operations.approvals import ending
from supervaize.operations.jobs import deadlines
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus
from supervaize.workspaces.access import Actor


def find_request(actor: Actor, request_id: str, round: int | None = None) -> ApprovalRequest:
    request = _stored(actor, request_id, round)
    deadline = min(request.expires_at, request.job.deadline or request.expires_at)
    if request.is_pending and deadline <= timezone.now():
        with transaction.atomic():
            deadlines.expire_overdue_in_job(lookup.lock_job(request.job_id))
        return _stored(actor, request_id, round)
    return request


def lock_request(actor: Actor, request_id: str) -> tuple[Job, ApprovalRequest]:
    """The latest round under its job's lock and its workspace's, with deadlines applied."""
    seen = _job_of_latest.first(actor.workspace.pk, request_id)
    job = lookup.lock_job(seen.job_id) if seen else None
    if job is None or not actor.sees(job.agent.slug):
        raise not_found(request_id)
    actor.workspace.lock()
    request = _stored(actor, request_id, None)
    if request.job_id != job.pk:
        raise Conflict("A new round was asked a moment ago. Read it first.", code="stale")
    if job.deadline or (request.is_pending and request.expires_at <= timezone.now()):
        deadlines.expire_overdue_in_job(job)
        request = _stored(actor, request_id, None)
    request.job, request.agent = job, job.agent
    return job, request


def require_pending(request: ApprovalRequest) -> None:
    if request.is_pending:
        return
    if request.status in (RequestStatus.EXPIRED, RequestStatus.CANCELLED):
        verb = "has expired" if request.status == RequestStatus.EXPIRED else "was cancelled"
        raise Conflict(f"This request {verb}.", code=request.status)
    who = ", ".join(request.decided_by) or "a policy"
    outcome = request.status.replace("request_changes", "sent back for changes")
    raise Conflict(f"This request was already {outcome} by {who}.", code="already_decided")


@transaction.atomic
def cancel(actor: Actor, request_id: str, reason: str | None = None) -> ApprovalRequest:
    """Cancel a pending request, or revoke an approval that has not been redeemed."""
    job, request = lock_request(actor, request_id)
    actor.require_control(job.agent.slug, "cancel a request")
    reason = reason or f"Cancelled by {actor.membership or actor.label}."
    if request.is_pending:
        # An agent that withdraws its own question knows; otherwise it would wait for ever.
        by_another = not actor.agent_slugs
        ending.end_request(
            actor, job, request, RequestStatus.CANCELLED, feedback=reason, call_agent=by_another
        )
    elif request.redemption_status == RedemptionStatus.REDEEMED:
        raise Conflict("This approval has been redeemed.", code="already_redeemed")
    elif request.redemption_status in (RedemptionStatus.AVAILABLE, RedemptionStatus.EXPIRED):
        ending.revoke(actor, request, reason)
    elif request.status != RequestStatus.CANCELLED and not request.revoked_at:
        require_pending(request)
    return request


def not_found(request_id: str) -> NotFound:
    return NotFound(f"There is no request {request_id!r}.")


def _stored(actor: Actor, request_id: str, round: int | None) -> ApprovalRequest:
    named = (actor.workspace.pk, request_id)
    request = _one_round.first(*named, round) if round else _latest_round.first(*named)
    if request is None or not actor.sees(request.agent.slug):
        raise not_found(request_id)
    request.workspace = actor.workspace
    return request


def _rounds(workspace: int, request_id: str) -> RequestQuerySet:
    return ApprovalRequest.objects.filter(workspace=workspace, approval_request_id=request_id)


@Prepared
def _one_round(workspace: int, request_id: str, round: int) -> RequestQuerySet:
    return records.for_records(_rounds(workspace, request_id).filter(round=round))


@Prepared
def _latest_round(workspace: int, request_id: str) -> RequestQuerySet:
    return records.for_records(_rounds(workspace, request_id).filter(is_latest=True))


@Prepared
def _job_of_latest(workspace: int, request_id: str) -> RequestQuerySet:
    return _rounds(workspace, request_id).filter(is_latest=True).only("job")
