"""A workspace's policies, their budgets, and its channels."""

import functools
from decimal import Decimal

from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from scheduling.models import CHAT, MAIL
from supervaize.db.fields import ExactDecimalField, ExactJSONField
from supervaize.protocol import limits
from supervaize.protocol.policies import PolicyRule
from supervaize.workspaces.models import Team, Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField


class Policy(models.Model):
    workspace = models.ForeignKey(Workspace, models.PROTECT, "policies", db_index=False)
    name = WrittenCharField(max_length=limits.ID_LENGTH)
    definition = WrittenJSONField()
    revision = models.PositiveIntegerField(default=1)
    # Who each username was when it was saved, so that a namesake inherits nothing.
    members = ExactJSONField(default=dict)
    # The last time that this revision made a request impossible to ask, and why.
    refused_at = models.DateTimeField(null=True)
    refusal = WrittenTextField(blank=True, default="")

    class Meta:
        ordering = ("name",)
        verbose_name_plural = _("policies")
        constraints = (
            models.UniqueConstraint(fields=("workspace", "name"), name="policy_name_once"),
        )

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def rule(self) -> PolicyRule:
        return PolicyRule.model_validate(self.definition)


class VersionQuerySet(models.QuerySet["PolicyVersion"]):
    def kept(self) -> "VersionQuerySet":
        return self.filter(definition__isnull=False)


class PolicyVersion(models.Model):
    """A rule as it was saved. It outlives its policy, so no revision of a name is used twice."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "policy_versions", db_index=False)
    name = WrittenCharField(max_length=limits.ID_LENGTH)
    revision = models.PositiveIntegerField()
    # Null where 0.2.0 or earlier gave this number to several rules, which the audit trail has.
    definition = WrittenJSONField(null=True)
    saved_by = models.TextField()
    saved_at = models.DateTimeField(default=timezone.now)

    objects = VersionQuerySet.as_manager()

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("workspace", "name", "revision"), name="policy_revision_once"
            ),
        )

    def __str__(self) -> str:
        return _("%(name)s, revision %(revision)d") % {"name": self.name, "revision": self.revision}

    def get_absolute_url(self) -> str:
        return reverse("admin:approvals_policy_version", args=[self.pk])

    @functools.cached_property
    def rule(self) -> PolicyRule:
        return PolicyRule.model_validate(self.definition)


class ChannelKind(models.TextChoices):
    EMAIL = "email", _("Email")
    CHAT = "chat", _("Chat")


class Channel(models.Model):
    """Where a workspace, or one of its teams, hears of requests."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="channels")
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="channels")
    name = WrittenCharField(max_length=limits.ID_LENGTH)
    kind = models.CharField(max_length=10, choices=ChannelKind)
    encrypted_address = models.TextField()

    class Meta:
        ordering = ("name",)
        verbose_name = _("notification channel")

    def __str__(self) -> str:
        return self.name

    @property
    def destination(self) -> str:
        return f"{CHAT}{self.pk}" if self.kind == ChannelKind.CHAT else MAIL


class BudgetAccount(models.Model):
    """What a policy has approved in one unit, for one value of its `per`. Its row is the lock.

    It goes by the policy's name, so changing or remaking the policy gives nothing back.
    """

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="+", db_index=False)
    # Digests: of the policy's name with its budget's argument and `per`, and of the value.
    measure = models.CharField(max_length=64)
    holder = models.CharField(max_length=64)
    # Once a workspace has erased something, `holder` is a keyed hash of that digest.
    is_keyed = models.BooleanField(default=False)
    # Empty if what is added up is not money. `scale` is 2 where the totals are in cents.
    currency = models.CharField(max_length=20, blank=True, default="")
    scale = models.PositiveSmallIntegerField(default=0)
    total = ExactDecimalField(default=Decimal(0))
    # The time of its last entry. Entries are found by their times, which must never go back.
    last_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("workspace", "measure", "holder", "currency", "scale"),
                name="budget_account_once",
            ),
        )

    def __str__(self) -> str:
        return self.holder


class BudgetEntry(models.Model):
    """One approval. What a span of time has used is the account's total less this at its start."""

    account = models.ForeignKey(BudgetAccount, models.CASCADE, "entries", db_index=False)
    total_before = ExactDecimalField()
    at = models.DateTimeField()

    class Meta:
        indexes = (models.Index(fields=["account", "at", "id"]),)

    def __str__(self) -> str:
        return f"approval at {self.at}"
