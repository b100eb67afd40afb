"""Requests, with their requirements and votes."""

import functools
import operator
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals.actions.summary import searchable_amounts
from approvals.actions.tree import Tree
from approvals.forms.from_schema import form_of_schema
from approvals.models.declarations import Declaration
from approvals.models.redemptions import Redemption
from cases.models import Agent, Case, Job, Step
from supervaize.db.fields import ExactJSONField, choices_of
from supervaize.db.prepared import Prepared
from supervaize.protocol import exact_json, limits
from supervaize.protocol.forms import FormSpec
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import RedemptionStatus, RequestKind, RequestStatus
from supervaize.workspaces import masking
from supervaize.workspaces.access import ScopedQuerySet
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField

_REVIEW_PAGE = "admin:approvals_approvalrequest_change"
_PENDING = models.Q(status=RequestStatus.PENDING.value)


class RequestQuerySet(ScopedQuerySet["ApprovalRequest"]):
    def pending(self) -> "RequestQuerySet":
        return self.filter(_PENDING)

    def overdue(self) -> "RequestQuerySet":
        return self.filter(_PENDING, expires_at__lte=timezone.now())

    def refused(self) -> "RequestQuerySet":
        by_decision = models.Q(status__in=(RequestStatus.REJECTED, RequestStatus.REQUEST_CHANGES))
        return self.filter(by_decision | models.Q(revoked_at__isnull=False))

    def redeemable(self) -> "RequestQuerySet":
        return self.filter(redeem_by__gt=timezone.now(), revoked_at=None, redemption=None)


class ApprovalRequest(models.Model):
    """One round of one question."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "requests", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, "requests")
    job = models.ForeignKey(Job, models.CASCADE, "requests", db_index=False)
    case = models.ForeignKey(Case, models.CASCADE, "requests", db_index=False)
    step = models.OneToOneField(Step, models.CASCADE, related_name="request")
    approval_request_id = WrittenCharField(max_length=limits.ID_LENGTH)
    round = models.PositiveIntegerField(default=1)
    is_latest = models.BooleanField(default=True)
    fingerprint = models.CharField(max_length=64)

    kind = models.CharField(max_length=20, choices=choices_of(RequestKind))
    title = WrittenTextField()
    description = WrittenTextField(blank=True)
    payload = WrittenJSONField(null=True)
    form = WrittenJSONField(null=True)
    # The keys of the request that have no column of their own. Attachments are files' records.
    as_asked = WrittenJSONField(default=dict, db_column="terms")
    owner_user_id = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    owner_tenant_id = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    conversation_id = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    answer_by_call = models.BooleanField(default=False)
    # Its agent is on another SDK, which cannot redeem. Handing the answer over does that for it.
    by_handover = models.BooleanField(default=False)
    handed_over_at = models.DateTimeField(null=True)

    action_name = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    proposed_arguments = WrittenJSONField(null=True)
    arguments = WrittenJSONField(null=True)
    # The arguments' amounts as pages show them, which is what people search for.
    amounts = WrittenTextField(blank=True, default="")
    revision = models.PositiveIntegerField(default=1)
    # The revision of its action's declaration that it was asked under.
    declaration_revision = models.PositiveIntegerField(null=True)
    # The server carries it out, so no agent may redeem it.
    run = models.BooleanField(default=False)

    # False when it needs just one vote of anybody's, for which no row is stored.
    has_requirements = models.BooleanField(default=False)
    stranded = models.BooleanField(default=False)
    require_comment = ExactJSONField(default=list)
    policy_notes = WrittenJSONField(default=list)
    policies = WrittenJSONField(default=list)
    # Each policy that could not check it, with the cause. Null if there is none.
    policy_doubts = WrittenJSONField(null=True)
    # The shortest time that the policies which apply give its approval to be redeemed.
    policy_redeem_hours = models.FloatField(null=True)
    # Under four-eyes, the members who may not decide.
    barred = ExactJSONField(default=list)
    # Where it needs more than one person, a member who joined after the asking may not vote.
    earlier_members_only = models.BooleanField(default=False)

    status = models.CharField(
        max_length=20, choices=choices_of(RequestStatus), default=RequestStatus.PENDING.value
    )
    feedback = WrittenTextField(blank=True)
    fields = WrittenJSONField(null=True)
    decided_by = ExactJSONField(default=list)
    # The public id of the grant that approved it.
    grant_id = models.CharField(max_length=50, blank=True, default="")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)
    redeem_by = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    revocation_reason = WrittenTextField(blank=True, default="")
    # A manager ended its time early, so that it would be asked again of a person.
    withdrawn = models.BooleanField(default=False)
    # Why the agent could not run the action as it was edited.
    edit_refusal = WrittenTextField(blank=True, default="")

    objects = RequestQuerySet.as_manager()

    class Meta:
        verbose_name = _("request")
        constraints = (
            models.UniqueConstraint(
                fields=("workspace", "approval_request_id", "round"), name="request_round_once"
            ),
            models.UniqueConstraint(
                fields=("workspace", "approval_request_id"),
                condition=models.Q(is_latest=True),
                name="one_latest_round",
            ),
            models.CheckConstraint(
                condition=(_PENDING & models.Q(decided_at=None, is_latest=True))
                | (~_PENDING & models.Q(decided_at__isnull=False)),
                name="request_time_fits_status",
            ),
            models.CheckConstraint(
                condition=models.Q(redeem_by=None) | models.Q(status="approved"),
                name="only_approved_is_redeemable",
            ),
        )
        indexes = (
            models.Index(fields=["job", "status"]),
            models.Index(fields=["case", "status"]),
            models.Index(
                fields=["workspace", "id"],
                condition=models.Q(stranded=True),
                name="request_stranded",
            ),
            models.Index(
                fields=["workspace", "id"],
                condition=_PENDING & models.Q(has_requirements=True),
                name="request_with_requirements",
            ),
            models.Index(
                fields=["workspace", "id"],
                condition=models.Q(policy_doubts__isnull=False),
                name="request_in_doubt",
            ),
            models.Index(fields=["workspace", "id"]),
            models.Index(fields=["workspace", "status", "expires_at"]),
            models.Index(fields=["workspace", "decided_at"]),
            models.Index(fields=["workspace", "action_name", "id"]),
            models.Index(fields=["workspace", "owner_user_id", "id"]),
            models.Index(
                fields=["workspace", "conversation_id", "id"],
                condition=~models.Q(conversation_id=""),
                name="request_in_conversation",
            ),
        )

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse(_REVIEW_PAGE, args=[self.pk])

    @property
    def review_url(self) -> str:
        """The address of the request's page. It names no workspace, so it never varies."""
        page = reverse(_REVIEW_PAGE, settings.ROOT_URLCONF, args=[self.pk])
        return f"{settings.SUPERVAIZE_BASE_URL}{page}"

    @property
    def is_pending(self) -> bool:
        return self.status == RequestStatus.PENDING

    @property
    def is_approval(self) -> bool:
        return self.kind == RequestKind.APPROVAL

    @property
    def is_routed_by_policy(self) -> bool:
        return any(policy["effect"] == Effect.REVIEW for policy in self.policies)

    @property
    def is_for_end_user(self) -> bool:
        """Whether its owner answers it, and no member is asked to."""
        return bool(self.owner_user_id) and not self.is_routed_by_policy

    @functools.cached_property
    def form_spec(self) -> FormSpec:
        if (schema := self.as_asked.get("form_schema")) is not None:
            return form_of_schema(schema)
        return FormSpec.model_validate(self.form or {})

    def argument_tree(self, arguments: dict[str, Any] | None = None) -> Tree:
        """The action's arguments as they stand, or the given ones, with their schema."""
        values = (self.arguments or {}) if arguments is None else arguments
        schema = self.as_asked.get("arguments_schema")
        return Tree(values, schema, self.editable, self.proposed_arguments or {}, is_action=True)

    @functools.cached_property
    def declaration(self) -> Declaration:
        """The declaration that it was asked under, if it has a `declaration_revision`."""
        named = {"name": self.action_name, "revision": self.declaration_revision}
        return Declaration.objects.get(workspace=self.workspace_id, **named)

    @property
    def marks_money(self) -> bool:
        return f'"{MONEY_KEYWORD}"' in exact_json.dumps(self.as_asked.get("arguments_schema"))

    def note_amounts(self) -> None:
        """Bring `amounts` up to date with the arguments."""
        if self.marks_money:
            with masking.applied(self.workspace.mask):
                self.amounts = searchable_amounts(self.argument_tree())

    def arguments_at(self, revision: int, votes: "Sequence[Vote]") -> dict[str, Any]:
        """The arguments as they stood at an earlier revision of this round."""
        edits = (vote.arguments or {} for vote in votes if vote.revision <= revision)
        return functools.reduce(operator.or_, edits, self.proposed_arguments or {})

    @property
    def decision_fields(self) -> dict[str, bool]:
        return self.form_spec.decision_fields() if self.is_approval else {}

    @property
    def editable(self) -> list[str]:
        return list(self.as_asked.get("editable", []))

    @property
    def action(self) -> dict[str, Any] | None:
        return {"name": self.action_name, "arguments": self.arguments} if self.action_name else None

    @property
    def proposed_action(self) -> dict[str, Any] | None:
        return {**action, "arguments": self.proposed_arguments} if (action := self.action) else None

    @property
    def is_edited(self) -> bool:
        return not exact_json.same(self.proposed_arguments, self.arguments)

    @functools.cached_property
    def required(self) -> "list[Requirement]":
        if not self.has_requirements:
            return [Requirement()]
        prefetched = "requirements" in getattr(self, "_prefetched_objects_cache", {})
        return list(self.requirements.all()) if prefetched else _requirements_of(self.pk)

    def earlier_rounds(self) -> RequestQuerySet:
        return ApprovalRequest.objects.filter(
            workspace=self.workspace_id,
            approval_request_id=self.approval_request_id,
            round__lt=self.round,
        )

    @functools.cached_property
    def cast_votes(self) -> "list[Vote]":
        """All votes on this request, on any revision. Code that stores a vote appends it."""
        prefetched = "votes" in getattr(self, "_prefetched_objects_cache", {})
        return list(self.votes.all()) if prefetched else _votes_on(self.pk)

    def note_as_new(self) -> None:
        """Spare a request that was just stored from looking for votes and a redemption."""
        self.cast_votes = []
        self._state.fields_cache["redemption"] = None

    def is_closed_to_newcomer(self, joined_at: datetime) -> bool:
        """Whether a member who joined at this time came too late to decide it."""
        return self.earlier_members_only and joined_at > self.created_at

    @staticmethod
    def closed_to_newcomer(joined_at: datetime) -> models.Q:
        """`is_closed_to_newcomer` as a filter, so that joining rewrites no inbox's index."""
        return models.Q(earlier_members_only=True, created_at__lt=joined_at)

    @property
    def redemption_or_none(self) -> Redemption | None:
        return getattr(self, "redemption", None) if self.redeem_by else None

    @property
    def is_redeemable(self) -> bool:
        return self.redemption_status == RedemptionStatus.AVAILABLE

    @property
    def may_yet_run(self) -> bool:
        """Whether its approval is unspent, or its outcome is still to come."""
        spent = self.redemption_or_none
        return spent.is_running if spent else self.is_redeemable

    @property
    def redemption_status(self) -> RedemptionStatus | None:
        if self.redeem_by is None:
            return None
        if self.redemption_or_none:
            return RedemptionStatus.REDEEMED
        if self.revoked_at:
            return RedemptionStatus.REVOKED
        in_time = timezone.now() < self.redeem_by
        return RedemptionStatus.AVAILABLE if in_time else RedemptionStatus.EXPIRED


class Vote(models.Model):
    """One member's decision on one revision. It names them in text too, to outlive them."""

    request = models.ForeignKey(ApprovalRequest, models.CASCADE, "votes", db_index=False)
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
def _votes_on(request: int) -> models.QuerySet[Vote]:
    return Vote.objects.filter(request=request)


class Requirement(models.Model):
    """How many of which people must approve, as the agent or one policy demands."""

    request = models.ForeignKey(ApprovalRequest, models.CASCADE, "requirements", db_index=False)
    position = models.PositiveIntegerField(default=0)
    # Empty for the agent's own.
    policy = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    stage = models.PositiveIntegerField(null=True)
    name = WrittenCharField(max_length=limits.ID_LENGTH, blank=True)
    # Each named member's key, by username. None for one who had left by then.
    members = ExactJSONField(default=dict)
    teams = ExactJSONField(default=list)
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
def _requirements_of(request: int) -> models.QuerySet[Requirement]:
    return Requirement.objects.filter(request=request)
