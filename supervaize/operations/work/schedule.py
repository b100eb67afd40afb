"""A manager's control of scheduled steps, and of failed work."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from approvals.building import check_horizon
from cases import lookup
from cases.models import Agent, Job, Step
from scheduling import queue, wakeups
from scheduling.models import Queue, Work, WorkKind
from supervaize.db import transactions
from supervaize.operations.jobs import deadlines, job_status
from supervaize.operations.work import attempts
from supervaize.protocol.errors import Conflict, Invalid
from supervaize.protocol.statuses import WorkStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


class StepAddress(NamedTuple):
    job_id: str
    case_id: str
    position: int


def run_now(actor: Actor, address: StepAddress) -> Step:
    """Have a pending step run now, even while the schedule is paused."""
    with _locked_step(actor, address, "schedule.run_now") as (step, work):
        _require_in_time(work)
        work.pausable, work.scheduled_at = False, timezone.now()
        queue.requeue(work, work.scheduled_at, note=f"Run now by {actor.label}.")
    return step


def reschedule(actor: Actor, address: StepAddress, at: datetime) -> Step:
    check_horizon(at, "scheduled_at")
    with _locked_step(actor, address, "schedule.rescheduled", to=format_time(at)) as (step, work):
        if work.not_after and at > work.not_after:
            limit = format_time(work.not_after)
            raise Invalid.at("scheduled_at", f"This step must start by {limit}.")
        work.pausable, work.scheduled_at = True, at
        queue.requeue(work, at, note=f"Rescheduled by {actor.label}.")
    return step


def cancel(actor: Actor, address: StepAddress) -> Step:
    with _locked_step(actor, address, "schedule.cancelled") as (step, work):
        queue.finish(work, WorkStatus.CANCELLED, error=f"Cancelled by {actor.label}.")
    return step


@transactions.atomic()
def cancel_all(actor: Actor, job_id: str, case_id: str) -> list[Step]:
    job = deadlines.lock_job(actor, job_id)
    actor.require_control(job.agent.slug, "control a scheduled step")
    case = lookup.find_case(job, case_id)
    pending = Work.objects.filter(job=job, step__case=case, status=WorkStatus.PENDING)
    # Locked, so that no worker claims one between this query and its cancellation.
    locked = pending.select_related("step").select_for_update(no_key=True, of=("self",))
    cancelled = []
    for work in locked.order_by("step__index"):
        assert work.step is not None
        _audit(actor, "schedule.cancelled", StepAddress(job_id, case_id, work.step.index), work)
        queue.finish(work, WorkStatus.CANCELLED, error=f"Cancelled by {actor.label}.")
        cancelled.append(work.step)
    job_status.refresh_status(job)
    return cancelled


def retry_step(actor: Actor, address: StepAddress) -> Step:
    step, work = _find(actor, address)
    step.schedule = retry(actor, work)
    return step


def successor_of(work: Work) -> Job | None:
    """The job that was started in place of this work's, whose work a retry would do again."""
    return work.job.started_again_as if work.job and work.reopens_its_job else None


def retry(actor: Actor, seen: Work, *, even_if_started_again: bool = False) -> Work:
    actor.require_manager("retry failed work")
    with attempts.locked_work(seen) as work:
        if work.status != WorkStatus.FAILED:
            raise Conflict(f"Only failed work can be retried; this is {work.status}.")
        if work.kind == WorkKind.ACTION:
            raise Conflict("Its approval is spent. The agent must ask again, under another id.")
        if work.job and work.is_stopped:
            lookup.require_not_stopped(work.job)
        _require_in_time(work)
        if work.is_past_its_jobs_limit:
            cause = "Its job is past its most seconds, so it would be cancelled. Start it again."
            raise Conflict(cause, code="too_late")
        if (successor := successor_of(work)) and not even_if_started_again:
            raise Conflict(
                f"Its job was started again as {successor.job_id!r}, so a retry would do the work "
                "twice. To do that, press Retry on the job's page.",
                code="started_again",
            )
        work.dismissal = ""
        work.save(update_fields=["dismissal"])
        trail.record(actor, "work.retried", work.public_id, kind=work.kind, what=str(work))
        work.failures, work.error, work.traceback, work.pausable = {}, "", "", False
        queue.requeue(work, timezone.now(), note=f"Retried by {actor.label}.")
        if work.job and work.reopens_its_job:
            job_status.reopen(work.job)
    return work


def try_now(actor: Actor, seen: Work) -> None:
    """Bring forward the next try of work that has failed, and waits to be tried again."""
    actor.require_manager("retry failed work")
    with attempts.locked_work(seen) as work:
        if not work.awaits_another_try:
            raise Conflict(f"It is no longer waiting to be tried again; it is {work.status}.")
        trail.record(actor, "work.retried", work.public_id, kind=work.kind, what=str(work))
        work.pausable = False
        queue.requeue(work, timezone.now(), note=f"Tried now by {actor.label}.")


@transactions.atomic()
def set_paused(actor: Actor, paused: bool) -> None:
    actor.require_manager("pause or resume the schedule")
    workspace = actor.workspace
    workspace.lock()
    workspace.refresh_from_db()
    if workspace.schedule_paused != paused:
        workspace.schedule_paused = paused
        workspace.save(update_fields=["schedule_paused"])
        trail.record(actor, "schedule.paused" if paused else "schedule.resumed", workspace.slug)
        wakeups.wake(*Queue)
        for agent_pk in workspace.agents.values_list("pk", flat=True):
            wakeups.wake(wakeups.topic(Agent, agent_pk))


def _find(actor: Actor, address: StepAddress) -> tuple[Step, Work]:
    job = lookup.find_job(actor, address.job_id)
    actor.require_control(job.agent.slug, "control a scheduled step")
    step = lookup.find_step(lookup.find_case(job, address.case_id), address.position)
    if work := Work.objects.filter(step=step).first():
        return step, work
    raise Conflict(f"Step {step.index} is not a scheduled step.", code="not_pending")


@contextmanager
def _locked_step(
    actor: Actor, address: StepAddress, event: str, **details: str
) -> Iterator[tuple[Step, Work]]:
    step, seen = _find(actor, address)
    with attempts.locked_work(seen) as work:
        if work.status != WorkStatus.PENDING:
            raise Conflict(f"This step is {work.step_status}, not pending.", code="not_pending")
        _audit(actor, event, address, work, **details)
        step.schedule = work
        yield step, work


def _audit(actor: Actor, event: str, address: StepAddress, work: Work, **details: str) -> None:
    subject = "/".join(str(part).replace("/", "%2F") for part in address)
    trail.record(actor, event, subject, was=format_time(work.scheduled_at), **details)


def _require_in_time(work: Work) -> None:
    if work.not_after and work.is_too_late:
        raise Conflict(f"This step was to start by {format_time(work.not_after)}.", code="too_late")
