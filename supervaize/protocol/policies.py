"""Policies: a workspace's rules for requests, and applying and trying them as a set."""

from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Action, CommentedDecisions, Escalation, Reviewers, Stages
from supervaize.protocol.base import Document, Message
from supervaize.protocol.declarations import ActionShape
from supervaize.protocol.money import ByCurrency
from supervaize.protocol.values import PLAIN_NUMBER, Hours, JsonObject, Name, Ordinal, Slug


class Effect(StrEnum):
    APPROVE = "approve"
    REVIEW = "review"
    REJECT = "reject"


class Operator(StrEnum):
    BELOW = "lt"
    AT_MOST = "lte"
    ABOVE = "gt"
    AT_LEAST = "gte"
    IS = "eq"
    IS_NOT = "ne"
    IN = "in"
    NOT_IN = "not_in"
    STARTS_WITH = "starts_with"
    ENDS_WITH = "ends_with"
    CONTAINS = "contains"
    WITHIN = "within"


class Over(StrEnum):
    """How a comparison reads the items of a list."""

    ANY = "any"
    ALL = "all"
    SUM = "sum"
    COUNT = "count"


ORDERING = (Operator.BELOW, Operator.AT_MOST, Operator.ABOVE, Operator.AT_LEAST)
LISTING = (Operator.IN, Operator.NOT_IN)
ON_TEXT = (Operator.STARTS_WITH, Operator.ENDS_WITH, Operator.CONTAINS, Operator.WITHIN)


def _as_text(value: Any) -> Any:
    return exact_json.dumps(value) if isinstance(value, int | float | Decimal) else value


def _plain_number(text: str) -> str:
    if not PLAIN_NUMBER.fullmatch(text):
        raise ValueError("Give a plain number, such as 50000 or 12.5.")
    return text


_Value = Annotated[str, Field(max_length=1000), BeforeValidator(_as_text)]
_Number = Annotated[_Value, AfterValidator(_plain_number)]
_IN_MAJOR_UNITS = 'Major units by currency, such as {"EUR": "100"}'


class Condition(Message):
    argument: Name = Field(description="An argument's name, or a path such as items.*.amount.")
    operator: Operator
    value: _Value | None = None
    values: list[_Value] | None = Field(
        None, min_length=1, max_length=1000, description="For in and not_in."
    )
    amounts: ByCurrency[_Number] | None = Field(
        None, min_length=1, description=f"{_IN_MAJOR_UNITS}, in place of value."
    )
    over: Over | None = Field(None, description="all in a policy that approves, else any.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_listing = self.operator in LISTING
        if self.amounts:
            if self.value is not None or self.values is not None:
                raise ValueError("Give amounts or a value, not both.")
            if is_listing or self.operator in ON_TEXT or self.over == Over.COUNT:
                raise ValueError("Amounts go with lt, lte, gt, gte, eq and ne, and with no count.")
            return self
        if (self.values is not None, self.value is None) != (is_listing, is_listing):
            raise ValueError(
                f"This comparison takes {'values, a list' if is_listing else 'one value'}."
            )
        is_total = self.over in (Over.SUM, Over.COUNT)
        if self.operator in ON_TEXT and (is_total or not self.wanted[0].strip()):
            raise ValueError("This comparison is of text. Give some, and no sum or count.")
        if (self.orders or is_total) and not all(map(PLAIN_NUMBER.fullmatch, self.wanted)):
            raise ValueError("Give a plain number, such as 12.5. For money, give amounts.")
        return self

    @property
    def wanted(self) -> list[str]:
        """The bare values that the condition compares with. It has none if it has amounts."""
        return [] if self.amounts else self.values or [self.value or ""]

    @property
    def orders(self) -> bool:
        return self.operator in ORDERING


class Budget(Message):
    """How much a policy may approve within a number of hours."""

    limit: _Number | None = Field(None, description="A number as it is sent, or else a count.")
    amounts: ByCurrency[_Number] | None = Field(
        None, min_length=1, description=f"{_IN_MAJOR_UNITS}, in place of limit."
    )
    hours: Hours
    argument: Name | None = None
    per: Name | None = Field(None, description="An argument with a budget for each of its values.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.limit is None) == (self.amounts is None):
            raise ValueError("Give either limit or amounts.")
        if self.amounts and not self.argument:
            raise ValueError("Amounts need the argument to add up.")
        if any(limit < 0 for limit in self.limits.values()):
            raise ValueError("A budget cannot be negative.")
        return self

    @property
    def limits(self) -> dict[str, Decimal]:
        """Each currency's limit. A bare limit is under the empty code."""
        stated = self.amounts or {"": self.limit or "0"}
        return {currency: Decimal(limit) for currency, limit in stated.items()}


class PolicyRule(Message):
    enabled: bool = True
    agent: Slug | None = None
    action: Name | None = None
    actions: list[Name] | None = Field(
        None, min_length=1, max_length=100, description="Names or * patterns."
    )
    conditions: list[Condition] = Field([], max_length=20)
    effect: Effect
    reviewers: Reviewers | None = None
    quorum: Ordinal | None = None
    four_eyes: bool = False
    expires_in_hours: Hours | None = None
    remind_after_hours: Hours | None = None
    escalate: Escalation | None = None
    stages: Stages | None = None
    separate_people: bool | None = Field(None, description="Its votes count for nothing else.")
    require_comment: CommentedDecisions | None = None
    budget: Budget | None = None
    fallback: bool | None = Field(None, description="It is for what no other policy settles.")
    redeem_within_hours: Hours | None = Field(None, description="How long its approvals last.")
    allow_grants: bool | None = Field(None, description="A reviewer may approve the next ones too.")

    @field_validator("fallback", "allow_grants")
    @classmethod
    def _left_out_if_false(cls, given: bool | None) -> bool | None:
        return given or None

    @model_validator(mode="after")
    def _check(self) -> Self:
        routing = (self.reviewers, self.quorum, self.four_eyes, self.escalate)
        timing = (self.expires_in_hours, self.remind_after_hours)
        if self.effect != Effect.REVIEW and any(routing + timing):
            raise ValueError("Reviewers, quorum, four-eyes and times apply only to a review.")
        if self.effect != Effect.REVIEW and (
            self.stages or self.separate_people or self.require_comment
        ):
            raise ValueError(
                "Stages, separate people and required comments apply only to a review."
            )
        if self.stages and (self.reviewers or self.quorum):
            raise ValueError("Give stages, or reviewers and quorum, not both.")
        if self.budget and self.effect != Effect.APPROVE:
            raise ValueError("Only a policy that approves has a budget.")
        if self.fallback and self.effect == Effect.APPROVE:
            raise ValueError("A fallback reviews or rejects, and never approves.")
        if self.redeem_within_hours and self.effect == Effect.REJECT:
            raise ValueError("A policy that rejects has no approval to redeem.")
        if self.action and self.actions:
            raise ValueError("Give action or actions, not both.")
        if self.allow_grants:
            self._check_grants()
        return self

    def _check_grants(self) -> None:
        is_named = self.action_names and not any("*" in name for name in self.action_names)
        if self.effect != Effect.REVIEW or not is_named:
            raise ValueError("Only a review policy that names its actions in full allows grants.")
        votes = sum(stage.quorum or 1 for stage in self.stages or ()) or self.quorum or 1
        if votes > 1 or "approved" in (self.require_comment or ()):
            raise ValueError("A grant is one person's approval, with no comment on each request.")

    @property
    def action_names(self) -> list[str]:
        return [self.action] if self.action else self.actions or []


class PolicySet(Message):
    """Policies by name, as they are exported."""

    policies: dict[str, PolicyRule]
    actions: dict[str, ActionShape] = Field({}, description="Declarations, without their `run`.")


class ApplyPolicies(PolicySet):
    remove_others: bool = Field(False, description="Delete the policies that are not named here.")
    dry_run: bool = Field(False, description="Say what would change, and change nothing.")


class PolicyTrial(Message):
    agent: Slug
    action: Action
    arguments_schema: JsonObject | None = None
    policies: dict[str, PolicyRule] | None = Field(None, description="In place of the saved ones.")


class PolicyRecord(Document):
    name: str
    revision: int
    rule: JsonObject
    warnings: list[str] = Field([], description="Only in the answer to saving it.")


class PolicyExport(Document):
    policies: dict[str, JsonObject]
    actions: dict[str, JsonObject] = {}


class PolicyChanges(Document):
    added: list[str]
    changed: list[str]
    removed: list[str]
    unchanged: list[str]
    warnings: list[str]
    actions_saved: list[str] = Field([], description="The declarations that are new or changed.")


class TrialResult(Document):
    effect: Effect
    policies: list[str] = Field(description="Those that decide the request, or route it.")
    reasons: list[str]
