"""Stopping a job, and the limits that stop it."""

from django.utils import timezone

from cases import lookup
from cases.models import Job
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.db import transactions
from supervaize.operations.approvals import lapsing
from supervaize.operations.jobs import job_status
from supervaize.protocol.statuses import EntityStatus, MethodRole, WorkStatus
from supervaize.protocol.values import format_decimal
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

STOPPED = "The job was stopped."
PARENT_STOPPED = "The job that started it was stopped."


@transactions.atomic()
def stop_job(actor: Actor, job_id: str, reason: str | None = None) -> Job:
    job = lookup.find_job(actor, job_id, lock=True)
    actor.require_control(job.agent.slug, "stop a job")
    if not job.stopped_at:
        if job.is_run:
            # One that has gone quiet could still go on.
            job_status.reopen(job)
        lookup.require_open(job)
        stop(actor, job, reason or f"Stopped by {actor.name}.")
    return job


def stop(actor: Actor, job: Job, reason: str, *, call_agent: bool = True) -> None:
    """Cancel an open job, all that waits in it, and the jobs that it started.

    The caller holds its lock.
    """
    _stop_alone(actor, job, reason, call_agent=call_agent)
    for child in map(lookup.lock_job, lookup.descendants(job)):
        if child.is_open:
            _stop_alone(actor, child, PARENT_STOPPED, call_agent=True)


def _stop_alone(actor: Actor, job: Job, reason: str, *, call_agent: bool) -> None:
    trail.record(actor, "job.stopped", job.job_id, reason=reason)
    now = timezone.now()
    job.stopped_at, job.stop_reason, job.status = now, reason, EntityStatus.CANCELLING
    queue.cancel_waiting(job.work.exclude(kind=WorkKind.ACTION), STOPPED)
    # A worker ends these, with the outcome that their earlier tries call for.
    for action in job.work.filter(
        kind=WorkKind.ACTION, status=WorkStatus.PENDING
    ).select_for_update(no_key=True):
        action.started_at = action.started_at or now
        queue.requeue(action, now, note=STOPPED)
    for accepted in job.work.filter(status=WorkStatus.EXECUTING, worker=""):
        queue.finish(accepted, WorkStatus.CANCELLED, error=STOPPED)
    job.cases.filter(closed_at=None).update(status=EntityStatus.CANCELLED, closed_at=now)
    lapsing.withdraw_all(actor, job, job.requests.all())
    if call_agent and job.agent.spec.methods.job_stop:
        queue.enqueue(queue.build_call(job, MethodRole.JOB_STOP, arguments={"reason": reason}))
    job_status.refresh_status(job)


def enforce_limits(job: Job, *, error: str | None = None) -> None:
    """Stop the job if it has passed a limit. `error` says what just went wrong, if anything."""
    if not job.job_instructions or not job.is_open:
        return
    limits, reason = job.instructions, None
    if limits.max_cost is not None and job.total_cost > limits.max_cost:
        spent, allowed = format_decimal(job.total_cost), format_decimal(limits.max_cost)
        reason = f"max_cost: the job has cost {spent}, above its limit of {allowed}."
    elif job.is_overdue:
        reason = f"max_duration: the job has run for its limit of {limits.max_duration:g} seconds."
    elif error and limits.stop_on_error:
        reason = f"stop_on_error: {job.workspace.mask.cut(error, 500)}"
    if reason:
        stop(Actor.system(job.workspace), job, reason)
