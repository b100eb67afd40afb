"""Jobs that start again and again, by a cron rule."""

from enum import StrEnum

from pydantic import Field, StrictBool

from supervaize.protocol.base import Document, Message
from supervaize.protocol.jobs import JobInstructions
from supervaize.protocol.values import JsonObject, Time


class Overlap(StrEnum):
    SKIP = "skip"
    ALLOW = "allow"


class OccurrenceStatus(StrEnum):
    STARTED = "started"
    SKIPPED = "skipped"
    REFUSED = "refused"


class RecurrenceRule(Message):
    cron: str = Field(max_length=200, description="Five fields, as in `0 6 * * MON-FRI`.")
    time_zone: str = Field(max_length=100, description="An IANA name, such as `Europe/Paris`.")
    fields: JsonObject | None = None
    job_instructions: JobInstructions | None = None
    overlap: Overlap = Field(
        Overlap.SKIP, description="Whether to start while the last job is open."
    )
    enabled: StrictBool = True


class OccurrenceRecord(Document):
    due_at: Time
    status: OccurrenceStatus
    reason: str | None
    job_id: str | None


class RecurrenceRecord(Document):
    agent: str
    name: str
    cron: str
    time_zone: str
    fields: JsonObject | None
    job_instructions: JobInstructions | None
    overlap: Overlap
    enabled: bool
    revision: int
    next_runs: list[Time]
    last_run: OccurrenceRecord | None
    problem: str | None = Field(description="Why its next job could not start, as things stand.")
