"""Forgetting old jobs. The audit chain and the record of each redemption stay."""

from datetime import datetime, timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.models import ApprovalRequest, File
from cases import lookup
from cases.models import Case, Job, JobQuerySet, Step
from scheduling.models import OUTSTANDING, Occurrence, Work, WorkKind
from supervaize.db import availability, transactions
from supervaize.operations.jobs.starting import new_id
from supervaize.operations.models import Receipt
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

# A client may still be retrying.
_RECEIPT_MINIMUM = timedelta(days=1)
_ROWS_AT_ONCE = 200
# In place of the fingerprint of a job whose pruning has begun.
_BEING_PRUNED = "pruned"


def prunable(cutoff: datetime) -> JobQuerySet:
    work = Work.objects.filter(job=OuterRef("pk"))
    carriers = (WorkKind.CALL, WorkKind.CALLBACK)
    undelivered_answer = Q(status=WorkStatus.FAILED, question__isnull=False, kind__in=carriers)
    requests = ApprovalRequest.objects.filter(job=OuterRef("pk"))
    same_id = ApprovalRequest.objects.filter(
        workspace=OuterRef("workspace"), approval_request_id=OuterRef("approval_request_id")
    ).exclude(job=OuterRef("job"))
    recent = Q(decided_at=None) | Q(decided_at__gte=cutoff)
    return Job.objects.filter(
        ~Exists(work.filter(Q(status__in=OUTSTANDING) | undelivered_answer)),
        ~Exists(requests.pending()),
        ~Exists(requests.redeemable().exclude(action_name="")),
        ~Exists(requests.filter(redemption__outcome_status="")),
        # Rounds go oldest first, and not while a later one is still of interest.
        ~Exists(requests.filter(Exists(same_id.filter(Q(round__lt=OuterRef("round")) | recent)))),
        finished_at__lt=cutoff,
        last_news_at__lt=cutoff,
    )


def prune(cutoff: datetime) -> int:
    """Delete the jobs that ended before `cutoff`, and return how many.

    A transaction deletes a bounded number of rows, so that agents are never held up.
    """
    pruned = 0
    begun = Job.objects.filter(fingerprint=_BEING_PRUNED)
    for pk in list(begun.values_list("pk", flat=True)):
        _delete_job(pk)
    while batch := list(prunable(cutoff).order_by("pk").values_list("pk", flat=True)[:500]):
        pruned += sum(_prune_job(pk, cutoff) for pk in batch)
    jobs = Job.objects.filter(workspace=OuterRef("workspace"), job_id=OuterRef("job_id"))
    old = min(cutoff, timezone.now() - _RECEIPT_MINIMUM)
    # One with no answer stands for a signed message, which could be sent again at any time.
    _delete(Receipt.objects.filter(~Exists(jobs), created_at__lt=old).exclude(packed=None))
    _delete(Work.objects.filter(job=None, finished_at__lt=cutoff))
    _delete(Occurrence.objects.filter(job=None, due_at__lt=cutoff))
    _prune_files(old)
    _delete(Session.objects.filter(expire_date__lt=timezone.now()))
    return pruned


def _prune_files(cutoff: datetime) -> None:
    """Delete the files that no request names, and that were last uploaded before `cutoff`."""
    unused = File.objects.filter(requests=None, uploaded_at__lt=cutoff).defer("content")
    for file in unused.select_related("workspace"):
        with transactions.atomic():
            # Uploading and attaching take this lock too.
            File.objects.filter(pk=file.pk).select_for_update(no_key=True).exists()
            if unused.filter(pk=file.pk).exists():
                actor = Actor.operator(file.workspace)
                trail.record(actor, "file.pruned", file.file_id, sha256=file.sha256)
                file.delete()


def _prune_job(pk: int, cutoff: datetime) -> bool:
    with transactions.atomic():
        job = lookup.lock_job(pk)
        if not prunable(cutoff).filter(pk=pk).exists():
            return False
        trail.record(Actor.operator(job.workspace), "job.pruned", job.job_id)
        # Its id is free at once, so that no late report lands in a job that is half gone.
        receipts = Receipt.objects.filter(workspace=job.workspace, job_id=job.job_id)
        job.job_id, job.fingerprint = new_id("pruned"), _BEING_PRUNED
        job.save(update_fields=["job_id", "fingerprint"])
    _delete(receipts.filter(created_at__lte=timezone.now()))
    _delete_job(pk)
    return True


def _delete_job(pk: int) -> None:
    _delete(Work.objects.filter(job=pk))
    _delete(ApprovalRequest.objects.filter(job=pk))
    _delete(Step.objects.filter(case__job=pk))
    _delete(Case.objects.filter(job=pk))
    _delete(Job.objects.filter(pk=pk))


def _delete(rows: QuerySet[Any]) -> None:
    while keys := list(rows.order_by().values_list("pk", flat=True)[:_ROWS_AT_ONCE]):
        with availability.giving_way():
            rows.model._base_manager.filter(pk__in=keys).only("pk").delete()
