"""Finding a request as it stands now, and cancelling one."""

from django.db import transaction
from django.utils import timezone

from approvals import records
from approvals.models import ApprovalRequest, RequestQuerySet
from cases import lookup
from cases.models import Job
from supervaize.operations import conclusions, deadlines
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus
from supervaize.workspaces.access import Actor


def find_request(actor: Actor, request_id: str, round: int | None = None) -> ApprovalRequest:
    rows = records.for_records(_rounds(actor, request_id))
    rows = rows.filter(round=round) if round else rows.filter(is_latest=True)
    request = rows.first()
    if request is None:
        raise not_found(request_id)
    now = timezone.now()
    if (
        request.is_pending
        and min(request.expires_at, request.job.deadline or request.expires_at) <= now
    ):
        with transaction.atomic():
            deadlines.catch_up(lookup.lock_job(request.job_id))
        request = rows.get(pk=request.pk) if round else rows.get()
    request.workspace = actor.workspace
    return request


def lock_request(actor: Actor, request_id: str) -> tuple[Job, ApprovalRequest]:
    """The latest round under its job's lock and its workspace's, with deadlines applied."""
    found = _rounds(actor, request_id).order_by("-round").values_list("pk", "job").first()
    if found is None:
        raise not_found(request_id)
    job = lookup.lock_job(found[1])
    actor.workspace.lock()
    deadlines.catch_up(job)
    request = ApprovalRequest.objects.get(pk=found[0])
    if not request.is_latest:
        raise Conflict("A new round was asked a moment ago. Read it first.", code="stale")
    request.workspace, request.job, request.agent = job.workspace, job, job.agent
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
    reason = reason or f"Cancelled by {actor.label}."
    if request.is_pending:
        # An agent that withdraws its own question knows; otherwise it would wait for ever.
        by_another = not actor.agent_slugs
        conclusions.conclude(
            actor, job, request, RequestStatus.CANCELLED, feedback=reason, call_agent=by_another
        )
    elif request.redemption_status == RedemptionStatus.REDEEMED:
        raise Conflict("This approval has been redeemed.", code="already_redeemed")
    elif request.redemption_status in (RedemptionStatus.AVAILABLE, RedemptionStatus.EXPIRED):
        conclusions.revoke(actor, request, reason)
    elif request.status != RequestStatus.CANCELLED and not request.revoked_at:
        require_pending(request)
    return request


def not_found(request_id: str) -> NotFound:
    return NotFound(f"There is no request {request_id!r}.")


def _rounds(actor: Actor, request_id: str) -> RequestQuerySet:
    return ApprovalRequest.objects.visible_to(actor).filter(approval_request_id=request_id)
