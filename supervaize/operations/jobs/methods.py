"""Queueing calls of the methods that an agent declares."""

from typing import Any

from approvals.forms.answer import read_answers
from cases import lookup
from cases.models import Agent
from scheduling import queue
from scheduling.models import OUTSTANDING, Work
from supervaize.db import transactions
from supervaize.operations.jobs import deadlines
from supervaize.protocol import exact_json
from supervaize.protocol.agents import MethodSpec
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.statuses import MethodRole
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


@transactions.atomic()
def call_method(
    actor: Actor,
    job_id: str,
    role: MethodRole,
    name: str = "",
    fields: dict[str, Any] | None = None,
) -> Work:
    """Queue a call of `job_poll`, `job_status` or a custom method."""
    job = deadlines.lock_job(actor, job_id)
    actor.require_leave_to_start(job.agent.slug, "call a job's method")
    method = find_method(job.agent, role, name)
    if role == MethodRole.JOB_POLL:
        lookup.require_open(job)
    elif role == MethodRole.CUSTOM:
        lookup.require_not_stopped(job)
    arguments = {}
    if role == MethodRole.CUSTOM:
        arguments["fields"] = read_fields(method, fields)
        trail.record(actor, "job.method_called", job.job_id, method=name)
    elif waiting := job.work.filter(method=role, status__in=OUTSTANDING, attempts=0).first():
        return waiting
    work = queue.build_call(job, role, target=name, arguments=arguments)
    queue.enqueue(work)
    return work


def find_method(agent: Agent, role: MethodRole, name: str = "") -> MethodSpec:
    if method := agent.spec.find(role, name):
        return method
    if role == MethodRole.CUSTOM:
        raise NotFound(f"Agent {agent.slug!r} declares no method {name!r}.")
    raise Conflict(f"Agent {agent.slug!r} declares no {role} method.", code="method_not_declared")


def read_fields(method: MethodSpec, given: dict[str, Any] | None) -> dict[str, Any]:
    """Validate a method's input. One that declares no fields takes whatever it is given."""
    exact_json.check_item_size(given, "fields")
    return read_answers(method.fields, given or {}) if method.fields else given or {}
