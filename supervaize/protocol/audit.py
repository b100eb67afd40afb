"""An event of the audit trail."""

from pydantic import Field

from supervaize.protocol.base import Document
from supervaize.protocol.values import JsonObject, Time


class AuditRecord(Document):
    sequence: int = Field(description="From 1, with no gap.")
    workspace: str
    at: Time
    actor: str
    event: str
    subject: str
    details: JsonObject
    previous_hash: str
    hash: str
    written_sha256: str | None = Field(None, description="Not in an event from before 0.3.0.")
    salt: str | None = None
    kept: JsonObject | None = Field(
        None, description="The subject and details that erasing leaves."
    )
    erased: bool = False
