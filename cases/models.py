"""Agents, and the jobs, cases and steps that they report."""

from datetime import timedelta
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from supervaize.db.fields import ExactDecimalField, ExactJSONField, choices_of
from supervaize.protocol import limits
from supervaize.protocol.agents import AgentSpec
from supervaize.protocol.jobs import JobInstructions
from supervaize.protocol.statuses import ENDED, EntityStatus
from supervaize.workspaces.access import ScopedQuerySet
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField

ONLINE_FOR = timedelta(seconds=45)
_KNOWN_STATUS = models.Q(status__in=[status.value for status in EntityStatus])


class Transport(StrEnum):
    """Our own ways of reaching an agent. SUPERVAIZE_TRANSPORTS describes these and any others."""

    NONE = "none"
    HOSTED = "hosted"
    PULL = "pull"
    WEBHOOK = "webhook"


def transport_choices() -> list[tuple[str, Any]]:
    return [(name, about["label"]) for name, about in settings.SUPERVAIZE_TRANSPORTS.items()]


class AgentQuerySet(ScopedQuerySet["Agent"]):
    agent_slug_path = "slug"


class Agent(models.Model):
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="agents")
    slug = models.CharField(max_length=100)
    name = WrittenCharField(max_length=limits.ID_LENGTH)
    transport = models.CharField(
        max_length=20, choices=transport_choices, default=Transport.NONE.value
    )
    declaration = WrittenJSONField(default=dict)
    encrypted_parameters = models.TextField(blank=True)
    encrypted_webhook_secret = models.TextField(blank=True)
    last_seen_at = models.DateTimeField(null=True)
    # For an agent whose heartbeats are further apart than ours.
    heartbeat_seconds = models.PositiveIntegerField(default=0)
    # The process that said it was shutting down, until another one is heard from.
    stopped_instance = WrittenCharField(max_length=limits.ID_LENGTH, blank=True, default="")
    created_at = models.DateTimeField(default=timezone.now)

    objects = AgentQuerySet.as_manager()

    class Meta:
        ordering = ("slug",)
        constraints = (
            models.UniqueConstraint(fields=("workspace", "slug"), name="agent_slug_once"),
        )

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> AgentSpec:
        return AgentSpec.model_validate(self.declaration)

    @property
    def online(self) -> bool | None:
        """Whether the agent was heard from lately; None if it keeps no connection."""
        if not settings.SUPERVAIZE_TRANSPORTS[self.transport].get("sends_heartbeats"):
            return None
        if self.stopped_instance or self.last_seen_at is None:
            return False
        allowed = max(ONLINE_FOR, timedelta(seconds=2.5 * self.heartbeat_seconds))
        return timezone.now() - self.last_seen_at < allowed


class Freeze(models.Model):
    """While this exists, nothing of its agent's is redeemed or called. With no agent, nobody's."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="freezes")
    agent = models.OneToOneField(Agent, models.PROTECT, null=True, related_name="+")
    reason = WrittenTextField()
    frozen_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    # After a restore: the last moment that the backup knows of.
    restored_to = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("workspace",), condition=models.Q(agent=None), name="workspace_frozen_once"
            ),
        )

    def __str__(self) -> str:
        return f"{self.subject} is frozen."

    @property
    def subject(self) -> str:
        return f"Agent {self.agent.slug}" if self.agent else f"Workspace {self.workspace}"


class JobQuerySet(ScopedQuerySet["Job"]):
    def unresolved(self) -> "JobQuerySet":
        """The failed jobs that nobody has dismissed, or started again to a good end."""
        failed = self.filter(status=EntityStatus.FAILED, dismissal="")
        return failed.exclude(started_again_as__status=EntityStatus.COMPLETED)


class Job(models.Model):
    """One run of an agent. Its row is the lock for its cases, steps, requests and calls."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="jobs", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="jobs")
    job_id = WrittenCharField(max_length=limits.ID_LENGTH)
    name = WrittenTextField(blank=True)
    status = models.CharField(max_length=20, choices=choices_of(EntityStatus))
    # What the agent last said. It becomes `status` once nothing is outstanding.
    reported_status = models.CharField(max_length=20, blank=True)
    message = WrittenTextField(blank=True)
    message_at = models.DateTimeField(null=True)
    payload = WrittenJSONField(null=True)
    error_message = WrittenTextField(blank=True)
    error_traceback = WrittenTextField(blank=True)
    total_cost = ExactDecimalField(default=Decimal(0))
    fields = WrittenJSONField(null=True)
    job_instructions = ExactJSONField(default=dict)
    requested_by = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    started_by = models.CharField(max_length=limits.ID_LENGTH, blank=True)
    # The server made it to hold one request, and it ends with that request.
    implicit = models.BooleanField(default=False)
    # It holds a conversation's tool calls, and ends when that goes quiet.
    is_run = models.BooleanField(default=False)
    fingerprint = models.CharField(max_length=64, blank=True)
    stop_reason = WrittenTextField(blank=True)
    # How the agent said that it ended, after it was stopped.
    late_response = WrittenJSONField(null=True)
    # The job that started this one, and whose stop stops it.
    parent = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="children", db_index=False
    )
    created_at = models.DateTimeField(default=timezone.now)
    # The latest job that a manager started in place of this failed one, or of such a job.
    started_again_as = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="in_place_of", db_index=False
    )
    # Who said that its failure needs no more attention, and why.
    dismissal = WrittenTextField(blank=True, default="")
    last_news_at = models.DateTimeField(default=timezone.now)
    deadline = models.DateTimeField(null=True)
    stopped_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("workspace", "job_id"), name="job_id_once"),
            models.CheckConstraint(condition=_KNOWN_STATUS, name="job_status_known"),
            models.CheckConstraint(
                condition=models.Q(stopped_at=None)
                | models.Q(status__in=["cancelling", "cancelled"]),
                name="stopped_job_stays_stopped",
            ),
        )
        indexes = (
            models.Index(fields=["workspace", "id"]),
            models.Index(fields=["workspace", "status", "id"]),
            models.Index(
                fields=["parent"], condition=models.Q(parent__isnull=False), name="job_children"
            ),
            models.Index(
                fields=["started_again_as"],
                condition=models.Q(started_again_as__isnull=False),
                name="job_earlier_tries",
            ),
        )

    def __str__(self) -> str:
        return self.name or self.job_id

    @property
    def is_open(self) -> bool:
        return self.status not in ENDED and self.stopped_at is None

    @property
    def can_be_stopped(self) -> bool:
        return self.is_open or (self.is_run and self.stopped_at is None)

    @property
    def is_overdue(self) -> bool:
        return self.deadline is not None and self.deadline <= timezone.now()

    @property
    def instructions(self) -> JobInstructions:
        return JobInstructions.model_validate(self.job_instructions)


class CaseQuerySet(ScopedQuerySet["Case"]):
    agent_slug_path = "job__agent__slug"


class Case(models.Model):
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="cases", db_index=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="cases", db_index=False)
    case_id = WrittenCharField(max_length=limits.ID_LENGTH)
    name = WrittenTextField()
    description = WrittenTextField(blank=True)
    metadata = WrittenJSONField(null=True)
    status = models.CharField(
        max_length=20, choices=choices_of(EntityStatus), default=EntityStatus.IN_PROGRESS.value
    )
    last_index = models.PositiveIntegerField(default=0)
    steps_cost = ExactDecimalField(default=Decimal(0))
    final_cost = ExactDecimalField(null=True)
    # None on a closed case means that it closed with its job, not by its agent.
    case_result = WrittenJSONField(null=True)
    implicit = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)

    objects = CaseQuerySet.as_manager()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("job", "case_id"), name="case_id_once"),
            models.CheckConstraint(condition=_KNOWN_STATUS, name="case_status_known"),
        )
        indexes = (
            models.Index(fields=["workspace", "id"]),
            models.Index(fields=["workspace", "status", "id"]),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def total_cost(self) -> Decimal:
        return Decimal(self.steps_cost if self.final_cost is None else self.final_cost)


class StepType(models.TextChoices):
    REPORT = "report", _("Report")
    QUESTION = "question", _("Question")
    SCHEDULED = "scheduled", _("Scheduled")
    DECISION = "decision", _("Decision")
    OUTCOME = "outcome", _("Outcome")


class StepContent(models.Model):
    """The columns of a step that a patch replaces, and that its earlier versions keep."""

    CONTENT = ("name", "message", "cost", "payload", "is_final", "error")

    name = WrittenTextField(null=True)
    message = WrittenTextField(null=True)
    cost = ExactDecimalField(default=Decimal(0))
    payload = WrittenJSONField(null=True)
    is_final = models.BooleanField(default=False)
    error = WrittenTextField(null=True)
    # Set where two attempts at one call reported different things in the same place.
    attempt = models.PositiveIntegerField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def content(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.CONTENT}


class Step(StepContent):
    case = models.ForeignKey(Case, models.CASCADE, related_name="steps", db_index=False)
    index = models.PositiveIntegerField()
    step_type = models.CharField(max_length=20, choices=StepType, default=StepType.REPORT)
    step_id = WrittenCharField(max_length=limits.ID_LENGTH, null=True)
    replay_key = WrittenCharField(max_length=limits.ID_LENGTH, null=True)
    # Of the content first sent, so that a repeat is still recognised after a patch.
    fingerprint = models.CharField(max_length=64, blank=True)
    late = models.BooleanField(default=False)
    patched_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("case", "index"), name="step_index_once"),
            models.UniqueConstraint(
                fields=("case", "step_id"),
                condition=models.Q(step_id__isnull=False),
                name="step_id_once",
            ),
            models.UniqueConstraint(
                fields=("case", "replay_key"),
                condition=models.Q(replay_key__isnull=False),
                name="step_replay_key_once",
            ),
            models.CheckConstraint(condition=models.Q(index__gte=1), name="step_index_from_one"),
        )

    def __str__(self) -> str:
        return f"{self.index}. {self.name or ''}"


class StepVersion(StepContent):
    """What a step held before a patch."""

    step = models.ForeignKey(Step, models.CASCADE, related_name="earlier_versions")

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return f"earlier version of step {self.step_id}"
