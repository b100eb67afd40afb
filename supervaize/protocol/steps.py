"""Steps, as they are sent and returned."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from supervaize.protocol.base import Document, Message
from supervaize.protocol.statuses import RequestKind
from supervaize.protocol.values import Cost, Id, JsonObject, Name, Ordinal, Time

FORM_KEY = "supervaizer_form"
DIALOG_KEY = "supervaizer_dialog"


class CaseNodeUpdate(Message):
    """One step of a case, as an agent reports it."""

    index: Ordinal | None = Field(None, description="Read only with `upsert`.")
    step_id: Id | None = None
    name: str | None = None
    message: str | None = None
    cost: Cost | None = None
    payload: JsonObject | None = None
    is_final: bool = False
    upsert: bool = False
    error: str | None = None
    kind: RequestKind | None = Field(None, description="For a step that asks.")
    scheduled_at: Time | None = None
    scheduled_not_after: Time | None = None
    scheduled_method: Name | None = None
    scheduled_params: JsonObject | None = None
    scheduled_status: Literal["pending"] | None = None
    replay_key: Id | None = Field(
        None, description="A step sent again under this key is matched whatever its content."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        parts = (self.scheduled_at, self.scheduled_method, self.scheduled_not_after)
        if any(parts) or self.scheduled_params or self.scheduled_status:
            if self.scheduled_at is None or self.scheduled_method is None:
                raise ValueError("A scheduled step needs both scheduled_at and scheduled_method.")
            if self.scheduled_not_after and self.scheduled_not_after < self.scheduled_at:
                raise ValueError("scheduled_not_after is before scheduled_at.")
            if self.asks:
                raise ValueError("A step either asks or is scheduled. Send two steps.")
        if self.kind and not self.asks:
            raise ValueError(f"kind is only for a step whose payload has a {FORM_KEY}.")
        return self

    @property
    def asks(self) -> bool:
        payload = self.payload or {}
        return payload.get(FORM_KEY) is not None or payload.get(DIALOG_KEY) is not None


class StepVersion(Document):
    name: str | None
    message: str | None
    cost: Cost
    payload: JsonObject | None
    is_final: bool
    error: str | None
    created_at: Time
    attempt: int | None = Field(None, description="Set where attempts reported different things.")


class StepSchedule(Document):
    """What a scheduled step runs, and how that went. All null in any other step."""

    scheduled_at: Time | None
    scheduled_not_after: Time | None
    scheduled_method: str | None
    scheduled_params: JsonObject | None
    scheduled_status: Literal["pending", "executing", "completed", "failed", "cancelled"] | None
    scheduled_result: Any
    scheduled_error: str | None
    scheduled_traceback: str | None
    scheduled_lateness_seconds: float | None


class Step(StepSchedule, StepVersion):
    """A step as stored."""

    index: int
    step_id: str | None
    step_type: Literal["report", "question", "scheduled", "decision", "outcome"]
    upsert: bool
    late: bool
    approval_request_id: str | None
    earlier_versions: list[StepVersion]


class Reschedule(Message):
    scheduled_at: Time
