"""What is kept of each ended request for good, and those summaries added up."""

from django.db import models

from supervaize.db.fields import ExactJSONField
from supervaize.protocol import limits
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField


class Summary(models.Model):
    """The facts of one ended round. It is written with the decision, and outlives its request."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "summaries", db_index=False)
    # Not a foreign key, and never used again. Erased audit events name their request by it.
    request_key = models.BigIntegerField(unique=True)
    decided_at = models.DateTimeField()
    # See `approvals.summaries`.
    facts = ExactJSONField()
    # Once its request is gone: "pruned" or "erased". Only a pruned one keeps its id here.
    removal = models.CharField(max_length=10, blank=True)
    approval_request_id = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    subtotal = models.ForeignKey("Subtotal", models.SET_NULL, null=True, db_index=False)

    class Meta:
        indexes = (
            models.Index(fields=["workspace", "subtotal"], name="summary_by_subtotal"),
            models.Index(
                fields=["workspace", "approval_request_id"],
                condition=models.Q(removal="pruned"),
                name="summary_of_pruned",
            ),
        )

    def __str__(self) -> str:
        return f"summary of request {self.request_key}"


class Subtotal(models.Model):
    """A run of summaries added up, so that a report on a long period reads few rows."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "subtotals")
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    # See `approvals.figures`.
    figures = ExactJSONField()

    def __str__(self) -> str:
        return f"decisions from {self.first_at} to {self.last_at}"
