"""Erasing what agents and people wrote."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from supervaize.protocol.base import Document, Message
from supervaize.protocol.values import Days, Id


class Erase(Message):
    matching: list[Annotated[str, Field(max_length=1000)]] | None = Field(
        None, min_length=1, max_length=100, description="Texts, found at word boundaries."
    )
    requests: list[Id] | None = Field(None, min_length=1, max_length=1000)
    older_than_days: Days | None = None
    reason: str = Field(max_length=2000, description="For the audit trail, so name nobody.")
    dry_run: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways = (self.matching, self.requests, self.older_than_days)
        if sum(way is not None for way in ways) != 1:
            raise ValueError("Give one of matching, requests and older_than_days.")
        return self


class LeftAlone(Document):
    kind: Literal["request", "case", "job", "file", "event", "setting"]
    id: str
    reason: str


class ErasureRecord(Document):
    dry_run: bool
    requests: int
    cases: int
    steps: int = Field(description="Those of runs, which go without their case.")
    jobs: int
    files: int
    events: int
    revisions: int = Field(description="Those of policies, which lose only the matching values.")
    quotes: int = Field(description="The events, notes and receipts that repeat those values.")
    open: list[LeftAlone] = Field(description="Up to 1,000 of what was found and left alone.")
    open_count: int
