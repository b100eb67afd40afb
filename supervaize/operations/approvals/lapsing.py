"""Ending the requests that a deadline, a stop or a closed case has overtaken.

Nobody can decide or redeem those from that moment, since whoever reads one ends it first. The
rest are ended in batches, so that no transaction grows with its job. Callers hold the job's lock.
"""

from collections.abc import Sequence
from operator import attrgetter

from django.utils import timezone

from approvals.models import Addressee, ApprovalRequest, RequestQuerySet
from cases.models import Job
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.operations.approvals import ending
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.access import Actor

BATCH = 100


def has_lapsed(request: ApprovalRequest) -> bool:
    if request.is_pending:
        return bool(request.case.closed_at) or request.expires_at <= timezone.now()
    return bool(request.job.stopped_at) and request.is_redeemable


def end(job: Job, *lapsed: ApprovalRequest) -> None:
    """End requests that have lapsed."""
    _end_all(Actor.system(job.workspace), job, lapsed)


def expire_some(job: Job) -> int:
    overdue = _some(job.requests.overdue())
    end(job, *sorted(overdue, key=attrgetter("expires_at")))
    return len(overdue)


def withdraw_all(actor: Actor, job: Job, requests: RequestQuerySet) -> None:
    """Begin to withdraw the requests of a job that was just stopped, or a case just closed."""
    if withdraw_some(actor, job):
        Addressee.objects.filter(request__in=requests.pending()).delete()


def withdraw_some(actor: Actor, job: Job) -> bool:
    """Withdraw a batch. If there may be more, queue the next batch and return True."""
    batch = _some(job.requests.pending().filter(case__closed_at__isnull=False))
    if job.stopped_at and len(batch) < BATCH:
        batch += _some(job.requests.redeemable())
    _end_all(actor, job, batch)
    if len(batch) >= BATCH:
        queue.enqueue(queue.build(WorkKind.CLEAR_UP, job))
    return len(batch) >= BATCH


def _some(requests: RequestQuerySet) -> list[ApprovalRequest]:
    # Sorted here, or the database would sort all of them for each batch. Those of one case share
    # its instance, since ending one adds a step to it.
    return sorted(
        requests.knowing_of_votes().prefetch_related("case")[:BATCH], key=attrgetter("pk")
    )


def _end_all(actor: Actor, job: Job, lapsed: Sequence[ApprovalRequest]) -> None:
    with ending.together(job, [request for request in lapsed if request.is_pending]):
        for request in lapsed:
            if request.is_pending and not request.case.closed_at:
                ending.give_status(actor, job, request, RequestStatus.EXPIRED)
            else:
                _withdraw(actor, job, request)


def _withdraw(actor: Actor, job: Job, request: ApprovalRequest) -> None:
    reason = job.stop_reason if job.stopped_at else "The case was closed."
    if request.is_pending:
        status = RequestStatus.CANCELLED
        ending.give_status(actor, job, request, status, feedback=reason, call_agent=False)
    else:
        ending.revoke(actor, request, reason)
        if request.by_handover:
            # The stop has cancelled the call that would have carried the refusal.
            queue.enqueue(ending.build_answer_call(job, request))
