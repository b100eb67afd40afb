"""Runs: the jobs that hold a conversation's tool calls, in one case and in order.

Nobody tells us when a conversation is over. So a run completes once it has been quiet for a while,
and opens again with its next call. Only a stop ends it for good.
"""

from datetime import timedelta

from django.utils import timezone

from cases import ledger, lookup
from cases.models import Case, Job, Step
from scheduling import queue
from scheduling.models import WAITING, WorkKind
from supervaize.db import transactions
from supervaize.operations.jobs import cases, job_status, starting
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.jobs import NewCase, NewJob, RunStep
from supervaize.protocol.statuses import ENDED, EntityStatus
from supervaize.workspaces.access import Actor

QUIET = timedelta(hours=1)
_CASE = NewCase(case_id="calls", name="Tool calls")


def lock_run(actor: Actor, job_id: str, name: str, agent: str | None) -> tuple[Job, Case]:
    """A run and its case, which are made if they are new."""
    try:
        job = lookup.find_job(actor, job_id, lock=True)
    except NotFound:
        new = NewJob.read({"job_id": job_id, "name": name, "agent": agent})
        job, is_new = starting.create_job(actor, new, is_run=True)
        if is_new:
            _plan_end(job)
            return job, cases.add_case(job, _CASE)
        job = lookup.find_job(actor, job_id, lock=True)
    if not job.is_run:
        raise Conflict(f"Job {job_id!r} is no run. Leave job_name out, or use another id.")
    return job, lookup.find_case(job, str(_CASE.case_id))


def go_on(job: Job, case: Case) -> None:
    """Make a locked run ready for one more call. Raises JobStopped if it was stopped."""
    lookup.require_not_stopped(job)
    if job.status in ENDED:
        job_status.reopen(job)
        job.reported_status = ""
        job_status.refresh_status(job)
        case.refresh_from_db()
        _plan_end(job)


@transactions.atomic()
def add_step(actor: Actor, job_id: str, said: RunStep) -> Job:
    """Note a call that makes no request of its own."""
    actor.require_agent("report on a run")
    exact_json.check_item_size(said.as_json(), "This step")
    job, case = lock_run(actor, job_id, said.job_name, said.agent)
    go_on(job, case)
    step = Step(name=said.name, message=said.message, payload=said.payload)
    ledger.add_steps(job, case, [step])
    return job


def end_if_quiet(job: Job) -> None:
    """Complete a locked run that nothing keeps open, or else look again later."""
    if not (job.is_run and job.is_open):
        return
    waiting = (job.requests.pending(), job.requests.redeemable(), job.grants.in_force())
    if timezone.now() < job.last_news_at + QUIET or any(rows.exists() for rows in waiting):
        _plan_end(job)
    else:
        job.reported_status = EntityStatus.COMPLETED
        job_status.refresh_status(job)


def _plan_end(job: Job) -> None:
    if not job.work.filter(kind=WorkKind.CLEAR_UP, status__in=WAITING).exists():
        queue.enqueue(queue.build(WorkKind.CLEAR_UP, job, timezone.now() + QUIET))
