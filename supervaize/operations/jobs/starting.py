"""Creating and starting jobs."""

import uuid
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from cases import agents, lookup
from cases.models import Agent, Job
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.db import transactions, writes
from supervaize.operations.jobs import methods
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict
from supervaize.protocol.jobs import NewJob, StartJob
from supervaize.protocol.statuses import EntityStatus, MethodRole
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


@transactions.atomic()
def create_job(
    actor: Actor, new: NewJob, *, implicit: bool = False, is_run: bool = False
) -> tuple[Job, bool]:
    """Create a job that the caller runs itself."""
    actor.require_agent("make a job that it runs itself")
    agent = agents.ensure_agent(actor, actor.own_agent_slug(new.agent))
    return _store(agent, new, status=EntityStatus.IN_PROGRESS, implicit=implicit, is_run=is_run)


@transactions.atomic()
def start_job(
    actor: Actor, slug: str, start: StartJob, *, on_behalf_of: str = ""
) -> tuple[Job, bool]:
    """Create a job, and queue the call of its agent's `job_start`."""
    agent = agents.find_agent(actor, slug)
    actor.require_leave_to_start(slug, "start a job")
    fields = methods.read_fields(methods.find_method(agent, MethodRole.JOB_START), start.fields)
    started_by = str(actor.membership or on_behalf_of)
    job, created = _store(
        agent, start, status=EntityStatus.QUEUED, fields=fields, started_by=started_by
    )
    if created:
        require_parameters(agent)
        queue.enqueue(queue.build_call(job, MethodRole.JOB_START, arguments={"fields": fields}))
        trail.record(actor, "job.started", job.job_id, agent=slug)
    return job, created


@transactions.atomic()
def start_again(actor: Actor, failed: Job, start: StartJob) -> Job:
    """Start a job in place of a failed one, and link all earlier tries to it."""
    failed = lookup.lock_job(failed.pk)
    job, created = start_job(actor, failed.agent.slug, start)
    if created and failed.status == EntityStatus.FAILED:
        latest = failed.started_again_as_id or failed.pk
        Job.objects.filter(Q(pk=latest) | Q(started_again_as=latest)).update(started_again_as=job)
        trail.record(actor, "job.started_again", failed.job_id, new_job_id=job.job_id)
    return job


def require_parameters(agent: Agent) -> None:
    required = [parameter.name for parameter in agent.spec.parameters if parameter.is_required]
    if required and (missing := sorted(set(required) - set(agents.parameter_values(agent)))):
        raise Conflict(
            f"A manager must first set these parameters of {agent.slug!r}: {', '.join(missing)}.",
            code="parameters_missing",
        )


def _store(agent: Agent, new: NewJob | StartJob, **columns: Any) -> tuple[Job, bool]:
    instructions, now = new.job_instructions, timezone.now()
    content = new.as_json(omit=("job_id", "agent", "fields"), defaults=False)
    fingerprint = exact_json.fingerprint([agent.slug, content, columns.get("fields")])
    duration = instructions.max_duration if instructions else None
    columns = {
        "agent": agent,
        "name": new.name or "",
        "requested_by": new.requested_by or "",
        "job_instructions": instructions.as_json() if instructions else {},
        "fingerprint": fingerprint,
        "created_at": now,
        "deadline": now + timedelta(seconds=duration) if duration else None,
        **columns,
    }
    if new.job_id:
        job, created = Job.objects.get_or_create(
            columns, workspace=agent.workspace, job_id=new.job_id
        )
    else:
        job, created = Job(workspace=agent.workspace, job_id=new_id("job"), **columns), True
        writes.give_key(job)
        writes.add(job)
    if job.fingerprint != fingerprint:
        raise Conflict(f"Job {job.job_id!r} already exists, with other content.")
    if created and job.deadline:
        queue.enqueue(queue.build(WorkKind.JOB_DEADLINE, job, job.deadline))
    return job, created
