"""What keeps something from being erased: open work, or its age."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases.models import Job, JobQuerySet
from scheduling.models import OUTSTANDING, TO_AGENTS, Work
from supervaize.operations.erasing import rows
from supervaize.protocol.erasures import LeftAlone
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces.access import Actor

# So that no manager can hide whom yesterday's payment went to.
_OPERATORS_ALONE_FOR = timedelta(days=30)
_OPEN = (
    "It is in a job that is open, or that has an unspent approval, an unknown outcome or an "
    "undelivered answer."
)
_RECENT = "It ended under 30 days ago, so only the operator can erase it."
# Not listed, since nobody asked for it to go.
_NOT_THAT_OLD = "It is not that old."


def settled_jobs(since: datetime) -> JobQuerySet:
    """The jobs in which nothing has happened since this time, and nothing is still owed."""
    requests = ApprovalRequest.objects.filter(job=OuterRef("pk"))
    undelivered = Q(status=WorkStatus.FAILED, kind__in=TO_AGENTS, dismissal="") & ~Q(question=None)
    owed = Work.objects.filter(Q(status__in=OUTSTANDING) | undelivered, job=OuterRef("pk"))
    return Job.objects.filter(
        ~Exists(owed),
        ~Exists(requests.pending()),
        ~Exists(requests.redeemable().exclude(action_name="")),
        ~Exists(requests.filter(redemption__outcome_status="")),
        finished_at__isnull=False,
        last_news_at__lte=since,
    )


class Hindrances:
    """Says why things must stay, and lists those that do."""

    def __init__(self, actor: Actor, cutoff: datetime | None) -> None:
        """With `cutoff`, whatever went on after that time stays."""
        self.cutoff, self.began_at = cutoff, timezone.now()
        self._is_operator = actor.is_installation
        self.left: list[LeftAlone] = []
        # For each job that has been looked at: its id, and why it must stay, if it must.
        self.job_ids: dict[int, str] = {}
        self.of_job: dict[int, str | None] = {}

    def look_at(self, jobs: Iterable[int]) -> None:
        unseen = set(jobs) - self.of_job.keys()
        keys = settled_jobs(self.began_at).values_list("pk", flat=True)
        settled = set(rows.where_in(keys, "pk", unseen))
        # One that is pruned meanwhile is left to a later run.
        self.of_job |= dict.fromkeys(unseen, _OPEN)
        self.job_ids |= dict.fromkeys(unseen, "")
        read = Job.objects.values_list("pk", "job_id", "finished_at", "last_news_at")
        for pk, job_id, finished_at, last_news_at in rows.where_in(read, "pk", unseen):
            self.job_ids[pk] = job_id
            if pk in settled and finished_at:
                self.of_job[pk] = self.of_age(max(finished_at, last_news_at))

    def of_age(self, moment: datetime) -> str | None:
        if self.cutoff and moment >= self.cutoff:
            return _NOT_THAT_OLD
        is_recent = moment > self.began_at - _OPERATORS_ALONE_FOR
        return _RECENT if is_recent and not self._is_operator else None

    def allow(self, kind: str, name: str, *causes: str | None) -> bool:
        """Whether none of these causes holds. If one does, the thing is listed as left alone."""
        in_order = (one for one in (_OPEN, _NOT_THAT_OLD, *causes) if one and one in causes)
        if (cause := next(in_order, None)) and cause != _NOT_THAT_OLD:
            self.leave(kind, name, cause)
        return cause is None

    def leave(self, kind: Any, name: str, cause: str) -> None:
        self.left.append(LeftAlone(kind=kind, id=name, reason=cause))
