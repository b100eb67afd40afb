"""What a node reports of how an execution ended."""

from typing import Any
from urllib.parse import unquote

from cases.models import Job
from scheduling import queue
from supervaize.compat import lenient_json
from supervaize.compat.agentfield import executions, pauses
from supervaize.compat.models import Execution
from supervaize.db import transactions
from supervaize.operations.approvals import handover
from supervaize.operations.jobs import deadlines, job_status, responding, steps
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict, Invalid, TooLarge
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, WorkStatus
from supervaize.protocol.steps import CaseNodeUpdate
from supervaize.workspaces.access import Actor

_ENDINGS = {
    "succeeded": EntityStatus.COMPLETED,
    "failed": EntityStatus.FAILED,
    "timeout": EntityStatus.FAILED,
    "cancelled": EntityStatus.CANCELLED,
}


@transactions.atomic()
def follow_workflow_event(actor: Actor, body: dict[str, Any]) -> None:
    """Apply a workflow event to a direct call, which reports in no other way.

    Dispatched executions ignore these, since they come in any order.
    """
    node = body.get("agent_node_id")
    parent = executions.lock_parent(actor, body.get("parent_execution_id"), node)
    their_id = unquote(lenient_json.text_of(body.get("execution_id")) or "")
    execution = executions.lock(actor, their_id, node)
    job = execution.job
    if not execution.is_direct:
        return
    executions.adopt(parent, job)
    # Only one of its events may hold the input, and that need not come first.
    if not (job.fields or {}).get("input"):
        job.name = lenient_json.text_of(body.get("reasoner_id")) or job.name
        given = lenient_json.object_of(body.get("input_data")) or {}
        job.fields = {"reasoner": job.name, "input": given}
        job.save(update_fields=["name", "fields"])
    if str(body.get("status")) in _ENDINGS:
        _apply(actor, execution, body)


@transactions.atomic()
def report_status(actor: Actor, their_id: str, body: dict[str, Any]) -> Conflict | None:
    """Apply a final status. A refusal is returned rather than raised, so that the result stays."""
    execution, status = executions.lock(actor, their_id), str(body.get("status"))
    if status in ("running", "waiting", "queued", "pending"):
        return None
    if status not in _ENDINGS:
        raise Invalid.at("status", f"Send running or one of {', '.join(_ENDINGS)}.")
    return _apply(actor, execution, body)


def _apply(actor: Actor, execution: Execution, body: dict[str, Any]) -> Conflict | None:
    job, response = execution.job, _response_of(body)
    says_more = response.status != EntityStatus.CANCELLED or body.get("result") is not None
    if job.stopped_at:
        if says_more and _keep(actor, job, "Late result", response):
            responding.respond(actor, job.job_id, response)
    elif _is_cut_off(execution, body):
        # A redeploy must not end a pending approval. The next registration decides what follows.
        if says_more:
            _keep(actor, job, "Ended while shutting down", response)
        executions.set_message(actor, job, "The node shut down during this execution.")
        return None
    elif job.is_open or (job.status == EntityStatus.FAILED and job.reported_status not in ENDED):
        _end(actor, job, response)
    elif job.status != response.status:
        if response.status == EntityStatus.COMPLETED:
            _keep(actor, job, "Late result", response)
        return Conflict(f"This execution has already ended as {executions.record(job)['status']}.")
    if response.status == EntityStatus.COMPLETED:
        job.refresh_from_db()
        handover.record_success(job, (response.payload or {}).get("result"))
    return None


def _is_cut_off(execution: Execution, body: dict[str, Any]) -> bool:
    """Whether the node's shutdown ended the execution.

    TypeScript's then blames the control plane, or returns whatever its cancelled pause led to.
    """
    job, details = execution.job, lenient_json.object_of(body.get("error_details")) or {}
    if "shutdown" in (details.get("reason"), body.get("status_reason")):
        return True
    if body.get("error") == "cancelled_by_control_plane":
        return job.is_open
    is_replaced = not execution.instance_id and not execution.is_direct
    if not (job.agent.stopped_instance or is_replaced):
        return False
    is_waiting = job.requests.pending().exists() or job.requests.redeemable().exists()
    return job.is_open and (is_waiting or body["status"] == "cancelled")


def _response_of(body: dict[str, Any]) -> JobResponse:
    response = JobResponse(
        status=_ENDINGS[body["status"]],
        payload={"result": body.get("result")},
        error_message=lenient_json.text_of(body.get("error")),
    )
    try:
        exact_json.check_item_size(response.as_json(), "Its result was not kept. It")
    except TooLarge as error:
        # The node would not send it again, and the execution would run for ever.
        return JobResponse(status=response.status, message=error.message)
    return response


def _keep(actor: Actor, job: Job, name: str, response: JobResponse) -> bool:
    """Show as a step a result that does not end the execution. Returns False for a repeat."""
    said = {"name": name, "payload": response.payload, "error": response.error_message}
    step = CaseNodeUpdate.read({**said, "step_id": f"result:{exact_json.fingerprint(said)}"})
    has_case = job.cases.filter(case_id=executions.CASE_ID).exists()
    return not has_case or steps.report(actor, job.job_id, executions.CASE_ID, [step])[1]


def _end(actor: Actor, job: Job, response: JobResponse) -> None:
    """End an execution and cancel its requests.

    `pause()` gives up on its own clock and tells nobody, so one may still be pending.
    """
    deadlines.expire_overdue_in_job(job)
    pauses.abandon(actor, job, "The execution ended without waiting for it.")
    queue.cancel_waiting(job.work.calls(), "The execution has ended.")
    answers = job.work.calls().filter(method=MethodRole.HUMAN_ANSWER)
    answers.set_aside().update(status=WorkStatus.CANCELLED)
    # A dispatch that was given up as doubtful did arrive, so it must not be retried.
    doubted = job.work.calls().filter(status=WorkStatus.FAILED)
    if doubted.exclude(method=MethodRole.HUMAN_ANSWER).update(status=WorkStatus.COMPLETED):
        job_status.reopen(job)
        job.save()
    responding.respond(actor, job.job_id, response)
