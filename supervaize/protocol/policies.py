"""A workspace's rule for requests."""

from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Escalation, Reviewers
from supervaize.protocol.base import Document, Message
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


class Condition(Message):
    argument: Name = Field(description="An argument's name, or a dotted path into one.")
    operator: Operator
    value: str = Field(max_length=1000)

    @field_validator("value", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return exact_json.dumps(value) if isinstance(value, int | float | Decimal) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.orders and not PLAIN_NUMBER.fullmatch(self.value):
            raise ValueError("This comparison needs a plain number, such as 50000 or 12.5.")
        return self

    @property
    def orders(self) -> bool:
        return self.operator not in (Operator.IS, Operator.IS_NOT)


class PolicyRule(Message):
    enabled: bool = True
    agent: Slug | None = None
    action: Name | None = None
    conditions: list[Condition] = Field([], max_length=20)
    effect: Effect
    reviewers: Reviewers | None = None
    quorum: Ordinal | None = None
    four_eyes: bool = False
    expires_in_hours: Hours | None = None
    remind_after_hours: Hours | None = None
    escalate: Escalation | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        routing = (self.reviewers, self.quorum, self.four_eyes, self.escalate)
        timing = (self.expires_in_hours, self.remind_after_hours)
        if self.effect != Effect.REVIEW and any(routing + timing):
            raise ValueError("Reviewers, quorum, four-eyes and times apply only to a review.")
        return self


class PolicyRecord(Document):
    name: str
    revision: int
    rule: JsonObject
