"""Failures that a manager must look at, and their word that one needs no more attention."""

from cases import lookup
from cases.models import Job
from scheduling import queue
from scheduling.models import OUTSTANDING, Work, WorkKind
from supervaize.db import transactions
from supervaize.operations.work import attempts
from supervaize.protocol.errors import Conflict, Invalid
from supervaize.protocol.statuses import EntityStatus, WorkStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def set_aside(seen: Work) -> None:
    """Have outstanding work rest as failed after a restore, until a manager retries it."""
    with attempts.locked_work(seen) as work:
        if work.status in OUTSTANDING:
            queue.set_aside(work)


def dismiss_work(actor: Actor, seen: Work, note: str) -> Work:
    """Have failed work raise no alarm. A failed job goes with the last of its failed calls."""
    said = _dismissal(actor, note)
    with attempts.locked_work(seen) as work:
        if work.status != WorkStatus.FAILED:
            raise Conflict(f"Only failed work can be dismissed; this is {work.status}.")
        work.dismissal = said
        work.save(update_fields=["dismissal"])
        trail.record(actor, "work.dismissed", work.public_id, what=str(work), note=note)
        job = work.job if work.kind == WorkKind.CALL else None
        if job and not job.work.calls().filter(status=WorkStatus.FAILED, dismissal="").exists():
            job.dismissal = said if job.status == EntityStatus.FAILED else ""
    return work


@transactions.atomic()
def dismiss_job(actor: Actor, job_id: str, note: str) -> Job:
    """Dismiss a failed job, with its failed calls."""
    job = lookup.find_job(actor, job_id, lock=True)
    job.dismissal = _dismissal(actor, note)
    if job.status != EntityStatus.FAILED:
        raise Conflict(f"Only a failed job can be dismissed; this is {job.status}.")
    job.save(update_fields=["dismissal"])
    job.work.calls().filter(status=WorkStatus.FAILED, dismissal="").update(dismissal=job.dismissal)
    trail.record(actor, "job.dismissed", job_id, note=note)
    return job


def _dismissal(actor: Actor, note: str) -> str:
    actor.require_manager("dismiss a failure")
    if not note.strip():
        raise Invalid.at("note", "Say why it needs no more attention.")
    return f"{actor.name}: {note.strip()}"
