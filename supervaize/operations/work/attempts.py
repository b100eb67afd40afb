"""An attempt at owed work, from its claim to its report, whoever carries it out."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from cases import agents, lookup
from cases.models import Job, Transport
from scheduling import queue
from scheduling.backoff import Setback, Undelivered
from scheduling.calls import declared_method, job_of
from scheduling.models import Work, WorkKind, WorkQuerySet
from supervaize.db.prepared import Prepared
from supervaize.operations.jobs import job_status, starting, stopping
from supervaize.operations.work import job_responses
from supervaize.protocol import exact_json
from supervaize.protocol.agents import CallResult, Suspension
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, WorkStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces.access import Actor

_SHORTEST_SECRET = 4
_UNDER_WAY = (EntityStatus.QUEUED, EntityStatus.IN_PROGRESS, EntityStatus.AWAITING)


def find_call(actor: Actor, call_id: str) -> Work:
    calls = Work.objects.calls().visible_to(actor).select_related("job", "agent")
    try:
        return calls.get(public_id=call_id)
    except Work.DoesNotExist:
        raise NotFound(f"There is no call {call_id!r}.") from None


@Prepared
def locked(pk: int) -> WorkQuerySet:
    return Work.objects.select_for_update(no_key=True).filter(pk=pk)


@Prepared
def _claimed(pk: int, attempt: int) -> WorkQuerySet:
    claimed = Work.objects.filter(pk=pk, attempts=attempt, status=WorkStatus.EXECUTING)
    return claimed.select_related("job__agent", "job__workspace")


@contextmanager
def changing(seen: Work) -> Iterator[Work]:
    """The row afresh, under its job's lock and its own. The job is settled afterwards."""
    with transaction.atomic():
        job = lookup.lock_job(seen.job_id) if seen.job_id else None
        (work,) = locked(seen.pk)
        work.job = job
        yield work
        if job and work.kind == WorkKind.CALL:
            job_status.settle(job)


def begin(pk: int, attempt: int) -> Work | None:
    """The claimed row, unless it must no longer run."""
    work = _claimed.first(pk, attempt)
    if work is None or work.job is None:
        return work
    job = work.job
    overdue = job.deadline is not None and job.deadline <= timezone.now()
    if not (_reason_not_to_run(work) or overdue or job.status == EntityStatus.QUEUED):
        return work
    with changing(work) as work:
        if not holds(work, attempt):
            return None
        job = job_of(work)
        stopping.enforce_limits(job)
        if reason := _reason_not_to_run(work):
            if work.attempts == 1:
                work.started_at = None
            queue.finish(work, WorkStatus.CANCELLED, error=reason)
            return None
        if job.status == EntityStatus.QUEUED:
            job.status = EntityStatus.IN_PROGRESS
        return work


def holds(work: Work, attempt: int) -> bool:
    """An attempt may report late, as long as no later one has begun."""
    unfinished = work.status in (WorkStatus.EXECUTING, WorkStatus.PENDING)
    return unfinished and work.reported_attempt < attempt == work.attempts


def report(seen: Work, result: CallResult) -> Work:
    with changing(seen) as work:
        attempt = result.attempt or work.attempts
        if attempt and attempt == work.reported_attempt:
            return work
        if not holds(work, attempt):
            raise Conflict(f"Attempt {attempt} no longer holds this call.", code="lease_lost")
        work.reported_attempt = attempt
        was_credited = job_responses.is_credited(work) and not work.worker
        if result.error is not None:
            _raised(work, result.error, result.traceback or "")
        elif result.released:
            _try_again(work, "The agent handed it back.")
        elif result.suspended:
            _suspend(work, result.suspended)
        else:
            _returned(work, result)
        if was_credited:
            # It has spoken for itself, so that response was another call's.
            job_responses.count(job_of(work))
        elif job_of(work).agent.transport == Transport.WEBHOOK:
            job_responses.finish_calls(job_of(work))
    return work


def accept(seen: Work, within: timedelta) -> None:
    """A remote agent has the call, and owes its result."""
    with changing(seen) as work:
        if not holds(work, seen.attempts):
            return
        if job_of(work).stopped_at:
            queue.finish(work, WorkStatus.COMPLETED)
            return
        work.status, work.due_at, work.worker = WorkStatus.EXECUTING, None, ""
        work.lease_until = timezone.now() + within
        work.save()
        job_responses.finish_calls(job_of(work))


def look_again(seen: Work, after: timedelta) -> None:
    with changing(seen) as work:
        if holds(work, seen.attempts):
            # News that came during this look is acted on at once.
            wait = after if work.memo == seen.memo else timedelta()
            work.setbacks, work.error = {}, ""
            _try_again(work, "The agent is working on it.", wait)


def complete(seen: Work, *, skipped: str | None = None) -> None:
    with changing(seen) as work:
        if holds(work, seen.attempts):
            status = WorkStatus.CANCELLED if skipped else WorkStatus.COMPLETED
            queue.finish(work, status, error=skipped or "")


def undelivered(seen: Work, fault: Undelivered) -> None:
    with changing(seen) as work:
        if not holds(work, seen.attempts):
            return
        reason = _printable(work.job, str(fault))
        if fault.permanent:
            queue.finish(work, WorkStatus.FAILED, error=reason)
        else:
            _set_back(work, Setback.UNREACHABLE, reason, retry_after=fault.retry_after)


def reap(rows: WorkQuerySet) -> None:
    """Take back work whose holder has gone silent."""
    for seen in rows.filter(lease_until__lt=timezone.now()).only("job")[:200]:
        with changing(seen) as work:
            if work.lease_until is None or work.lease_until >= timezone.now():
                continue
            if work.worker:
                _set_back(work, Setback.INTERRUPTED, "Whoever ran it stopped responding.")
            elif job_of(work).requests.pending().exists():
                work.lease_until = timezone.now() + timedelta(hours=1)
                work.save(update_fields=["lease_until"])
            else:
                _set_back(work, Setback.INTERRUPTED, "The agent took it, and never reported.")


def _reason_not_to_run(work: Work) -> str | None:
    if _is_stopped(work):
        return stopping.STOPPED
    if work.not_after and work.is_too_late:
        return f"Not run: it was to start by {format_time(work.not_after)}."
    return None


def _is_stopped(work: Work) -> bool:
    return bool(work.job and work.job.stopped_at) and not stopping.still_runs_after_stop(work)


def _set_back(work: Work, setback: Setback, error: str, **options: Any) -> None:
    if _is_stopped(work):
        queue.finish(
            work, WorkStatus.CANCELLED, error=error, traceback=options.get("traceback", "")
        )
    else:
        queue.set_back(work, setback, error, **options)


def _try_again(work: Work, note: str, after: timedelta = timedelta()) -> None:
    if _is_stopped(work):
        queue.finish(work, WorkStatus.CANCELLED, error=stopping.STOPPED)
    else:
        queue.requeue(work, timezone.now() + after, note=note)


def _raised(work: Work, error: str, traceback: str) -> None:
    job = job_of(work)
    error, traceback = _printable(job, error) or "Error", _printable(job, traceback)
    retries = declared_method(job.agent, work).retries
    _set_back(work, Setback.RAISED, error, traceback=traceback, declared_retries=retries)
    if work.status == WorkStatus.FAILED and work.method not in job_status.HARMLESS_METHODS:
        job.error_message, job.error_traceback = error, traceback
        stopping.enforce_limits(job, error=error)


def _returned(work: Work, result: CallResult) -> None:
    job, response = job_of(work), result.response
    if response:
        errors = {name: getattr(response, name) for name in ("error_message", "error_traceback")}
        response = response.model_copy(
            update={name: _printable(job, text) for name, text in errors.items() if text}
        )
    work.result = response.as_json() if response else result.result
    queue.finish(work, WorkStatus.COMPLETED)
    if response and work.method != MethodRole.JOB_STATUS and not _is_overtaken(work, response):
        starting.apply_response(job, response)


def _is_overtaken(work: Work, response: JobResponse) -> bool:
    """Whether it says "not done yet", when a call made after it has already said "done"."""
    job = job_of(work)
    if job.reported_status not in ENDED or response.status not in _UNDER_WAY:
        return False
    later = job.work.calls().filter(pk__gt=work.pk, status=WorkStatus.COMPLETED)
    results = later.exclude(method__in=(MethodRole.JOB_STATUS, MethodRole.SCHEDULED))
    return any(
        isinstance(result, dict) and result.get("status") == job.reported_status
        for result in results.values_list("result", flat=True)
    )


def _suspend(work: Work, suspension: Suspension) -> None:
    job = job_of(work)
    # A decision holds this lock when it resumes waiters, so none can slip between the two.
    job.workspace.lock()
    awaited = {(item.approval_request_id, item.round) for item in (suspension, *suspension.others)}
    pending = job.agent.requests.pending().filter(
        approval_request_id__in=[name for name, _ in awaited]
    )
    rows = pending.values_list("approval_request_id", "round", "step")
    steps = [step for name, round, step in rows if (name, round) in awaited]
    work.memo, work.has_paused, work.pausable = {**work.memo, **suspension.memo}, True, False
    if len(steps) == len(awaited) and not _is_stopped(work):
        work.waiting_on.set(steps)
        queue.suspend(work, until=suspension.until)
    else:
        _try_again(work, "Its question was already over.")


def _printable(job: Job | None, text: str) -> str:
    """An error as it may be stored and shown: with no secret in it, and of bounded length."""
    if job and job.agent.encrypted_parameters:
        values = agents.parameter_values(job.agent)
        for name in agents.secret_parameter_names(job.agent):
            if len(values.get(name, "")) >= _SHORTEST_SECRET:
                text = text.replace(values[name], f"[{name}]")
    if len(text) > 100_000:
        text = f"{text[:50_000]}\n[…]\n{text[-50_000:]}"
    return exact_json.escape_unstorable(text)
