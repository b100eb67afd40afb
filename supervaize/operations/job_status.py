"""Deriving a job's status from what was reported and what is outstanding."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases.models import Job, JobQuerySet, Transport
from scheduling import queue, wakeups
from scheduling.models import OUTSTANDING, Work, WorkKind
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, WorkStatus

IDLE_AFTER = timedelta(days=1)
# Their errors are shown, and change nothing.
HARMLESS_METHODS = (MethodRole.JOB_POLL, MethodRole.JOB_STATUS, MethodRole.JOB_STOP)


def settle(job: Job) -> None:
    """Bring the job's status up to date, and save the job. The caller holds its lock."""
    calls = job.work.calls().exclude(method=MethodRole.JOB_STATUS)
    if job.stopped_at:
        running = calls.filter(status=WorkStatus.EXECUTING).exclude(method=MethodRole.JOB_STOP)
        _become(job, EntityStatus.CANCELLING if running.exists() else EntityStatus.CANCELLED)
        return
    failures = calls.filter(status=WorkStatus.FAILED).exclude(method__in=HARMLESS_METHODS)
    if failure := failures.values_list("error", "traceback").first():
        job.error_message, job.error_traceback = failure
    reported = EntityStatus.FAILED if failure else job.reported_status
    if job.status in ENDED:
        _become(job, reported if reported in ENDED else job.status)
    elif job.requests.pending().exists():
        _become(job, EntityStatus.AWAITING)
    elif reported in ENDED and not calls.filter(status__in=OUTSTANDING).exists():
        _become(job, reported)
    elif reported == EntityStatus.AWAITING:
        _become(job, EntityStatus.AWAITING)
    else:
        waits_to_start = job.status == EntityStatus.QUEUED and not reported
        _become(job, EntityStatus.QUEUED if waits_to_start else EntityStatus.IN_PROGRESS)


def reopen(job: Job) -> None:
    """For a retry. The cases that closed with the job open with it."""
    job.error_message = job.error_traceback = ""
    if job.status in ENDED:
        job.status, job.finished_at = EntityStatus.IN_PROGRESS, None
        job.cases.filter(case_result=None).update(status=EntityStatus.IN_PROGRESS, closed_at=None)
        if job.deadline:
            queue.owe(queue.draft(WorkKind.JOB_DEADLINE, job, job.deadline))


def idle(jobs: JobQuerySet) -> JobQuerySet:
    """Open, with nothing outstanding and no news for a day."""
    calls = Work.objects.calls().filter(job=OuterRef("pk"), status__in=OUTSTANDING)
    questions = ApprovalRequest.objects.pending().filter(job=OuterRef("pk"))
    return jobs.filter(
        Q(status__in=(EntityStatus.IN_PROGRESS, EntityStatus.AWAITING, EntityStatus.QUEUED)),
        ~Exists(calls),
        ~Exists(questions),
        last_news_at__lt=timezone.now() - IDLE_AFTER,
    )


def _become(job: Job, status: str) -> None:
    now = timezone.now()
    if status in ENDED and job.status not in ENDED:
        job.finished_at = now
        if job.agent.transport == Transport.AGENTFIELD:
            # Only its protocol has a route that waits for a job.
            wakeups.wake(wakeups.topic(Job, job.pk))
        job.cases.filter(closed_at=None).update(status=status, closed_at=now)
        if job.deadline:
            queue.cancel_waiting(job.work.filter(kind=WorkKind.JOB_DEADLINE), "The job ended.")
    job.status, job.last_news_at = status, now
    job.save()
