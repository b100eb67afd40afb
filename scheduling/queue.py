"""The life of a row of queued work.

Whoever changes one of a job's rows holds that job's lock, except to claim it or renew its lease,
which are conditional updates.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from cases.models import Agent, Job
from scheduling import backoff, wakeups
from scheduling.backoff import FailureKind
from scheduling.models import SET_ASIDE, SLOW_KINDS, WAITING, Queue, Work, WorkKind, WorkQuerySet
from supervaize.db import clock, prepared, transactions, write_statements, writes
from supervaize.protocol.statuses import MethodRole, WorkStatus
from supervaize.protocol.values import abridged, format_time

# Clusters read due times every second, so they find a later timer with no wakeup.
_SOON = timedelta(minutes=1)
_HISTORY_LENGTH = 50
_MUTABLE_COLUMNS = (
    *("status", "scheduled_at", "has_paused", "pausable", "due_at", "lease_until", "worker"),
    *("reported_attempt", "failures", "memo", "history", "result", "error", "traceback"),
    *("started_at", "finished_at"),
)


def lease() -> timedelta:
    return timedelta(seconds=settings.SUPERVAIZE_LEASE_SECONDS)


def lease_end() -> datetime:
    return clock.now() + lease()


def destination_of(kind: str, agent: Agent) -> str:
    return f"{kind}:{agent.pk}"


def readdress(job: Job) -> None:
    """Send a job's calls and callbacks to the agent that it has been moved to."""
    for kind in (WorkKind.CALL, WorkKind.CALLBACK):
        destination = destination_of(kind, job.agent)
        job.work.filter(kind=kind).update(agent=job.agent, destination=destination)


def build(kind: WorkKind, job: Job | None, at: datetime | None = None, **columns: Any) -> Work:
    at = at or timezone.now()
    queue = Queue.SLOW if kind in SLOW_KINDS else Queue.QUICK
    if job is not None:
        columns["workspace_id"] = job.workspace_id
    if agent := columns.get("agent"):
        columns["destination"] = destination_of(kind, agent)
    return prepared.new(
        Work, kind=kind, queue=queue, job=job, scheduled_at=at, due_at=at, **columns
    )


def build_call(job: Job, method: MethodRole, at: datetime | None = None, **columns: Any) -> Work:
    return build(WorkKind.CALL, job, at, agent=job.agent, method=method, **columns)


def enqueue(*rows: Work) -> None:
    if rows:
        follow_up(*rows)
        writes.send()


def follow_up(*rows: Work) -> None:
    """Queue timers or messages with the transaction's other writes. They get no keys until then."""
    if rows:
        writes.add(*rows)
        soon = timezone.now() + _SOON
        wake_workers([row for row in rows if row.kind == WorkKind.CALL or row.scheduled_at < soon])


def wake_workers(rows: Sequence[Work]) -> None:
    """Have whoever could claim these rows read their due times again."""
    callees = {row.agent_id for row in rows if row.kind == WorkKind.CALL}
    wakeups.wake(*{row.queue for row in rows}, *(wakeups.topic(Agent, pk) for pk in callees))


def claimable(candidates: WorkQuerySet, now: Any, limit: int) -> WorkQuerySet:
    """Due rows, longest due first, that nobody else is claiming."""
    due = candidates.filter(due_at__lte=now).order_by("due_at", "pk").only("attempts", "started_at")
    return due.select_for_update(skip_locked=True, no_key=True, of=("self",))[:limit]


def lease_rows(rows: Iterable[Work], worker: str) -> list[tuple[int, int]]:
    """Lease locked rows. Returns each one's key and attempt number."""
    now, taken = timezone.now(), []
    for row in rows:
        row.status, row.due_at, row.lease_until = WorkStatus.EXECUTING, None, lease_end()
        row.worker, row.attempts, row.started_at = worker, row.attempts + 1, row.started_at or now
        writes.save(row, "status", "due_at", "lease_until", "worker", "attempts", "started_at")
        taken.append((row.pk, row.attempts))
    return taken


@transactions.atomic()
def claim(candidates: WorkQuerySet, worker: str, limit: int) -> list[tuple[int, int]]:
    return lease_rows(claimable(candidates, timezone.now(), limit), worker)


def renew(rows: WorkQuerySet, attempt: int, worker: str) -> bool:
    """Extend a lease. One that ran out is taken back, unless another attempt has begun."""
    unreported = rows.filter(attempts=attempt, reported_attempt__lt=attempt)
    held = unreported.filter(status__in=(WorkStatus.EXECUTING, WorkStatus.PENDING))
    running = WorkStatus.EXECUTING
    return bool(held.update(status=running, due_at=None, lease_until=lease_end(), worker=worker))


def extend_leases() -> None:
    """Give every holder a whole lease in which to be heard from again."""
    until = lease_end()
    Work.objects.filter(lease_until__lt=until).exclude(worker="").update(lease_until=until)


def finish(work: Work, status: WorkStatus, *, error: str = "", traceback: str = "") -> None:
    work.error, work.traceback, work.finished_at = error, traceback, timezone.now()
    _move(work, status, None, note=error)
    if work.kind == WorkKind.CALL and work.method != MethodRole.SCHEDULED:
        wakeups.wake(wakeups.topic(Work, work.pk))


def set_aside(work: Work) -> None:
    """Have work rest as failed after a restore. Only a running attempt counts as having failed."""
    note = SET_ASIDE if work.status == WorkStatus.EXECUTING else "Set aside by a restore."
    work.error, work.traceback, work.finished_at = SET_ASIDE, "", timezone.now()
    _move(work, WorkStatus.FAILED, None, note=note)


def retry_later(
    work: Work,
    kind: FailureKind,
    error: str,
    *,
    traceback: str = "",
    declared_retries: int = 0,
    retry_after: float = 0,
) -> None:
    """Queue failed work again after a delay or, out of tries, leave it as failed."""
    count = work.failures[kind.value] = work.failures.get(kind.value, 0) + 1
    wait = backoff.delay(kind, count, declared_retries=declared_retries, retry_after=retry_after)
    if wait is None:
        finish(work, WorkStatus.FAILED, error=error, traceback=traceback)
    else:
        work.error, work.traceback = error, traceback
        requeue(work, timezone.now() + wait, note=error)


def requeue(work: Work, at: datetime, *, note: str) -> None:
    work.finished_at = None
    _move(work, WorkStatus.PENDING, at, note=note)
    wake_workers([work])


def suspend(work: Work, *, until: datetime | None) -> None:
    work.failures.pop(FailureKind.INTERRUPTED.value, None)
    _move(work, WorkStatus.SUSPENDED, until, note="")
    if until:
        wake_workers([work])


def resume(*questions: int) -> None:
    """Queue again the calls that are suspended on these questions."""
    waiting = Work.objects.filter(status=WorkStatus.SUSPENDED)
    if suspended := [*waiting.filter(waiting_on__in=questions)]:
        rows = waiting.filter(pk__in=[row.pk for row in suspended])
        rows.update(status=WorkStatus.PENDING, due_at=timezone.now())
        wake_workers(suspended)


def cancel_follow_ups(questions: Sequence[int], reason: str) -> None:
    """Cancel the waiting timers and messages of these requests."""
    waiting = f"{write_statements.one_of('question_id', len(questions))} AND status IN (%s, %s)"
    values = [*questions, *map(str, WAITING)]
    writes.sweep(Work, write_statements.update(Work, _cancelled(reason), waiting, values))


def cancel_waiting(rows: WorkQuerySet, reason: str) -> int:
    """Cancel the rows that wait. Those that are executing are left to end by themselves."""
    return rows.filter(status__in=WAITING).update(**_cancelled(reason))


def _cancelled(reason: str) -> dict[str, Any]:
    status, now = WorkStatus.CANCELLED, timezone.now()
    return {"status": status, "due_at": None, "finished_at": now, "error": reason, "traceback": ""}


def _move(work: Work, status: WorkStatus, due_at: datetime | None, *, note: str) -> None:
    entry = {
        "at": format_time(timezone.now()),
        "attempt": work.attempts,
        "status": status.value,
        "note": abridged(note, 500),
        "failed": bool(note) and note == work.error,
    }
    work.history = [*work.history, entry][-_HISTORY_LENGTH:]
    work.status, work.due_at, work.lease_until, work.worker = status, due_at, None, ""
    writes.save(work, *_MUTABLE_COLUMNS)
