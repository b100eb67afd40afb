"""Making jobs, taking an agent's word on them, and calling their methods."""

import uuid
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from approvals.forms.answer import read_answers
from cases import agents, lookup
from cases.models import Agent, Job, Transport
from scheduling import queue
from scheduling.models import OUTSTANDING, Work, WorkKind
from supervaize.operations.jobs import deadlines, job_status, stopping
from supervaize.operations.work import job_responses
from supervaize.protocol import exact_json
from supervaize.protocol.agents import MethodSpec
from supervaize.protocol.errors import Conflict, Invalid, NotFound
from supervaize.protocol.jobs import JobResponse, NewJob, StartJob
from supervaize.protocol.statuses import EntityStatus, MethodRole
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


@transaction.atomic
def create_job(actor: Actor, new: NewJob, *, implicit: bool = False) -> tuple[Job, bool]:
    """A job that the caller runs itself."""
    actor.require_agent("make a job that it runs itself")
    agent = agents.ensure_agent(actor, actor.own_agent_slug(new.agent))
    return _store(agent, new, status=EntityStatus.IN_PROGRESS, implicit=implicit)


@transaction.atomic
def start_job(actor: Actor, slug: str, start: StartJob) -> tuple[Job, bool]:
    """A job for which the server calls the agent's `job_start`."""
    agent = agents.find_agent(actor, slug)
    actor.require_control(slug, "start a job")
    fields = _read_fields(declared(agent, MethodRole.JOB_START), start.fields)
    started_by = str(actor.membership or "")
    job, created = _store(
        agent, start, status=EntityStatus.QUEUED, fields=fields, started_by=started_by
    )
    if created:
        _require_parameters(agent)
        queue.owe(queue.draft_call(job, MethodRole.JOB_START, arguments={"fields": fields}))
        trail.record(actor, "job.started", job.job_id, agent=slug)
    return job, created


@transaction.atomic
def respond(actor: Actor, job_id: str, response: JobResponse) -> Job:
    job = deadlines.lock_job(actor, job_id)
    actor.require_agent("report on a job")
    if response.job_id not in (None, job.job_id):
        raise Invalid.at("job_id", "This is not the job that the address names.")
    exact_json.check_item_size(response.as_json(), "This response")
    if job.agent.transport == Transport.WEBHOOK and response.status != EntityStatus.IN_PROGRESS:
        job_responses.count(job)
    apply_response(job, response)
    job_status.settle(job)
    return job


def apply_response(job: Job, response: JobResponse) -> None:
    """The caller holds the job's lock, and settles it afterwards."""
    job.message = response.message
    if response.payload is not None:
        job.payload = response.payload
    job.error_message = response.error_message or ""
    job.error_traceback = response.error_traceback or ""
    if response.status not in (EntityStatus.CANCELLED, EntityStatus.CANCELLING):
        job.reported_status = response.status
    elif job.is_open:
        agent = Actor.agent(job.workspace, job.agent.slug)
        reason = response.message or "The agent cancelled it."
        stopping.stop(agent, job, reason, call_agent=False)


@transaction.atomic
def call_method(
    actor: Actor,
    job_id: str,
    role: MethodRole,
    name: str = "",
    fields: dict[str, Any] | None = None,
) -> Work:
    """Owe a call of `job_poll`, `job_status` or a custom method."""
    job = deadlines.lock_job(actor, job_id)
    actor.require_control(job.agent.slug, "call a job's method")
    method = declared(job.agent, role, name)
    if role == MethodRole.JOB_POLL:
        lookup.require_open(job)
    elif role == MethodRole.CUSTOM:
        lookup.require_not_stopped(job)
    arguments = {}
    if role == MethodRole.CUSTOM:
        arguments["fields"] = _read_fields(method, fields)
        trail.record(actor, "job.method_called", job.job_id, method=name)
    elif waiting := job.work.filter(method=role, status__in=OUTSTANDING, attempts=0).first():
        return waiting
    work = queue.draft_call(job, role, target=name, arguments=arguments)
    queue.owe(work)
    return work


def declared(agent: Agent, role: MethodRole, name: str = "") -> MethodSpec:
    if method := agent.spec.find(role, name):
        return method
    if role == MethodRole.CUSTOM:
        raise NotFound(f"Agent {agent.slug!r} declares no method {name!r}.")
    raise Conflict(f"Agent {agent.slug!r} declares no {role} method.", code="method_not_declared")


def _read_fields(method: MethodSpec, given: dict[str, Any] | None) -> dict[str, Any]:
    """A method that declares no fields takes whatever it is given."""
    exact_json.check_item_size(given, "fields")
    return read_answers(method.fields, given or {}) if method.fields else given or {}


def _require_parameters(agent: Agent) -> None:
    required = [parameter.name for parameter in agent.spec.parameters if parameter.is_required]
    if required and (missing := sorted(set(required) - set(agents.parameter_values(agent)))):
        raise Conflict(
            f"A manager must first set these parameters of {agent.slug!r}: {', '.join(missing)}.",
            code="parameters_missing",
        )


def _store(agent: Agent, new: NewJob | StartJob, **columns: Any) -> tuple[Job, bool]:
    instructions, now = new.job_instructions, timezone.now()
    content = new.as_json(omit=("job_id", "agent", "fields"))
    fingerprint = exact_json.fingerprint([agent.slug, content, columns.get("fields")])
    duration = instructions.max_duration if instructions else None
    job, created = Job.objects.get_or_create(
        workspace=agent.workspace,
        job_id=new.job_id or new_id("job"),
        defaults={
            "agent": agent,
            "name": new.name or "",
            "requested_by": new.requested_by or "",
            "job_instructions": instructions.as_json() if instructions else {},
            "fingerprint": fingerprint,
            "created_at": now,
            "deadline": now + timedelta(seconds=duration) if duration else None,
            **columns,
        },
    )
    if job.fingerprint != fingerprint:
        raise Conflict(f"Job {job.job_id!r} already exists, with other content.")
    if created and job.deadline:
        queue.owe(queue.draft(WorkKind.JOB_DEADLINE, job, job.deadline))
    return job, created
