"""Which Slack user is which member, and the messages that they were sent."""

import secrets

from django.db import models

from approvals.models import ApprovalRequest
from supervaize.workspaces.models import Membership, Workspace
from supervaize.workspaces.written import WrittenTextField


def new_token() -> str:
    return secrets.token_hex(16)


class SlackLink(models.Model):
    """A member's word, given while logged in, that this Slack user is them."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="+", db_index=False)
    member = models.OneToOneField(Membership, models.CASCADE, related_name="slack_link")
    team_id = models.CharField(max_length=50)
    user_id = models.CharField(max_length=50)
    name = WrittenTextField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("workspace", "user_id"), name="slack_user_once"),
        )

    def __str__(self) -> str:
        return self.name


class SlackMessage(models.Model):
    """One member's message about one revision of a request."""

    # What its buttons carry. Not its key, which a restored backup would give to another message.
    token = models.CharField(max_length=32, unique=True, default=new_token)
    request = models.ForeignKey(ApprovalRequest, models.CASCADE, related_name="+", db_index=False)
    revision = models.PositiveIntegerField()
    member = models.ForeignKey(Membership, models.SET_NULL, null=True, related_name="+")
    user_id = models.CharField(max_length=50)
    # Slack's address for it. Empty until it is posted.
    channel = models.CharField(max_length=50, blank=True)
    ts = models.CharField(max_length=50, blank=True)
    # Of the content that Slack was last given.
    fingerprint = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("request", "revision", "member"), name="slack_message_once"
            ),
        )

    def __str__(self) -> str:
        return f"message to {self.user_id}"
