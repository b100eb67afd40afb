"""A reviewer's approval of later requests."""

from functools import cached_property

from django.db import models
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.models.requests import ApprovalRequest
from cases.models import Job
from supervaize.protocol import limits
from supervaize.protocol.statuses import ENDED
from supervaize.workspaces.access import ScopedQuerySet
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField


class GrantQuerySet(ScopedQuerySet["Grant"]):
    agent_slug_path = "job__agent__slug"

    def in_force(self) -> "GrantQuerySet":
        return self.unspent().filter(expires_at__gt=timezone.now())

    def unspent(self) -> "GrantQuerySet":
        """The grants that only time could have ended."""
        approved = ApprovalRequest.objects.filter(
            job=models.OuterRef("job"), grant_id=models.OuterRef("public_id")
        )
        used = approved.values("job").annotate(count=models.Count("pk")).values("count")
        return self.filter(
            end_reason="",
            job__finished_at=None,
            job__stopped_at=None,
            count__gt=Coalesce(models.Subquery(used), 0),
        ).exclude(job__reported_status__in=sorted(ENDED))


class Grant(models.Model):
    """Approves up to `count` later requests for one action in one job. Its job's lock guards it."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "grants", db_index=False)
    job = models.ForeignKey(Job, models.CASCADE, "grants")
    # The request with which it was given.
    request = models.OneToOneField(ApprovalRequest, models.CASCADE, related_name="grant_given")
    public_id = models.CharField(max_length=50, unique=True)
    action_name = WrittenCharField(max_length=limits.ID_LENGTH)
    # Not a foreign key: removing a member changes no record.
    member_id = models.BigIntegerField()
    username = models.TextField()
    count = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    # Why it was ended early, if it was.
    end_reason = models.TextField(blank=True)

    objects = GrantQuerySet.as_manager()

    class Meta:
        indexes = (models.Index(fields=["workspace", "expires_at"], name="grant_by_expiry"),)

    def __str__(self) -> str:
        return self.public_id

    @cached_property
    def used(self) -> int:
        """How many requests it has approved. That is counted, so it cannot drift from them."""
        return self.job.requests.filter(grant_id=self.public_id).count()

    @property
    def ended(self) -> str | None:
        """Why this approves nothing more, or None while it is in force."""
        if self.used >= self.count:
            return _("It is used up.")
        if self.end_reason:
            return self.end_reason
        if not self.job.is_open:
            return _("Its job has ended.")
        return _("Its time is up.") if self.expires_at <= timezone.now() else None
