"""Votes on a request, and the requirements that they have to meet."""

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from supervaize.db.fields import ExactJSONField, choices_of
from supervaize.db.prepared import Prepared
from supervaize.protocol import limits
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField


class Via(models.TextChoices):
    """How a vote was given."""

    PAGE = "page", _("On its page")
    BULK = "bulk", _("In bulk")
    SLACK = "slack", _("In Slack")
    API = "api", _("By API")


class Vote(models.Model):
    """One member's decision on one revision. It names them in text too, to outlive them."""

    request = models.ForeignKey("ApprovalRequest", models.CASCADE, "votes", db_index=False)
    # Not foreign keys: removing a member changes no record, and their key is never used again.
    member_id = models.BigIntegerField(null=True)
    username = models.TextField()
    # The key of each member for whom they covered then, with the positions of the requirements
    # that named that member. Cover counts for no other requirement.
    covering = ExactJSONField(default=dict)
    on_behalf_of = models.TextField(blank=True, default="")
    # The positions of the reached stages that named them. It counts for no other stage.
    stages = ExactJSONField(default=list)
    decision = models.CharField(max_length=20, choices=choices_of(RequestStatus))
    revision = models.PositiveIntegerField()
    # Empty for a vote from before 0.3.0.
    via = models.CharField(max_length=10, choices=Via, blank=True, default="")
    feedback = WrittenTextField(blank=True)
    fields = WrittenJSONField(null=True)
    # The arguments that this vote changed.
    arguments = WrittenJSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ("pk",)
        constraints = (
            models.UniqueConstraint(
                fields=("request", "revision", "member_id", "decision"), name="vote_once"
            ),
        )

    def __str__(self) -> str:
        return f"{self.username}: {self.decision}"

    def has_comment(self, comment: str) -> bool:
        """Whether this text is the vote's comment, or one that was added to it later."""
        return f"\n\n{comment}\n\n" in f"\n\n{self.feedback}\n\n"


@Prepared
def votes_on(request: int) -> models.QuerySet[Vote]:
    return Vote.objects.filter(request=request)


class Requirement(models.Model):
    """How many of which people must approve, as the agent or one policy demands."""

    request = models.ForeignKey("ApprovalRequest", models.CASCADE, "requirements", db_index=False)
    position = models.PositiveIntegerField(default=0)
    # Empty for the agent's own.
    policy = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    stage = models.PositiveIntegerField(null=True)
    name = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    # Each named member's key, by username. None for one who had left by then.
    members = ExactJSONField(default=dict)
    teams = ExactJSONField(default=list)
    # Its members are named as managers, so each counts only while they are one.
    for_managers = models.BooleanField(default=False)
    # Managers who reassigned it, and so gain nothing by that.
    excluded = ExactJSONField(default=list)
    reassigned_by = models.TextField(blank=True)
    reason = WrittenTextField(blank=True)
    quorum = models.PositiveIntegerField(default=1)
    four_eyes = models.BooleanField(default=False)
    separate_people = models.BooleanField(default=False)
    escalate_after_hours = models.FloatField(null=True)
    escalate_to = ExactJSONField(default=list)
    escalated = models.BooleanField(default=False)
    # As last counted, so that the record of an ended request outlives its voters' memberships.
    approved_by = ExactJSONField(default=list)
    met = models.BooleanField(default=False)

    class Meta:
        ordering = ("position",)
        constraints = (
            models.UniqueConstraint(fields=("request", "position"), name="requirement_once"),
        )

    def __str__(self) -> str:
        return self.name or self.people

    @property
    def people(self) -> str:
        return (
            str(_("all reviewers"))
            if self.is_open
            else ", ".join([*self.current_teams, *self.members])
        )

    @property
    def source(self) -> str:
        return f"policy:{self.policy}" if self.policy else "request"

    @property
    def first_stage(self) -> int:
        """The position of the first of the stages that this is one of, or else its own."""
        return self.position - (self.stage or 1) + 1

    @property
    def is_open(self) -> bool:
        return not self.members and not self.teams

    @property
    def is_restricted(self) -> bool:
        return not self.is_open or self.four_eyes or self.quorum > 1

    @property
    def is_implied(self) -> bool:
        """Whether this requirement is only the one vote that every request needs."""
        return not self.policy and self.is_open and self.quorum == 1

    @property
    def current_teams(self) -> list[str]:
        return list(self.teams + self.escalate_to if self.escalated else self.teams)


@Prepared
def requirements_of(request: int) -> models.QuerySet[Requirement]:
    return Requirement.objects.filter(request=request)
