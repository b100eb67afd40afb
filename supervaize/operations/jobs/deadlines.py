"""Deadlines hold even while workers are down: whoever comes by first applies them."""

from django.db import transaction
from django.utils import timezone

from approvals.models import RequestQuerySet
from cases import lookup
from cases.models import Job
from supervaize.operations.approvals import ending
from supervaize.operations.jobs import stopping
from supervaize.workspaces.access import Actor


def lock_job(actor: Actor, job_id: str) -> Job:
    job = lookup.find_job(actor, job_id, lock=True)
    stopping.enforce_limits(job)
    return job


def current_job(actor: Actor, job_id: str) -> Job:
    job = lookup.find_job(actor, job_id)
    if job.is_open and job.deadline and job.deadline <= timezone.now():
        with transaction.atomic():
            return lock_job(actor, job_id)
    return job


def expire_overdue_in_job(job: Job) -> int:
    """Expire a locked job's overdue requests. Returns how many."""
    overdue = list(job.requests.overdue().order_by("expires_at"))
    for request in overdue:
        ending.expire(job, request)
    stopping.enforce_limits(job)
    return len(overdue)


def expire_overdue(requests: RequestQuerySet, *, most_jobs: int | None = None) -> int:
    expired = 0
    for job_pk in set(requests.overdue().values_list("job", flat=True)[:most_jobs]):
        with transaction.atomic():
            expired += expire_overdue_in_job(lookup.lock_job(job_pk))
    return expired
