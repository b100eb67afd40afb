"""What a django-q2 worker does with a row of queued work."""

import logging
from functools import cache, partial

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.utils.module_loading import import_string

from approvals import figures, grants, records
from approvals.models import ApprovalRequest
from cases import agents, lookup
from cases.models import Transport
from scheduling import heartbeats, outbound, queue, webhooks
from scheduling.backoff import Undelivered
from scheduling.calls import Accepted, Recheck, call_message, job_of
from scheduling.lease_renewal import renewing_lease
from scheduling.models import SLOW_KINDS, Queue, Work, WorkKind
from supervaize.db import availability, clock, transactions
from supervaize.operations.approvals import lapsing, reminders, standing, subtotals
from supervaize.operations.jobs import deadlines, recurrences, registration, runs
from supervaize.operations.work import actions, attempts
from supervaize.protocol.agents import CallResult
from supervaize.protocol.errors import Conflict, SupervaizeError
from supervaize.protocol.statuses import RequestStatus, WorkStatus
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor

logger = logging.getLogger(__name__)

_NETWORK_SECONDS = 3 * outbound.TIMEOUT_SECONDS


def perform(pk: int, attempt: int) -> None:
    availability.drop_dead_connection()
    try:
        if work := attempts.begin(pk, attempt):
            _perform(work)
    except DatabaseError as error:
        # The lease runs out, and the work is taken up again.
        logger.warning("The database failed during work %s: %s", pk, error)
        connection.close()


def on_heartbeat(queues: list[str]) -> None:
    availability.drop_dead_connection()
    try:
        if Queue.SLOW in queues:
            agents.mark_seen(_hosted_agent_keys())
        if Queue.QUICK in queues:
            if heartbeats.follows_a_gap(now := clock.now()):
                # What kept our heartbeats away may have kept their holders' away too.
                queue.extend_leases()
            else:
                attempts.reclaim_expired_leases(Work.objects.all(), now)
            heartbeats.forget_old_wakeups()
        heartbeats.record(queues)
    except DatabaseError as error:
        logger.warning("The database failed during a heartbeat: %s", error)
        connection.close()


@cache
def _hosted_agent_keys() -> list[int]:
    return [agent.pk for agent in registration.register_hosted()]


def _perform(work: Work) -> None:
    try:
        if work.kind == WorkKind.CALL:
            _call(work)
        elif work.kind == WorkKind.ACTION:
            actions.carry_out(work)
        elif work.kind in SLOW_KINDS:
            _send(work)
        elif work.kind == WorkKind.RECUR:
            recurrences.run_occurrence(work)
        elif work.kind == WorkKind.ADD_UP:
            if figures.add_up(work.workspace):
                subtotals.plan(work.workspace_id)
            attempts.complete(work)
        elif work.kind == WorkKind.RECOUNT:
            grants.end_unfounded(Actor.system(work.workspace), rules.current(work.workspace))
            if last := standing.recount_batch(
                work.workspace, work.arguments["after"], may_end=True
            ):
                standing.plan_recount(work.workspace, after=last)
            attempts.complete(work)
        else:
            with availability.giving_way():
                transactions.retried(partial(_run_timer, work))
    except Undelivered as fault:
        availability.until_stored(partial(attempts.undelivered, work, fault))
    except SupervaizeError as error:
        attempts.undelivered(work, Undelivered(error.message))
    except DatabaseError:
        raise
    except Exception as error:
        logger.exception("Work %s failed.", work.public_id)
        attempts.undelivered(work, Undelivered(f"Internal error: {type(error).__name__}."))


def _call(work: Work) -> None:
    call, transport = call_message(work), job_of(work).agent.transport
    deliver = import_string(settings.SUPERVAIZE_TRANSPORTS[transport]["deliver"])
    hosted = transport == Transport.HOSTED
    timeout = call.timeout if hosted else _NETWORK_SECONDS
    timed_out = CallResult(error=f"Timed out after {timeout:g} seconds.")
    with renewing_lease(work, timeout, lambda: _report(work, timed_out) if hosted else None):
        result = deliver(work, call)
    if isinstance(result, Accepted):
        availability.until_stored(partial(attempts.accept, work, result.within))
    elif isinstance(result, Recheck):
        attempts.recheck_after(work, result.after)
    else:
        _report(work, result)


def _report(work: Work, result: CallResult) -> None:
    numbered = result.model_copy(update={"attempt": work.attempts})
    try:
        availability.until_stored(partial(attempts.report, work, numbered))
    except Conflict as error:
        logger.warning("The result of %s came too late: %s", work.public_id, error.message)


def _send(work: Work) -> None:
    skipped = None
    with renewing_lease(work, _NETWORK_SECONDS, lambda: None):
        if sender := settings.SUPERVAIZE_SENDERS.get(work.kind):
            skipped = import_string(sender)(work)
        else:
            request = records.for_records(ApprovalRequest.objects.all()).get(step=work.question_id)
            decided = {"type": "approval.decided", **records.request_record(request)}
            decided["decision"] = RequestStatus.EXPIRED if request.withdrawn else request.status
            webhooks.post_signed(work, request.as_asked["callback_url"], decided)
    availability.until_stored(partial(attempts.complete, work, skipped=skipped))


@transactions.atomic()
def _run_timer(seen: Work) -> None:
    """Carry out an expiry, a reminder, an escalation or a batch of clearing up.

    The effect commits together with the row's completion, so each happens exactly once.
    """
    job = lookup.lock_job(job_of(seen).pk)
    (work,) = attempts.lock_row(seen.pk)
    if not attempts.may_report(work, seen.attempts):
        return
    queue.finish(work, WorkStatus.COMPLETED)
    if work.kind == WorkKind.CLEAR_UP:
        lapsing.withdraw_some(Actor.system(job.workspace), job)
        runs.end_if_quiet(job)
        return
    deadlines.expire_overdue_in_job(job)
    request = job.requests.pending().filter(step=work.question_id).first()
    if request and lapsing.has_lapsed(request):
        lapsing.end(job, request)
    elif request and work.kind == WorkKind.REMIND:
        reminders.remind(request)
    elif request and work.kind == WorkKind.ESCALATE:
        reminders.escalate(job, request, work.arguments["requirement"])
