"""Deriving a job's status from what was reported and what is outstanding."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases.models import Case, Job, JobQuerySet, Step, StepType
from scheduling import queue, wakeups
from scheduling.models import ADVISORY_METHODS, SET_ASIDE, Work, WorkKind, WorkQuerySet
from supervaize.db import write_statements, writes
from supervaize.db.prepared import Prepared
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, WorkStatus

IDLE_AFTER = timedelta(days=1)
_MUTABLE_COLUMNS = (
    *("status", "reported_status", "message", "payload", "error_message", "error_traceback"),
    *("message_at", "stop_reason", "late_response", "last_news_at", "stopped_at", "finished_at"),
    "dismissal",
)


class Outstanding(NamedTuple):
    """What keeps a job open, or fails it."""

    has_failure: bool = False
    has_pending_request: bool = False
    has_call: bool = False
    has_several_cases: bool = False
    # Whether a call of any job has been suspended on the question that was named.
    has_waiter: bool = False


def outstanding_in(job: Job, question: int = 0) -> Outstanding:
    (found,) = _outstanding(job.pk, question)
    return Outstanding(*(getattr(found, name) for name in Outstanding._fields))


def refresh_status(
    job: Job, outstanding: Outstanding | None = None, *, has_open_case: bool = True
) -> None:
    """Bring the job's status up to date, and save the job. The caller holds its lock."""
    if job.stopped_at:
        unhurried = (MethodRole.JOB_STATUS, MethodRole.JOB_STOP)
        running = job.work.keeping_a_job_open().filter(status=WorkStatus.EXECUTING)
        running = running.exclude(method__in=unhurried)
        _set_status(job, EntityStatus.CANCELLING if running.exists() else EntityStatus.CANCELLED)
        return
    outstanding = outstanding or outstanding_in(job)
    failure = outstanding.has_failure and _failures(job.pk).earliest("finished_at")
    if failure:
        job.error_message, job.error_traceback = failure.error, failure.traceback
    reported = EntityStatus.FAILED if failure else job.reported_status
    if job.status in ENDED:
        _set_status(job, reported if reported in ENDED else job.status)
    elif outstanding.has_pending_request:
        _set_status(job, EntityStatus.AWAITING)
    elif reported in ENDED and not outstanding.has_call:
        _set_status(job, reported, has_open_case=has_open_case)
    # If it has asked us, this is about a question that is over by now.
    elif reported == EntityStatus.AWAITING and not job.requests.exists():
        _set_status(job, EntityStatus.AWAITING)
    else:
        waits_to_start = job.status == EntityStatus.QUEUED and not reported
        _set_status(job, EntityStatus.QUEUED if waits_to_start else EntityStatus.IN_PROGRESS)


def reopen(job: Job) -> None:
    """Open an ended job again, for a retry. The cases that closed with it open with it."""
    job.error_message = job.error_traceback = job.dismissal = ""
    if job.status in ENDED:
        job.status, job.finished_at = EntityStatus.IN_PROGRESS, None
        job.grants.filter(end_reason="").update(end_reason="Its job ended.")
        job.cases.filter(case_result=None).update(status=EntityStatus.IN_PROGRESS, closed_at=None)
        if job.deadline:
            queue.enqueue(queue.build(WorkKind.JOB_DEADLINE, job, job.deadline))


def idle(jobs: JobQuerySet) -> JobQuerySet:
    """The jobs that are open, with nothing outstanding and no news for a day."""
    calls = Work.objects.keeping_a_job_open().filter(job=OuterRef("pk"))
    questions = ApprovalRequest.objects.pending().filter(job=OuterRef("pk"))
    return jobs.filter(
        Q(status__in=(EntityStatus.IN_PROGRESS, EntityStatus.AWAITING, EntityStatus.QUEUED)),
        ~Exists(calls),
        ~Exists(questions),
        last_news_at__lt=timezone.now() - IDLE_AFTER,
    )


def _set_status(job: Job, status: str, *, has_open_case: bool = True) -> None:
    now = timezone.now()
    if status in ENDED and job.status not in ENDED:
        job.finished_at = now
        if settings.SUPERVAIZE_TRANSPORTS[job.agent.transport].get("waits_for_jobs"):
            wakeups.wake(wakeups.topic(Job, job.pk))
        if has_open_case:
            _close_cases(job, status, now)
        if job.deadline:
            queue.cancel_waiting(job.work.filter(kind=WorkKind.JOB_DEADLINE), "The job ended.")
    job.status, job.last_news_at = status, now
    writes.save(job, *_MUTABLE_COLUMNS)


def _close_cases(job: Job, status: str, now: datetime) -> None:
    if status == EntityStatus.COMPLETED and not job.implicit:
        _cut_short(job).update(status=EntityStatus.CANCELLED, closed_at=now)
    closed, still_open = {"status": status, "closed_at": now}, "job_id = %s AND closed_at IS NULL"
    writes.sweep(Case, write_statements.update(Case, closed, still_open, [job.pk]))


def _cut_short(job: Job) -> QuerySet[Case]:
    """The open cases that end with a cancelled scheduled step, or a cancelled question."""
    last = Step.objects.filter(case=OuterRef("pk"), index=OuterRef("last_index"))
    cancelled = Q(schedule__status=WorkStatus.CANCELLED) | Q(
        step_type=StepType.DECISION, name="Cancelled"
    )
    return job.cases.filter(Exists(last.filter(cancelled)), closed_at=None)


def _failures(job: int) -> WorkQuerySet:
    failed = Work.objects.calls().filter(job=job, status=WorkStatus.FAILED)
    return failed.exclude(method__in=ADVISORY_METHODS).exclude(error=SET_ASIDE)


@Prepared
def _outstanding(job: int, question: int) -> JobQuerySet:
    """One query, because the job's other calls wait for its lock meanwhile."""
    calls = (Work.objects.keeping_a_job_open() | Work.objects.calls().set_aside()).filter(job=job)
    return (
        Job.objects.filter(pk=job)
        .only("pk")
        .annotate(
            has_failure=Exists(_failures(job)),
            has_pending_request=Exists(ApprovalRequest.objects.pending().filter(job=job)),
            has_call=Exists(calls.exclude(method=MethodRole.JOB_STATUS)),
            has_several_cases=Exists(Case.objects.filter(job=job)[1:]),
            has_waiter=Exists(Work.waiting_on.through.objects.filter(step=question)),
        )
    )
