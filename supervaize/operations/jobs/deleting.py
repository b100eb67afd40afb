"""Deleting a job's rows a few at a time, for pruning and for erasing."""

from typing import Any

from django.db.models import QuerySet
from django.dispatch import Signal

from approvals import summaries
from approvals.models import ApprovalRequest
from approvals.summaries import Removal
from cases.models import Case, Job, Step
from scheduling.models import Work
from supervaize.db import availability, transactions
from supervaize.operations.jobs.starting import new_id

_ROWS_AT_ONCE = 200
_REQUESTS_AT_ONCE = 50
# In place of the fingerprint of a job whose deletion has begun.
BEING_DELETED = "pruned"

# Sent with `keys`, inside the transaction that deletes those requests.
requests_going = Signal()


def begin(job: Job) -> None:
    """Free a locked job's id at once, so that no late report lands in a job that is half gone."""
    job.job_id, job.fingerprint = new_id("pruned"), BEING_DELETED
    job.save(update_fields=["job_id", "fingerprint"])


def delete_job(pk: int, removal: Removal) -> None:
    delete_rows(Work.objects.filter(job=pk))
    own = ApprovalRequest.objects.filter(job=pk).order_by().values_list("pk", flat=True)
    while keys := list(own[:_REQUESTS_AT_ONCE]):
        with availability.giving_way():
            delete_requests(keys, removal)
    delete_rows(Step.objects.filter(case__job=pk))
    delete_rows(Case.objects.filter(job=pk))
    delete_rows(Job.objects.filter(pk=pk))


@transactions.atomic()
def delete_requests(keys: list[int], removal: Removal) -> None:
    """Delete requests, and keep their summaries."""
    going = ApprovalRequest.objects.filter(pk__in=keys)
    summaries.keep(going.select_related("redemption").defer("payload", "form"), removal)
    requests_going.send(None, keys=keys)
    going.only("pk").delete()


def delete_rows(rows: QuerySet[Any]) -> None:
    while keys := list(rows.order_by().values_list("pk", flat=True)[:_ROWS_AT_ONCE]):
        with availability.giving_way():
            rows.model._base_manager.filter(pk__in=keys).only("pk").delete()
