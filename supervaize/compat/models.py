"""What the other protocols need remembered. No status lives here."""

from django.db import models

from approvals.models import ApprovalRequest
from cases.models import Agent, Job
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenJSONField, WrittenTextField


class Remote(models.Model):
    """Where a controller or a node listens, as of its last registration."""

    agent = models.OneToOneField(Agent, models.CASCADE, related_name="remote")
    url = WrittenTextField()
    instance_id = WrittenTextField(blank=True)
    encrypted_api_key = models.TextField(blank=True)
    public_key = models.TextField(blank=True)
    # A node takes these at another address than its reasoners.
    skills = WrittenJSONField(default=list)

    def __str__(self) -> str:
        return self.url


class Execution(models.Model):
    job = models.OneToOneField(Job, models.CASCADE, related_name="execution")
    run_id = WrittenTextField()
    # Called on the node itself, not dispatched by us.
    is_direct = models.BooleanField(default=False)
    # The node's process that runs it. Empty once that process is known to be gone.
    instance_id = WrittenTextField(blank=True)
    # How often the current run has paused. A new dispatch counts from nought again.
    pauses_made = models.PositiveIntegerField(default=0)
    # How many of its notes are from earlier runs.
    notes_before = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.run_id


class Pause(models.Model):
    execution = models.ForeignKey(Execution, models.CASCADE, related_name="pauses")
    request = models.OneToOneField(ApprovalRequest, models.CASCADE, related_name="pause")
    ordinal = models.PositiveIntegerField()
    their_id = WrittenTextField()
    callback_url = WrittenTextField(blank=True)
    # How many of the execution's notes are from runs before the one that first asked this.
    notes_before = models.PositiveIntegerField(default=0)
    # When its approval was last sent to a node that may have had it already.
    repeated_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.their_id


class ApprovalWebhook(models.Model):
    """While this exists, an outside approval service may decide in the workspace."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, related_name="+")
    encrypted_secret = models.TextField()

    def __str__(self) -> str:
        return f"approval webhook of {self.workspace}"
