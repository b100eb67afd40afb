"""Approvals that have been spent."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from supervaize.protocol import limits
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField

_RUNNING_FOR = timedelta(seconds=15)


class RedemptionQuerySet(models.QuerySet["Redemption"]):
    def unknown(self) -> "RedemptionQuerySet":
        """The redemptions with no outcome, and no attempt that says it is still running."""
        beating = models.Q(heartbeat_at__gt=timezone.now() - _RUNNING_FOR)
        in_open_job = models.Q(is_handover=True, request__job__finished_at=None)
        goes_on = beating | in_open_job | models.Q(by_server=True)
        return self.filter(outcome_at=None).exclude(goes_on, given_up=False)


class Redemption(models.Model):
    """A redeemed approval. It outlives its request, so pruning never frees the id."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "redemptions", db_index=False)
    approval_request_id = WrittenCharField(max_length=limits.ID_LENGTH)
    request = models.OneToOneField(
        "ApprovalRequest", models.SET_NULL, null=True, related_name="redemption"
    )
    attempt = WrittenCharField(max_length=limits.ID_LENGTH)
    # The prefix of the key that redeemed it, which may report its outcome even once it has ended.
    key_prefix = models.CharField(max_length=20, blank=True, default="")
    redeemed_at = models.DateTimeField(default=timezone.now)
    heartbeat_at = models.DateTimeField(null=True)
    given_up = models.BooleanField(default=False)
    is_handover = models.BooleanField(default=False)
    by_server = models.BooleanField(default=False)
    # Only an action spends its id. A pause with none may be asked again, as a new round.
    spends_id = models.BooleanField(default=True)
    # Empty while the outcome is unknown.
    outcome_status = models.CharField(max_length=20, blank=True)
    outcome_result = WrittenJSONField(null=True)
    # It failed by the tool's own word, which does not show that nothing was done.
    tool_error = models.BooleanField(default=False)
    outcome_at = models.DateTimeField(null=True)
    settled_by = models.CharField(max_length=limits.ID_LENGTH, blank=True)
    settlement_note = WrittenTextField(blank=True)

    objects = RedemptionQuerySet.as_manager()

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("workspace", "approval_request_id"),
                condition=models.Q(spends_id=True),
                name="redeemed_once",
            ),
        )
        indexes = (
            models.Index(fields=["workspace", "outcome_at"]),
            models.Index(
                fields=["workspace", "approval_request_id"],
                condition=models.Q(spends_id=False),
                name="redemption_with_no_action",
            ),
        )

    def __str__(self) -> str:
        return self.approval_request_id

    @property
    def ending(self) -> str:
        """How it ended, for people: succeeded, failed, tool_error or unknown."""
        return "tool_error" if self.tool_error else self.outcome_status or "unknown"

    @property
    def is_running(self) -> bool:
        if self.outcome_at or self.given_up:
            return False
        if self.by_server:
            return True
        if self.is_handover:
            return self.request is not None and self.request.job.finished_at is None
        return self.heartbeat_at is not None and timezone.now() - self.heartbeat_at < _RUNNING_FOR
