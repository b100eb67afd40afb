"""A request for a person: asking, deciding and redeeming it, and its record."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from supervaize.protocol import limits
from supervaize.protocol.base import Document, Message
from supervaize.protocol.files import FileRecord
from supervaize.protocol.grants import NewGrant
from supervaize.protocol.jobs import JobName
from supervaize.protocol.statuses import RedemptionStatus, RequestKind, RequestStatus
from supervaize.protocol.values import Hours, HttpUrl, Id, JsonObject, Name, Ordinal, Slug, Time

DEFAULT_EXPIRY_HOURS = 72
DEFAULT_REDEEM_HOURS = 24


class Action(Message):
    name: Name
    arguments: JsonObject = {}


class Owner(Message):
    user_id: Name
    tenant_id: Name | None = None


class Reviewers(Message):
    users: list[Name] = Field([], max_length=1000)
    teams: list[Name] = Field([], max_length=1000)

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not self.users and not self.teams:
            raise ValueError("Name at least one user or team, or leave reviewers out.")
        return self


class Escalation(Message):
    after_hours: Hours
    teams: list[Name] = Field(min_length=1, max_length=1000)


class Stage(Message):
    """People who decide once the stage before theirs is met."""

    name: Name | None = None
    reviewers: Reviewers
    quorum: Ordinal | None = None


Stages = Annotated[list[Stage], Field(min_length=1, max_length=limits.STAGES)]
CommentedDecisions = list[Literal["approved", "rejected", "request_changes"]]


class Redeemer(Message):
    """Who would spend an approval."""

    attempt: Name
    job_id: Id | None = Field(None, description="The job that will act, which must not be stopped.")
    heartbeats: bool = Field(False, description="It will send heartbeats, and this is the first.")


class Ask(Message):
    """A request for a person."""

    approval_request_id: Id | None = None
    agent: Slug | None = Field(None, description="Needed when the key serves several agents.")
    job_id: Id | None = None
    job_name: JobName | None = Field(None, description="It makes job_id a run, if that is new.")
    case_id: Id | None = None
    round: Ordinal = 1
    kind: RequestKind | None = None
    title: str | None = None
    description: str | None = Field(None, description="Markdown.")
    payload: JsonObject | None = None
    form: JsonObject | None = Field(None, description="A supervaizer_form.")
    form_schema: JsonObject | None = Field(None, description="A form as a flat JSON Schema.")
    options: list[Any] | None = Field(None, min_length=1, max_length=limits.FIELD_CHOICES)
    approval_request_url: HttpUrl | None = None
    callback_url: HttpUrl | None = None
    expires_in_hours: Hours | None = None
    expires_at: Time | None = None
    default_fields: JsonObject | None = None
    owner: Owner | None = None
    conversation_id: Name | None = None
    action: Action | None = None
    arguments_schema: JsonObject | None = Field(
        None, description="A JSON Schema for the action's arguments."
    )
    fit_schema: bool | None = Field(
        None, description="Drop the schema's rules that the arguments break, rather than refuse."
    )
    editable: list[str] | None = Field(
        None, max_length=limits.FORM_FIELDS, description="Paths, such as lines.*.quantity."
    )
    attachments: list[Id] | None = Field(
        None, max_length=limits.ATTACHMENTS, description="Ids of uploaded files."
    )
    redeem_within_hours: Hours | None = None
    reviewers: Reviewers | None = None
    quorum: Ordinal | None = None
    stages: Stages | None = Field(None, description="In order, instead of reviewers and quorum.")
    require_comment: CommentedDecisions | None = Field(None, description="These need feedback.")
    four_eyes: bool | None = None
    requested_by: Name | None = None
    remind_after_hours: Hours | None = None
    escalate: Escalation | None = None
    needs_person: str | None = Field(
        None, min_length=1, max_length=2000, description="Why no policy or grant may approve it."
    )
    run: bool | None = Field(None, description="The server carries this declared action out.")
    redeem: Redeemer | None = Field(None, description="Redeem it too, if it is approved as sent.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.case_id and not self.job_id:
            raise ValueError("case_id needs its job_id.")
        if self.job_name and (self.case_id or not self.job_id):
            raise ValueError("job_name needs a job_id, and a run takes no case_id.")
        if sum(given is not None for given in (self.form, self.form_schema, self.options)) > 1:
            raise ValueError("Give only one of form, form_schema and options.")
        if self.expires_in_hours and self.expires_at:
            raise ValueError("Give expires_in_hours or expires_at, not both.")
        if self.owner and (self.reviewers or self.quorum or self.stages or self.four_eyes):
            raise ValueError(
                "owner cannot be combined with reviewers, quorum, stages or four_eyes."
            )
        if self.stages and (self.reviewers or self.quorum):
            raise ValueError("Give stages, or reviewers and quorum, not both.")
        if self.action and self.kind == RequestKind.CLARIFICATION:
            raise ValueError("A request with an action is an approval, so kind cannot differ.")
        if not self.action and (self.editable or self.arguments_schema is not None):
            raise ValueError("editable and arguments_schema describe an action. Give one.")
        if self.redeem and (self.run or not self.action):
            raise ValueError("redeem needs an action that the caller runs itself.")
        if self.run and self.owner:
            raise ValueError("Only members and policies approve what the server runs: no owner.")
        return self


class Decision(Message):
    decision: Literal["approved", "rejected", "request_changes", "answered"] | None = None
    feedback: str | None = None
    fields: JsonObject | None = None
    arguments: JsonObject | None = Field(None, description="The editable arguments that change.")
    revision: Ordinal = 1
    grant: NewGrant | None = Field(None, description="Also approve later ones in this job.")

    @model_validator(mode="before")
    @classmethod
    def _ignore_claimed_identity(cls, data: Any) -> Any:
        """Drop any claim of who decides, which only the key or the session can say."""
        if isinstance(data, dict):
            return {key: data[key] for key in data if key not in ("approver", "decided_by")}
        return data

    @field_validator("decision", mode="before")
    @classmethod
    def _any_letter_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value


class Resolution(Decision):
    """A decision that the agent's own app relays for one of its users."""

    user_id: Name
    tenant_id: Name | None = None


class Redeem(Redeemer):
    action: Action


class ReportOutcome(Message):
    attempt: Name
    status: Literal["succeeded", "failed"]
    result: Any = None
    tool_error: bool = Field(False, description="The tool reported an error, and may have acted.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tool_error and self.status != "failed":
            raise ValueError("tool_error goes only with the status failed.")
        return self


class ActionHeartbeat(Message):
    """A sign of life from the attempt that redeemed an approval, until it has an outcome."""

    attempt: Name
    given_up: bool = Field(False, description="It has ended, and does not know the outcome.")


class RefuseEdit(Message):
    """An agent's word that it cannot run the action as it was edited."""

    revision: Ordinal
    reason: str = Field(min_length=1, max_length=2000)


class Outcome(Document):
    status: Literal["succeeded", "failed"]
    result: Any
    recorded_at: Time
    settled_by: str | None


class Redeemed(Document):
    idempotency_key: str
    action: Action
    first: bool
    outcome: Outcome | None


class VoteRecord(Document):
    username: str
    decision: RequestStatus
    revision: int
    counts: bool
    feedback: str
    fields: JsonObject | None
    arguments: JsonObject | None
    created_at: Time
    on_behalf_of: str | None = Field(None, description="The member whom the voter covered for.")
    via: str | None = Field(None, description="page, bulk, slack or api.")


class RequirementRecord(Document):
    source: str = Field(description="request, or policy:NAME.")
    stage: int | None = Field(description="Its place among its source's stages, from 1.")
    name: str | None
    reviewers: Reviewers | None
    quorum: int
    approved_by: list[str]
    met: bool


class PolicyNote(Document):
    """Why an approve policy did or did not approve a request."""

    name: str
    approved: bool
    reason: str
    revision: int | None = None


class AppliedPolicy(Document):
    name: str
    effect: str
    revision: int
    policy_id: int | None = Field(None, description="Tells it from an earlier policy of its name.")
    unevaluated: list[str]
    reason: str | None = Field(None, description="Why it applies, if its conditions do not say.")


class RequestRecord(Document):
    """A request for a person, as stored."""

    approval_request_id: str
    round: int
    agent: str
    job_id: str
    case_id: str
    kind: RequestKind
    status: RequestStatus
    revision: int
    review_url: str
    title: str
    description: str
    payload: JsonObject | None
    form: JsonObject | None
    options: list[Any] | None
    approval_request_url: str | None
    callback_url: str | None
    expires_in_hours: float | None
    expires_at: Time
    default_fields: JsonObject | None
    owner: Owner | None
    conversation_id: str | None
    action: Action | None
    proposed_action: Action | None
    editable: list[str]
    redeem_within_hours: float | None
    redeem_by: Time | None
    redemption: RedemptionStatus | None
    outcome: Outcome | None
    reviewers: Reviewers | None
    quorum: int
    four_eyes: bool
    requested_by: str | None
    remind_after_hours: float | None
    escalate: Escalation | None
    policies: list[AppliedPolicy]
    feedback: str
    fields: JsonObject | None
    decided_by: list[str]
    decided_at: Time | None
    votes: list[VoteRecord]
    created_at: Time
    arguments_schema: JsonObject | None = None
    form_schema: JsonObject | None = None
    fit_schema: bool | None = None
    attachments: list[FileRecord] = []
    edit_refusal: str | None = Field(None, description="Why the agent could not use the edit.")
    heartbeat_at: Time | None = Field(None, description="When the redeeming attempt last ran.")
    given_up: bool = Field(False, description="That attempt ended without knowing the outcome.")
    stages: list[Stage] | None = None
    require_comment: list[str] = []
    requirements: list[RequirementRecord] = []
    stranded: bool = Field(False, description="Those who may still vote cannot meet them.")
    policy_notes: list[PolicyNote] = []
    revoked_at: Time | None = None
    revocation_reason: str | None = None
    withdrawn: bool = Field(False, description="A manager ended the approval. Ask the next round.")
    needs_person: str | None = None
    grant_id: str | None = Field(None, description="The grant that approved it.")
    tool_error: bool = Field(False, description="It failed, and may still have taken effect.")
    run: bool = Field(False, description="The server carries it out, and no agent redeems it.")
    declaration_revision: int | None = Field(None, description="If its action was declared.")
    redeemed: Redeemed | None = Field(None, description="Only for the ask that redeemed it.")

    @property
    def has_run(self) -> bool:
        """Whether its action has run, or never will."""
        if self.redemption == RedemptionStatus.REDEEMED:
            return bool(self.outcome or self.given_up)
        return (
            self.status != RequestStatus.PENDING and self.redemption != RedemptionStatus.AVAILABLE
        )
