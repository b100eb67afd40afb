"""Jobs and cases, as they are sent and returned."""

import traceback
from typing import Annotated, Any

from pydantic import Field, model_validator

from supervaize.protocol.base import Document, Message
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.values import Cost, Count, Id, JsonObject, Name, Seconds, Slug, Time

JobName = Annotated[str, Field(min_length=1, max_length=1000)]


class JobInstructions(Message):
    """Limits that the server enforces. Each is off unless given."""

    max_cases: Count | None = None
    max_cost: Cost | None = None
    max_duration: Seconds | None = None
    stop_on_error: bool = False


class JobContext(Document):
    workspace_id: str = ""
    job_id: str
    started_by: str = ""
    started_at: Time | None = None
    requested_by: str | None = None
    job_instructions: JobInstructions = JobInstructions()
    call_id: str | None = None
    case_id: str | None = None
    approval_request_id: str | None = None


class JobResponse(Message):
    """What an agent says of a job as a whole."""

    job_id: Name | None = None
    status: EntityStatus
    message: str = ""
    payload: JsonObject | None = None
    error_message: str | None = None
    error_traceback: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_error(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "error" not in data:
            return data
        data = dict(data)
        error = data.pop("error")
        if isinstance(error, BaseException):
            data.setdefault("error_traceback", "".join(traceback.format_exception(error)))
            error = str(error)
        if data.get("error_message") is None:
            data["error_message"] = error
        return data


class _JobRequest(Message):
    job_id: Id | None = None
    name: str | None = Field(None, max_length=1000)
    requested_by: Name | None = None
    job_instructions: JobInstructions | None = None


class NewJob(_JobRequest):
    agent: Slug | None = Field(None, description="Needed when the key serves several agents.")


class StartJob(_JobRequest):
    fields: JsonObject | None = None


class RunStep(Message):
    """A call in a run that makes no request of its own."""

    job_name: JobName
    agent: Slug | None = Field(None, description="Needed when the key serves several agents.")
    name: str
    message: str | None = None
    payload: JsonObject | None = None


class Reason(Message):
    reason: str | None = Field(None, max_length=10_000)


class Dismissal(Message):
    note: str = Field(min_length=1, max_length=1000)


class MethodInput(Message):
    fields: JsonObject | None = None


class JobRecord(Document):
    job_id: str
    agent: str
    name: str
    status: EntityStatus
    message: str
    payload: JsonObject | None
    error_message: str | None
    error_traceback: str | None
    total_cost: Cost
    case_count: int
    case_counts: dict[str, int]
    fields: JsonObject | None
    job_instructions: JobInstructions
    requested_by: str | None
    started_by: str | None
    stop_reason: str | None
    idle: bool
    created_at: Time
    stopped_at: Time | None
    finished_at: Time | None
    late_response: JsonObject | None = Field(None, description="Its end, as reported after a stop.")


class NewCase(Message):
    case_id: Id | None = None
    name: str = Field(min_length=1)
    description: str | None = None
    metadata: JsonObject | None = None


class CloseCase(Message):
    case_result: JsonObject
    final_cost: Cost | None = None

    @property
    def outcome(self) -> EntityStatus:
        failed = str(self.case_result.get("status")).strip().lower() in ("failed", "error")
        return EntityStatus.FAILED if failed else EntityStatus.COMPLETED


class CaseRecord(Document):
    job_id: str
    case_id: str
    name: str
    description: str
    metadata: JsonObject | None
    status: EntityStatus
    total_cost: Cost
    final_cost: Cost | None
    case_result: JsonObject | None
    created_at: Time
    closed_at: Time | None
