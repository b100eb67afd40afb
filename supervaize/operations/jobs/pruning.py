"""Forgetting old jobs. The audit chain and the record of each redemption stay."""

from datetime import datetime, timedelta

from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.models import ApprovalRequest, File
from cases import lookup
from cases.models import Job, JobQuerySet
from scheduling.models import OUTSTANDING, Occurrence, Work
from supervaize.operations.models import Receipt
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

# A client may still be retrying.
_RECEIPT_MINIMUM = timedelta(days=1)


def prunable(cutoff: datetime) -> JobQuerySet:
    work = Work.objects.filter(job=OuterRef("pk"))
    undelivered_answer = Q(status=WorkStatus.FAILED, question__isnull=False) & ~Q(kind="notify")
    requests = ApprovalRequest.objects.filter(job=OuterRef("pk"))
    same_id = ApprovalRequest.objects.filter(
        workspace=OuterRef("workspace"), approval_request_id=OuterRef("approval_request_id")
    ).exclude(job=OuterRef("job"))
    recent = Q(decided_at=None) | Q(decided_at__gte=cutoff)
    return Job.objects.filter(
        ~Exists(work.filter(Q(status__in=OUTSTANDING) | undelivered_answer)),
        ~Exists(requests.pending()),
        ~Exists(requests.redeemable()),
        ~Exists(requests.filter(redemption__outcome_status="")),
        # Rounds go oldest first, and not while a later one is still of interest.
        ~Exists(requests.filter(Exists(same_id.filter(Q(round__lt=OuterRef("round")) | recent)))),
        finished_at__lt=cutoff,
        last_news_at__lt=cutoff,
    )


def prune(cutoff: datetime) -> int:
    """Delete the jobs that ended before `cutoff`, and return how many.

    Each has its own transaction, so that agents are never held up.
    """
    pruned = 0
    while batch := list(prunable(cutoff).order_by("pk").values_list("pk", flat=True)[:500]):
        pruned += sum(_prune_job(pk, cutoff) for pk in batch)
    jobs = Job.objects.filter(workspace=OuterRef("workspace"), job_id=OuterRef("job_id"))
    old = min(cutoff, timezone.now() - _RECEIPT_MINIMUM)
    # One with no answer stands for a signed message, which could be sent again at any time.
    Receipt.objects.filter(~Exists(jobs), created_at__lt=old).exclude(body="").delete()
    Work.objects.filter(job=None, finished_at__lt=cutoff).delete()
    Occurrence.objects.filter(job=None, due_at__lt=cutoff).delete()
    _prune_files(old)
    Session.objects.filter(expire_date__lt=timezone.now()).delete()
    return pruned


def _prune_files(cutoff: datetime) -> None:
    """Delete the files that no request names, and that were last uploaded before `cutoff`."""
    unused = File.objects.filter(requests=None, uploaded_at__lt=cutoff).defer("content")
    for file in unused.select_related("workspace"):
        with transaction.atomic():
            # An upload locks the file and then its workspace; attaching holds the workspace's lock.
            File.objects.filter(pk=file.pk).select_for_update(no_key=True).exists()
            file.workspace.lock()
            if unused.filter(pk=file.pk).exists():
                actor = Actor.operator(file.workspace)
                trail.record(actor, "file.pruned", file.file_id, sha256=file.sha256)
                file.delete()


@transaction.atomic
def _prune_job(pk: int, cutoff: datetime) -> bool:
    job = lookup.lock_job(pk)
    job.workspace.lock()
    if not prunable(cutoff).filter(pk=pk).exists():
        return False
    trail.record(Actor.operator(job.workspace), "job.pruned", job.job_id)
    Receipt.objects.filter(workspace=job.workspace, job_id=job.job_id).delete()
    job.delete()
    return True
