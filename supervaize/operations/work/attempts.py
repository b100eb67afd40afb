"""An attempt at queued work, from its claim to its report, whoever carries it out."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from cases import freezes, lookup
from cases.models import Job, Transport
from scheduling import backoff, queue
from scheduling.backoff import FailureKind, Undelivered
from scheduling.calls import declared_method, job_of
from scheduling.models import ADVISORY_METHODS, OUTSTANDING, Work, WorkKind, WorkQuerySet
from supervaize.db import clock, transactions
from supervaize.db.prepared import Prepared
from supervaize.operations.jobs import job_status, responding, stopping
from supervaize.operations.work import job_responses
from supervaize.protocol import exact_json
from supervaize.protocol.agents import CallResult, Suspension
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, RequestStatus, WorkStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor

_UNDER_WAY = (EntityStatus.QUEUED, EntityStatus.IN_PROGRESS, EntityStatus.AWAITING)


def find_call(actor: Actor, call_id: str) -> Work:
    calls = Work.objects.calls().visible_to(actor).select_related("job", "agent")
    try:
        return calls.get(public_id=call_id)
    except Work.DoesNotExist:
        raise NotFound(f"There is no call {call_id!r}.") from None


@Prepared
def lock_row(pk: int) -> WorkQuerySet:
    return Work.objects.select_for_update(no_key=True).filter(pk=pk)


@Prepared
def _claimed(pk: int, attempt: int) -> WorkQuerySet:
    claimed = Work.objects.filter(pk=pk, attempts=attempt, status=WorkStatus.EXECUTING)
    claimed = claimed.annotate(rules_version=rules.version_of_its_workspace())
    return claimed.select_related("job__agent", "job__workspace")


@contextmanager
def locked_work(seen: Work) -> Iterator[Work]:
    """Read the row again under its job's lock and its own, then refresh the job's status."""
    with transactions.atomic():
        job = lookup.lock_job(seen.job_id) if seen.job_id else None
        (work,) = lock_row(seen.pk)
        work.job = job
        yield work
        if job and work.kind == WorkKind.CALL:
            job_status.refresh_status(job)


def begin(pk: int, attempt: int) -> Work | None:
    """Begin an attempt. Returns the claimed row, or None if it must no longer run."""
    work = _claimed.first(pk, attempt)
    # An action passes a gate of its own, which also gives it an outcome.
    if work is None or work.job is None or work.kind == WorkKind.ACTION:
        return work
    job = work.job
    job.workspace.rules_version = vars(work).pop("rules_version")
    # A freeze may have been answered between the claim and now.
    is_held = work.waits_out_a_freeze and freezes.holding(
        rules.current(job.workspace), job.agent.slug
    )
    # What follows must read it afresh.
    job.workspace.rules_version = None
    is_queued = job.status == EntityStatus.QUEUED
    if not (is_held or _reason_not_to_run(work) or job.is_overdue or is_queued):
        return work
    with locked_work(work) as work:
        if not may_report(work, attempt):
            return None
        job = job_of(work)
        stopping.enforce_limits(job)
        if reason := _reason_not_to_run(work):
            if work.attempts == 1:
                work.started_at = None
            queue.finish(work, WorkStatus.CANCELLED, error=reason)
            return None
        if is_held:
            queue.requeue(work, timezone.now(), note="Held: its agent is frozen.")
            return None
        if job.status == EntityStatus.QUEUED:
            job.status = EntityStatus.IN_PROGRESS
        return work


def may_report(work: Work, attempt: int) -> bool:
    """Whether this attempt may still report. It may be late, if no later one has begun."""
    unfinished = work.status in (WorkStatus.EXECUTING, WorkStatus.PENDING)
    return unfinished and work.reported_attempt < attempt == work.attempts


def report(seen: Work, result: CallResult) -> Work:
    with locked_work(seen) as work:
        attempt = result.attempt or work.attempts
        if attempt and attempt == work.reported_attempt:
            return work
        if work.status == WorkStatus.CANCELLED and work.is_stopped and 0 < attempt <= work.attempts:
            _keep_late(work, attempt, result)
            return work
        if not may_report(work, attempt):
            raise Conflict(f"Attempt {attempt} no longer holds this call.", code="lease_lost")
        work.reported_attempt = attempt
        had_job_response = job_responses.has_job_response(work) and not work.worker
        if result.error is not None:
            _raised(work, result.error, result.traceback or "")
        elif result.released:
            _requeue(work, "The agent handed it back.")
        elif result.suspended:
            _suspend(work, result.suspended)
        else:
            _returned(work, result)
        if had_job_response:
            # It has spoken for itself, so that response was another call's.
            job_responses.record_job_response(job_of(work))
        elif job_of(work).agent.transport == Transport.WEBHOOK:
            job_responses.finish_calls(job_of(work))
    return work


def accept(seen: Work, within: timedelta) -> None:
    """Note that a remote agent has taken the call, and will report within the time given."""
    with locked_work(seen) as work:
        if not may_report(work, seen.attempts):
            return
        if job_of(work).stopped_at:
            queue.finish(work, WorkStatus.COMPLETED)
            return
        work.status, work.due_at, work.worker = WorkStatus.EXECUTING, None, ""
        work.lease_until = clock.now() + within
        work.save()
        job_responses.finish_calls(job_of(work))


def recheck_after(seen: Work, after: timedelta) -> None:
    with locked_work(seen) as work:
        if may_report(work, seen.attempts):
            # News that came during this check is acted on at once.
            wait = after if work.memo == seen.memo else timedelta()
            work.failures, work.error = {}, ""
            _requeue(work, "The agent is working on it.", wait)


def complete(seen: Work, *, skipped: str | None = None) -> None:
    with locked_work(seen) as work:
        if may_report(work, seen.attempts):
            status = WorkStatus.CANCELLED if skipped else WorkStatus.COMPLETED
            queue.finish(work, status, error=skipped or "")


def undelivered(seen: Work, fault: Undelivered) -> None:
    with locked_work(seen) as work:
        if not may_report(work, seen.attempts):
            return
        reason = _redacted(work.job, str(fault))
        if fault.permanent:
            queue.finish(work, WorkStatus.FAILED, error=reason)
        else:
            _retry_later(work, FailureKind.UNREACHABLE, reason, retry_after=fault.retry_after)
            if work.kind == WorkKind.CALL and work.method == MethodRole.JOB_START:
                _queue_again(job_of(work))


def _queue_again(job: Job) -> None:
    """Take back "in progress" from a job whose agent has shown no sign of having it."""
    has_news = job.reported_status or job.cases.exists()
    if job.status == EntityStatus.IN_PROGRESS and not has_news:
        job.status = EntityStatus.QUEUED


def reclaim_expired_leases(rows: WorkQuerySet, now: datetime) -> None:
    """Take back work whose holder has gone silent."""
    for seen in rows.filter(lease_until__lt=now).only("job")[:200]:
        with locked_work(seen) as work:
            if work.lease_until is None or work.lease_until >= now:
                continue
            if work.worker:
                _retry_later(work, FailureKind.INTERRUPTED, "Whoever ran it stopped responding.")
            elif job_of(work).requests.pending().exists():
                work.lease_until = now + timedelta(hours=1)
                work.save(update_fields=["lease_until"])
            else:
                _retry_later(
                    work, FailureKind.INTERRUPTED, "The agent took it, and never reported."
                )


def _reason_not_to_run(work: Work) -> str | None:
    if work.is_stopped:
        return stopping.STOPPED
    if work.not_after and work.is_too_late:
        return f"Not run: it was to start by {format_time(work.not_after)}."
    return None


def _retry_later(work: Work, kind: FailureKind, error: str, **options: Any) -> None:
    if work.kind == WorkKind.ACTION:
        # Never given up here, since only its next try can say what its outcome is.
        queue.requeue(work, timezone.now() + backoff.before_resending(work.attempts), note=error)
    elif work.is_stopped:
        queue.finish(
            work, WorkStatus.CANCELLED, error=error, traceback=options.get("traceback", "")
        )
    else:
        queue.retry_later(work, kind, error, **options)


def _requeue(work: Work, note: str, after: timedelta = timedelta()) -> None:
    if work.is_stopped:
        queue.finish(work, WorkStatus.CANCELLED, error=stopping.STOPPED)
    else:
        queue.requeue(work, timezone.now() + after, note=note)


def _raised(work: Work, error: str, traceback: str) -> None:
    job = job_of(work)
    error, traceback = _redacted(job, error) or "Error", _redacted(job, traceback)
    retries = declared_method(job.agent, work).retries
    _retry_later(work, FailureKind.RAISED, error, traceback=traceback, declared_retries=retries)
    if work.status == WorkStatus.FAILED and work.method not in ADVISORY_METHODS:
        job.error_message, job.error_traceback = error, traceback
        stopping.enforce_limits(job, error=error)


def _returned(work: Work, result: CallResult) -> None:
    job, response = job_of(work), result.response
    if response:
        errors = {name: getattr(response, name) for name in ("error_message", "error_traceback")}
        response = response.model_copy(
            update={name: _redacted(job, text) for name, text in errors.items() if text}
        )
    work.result = response.as_json() if response else result.result
    queue.finish(work, WorkStatus.COMPLETED)
    if response and work.method != MethodRole.JOB_STATUS and not _is_overtaken(work, response):
        responding.apply_response(job, response)
        if work.is_stopped:
            responding.keep_if_late(job, response)


def _keep_late(work: Work, attempt: int, result: CallResult) -> None:
    """Keep the result of a call that a stop has cancelled since it began."""
    work.reported_attempt = attempt
    if result.error is not None:
        queue.finish(work, WorkStatus.CANCELLED, error=_redacted(work.job, result.error))
    elif not (result.released or result.suspended):
        _returned(work, result)


def _is_overtaken(work: Work, response: JobResponse) -> bool:
    """Whether a result says "not done yet", though a later call has already said "done"."""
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
    items = (suspension, *suspension.others)
    awaited = {(item.approval_request_id, item.round) for item in items}
    is_open = Q(status=RequestStatus.PENDING)
    if to_run := [item.approval_request_id for item in items if item.for_outcome]:
        unsent = Work.objects.filter(question=OuterRef("step"), kind=WorkKind.ACTION)
        is_open |= Q(Exists(unsent.filter(status__in=OUTSTANDING)), approval_request_id__in=to_run)
    named = job.agent.requests.filter(approval_request_id__in=[name for name, _ in awaited])
    # A decision holds its request's lock when it resumes waiters, so none can slip between.
    locked = list(named.filter(is_open).select_for_update(no_key=True, skip_locked=True).only("pk"))
    # Again, since an action that ended just before the lock has not changed its request's row.
    rows = named.filter(is_open, pk__in=[one.pk for one in locked]).values_list(
        "approval_request_id", "round", "step"
    )
    steps = [step for name, round, step in rows if (name, round) in awaited]
    work.memo, work.has_paused, work.pausable = {**work.memo, **suspension.memo}, True, False
    if len(steps) == len(awaited) and not work.is_stopped:
        work.waiting_on.set(steps)
        queue.suspend(work, until=suspension.until)
    else:
        _requeue(work, "Its question was already over.")


def _redacted(job: Job | None, text: str) -> str:
    """An error as it may be stored and shown: with no secret in it, and of bounded length."""
    text = job.workspace.mask(text) if job else text
    if len(text) > 100_000:
        text = f"{text[:50_000]}\n[…]\n{text[-50_000:]}"
    return exact_json.escape_unstorable(text)
