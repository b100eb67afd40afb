"""Forgetting old jobs. The audit chain, each redemption and each request's summary stay."""

from datetime import datetime, timedelta

from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.models import ApprovalRequest, File
from approvals.summaries import Removal
from cases import lookup
from cases.models import Job, JobQuerySet
from scheduling.models import OUTSTANDING, Occurrence, Work, WorkKind
from supervaize.db import transactions
from supervaize.operations.jobs import deleting
from supervaize.operations.models import Receipt
from supervaize.protocol.statuses import WorkStatus
from supervaize.protocol.values import format_optional_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

# A client may still be retrying.
_RECEIPT_MINIMUM = timedelta(days=1)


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
        ~Exists(work.filter(Q(status__in=OUTSTANDING) | undelivered_answer, dismissal="")),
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
    begun = Job.objects.filter(fingerprint=deleting.BEING_DELETED)
    for pk in list(begun.values_list("pk", flat=True)):
        deleting.delete_job(pk, Removal.PRUNED)
    while batch := list(prunable(cutoff).order_by("pk").values_list("pk", flat=True)[:500]):
        pruned += sum(_prune_job(pk, cutoff) for pk in batch)
    jobs = Job.objects.filter(workspace=OuterRef("workspace"), job_id=OuterRef("job_id"))
    old = min(cutoff, timezone.now() - _RECEIPT_MINIMUM)
    # One with no answer stands for a signed message, which could be sent again at any time.
    deleting.delete_rows(
        Receipt.objects.filter(~Exists(jobs), created_at__lt=old).exclude(packed=None)
    )
    deleting.delete_rows(Work.objects.filter(job=None, finished_at__lt=cutoff))
    deleting.delete_rows(Occurrence.objects.filter(job=None, due_at__lt=cutoff))
    _prune_files(old)
    deleting.delete_rows(Session.objects.filter(expire_date__lt=timezone.now()))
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
        ended = format_optional_time(job.finished_at)
        trail.record(Actor.operator(job.workspace), "job.pruned", job.job_id, finished_at=ended)
        receipts = Receipt.objects.filter(workspace=job.workspace, job_id=job.job_id)
        deleting.begin(job)
    deleting.delete_rows(receipts.filter(created_at__lte=timezone.now()))
    deleting.delete_job(pk, Removal.PRUNED)
    return True
