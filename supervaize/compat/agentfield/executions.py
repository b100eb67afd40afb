"""An execution is a job with one case, and its notes are steps."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from cases import lookup
from cases.models import Job
from scheduling.models import OUTSTANDING
from supervaize.compat import lenient_json
from supervaize.compat.models import Execution, Remote
from supervaize.db import transactions
from supervaize.operations.approvals import handover
from supervaize.operations.jobs import (
    cases,
    deadlines,
    methods,
    responding,
    starting,
    steps,
    stopping,
)
from supervaize.protocol.errors import NotFound
from supervaize.protocol.jobs import JobResponse, NewCase, NewJob, StartJob
from supervaize.protocol.statuses import AGREEING, ENDED, EntityStatus, MethodRole
from supervaize.protocol.steps import CaseNodeUpdate
from supervaize.protocol.values import format_optional_time, format_time
from supervaize.workspaces.access import Actor

CASE_ID = "execution"
DISPATCH_AGAIN = "dispatch-again"
_THEIR_STATUS = {
    "in_progress": "running",
    "awaiting": "waiting",
    "completed": "succeeded",
    "cancelling": "cancelled",
}


@transactions.atomic()
def start(
    actor: Actor, target: str, job_id: str, given: Any, run_id: str | None, parent_id: str | None
) -> Job:
    with suppress(NotFound):
        return lookup.find_job(actor, job_id)
    parent = lock_parent(actor, parent_id)
    if parent:
        lookup.require_not_stopped(parent)
    node, _, reasoner = target.rpartition(".")
    fields = {"reasoner": reasoner, "input": given or {}}
    job, _ = starting.start_job(
        actor,
        node,
        StartJob(job_id=job_id, name=actor.workspace.mask.cut(reasoner, 1000), fields=fields),
    )
    execution_of(job, run_id=run_id)
    adopt(parent, job)
    return job


def lock_parent(actor: Actor, their_id: Any, node: Any = None) -> Job | None:
    """Lock the execution that started another, before that one, as a stop does."""
    if their_id and actor.agent_slugs:
        known = unquote(lenient_json.text_of(their_id) or "")
        with suppress(NotFound):
            return lock(actor, known).job
        if node:
            # Events come in any order, so the parent's own may be yet to come.
            return lock(actor, known, node).job
    return None


def adopt(parent: Job | None, child: Job) -> None:
    if parent and parent != child and child.parent_id is None:
        child.parent = parent
        child.save(update_fields=["parent"])
        if parent.stopped_at and child.is_open:
            stopping.stop(Actor.system(child.workspace), child, stopping.PARENT_STOPPED)


@transactions.atomic()
def note_waiting(actor: Actor, their_id: str, node: str, *, is_waiting: bool) -> None:
    """Show that an execution waits for a child that has paused, or no longer does."""
    job = lock(actor, their_id, node).job
    if job.is_open and job.reported_status not in ENDED:
        status = EntityStatus.AWAITING if is_waiting else EntityStatus.IN_PROGRESS
        message = "It waits for an execution that it started." if is_waiting else ""
        responding.respond(actor, job.job_id, JobResponse(status=status, message=message))


def execution_of(job: Job, *, run_id: str | None = None, is_direct: bool = False) -> Execution:
    """The execution of a locked job.

    It is made on first use, since a job may also be started from the admin.
    """
    defaults: dict[str, Any] = {"run_id": run_id or job.job_id, "is_direct": is_direct}
    if is_direct:
        remote = Remote.objects.filter(agent=job.agent_id).first()
        defaults["instance_id"] = remote.instance_id if remote else ""
    execution, created = Execution.objects.get_or_create(job=job, defaults=defaults)
    if created and job.is_open and not job.cases.filter(case_id=CASE_ID).exists():
        cases.add_case(job, NewCase(case_id=CASE_ID, name=job.name or "Execution"))
    execution.job = job
    return execution


def lock(actor: Actor, their_id: Any, node: Any = None) -> Execution:
    """Find an execution and lock its job.

    With `node`, one that was called on that node directly is created.
    """
    actor.require_agent("report on an execution")
    job_id = lenient_json.id_of(their_id, "execution_id")
    slug = actor.own_agent_slug(str(node)) if node else None
    try:
        job, is_direct = deadlines.lock_job(actor, job_id), False
    except NotFound:
        if slug is None:
            raise
        starting.create_job(actor, NewJob(job_id=job_id, agent=slug))
        job, is_direct = deadlines.lock_job(actor, job_id), True
    if slug not in (None, job.agent.slug):
        raise NotFound(f"Node {slug!r} has no execution {job_id!r}.")
    return execution_of(job, is_direct=is_direct)


@transactions.atomic()
def add_note(actor: Actor, their_id: Any, body: dict[str, Any]) -> None:
    job = lock(actor, their_id, body.get("agent_node_id")).job
    payload = {"tags": body["tags"]} if body.get("tags") else None
    note = CaseNodeUpdate(
        name="Note", message=lenient_json.text_of(body.get("message")), payload=payload
    )
    steps.report(actor, job.job_id, CASE_ID, [note])


@transactions.atomic()
def handle_lost_process(actor: Actor, job_id: str, *, redispatch: bool) -> None:
    execution = lock(actor, job_id)
    job = execution.job
    outstanding = job.work.calls().filter(status__in=OUTSTANDING)
    if not job.is_open or outstanding.exclude(method=MethodRole.HUMAN_ANSWER).exists():
        return
    execution.instance_id = ""
    execution.save(update_fields=["instance_id"])
    handover.give_up(job)
    family = [job.pk, *lookup.descendants(job)]
    agreed = job.workspace.requests.filter(job__in=family, status__in=AGREEING)
    # A parent on this node starts its child again itself.
    is_local_child = job.parent is not None and job.parent.agent_id == job.agent_id
    if redispatch and not is_local_child and not agreed.exclude(handed_over_at=None).exists():
        methods.call_method(actor, job_id, MethodRole.CUSTOM, DISPATCH_AGAIN)
    elif (
        job.requests.pending().exists()
        or job.requests.redeemable().exists()
        or outstanding.exists()
    ):
        set_message(
            actor, job, "The node restarted, and no longer waits. Dispatch it again to go on."
        )
    else:
        lost = JobResponse(
            status=EntityStatus.FAILED, error_message="The node restarted during it."
        )
        responding.respond(actor, job_id, lost)


def record(job: Job) -> dict[str, Any]:
    execution = Execution.objects.filter(job=job).first()
    run_id = execution.run_id if execution else job.job_id
    error = job.stop_reason or job.error_message or None
    took = job.finished_at - job.created_at if job.finished_at else None
    return {
        "execution_id": job.job_id,
        "run_id": run_id,
        "workflow_id": run_id,
        "status": _THEIR_STATUS.get(job.status, job.status),
        "result": (job.payload or {}).get("result"),
        "error": error,
        "error_message": error,
        "created_at": format_time(job.created_at),
        "finished_at": format_optional_time(job.finished_at),
        "duration_ms": round(took.total_seconds() * 1000) if took else None,
    }


def set_message(actor: Actor, job: Job, message: str) -> None:
    if job.is_open:
        responding.respond(
            actor, job.job_id, JobResponse(status=EntityStatus.IN_PROGRESS, message=message)
        )
