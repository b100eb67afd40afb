"""Requests."""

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

from approvals.actions import totals
from approvals.actions.summary import searchable_amounts
from approvals.actions.tree import Tree
from approvals.forms.from_schema import form_of_schema
from approvals.models.declarations import Declaration
from approvals.models.redemptions import Redemption
from approvals.models.votes import Requirement, Vote, requirements_of, votes_on
from cases.models import Agent, Case, Job, Step
from supervaize.db.fields import ExactJSONField, choices_of
from supervaize.protocol import exact_json, limits
from supervaize.protocol.forms import FormSpec
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import RedemptionStatus, RequestKind, RequestStatus
from supervaize.workspaces import masking
from supervaize.workspaces.access import ScopedQuerySet
from supervaize.workspaces.audit.facts import Subject
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField

_REVIEW_PAGE = "admin:approvals_approvalrequest_change"
_PENDING = models.Q(status=RequestStatus.PENDING.value)


@functools.cache
def _review_page() -> str:
    return reverse(_REVIEW_PAGE, settings.ROOT_URLCONF, args=[0]).replace("/0/", "/{}/")


class RequestQuerySet(ScopedQuerySet["ApprovalRequest"]):
    def approved_with_no_action(self) -> "RequestQuerySet":
        """Approvals that nothing redeems, so that nothing holds them to one use."""
        return self.filter(status=RequestStatus.APPROVED, redeem_by=None)

    def pending(self) -> "RequestQuerySet":
        return self.filter(_PENDING)

    def overdue(self) -> "RequestQuerySet":
        return self.filter(_PENDING, expires_at__lte=timezone.now())

    def refused(self) -> "RequestQuerySet":
        by_decision = models.Q(status__in=(RequestStatus.REJECTED, RequestStatus.REQUEST_CHANGES))
        return self.filter(by_decision | models.Q(revoked_at__isnull=False))

    def knowing_of_votes(self) -> "RequestQuerySet":
        """The same requests, which spare a query for their votes if they have none."""
        votes = Vote.objects.filter(request=models.OuterRef("pk"))
        return self.annotate(has_votes=models.Exists(votes))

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
        return f"{settings.SUPERVAIZE_BASE_URL}{_review_page().format(self.pk)}"

    @property
    def subject(self) -> Subject:
        return Subject(self.approval_request_id, f"request {self.pk}")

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

    @functools.cached_property
    def marks_money(self) -> bool:
        schema = self.as_asked.get("arguments_schema")
        return bool(schema) and f'"{MONEY_KEYWORD}"' in exact_json.dumps(schema)

    @functools.cached_property
    def totals(self) -> list[dict[str, Any]]:
        """The money in its arguments, as facts that outlast erasing."""
        if not self.marks_money:
            return []
        with masking.applied(self.workspace.mask):
            return totals.as_facts(self.argument_tree())

    def note_amounts(self) -> None:
        """Bring `amounts` and `totals` up to date with the arguments."""
        vars(self).pop("totals", None)
        if self.marks_money:
            with masking.applied(self.workspace.mask):
                self.amounts = searchable_amounts(self.argument_tree())

    def arguments_at(self, revision: int, votes: Sequence[Vote]) -> dict[str, Any]:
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
    def required(self) -> list[Requirement]:
        if not self.has_requirements:
            return [Requirement()]
        prefetched = "requirements" in getattr(self, "_prefetched_objects_cache", {})
        return list(self.requirements.all()) if prefetched else requirements_of(self.pk)

    def earlier_rounds(self) -> RequestQuerySet:
        return ApprovalRequest.objects.filter(
            workspace=self.workspace_id,
            approval_request_id=self.approval_request_id,
            round__lt=self.round,
        )

    @functools.cached_property
    def cast_votes(self) -> list[Vote]:
        """All votes on this request, on any revision. Code that stores a vote appends it."""
        if not getattr(self, "has_votes", True):
            return []
        prefetched = "votes" in getattr(self, "_prefetched_objects_cache", {})
        return list(self.votes.all()) if prefetched else votes_on(self.pk)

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
