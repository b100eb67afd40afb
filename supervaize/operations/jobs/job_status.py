"""Deriving a job's status from what was reported and what is outstanding."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases.models import Case, Job, JobQuerySet, Step, StepType
from scheduling import queue, wakeups
from scheduling.models import ADVISORY_METHODS, Work, WorkKind, WorkQuerySet
from supervaize.db import prepared, statements
from supervaize.db.prepared import Prepared
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, WorkStatus

IDLE_AFTER = timedelta(days=1)
_MUTABLE_COLUMNS = (
    *("status", "reported_status", "message", "payload", "error_message", "error_traceback"),
    *("message_at", "stop_reason", "late_response", "last_news_at", "stopped_at", "finished_at"),
    "dismissal",
)


def refresh_status(job: Job) -> None:
    """Bring the job's status up to date, and save the job. The caller holds its lock."""
    if job.stopped_at:
        unhurried = (MethodRole.JOB_STATUS, MethodRole.JOB_STOP)
        running = job.work.keeping_a_job_open().filter(status=WorkStatus.EXECUTING)
        running = running.exclude(method__in=unhurried)
        _set_status(job, EntityStatus.CANCELLING if running.exists() else EntityStatus.CANCELLED)
        return
    outstanding: Any = _outstanding.first(job.pk)
    failure = outstanding.has_failure and _failures(job.pk).earliest("finished_at")
    if failure:
        job.error_message, job.error_traceback = failure.error, failure.traceback
    reported = EntityStatus.FAILED if failure else job.reported_status
    if job.status in ENDED:
        _set_status(job, reported if reported in ENDED else job.status)
    elif outstanding.has_pending_request:
        _set_status(job, EntityStatus.AWAITING)
    elif reported in ENDED and not outstanding.has_call:
        _set_status(job, reported)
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


def _set_status(job: Job, status: str) -> None:
    now, writes = timezone.now(), []
    if status in ENDED and job.status not in ENDED:
        job.finished_at = now
        if settings.SUPERVAIZE_TRANSPORTS[job.agent.transport].get("waits_for_jobs"):
            wakeups.wake(wakeups.topic(Job, job.pk))
        if status == EntityStatus.COMPLETED and not job.implicit:
            _cut_short(job).update(status=EntityStatus.CANCELLED, closed_at=now)
        still_open = "job_id = %s AND closed_at IS NULL"
        writes.append(prepared.change_all(Case, still_open, [job.pk], status=status, closed_at=now))
        if job.deadline:
            queue.cancel_waiting(job.work.filter(kind=WorkKind.JOB_DEADLINE), "The job ended.")
    job.status, job.last_news_at = status, now
    statements.run_together(*writes, prepared.change(job, *_MUTABLE_COLUMNS))


def _cut_short(job: Job) -> QuerySet[Case]:
    """The open cases that end with a cancelled scheduled step, or a cancelled question."""
    last = Step.objects.filter(case=OuterRef("pk"), index=OuterRef("last_index"))
    cancelled = Q(schedule__status=WorkStatus.CANCELLED) | Q(
        step_type=StepType.DECISION, name="Cancelled"
    )
    return job.cases.filter(Exists(last.filter(cancelled)), closed_at=None)


def _failures(job: int) -> WorkQuerySet:
    failed = Work.objects.calls().filter(job=job, status=WorkStatus.FAILED)
    return failed.exclude(method__in=ADVISORY_METHODS)


@Prepared
def _outstanding(job: int) -> JobQuerySet:
    """What keeps a job open or fails it.

    It is one query, because the job's other calls wait for its lock meanwhile.
    """
    calls = Work.objects.keeping_a_job_open().filter(job=job)
    return (
        Job.objects.filter(pk=job)
        .only("pk")
        .annotate(
            has_failure=Exists(_failures(job)),
            has_pending_request=Exists(ApprovalRequest.objects.pending().filter(job=job)),
            has_call=Exists(calls.exclude(method=MethodRole.JOB_STATUS)),
        )
    )
