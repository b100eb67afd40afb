"""Queued work, recurring jobs, and the rows by which processes signal each other."""

import secrets
from datetime import datetime

from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cases.models import Agent, Freeze, Job, Step
from scheduling.cron import Cron
from supervaize.db.fields import ExactJSONField, choices_of
from supervaize.protocol import limits
from supervaize.protocol.recurrences import OccurrenceStatus, RecurrenceRule
from supervaize.protocol.statuses import EntityStatus, MethodRole, WorkStatus
from supervaize.workspaces.access import ScopedQuerySet
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField

WAITING = (WorkStatus.PENDING, WorkStatus.SUSPENDED)
OUTSTANDING = (*WAITING, WorkStatus.EXECUTING)
MAIL, CHAT = "mail", "chat:"
# Their errors are shown, and change nothing.
ADVISORY_METHODS = (MethodRole.JOB_POLL, MethodRole.JOB_STATUS, MethodRole.JOB_STOP)
# The error of work that a restore has set aside. It does not fail its job.
SET_ASIDE = "It may have run since the restored backup was made. Retry it only if it has not."
_FAILING_AFTER = 3


class Queue(models.TextChoices):
    """The two queues. Quick work touches only the database, so no agent can hold it up."""

    QUICK = "quick"
    SLOW = "slow"


class WorkKind(models.TextChoices):
    CALL = "call", _("Agent call")
    CALLBACK = "callback", _("Decision callback")
    ACTION = "action", _("Action")
    NOTIFY = "notify", _("Notification")
    ACCOUNT_MAIL = "account_mail", _("Mail about an account")
    SLACK = "slack", _("Slack messages")
    EXPIRE = "expire", _("Expiry")
    REMIND = "remind", _("Reminder")
    ESCALATE = "escalate", _("Escalation")
    JOB_DEADLINE = "job_deadline", _("Job deadline")
    RECUR = "recur", _("Recurring job")
    CLEAR_UP = "clear_up", _("Clearing up")
    ADD_UP = "add_up", _("Adding up decisions")
    RECOUNT = "recount", _("Recount of votes")


SLOW_KINDS = (
    WorkKind.CALL,
    WorkKind.CALLBACK,
    WorkKind.ACTION,
    WorkKind.NOTIFY,
    WorkKind.ACCOUNT_MAIL,
    WorkKind.SLACK,
)
TO_AGENTS = (WorkKind.CALL, WorkKind.CALLBACK)


def new_public_id() -> str:
    return f"call_{secrets.token_hex(16)}"


class WorkQuerySet(ScopedQuerySet["Work"]):
    def calls(self) -> "WorkQuerySet":
        return self.filter(kind=WorkKind.CALL)

    def keeping_a_job_open(self) -> "WorkQuerySet":
        return self.filter(kind__in=(WorkKind.CALL, WorkKind.ACTION), status__in=OUTSTANDING)

    def setting_agents_going(self) -> "WorkQuerySet":
        """Calls and callbacks, but for those that only ask about a job, or stop it."""
        return self.filter(kind__in=TO_AGENTS).exclude(method__in=ADVISORY_METHODS)

    def set_aside(self) -> "WorkQuerySet":
        """Work that a restore has failed, and that a manager has yet to retry or dismiss."""
        return self.filter(status=WorkStatus.FAILED, error=SET_ASIDE, dismissal="")

    def failing(self) -> "WorkQuerySet":
        """Deliveries that have failed again and again, and are still being tried."""
        # Not one that an agent has accepted since, and is working on.
        tried = models.Q(status=WorkStatus.PENDING) | models.Q(
            status=WorkStatus.EXECUTING, worker__gt=""
        )
        return self.filter(tried, kind__in=SLOW_KINDS, attempts__gte=_FAILING_AFTER).exclude(
            error=""
        )

    def unresolved(self) -> "WorkQuerySet":
        """Work that rests as failed, unless it was dismissed, done anew, stopped or is too late."""
        done_anew = models.Q(
            kind=WorkKind.CALL, job__started_again_as__status=EntityStatus.COMPLETED
        )
        late = models.Q(has_paused=False, not_after__lt=timezone.now())
        stopped = models.Q(job__stopped_at__gt=models.F("created_at"))
        # What was set aside may have run before any of that, so only a manager clears it.
        is_moot = (done_anew | late | stopped) & ~models.Q(error=SET_ASIDE)
        return self.filter(status=WorkStatus.FAILED, dismissal="").exclude(is_moot)

    def not_held(self) -> "WorkQuerySet":
        """The work that neither a paused schedule nor a freeze holds back."""
        freezes = Freeze.objects.filter(
            models.Q(agent=None) | models.Q(agent=models.OuterRef("agent")),
            workspace=models.OuterRef("workspace"),
        )
        is_for_agent = models.Q(kind__in=TO_AGENTS) & ~models.Q(method=MethodRole.JOB_STOP)
        # One that has started must go on, since a freeze ends its resending.
        is_for_agent |= models.Q(kind=WorkKind.ACTION, started_at=None)
        unpaused = self.exclude(pausable=True, workspace__schedule_paused=True)
        return unpaused.exclude(is_for_agent & models.Q(models.Exists(freezes)))


class Work(models.Model):
    """A queued call, action, message or timer, written in the transaction of its cause."""

    public_id = models.CharField(max_length=40, unique=True, default=new_public_id)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="work", db_index=False)
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="work", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="work", db_index=False)
    kind = models.CharField(max_length=20, choices=WorkKind)
    queue = models.CharField(max_length=10, choices=Queue)

    # Whose share of the workers it uses, such as call:AGENT, action:HOST, chat:CHANNEL or mail.
    destination = models.CharField(max_length=40, blank=True, default="")
    method = models.CharField(max_length=20, blank=True)
    target = WrittenTextField(blank=True)
    arguments = WrittenJSONField(default=dict)
    step = models.OneToOneField(Step, models.CASCADE, null=True, related_name="schedule")
    question = models.ForeignKey(Step, models.CASCADE, null=True, related_name="follow_ups")
    waiting_on = models.ManyToManyField(Step, related_name="waiters")

    status = models.CharField(
        max_length=20, choices=choices_of(WorkStatus), default=WorkStatus.PENDING.value
    )
    scheduled_at = models.DateTimeField()
    not_after = models.DateTimeField(null=True)
    # Once a call has paused for a person it has begun, and `not_after` no longer holds it back.
    has_paused = models.BooleanField(default=False)
    pausable = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True)
    lease_until = models.DateTimeField(null=True)
    # Empty while executing once a remote agent has accepted the call and is yet to report.
    worker = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    # Counted when claimed, so it also fences off the report of an earlier, late attempt.
    attempts = models.PositiveIntegerField(default=0)
    reported_attempt = models.PositiveIntegerField(default=0)
    # How often it has failed, by FailureKind.
    failures = ExactJSONField(default=dict, db_column="setbacks")
    memo = WrittenJSONField(default=dict)
    history = WrittenJSONField(default=list)

    result = WrittenJSONField(null=True)
    error = WrittenTextField(blank=True)
    traceback = WrittenTextField(blank=True)
    # Who said that its failure needs no more attention, and why.
    dismissal = WrittenTextField(blank=True, default="")
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = WorkQuerySet.as_manager()

    class Meta:
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")
        constraints = (
            models.CheckConstraint(
                condition=models.Q(status="pending", due_at__isnull=False, lease_until=None)
                | models.Q(status="suspended", lease_until=None)
                | models.Q(status="executing", due_at=None, lease_until__isnull=False)
                | models.Q(
                    status__in=["completed", "failed", "cancelled"], due_at=None, lease_until=None
                ),
                name="work_times_fit_status",
            ),
        )
        indexes = (
            models.Index(fields=["job", "status"]),
            models.Index(fields=["workspace", "status", "id"]),
            models.Index(
                fields=["queue", "due_at"],
                condition=models.Q(due_at__isnull=False),
                name="work_due",
            ),
            models.Index(
                fields=["workspace", "destination", "due_at", "id"],
                condition=models.Q(due_at__isnull=False),
                name="work_due_by_destination",
            ),
            models.Index(
                fields=["lease_until"],
                condition=models.Q(lease_until__isnull=False),
                name="work_leased",
            ),
        )

    def __str__(self) -> str:
        return self.target or self.method or self.get_kind_display()

    @property
    def is_too_late(self) -> bool:
        return (
            self.not_after is not None and not self.has_paused and self.not_after < timezone.now()
        )

    @property
    def waits_out_a_freeze(self) -> bool:
        return self.kind in TO_AGENTS and self.method != MethodRole.JOB_STOP

    @property
    def reopens_its_job(self) -> bool:
        """Whether a retry of this work would set its job going again."""
        return self.kind == WorkKind.CALL and self.method not in ADVISORY_METHODS

    @property
    def is_past_its_jobs_limit(self) -> bool:
        return bool(self.job and self.reopens_its_job and self.job.is_overdue)

    @property
    def is_stopped(self) -> bool:
        """Whether its job was stopped since. The stop's own `job_stop` and callbacks still run."""
        return bool(self.job and self.job.stopped_at and self.job.stopped_at > self.created_at)

    @property
    def is_retryable(self) -> bool:
        """Whether this work has failed, and no stop or deadline has made a retry pointless."""
        is_pointless = self.is_too_late or self.is_past_its_jobs_limit or self.is_stopped
        return (
            self.status == WorkStatus.FAILED and self.kind != WorkKind.ACTION and not is_pointless
        )

    @property
    def awaits_another_try(self) -> bool:
        return self.status == WorkStatus.PENDING and bool(self.error)

    @property
    def step_status(self) -> str:
        """The work's status as a scheduled step. Waiting for a person counts as executing."""
        return WorkStatus.EXECUTING if self.status == WorkStatus.SUSPENDED else self.status

    @property
    def lateness_seconds(self) -> float | None:
        return (self.started_at - self.scheduled_at).total_seconds() if self.started_at else None


class Recurrence(models.Model):
    """A rule by which an agent's job is started again and again. Its row is the lock for that."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="recurrences")
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="recurrences", db_index=False)
    name = WrittenCharField(max_length=limits.ID_LENGTH)
    definition = WrittenJSONField()
    revision = models.PositiveIntegerField(default=1)
    # The member who chose its fields, and so counts as having started each job.
    started_by = models.CharField(max_length=limits.ID_LENGTH, blank=True)
    # Scheduled for the next occurrence. None while the recurrence is switched off.
    timer = models.OneToOneField(Work, models.SET_NULL, null=True, related_name="recurrence")

    class Meta:
        ordering = ("name",)
        constraints = (
            models.UniqueConstraint(fields=("agent", "name"), name="recurrence_name_once"),
        )

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:cases_agent_recurrence", args=[self.agent_id, self.name])

    @property
    def version(self) -> str:
        """Differs after a change, and for a new recurrence under the same name."""
        return f"{self.pk}.{self.revision}"

    @property
    def rule(self) -> RecurrenceRule:
        return RecurrenceRule.model_validate(self.definition)

    @property
    def cron(self) -> Cron:
        return Cron(self.definition["cron"], self.definition["time_zone"])

    @property
    def next_runs(self) -> list[datetime]:
        return self.cron.next_runs(timezone.now(), 5) if self.rule.enabled else []

    @property
    def last_run(self) -> "Occurrence | None":
        return self.occurrences.select_related("job").first()


class Occurrence(models.Model):
    """One time at which a recurrence fell due, and what came of it."""

    recurrence = models.ForeignKey(
        Recurrence, models.CASCADE, related_name="occurrences", db_index=False
    )
    due_at = models.DateTimeField()
    status = models.CharField(max_length=20, choices=choices_of(OccurrenceStatus))
    reason = WrittenTextField(blank=True)
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="occurrence")

    class Meta:
        ordering = ("-due_at",)
        constraints = (
            models.UniqueConstraint(fields=("recurrence", "due_at"), name="occurrence_once"),
        )

    def __str__(self) -> str:
        return f"{self.recurrence} at {self.due_at}"


class Wakeup(models.Model):
    """SQLite's stand-in for NOTIFY. Rows live for a minute."""

    topics = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.topics


class WorkerPulse(models.Model):
    """A queue's last heartbeat: when a task last made it through one of its clusters."""

    queue = models.CharField(max_length=10, choices=Queue, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.queue
