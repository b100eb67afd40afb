"""Finding a request as it stands now."""

from django.db.models import Subquery

from approvals import records
from approvals.models import ApprovalRequest, RequestQuerySet
from cases import lookup
from cases.models import Job, JobQuerySet
from supervaize.db import transactions
from supervaize.db.prepared import Prepared
from supervaize.operations.approvals import lapsing, standing
from supervaize.operations.jobs import deadlines
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.access import Actor


def find_request(actor: Actor, request_id: str, round: int | None = None) -> ApprovalRequest:
    request = _stored(actor, request_id, round)
    if lapsing.has_lapsed(request) or (request.is_pending and request.job.is_overdue):
        with transactions.atomic():
            return lock_in_job(actor, lookup.lock_job(request.job_id), request_id, request.round)
    return (
        _stored(actor, request_id, round) if standing.recount(actor.workspace, request) else request
    )


def lock_request(actor: Actor, request_id: str) -> tuple[Job, ApprovalRequest]:
    """The latest round under its job's lock and its own, with deadlines applied."""
    job = _locked_job_of.first(actor.workspace.pk, request_id)
    if job is None or not actor.sees(job.agent.slug):
        raise not_found(request_id)
    job.workspace = actor.workspace
    return job, lock_in_job(actor, job, request_id, None)


def lock_in_job(actor: Actor, job: Job, request_id: str, round: int | None) -> ApprovalRequest:
    """Lock a round of a job that is locked already, and apply deadlines."""

    def read() -> ApprovalRequest:
        named = (actor.workspace.pk, request_id, job.pk)
        request = _locked_round.first(*named, round) if round else _locked_latest.first(*named)
        if request is None:
            raise transactions.Overtaken("A new round was asked a moment ago. Read it first.")
        request.workspace, request.job, request.agent = actor.workspace, job, job.agent
        return request

    request = read()
    if job.is_open and job.is_overdue:
        deadlines.expire_overdue_in_job(job)
        request = read()
    if lapsing.has_lapsed(request):
        lapsing.end(job, request)
    return request


def require_pending(request: ApprovalRequest) -> None:
    if request.is_pending:
        return
    if request.status in (RequestStatus.EXPIRED, RequestStatus.CANCELLED):
        verb = "has expired" if request.status == RequestStatus.EXPIRED else "was cancelled"
        raise Conflict(f"This request {verb}.", code=request.status)
    who = ", ".join(request.decided_by) or "a policy"
    outcome = request.status.replace("request_changes", "sent back for changes")
    raise Conflict(f"This request was already {outcome} by {who}.", code="already_decided")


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
    return records.for_one_record(_rounds(workspace, request_id).filter(round=round))


@Prepared
def _latest_round(workspace: int, request_id: str) -> RequestQuerySet:
    return records.for_one_record(_rounds(workspace, request_id).filter(is_latest=True))


@Prepared
def _locked_job_of(workspace: int, request_id: str) -> JobQuerySet:
    latest = _rounds(workspace, request_id).filter(is_latest=True)
    return lookup.locked_jobs().filter(pk=Subquery(latest.values("job")[:1]))


def _locked(workspace: int, request_id: str, job: int) -> RequestQuerySet:
    rounds = _rounds(workspace, request_id).filter(job=job).select_related("case", "redemption")
    return rounds.knowing_of_votes().select_for_update(no_key=True, of=("self",))


@Prepared
def _locked_round(workspace: int, request_id: str, job: int, round: int) -> RequestQuerySet:
    return _locked(workspace, request_id, job).filter(round=round)


@Prepared
def _locked_latest(workspace: int, request_id: str, job: int) -> RequestQuerySet:
    return _locked(workspace, request_id, job).filter(is_latest=True)
