"""A reviewer's approval of the next few calls of one action in one job."""

from typing import Self

from pydantic import Field, model_validator

from supervaize.protocol import limits
from supervaize.protocol.base import Document, Message
from supervaize.protocol.values import Hours, Ordinal, Time


class NewGrant(Message):
    count: Ordinal = Field(description=f"How many later requests, up to {limits.GRANT_COUNT}.")
    hours: Hours = Field(description=f"For how long, up to {limits.GRANT_HOURS}.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.count > limits.GRANT_COUNT or self.hours > limits.GRANT_HOURS:
            most = f"{limits.GRANT_COUNT} requests and {limits.GRANT_HOURS} hours"
            raise ValueError(f"A grant is for at most {most}.")
        return self


class GrantRecord(Document):
    grant_id: str
    agent: str
    job_id: str
    action: str
    approval_request_id: str = Field(description="The request with which it was given.")
    given_by: str
    count: int
    used: int
    created_at: Time
    expires_at: Time
    ended: str | None = Field(description="Why it approves nothing more, if it does not.")
