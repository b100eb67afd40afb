"""What an agent declares, and the calls that the server makes to it."""

from typing import Any, Self

from pydantic import Field, model_validator

from supervaize.protocol.base import Document, Message
from supervaize.protocol.forms import FieldSpecs
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import MethodRole, WorkStatus
from supervaize.protocol.values import (
    Count,
    HttpUrl,
    Id,
    JsonObject,
    Name,
    Ordinal,
    Seconds,
    Slug,
    Time,
)

DEFAULT_TIMEOUT_SECONDS = 600.0
DRAIN_SECONDS = 60


class MethodSpec(Message):
    name: str | None = None
    method: Name | None = Field(None, description="A dotted path, which a step may schedule.")
    description: str | None = None
    fields: FieldSpecs = []
    params: JsonObject | None = Field(None, description="Constant keyword arguments.")
    retries: Count = Field(0, description="How often to repeat the method after it raises.")
    timeout: Seconds | None = Field(None, description="Time spent paused does not count.")


class MethodsSpec(Message):
    job_start: MethodSpec | None = None
    job_stop: MethodSpec | None = None
    job_status: MethodSpec | None = None
    job_poll: MethodSpec | None = None
    human_answer: MethodSpec | None = None
    custom: dict[Slug, MethodSpec] = {}


class ParameterSpec(Message):
    name: Slug
    description: str | None = None
    is_secret: bool = False
    is_required: bool = False


class AgentSpec(Message):
    name: Name | None = None
    description: str | None = None
    version: Name | None = None
    methods: MethodsSpec = MethodsSpec()
    scheduled_methods: list[MethodSpec | Name] = []
    parameters: list[ParameterSpec] = Field([], max_length=200)
    webhook_url: HttpUrl | None = Field(None, description="Leave out for an agent that pulls.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({parameter.name for parameter in self.parameters}) < len(self.parameters):
            raise ValueError("Two parameters have the same name.")
        if any(isinstance(item, MethodSpec) and not item.method for item in self.scheduled_methods):
            raise ValueError("Each of scheduled_methods needs its dotted path, as method.")
        return self

    def all_methods(self) -> list[MethodSpec]:
        scheduled = [
            MethodSpec(method=item) if isinstance(item, str) else item
            for item in self.scheduled_methods
        ]
        standard = [method for _, method in self.methods if isinstance(method, MethodSpec)]
        return [*scheduled, *standard, *self.methods.custom.values()]

    def find(self, role: str, target: str = "") -> MethodSpec | None:
        """The method for a role. `target` is a custom method's name or a scheduled path."""
        if role == MethodRole.CUSTOM:
            return self.methods.custom.get(target)
        if role == MethodRole.SCHEDULED:
            return next((item for item in self.all_methods() if item.method == target), None)
        method: MethodSpec | None = getattr(self.methods, role)
        return method


class AgentRecord(Document):
    slug: str
    name: str
    transport: str
    online: bool | None
    last_seen_at: Time | None
    declaration: JsonObject
    frozen: bool = Field(False, description="By its own freeze, or by its workspace's.")
    webhook_secret: str | None = Field(None, description="Only in the answer to a registration.")


class WebhookSecret(Document):
    webhook_secret: str


class Call(Document):
    """One attempt at one agent method, whichever way it travels."""

    call_id: str
    attempt: int
    agent: str
    job_id: str
    method: MethodRole
    target: str = Field(description="A custom method's name, or a scheduled step's path.")
    arguments: JsonObject
    agent_parameters: dict[str, str]
    timeout: float
    lease_seconds: float
    memo: dict[str, str] = Field(description="What an earlier attempt left when it suspended.")


class Claim(Message):
    agent: Slug | None = None
    instance: Id | None = Field(None, description="Names this process among the agent's replicas.")


class Claimed(Document):
    call: Call | None


class Heartbeat(Claim):
    stopping: bool = Field(False, description="This process is shutting down.")
    calls: dict[Id, Ordinal] = Field({}, description="The attempt held, by call id.")


class HeartbeatReply(Document):
    lost: list[str]


class AwaitedRequest(Message):
    approval_request_id: Id
    round: Ordinal = 1
    for_outcome: bool = Field(False, description="It waits until the server has run the action.")


class Suspension(AwaitedRequest):
    others: list[AwaitedRequest] = Field([], description="The end of any of these resumes it too.")
    until: Time | None = None
    memo: dict[str, str] = {}


class CallResult(Message):
    """How an attempt ended. With no `error`, `suspended` or `released`, the method returned."""

    attempt: Ordinal | None = Field(None, description="Optional after a webhook's 202.")
    response: JobResponse | None = None
    result: Any = None
    error: str | None = None
    traceback: str | None = None
    suspended: Suspension | None = None
    released: bool = Field(False, description="Handed back unfinished, for another replica.")


class CallRecord(Document):
    call_id: str
    agent: str
    job_id: str
    method: MethodRole
    target: str
    status: WorkStatus
    attempts: int
    result: Any
    error: str | None
    traceback: str | None
    due_at: Time | None
    created_at: Time
    finished_at: Time | None
