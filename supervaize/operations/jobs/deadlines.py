"""Deadlines hold even while workers are down: whoever comes by first applies them."""

import math

from approvals.models import RequestQuerySet
from cases import lookup
from cases.models import Job
from supervaize.db import availability, transactions
from supervaize.operations.approvals import lapsing
from supervaize.operations.jobs import stopping
from supervaize.workspaces.access import Actor


def lock_job(actor: Actor, job_id: str) -> Job:
    job = lookup.find_job(actor, job_id, lock=True)
    stopping.enforce_limits(job)
    return job


def current_job(actor: Actor, job_id: str) -> Job:
    job = lookup.find_job(actor, job_id)
    if job.is_open and job.is_overdue:
        with transactions.atomic():
            return lock_job(actor, job_id)
    return job


def expire_overdue_in_job(job: Job) -> int:
    """Expire a batch of a locked job's overdue requests. Returns how many."""
    expired = lapsing.expire_some(job)
    stopping.enforce_limits(job)
    return expired


def expire_overdue(requests: RequestQuerySet, *, most: float = math.inf) -> int:
    """Expire overdue requests, a batch to a transaction, until there are none or about `most`."""
    expired = 0
    while expired < most and (job_pk := requests.overdue().values_list("job", flat=True)[:1]):
        with availability.giving_way(), transactions.atomic():
            expired += expire_overdue_in_job(lookup.lock_job(job_pk[0]))
    return expired
