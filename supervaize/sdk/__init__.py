"""For writing agents. Importing this loads no Django."""

from supervaize.protocol.agents import ParameterSpec as AgentParameter
from supervaize.protocol.errors import (
    Conflict,
    Forbidden,
    Frozen,
    Invalid,
    JobStopped,
    LimitReached,
    NotFound,
    ReplayMismatch,
    SupervaizeError,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from supervaize.protocol.jobs import JobContext, JobInstructions, JobResponse
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.steps import CaseNodeUpdate
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.case import Case
from supervaize.sdk.client.job import Job
from supervaize.sdk.client.results import (
    ActionFailed,
    ApprovalCancelled,
    ApprovalExpired,
    ApprovalHeld,
    ApprovalPending,
    ApprovalRejected,
    ApprovalResult,
    ChangesRequested,
    EditRefused,
    NotApproved,
    OutcomeUnknown,
    StillSending,
)
from supervaize.sdk.guard.call import idempotency_key
from supervaize.sdk.guard.decorator import requires_approval
from supervaize.sdk.guard.money import Money
from supervaize.sdk.runtime.agent import Agent
from supervaize.sdk.runtime.declaration import AgentMethod, AgentMethods
from supervaize.sdk.runtime.running import current_call

__all__ = [
    "Account",
    "ActionFailed",
    "Agent",
    "AgentMethod",
    "AgentMethods",
    "AgentParameter",
    "ApprovalCancelled",
    "ApprovalExpired",
    "ApprovalHeld",
    "ApprovalPending",
    "ApprovalRejected",
    "ApprovalResult",
    "Case",
    "CaseNodeUpdate",
    "ChangesRequested",
    "Conflict",
    "EditRefused",
    "EntityStatus",
    "Forbidden",
    "Frozen",
    "Invalid",
    "Job",
    "JobContext",
    "JobInstructions",
    "JobResponse",
    "JobStopped",
    "LimitReached",
    "Money",
    "NotApproved",
    "NotFound",
    "OutcomeUnknown",
    "ReplayMismatch",
    "StillSending",
    "SupervaizeError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "current_call",
    "idempotency_key",
    "requires_approval",
]
