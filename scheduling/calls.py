"""An agent call as it travels, whatever its transport."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings

from cases import agents
from cases.models import Agent, Job, Transport
from scheduling.models import Work
from supervaize.protocol.agents import DEFAULT_TIMEOUT_SECONDS, Call, MethodSpec
from supervaize.protocol.statuses import MethodRole
from supervaize.protocol.values import format_time

_REMOTE_TIMEOUT_SECONDS = 3600.0


@dataclass(frozen=True)
class Accepted:
    """A remote agent took the call, and will report its result later."""

    within: timedelta


@dataclass(frozen=True)
class Recheck:
    """A remote agent has the call, and must be asked later how it went."""

    after: timedelta


def job_of(work: Work) -> Job:
    assert work.job is not None, "only a test notification has no job"
    return work.job


def declared_method(agent: Agent, work: Work) -> MethodSpec:
    """The declaration of the method that is called.

    It is empty if the agent has dropped the method since, which is for the agent to say.
    """
    return agent.spec.find(work.method, work.target) or MethodSpec()


def timeout_of(agent: Agent, work: Work) -> float:
    runs_our_sdk = agent.transport in (Transport.HOSTED, Transport.PULL)
    default = DEFAULT_TIMEOUT_SECONDS if runs_our_sdk else _REMOTE_TIMEOUT_SECONDS
    return declared_method(agent, work).timeout or default


def call_message(work: Work) -> Call:
    job = job_of(work)
    arguments = work.arguments
    if work.method != MethodRole.SCHEDULED:
        constants = declared_method(job.agent, work).params or {}
        arguments = {**constants, **arguments, "job_id": job.job_id, "context": _context(work)}
    return Call(
        call_id=work.public_id,
        attempt=work.attempts,
        agent=job.agent.slug,
        job_id=job.job_id,
        method=MethodRole(work.method),
        target=work.target,
        arguments=arguments,
        agent_parameters=agents.parameter_values(job.agent),
        timeout=timeout_of(job.agent, work),
        lease_seconds=settings.SUPERVAIZE_LEASE_SECONDS,
        memo=work.memo,
    )


def call_body(call: Call) -> dict[str, Any]:
    """A call as JSON values. Pydantic's own would turn exact fractions into strings."""
    return dict(call)


def _context(work: Work) -> dict[str, Any]:
    job = job_of(work)
    return {
        "workspace_id": job.workspace.slug,
        "job_id": job.job_id,
        "started_by": job.started_by,
        "started_at": format_time(job.created_at),
        "requested_by": job.requested_by or None,
        "job_instructions": job.job_instructions,
        "call_id": work.public_id,
        "case_id": work.arguments.get("case_id"),
        "approval_request_id": work.arguments.get("approval_request_id"),
    }
