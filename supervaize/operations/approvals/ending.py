"""Ending a request, and everything that follows from that, in the same transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals import grants, inboxes, summaries
from approvals.decisions import button_fields
from approvals.models import ApprovalRequest, RequestQuerySet
from approvals.notifications import notifying
from approvals.policies.verdicts import Verdict
from cases import ledger
from cases.models import Job, Step, StepType
from scheduling import queue, wakeups
from scheduling.models import OUTSTANDING, Work, WorkKind
from supervaize.db import prepared, writes
from supervaize.db.prepared import Prepared
from supervaize.operations.approvals import subtotals
from supervaize.operations.jobs import job_status
from supervaize.protocol import exact_json, limits
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import (
    EntityStatus,
    MethodRole,
    RequestStatus,
    WorkStatus,
)
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

# Why a request is cancelled when its votes become enough, with none cast since a restore.
OLD_VOTES = "Its votes are from before a backup was restored, so it may have been carried out."
_ENDING_COLUMNS = (
    *("status", "decided_at", "decided_by", "feedback", "fields"),
    *("redeem_by", "stranded"),
)


def end_request(
    actor: Actor, job: Job, request: ApprovalRequest, status: RequestStatus, **how: Any
) -> None:
    """Give one request its final status, with all that follows. `how` is for `give_status`.

    The caller holds the job's lock, and has read the pending request and its case under it.
    """
    with together(job, [request]):
        give_status(actor, job, request, status, **how)


@contextmanager
def together(job: Job, ending: Sequence[ApprovalRequest]) -> Iterator[None]:
    """End a set of a locked job's pending requests. Within this, `give_status` to each."""
    if ending:
        inboxes.remove(*ending)
        queue.cancel_follow_ups([request.step_id for request in ending], "The request is over.")
    yield
    for request in ending:
        notifying.update_slack(job, request)
    if ending:
        _go_on_after(job, ending, was_announced=True)


def go_on_if_decided(job: Job, new: Sequence[ApprovalRequest]) -> None:
    """Let a job go on after those of its new requests that were decided as they were asked."""
    if decided := [request for request in new if not request.is_pending]:
        _go_on_after(job, decided, was_announced=False)


def give_status(
    actor: Actor,
    job: Job,
    request: ApprovalRequest,
    status: RequestStatus,
    *,
    feedback: str = "",
    fields: dict[str, Any] | None = None,
    decided_by: Sequence[str] = (),
    call_agent: bool = True,
) -> None:
    """Store how a request ended, and tell its agent. Unless it is new, do so within `together`."""
    if status == RequestStatus.EXPIRED:
        fields = request.as_asked.get("default_fields")
    now, request.workspace, request.agent = timezone.now(), job.workspace, job.agent
    request.status, request.decided_at, request.decided_by = status, now, list(decided_by)
    request.feedback, request.fields, request.stranded = feedback, fields or {}, False
    if status == RequestStatus.APPROVED and (request.action_name or request.by_handover):
        request.redeem_by = now + _time_to_redeem(request)
    writes.save(request, *_ENDING_COLUMNS)
    writes.add(summary := summaries.summary_of(request))
    subtotals.note_new(summary)
    outcome = {
        "approval_request_id": request.approval_request_id,
        "round": request.round,
        "revision": request.revision,
        "decision": status.value,
        "feedback": feedback,
        "fields": request.fields,
        "decided_by": request.decided_by,
    }
    if request.action_name:
        outcome["action"] = request.action
    if request.grant_id:
        outcome["grant_id"] = request.grant_id
    trail.record(
        actor,
        f"request.{status}",
        request.subject,
        **outcome,
        proposed_arguments=request.proposed_arguments,
        amounts=request.totals,
    )
    case, name = request.case, status.replace("_", " ").capitalize()
    ledger.add_steps(
        job, case, [prepared.new(Step, step_type=StepType.DECISION, name=name, payload=outcome)]
    )
    _notify_agent(job, request, call_agent=call_agent)


def _go_on_after(job: Job, ended: Sequence[ApprovalRequest], *, was_announced: bool) -> None:
    """Wake whoever waits for these requests of a job, and bring their cases and it up to date."""
    if job.implicit and writes.is_unsent(job) and not (ended[0].run or ended[0].answer_by_call):
        # It was made a moment ago for this one request, so it has nothing else.
        _free_case(job, ended[0])
        outstanding = job_status.Outstanding()
    else:
        outstanding = _free_cases(job, ended)
    if was_announced:
        wake_waiters(*ended, may_be_suspended=outstanding.has_waiter or len(ended) > 1)
    if job.implicit:
        job.reported_status = _ending_of(ended[-1])
    elif job.reported_status == EntityStatus.AWAITING:
        job.reported_status = EntityStatus.IN_PROGRESS
    has_open_case = outstanding.has_several_cases or ended[0].case.closed_at is None
    job_status.refresh_status(job, outstanding, has_open_case=has_open_case)


def decide_by_policy(job: Job, request: ApprovalRequest, verdict: Verdict) -> None:
    """`give_status`, as a policy has it."""
    name = verdict.applied[0].policy.name
    status = RequestStatus.APPROVED if verdict.effect == Effect.APPROVE else RequestStatus.REJECTED
    give_status(
        Actor.policy(job.workspace, name),
        job,
        request,
        status,
        feedback=f"{status.capitalize()} by policy {name!r}.",
        fields=button_fields(request, status),
    )


def revoke(actor: Actor, request: ApprovalRequest, reason: str) -> None:
    request.revoked_at, request.revocation_reason = timezone.now(), reason
    request.save(update_fields=["revoked_at", "revocation_reason"])
    trail.record(actor, "request.revoked", request.subject, reason=reason)
    if not request.job.implicit:
        grants.end(actor, request.job.grants.filter(request=request), "Its approval was revoked.")
    notifying.update_slack(request.job, request)


def let_lapse(request: ApprovalRequest, reason: str) -> None:
    """End an approval that is unspent, so that its action can be asked for again."""
    if request.is_redeemable:
        request.redeem_by = timezone.now()
        writes.save(request, "redeem_by")
        actor = Actor.system(request.workspace)
        trail.record(actor, "request.lapsed", request.subject, round=request.round, reason=reason)


def withdraw(actor: Actor, request: ApprovalRequest, reason: str = "") -> None:
    """Take an unspent approval back, so that its action is asked for again, and of a person."""
    now = timezone.now()
    request.redeem_by, request.withdrawn = min(request.redeem_by or now, now), True
    writes.save(request, "redeem_by", "withdrawn")
    # A `human_answer` that is held, or that may be delivered again, must not say yes any longer.
    unfinished = request.job.work.calls().filter(status__in=(*OUTSTANDING, WorkStatus.FAILED))
    for call in unfinished.filter(question=request.step_id):
        fields = {**request.fields, **button_fields(request, RequestStatus.EXPIRED)}
        call.arguments |= {"decision": RequestStatus.EXPIRED, "fields": fields}
        call.save(update_fields=["arguments"])
    said = {"round": request.round} | ({"reason": reason} if reason else {})
    trail.record(actor, "request.withdrawn", request.subject, **said)
    notifying.update_slack(request.job, request)


def wake_waiters(*requests: ApprovalRequest, may_be_suspended: bool = True) -> None:
    """Wake the long polls and the suspended calls that wait for these requests."""
    if may_be_suspended:
        queue.resume(*(request.step_id for request in requests))
    wakeups.wake(*(wakeups.topic(ApprovalRequest, request.pk) for request in requests))


def build_answer_call(job: Job, request: ApprovalRequest) -> Work:
    arguments = {
        "fields": request.fields,
        "case_id": request.case.case_id,
        "approval_request_id": request.approval_request_id,
        "decision": request.status,
        "feedback": request.feedback,
    }
    role = MethodRole.HUMAN_ANSWER
    return queue.build_call(job, role, arguments=arguments, question_id=request.step_id)


def _time_to_redeem(request: ApprovalRequest) -> timedelta:
    """How long an approval lasts: the shortest time that the agent or a policy allows."""
    own = request.as_asked["redeem_within_hours"] if request.action_name else None
    spans = (timedelta(hours=float(one)) for one in (own, request.policy_redeem_hours) if one)
    return min(spans, default=limits.HORIZON)


def _notify_agent(job: Job, request: ApprovalRequest, *, call_agent: bool) -> None:
    work = []
    if call_agent and request.answer_by_call and job.agent.spec.methods.human_answer:
        work.append(build_answer_call(job, request))
    if "callback_url" in request.as_asked:
        work.append(
            queue.build(WorkKind.CALLBACK, job, agent=job.agent, question_id=request.step_id)
        )
    if request.run and request.redeem_by:
        work.append(_build_action(job, request))
    queue.follow_up(*work)
    for one in work if work and _may_act_twice_if_told(job, request) else ():
        queue.set_aside(one)


def _may_act_twice_if_told(job: Job, request: ApprovalRequest) -> bool:
    """Whether it may have ended before a restore, and its agent has an approval with no action."""
    restored_at = job.workspace.restored_at
    if not restored_at or request.status not in (RequestStatus.EXPIRED, RequestStatus.CANCELLED):
        return False
    ends = (request.expires_at, request.case.closed_at, job.deadline)
    had_ended = request.feedback == OLD_VOTES or any(end and end <= restored_at for end in ends)
    return had_ended and job.agent.requests.approved_with_no_action().exists()


def _build_action(job: Job, request: ApprovalRequest) -> Work:
    host = request.declaration.host
    work = queue.build(WorkKind.ACTION, job, agent=job.agent, question_id=request.step_id)
    work.target = f"{request.action_name} at {host}"
    # Each service has its own share of the workers, whichever agents ask.
    work.destination = f"{WorkKind.ACTION}:{exact_json.fingerprint(host)[:20]}"
    return work


@Prepared
def _pending_in(case: int) -> RequestQuerySet:
    return ApprovalRequest.objects.pending().filter(case=case).only("pk")[:1]


def _free_cases(job: Job, ended: Sequence[ApprovalRequest]) -> job_status.Outstanding:
    """Let the cases go on that have no other request pending. Returns what their job has left."""
    outstanding = job_status.outstanding_in(job, ended[0].step_id)
    last_in_case = {one.case_id: one for one in ended if one.case.closed_at is None}
    free = [
        request
        for case, request in last_in_case.items()
        if not (outstanding.has_pending_request and _pending_in(case))
    ]
    for request in free:
        _free_case(job, request)
    return outstanding


def _free_case(job: Job, request: ApprovalRequest) -> None:
    if request.case.implicit:
        ledger.close(job, request.case, _ending_of(request), {"decision": str(request.status)})
    else:
        request.case.status = EntityStatus.IN_PROGRESS
        writes.save(request.case, "status")


def _ending_of(request: ApprovalRequest) -> EntityStatus:
    is_cancelled = request.status == RequestStatus.CANCELLED
    return EntityStatus.CANCELLED if is_cancelled else EntityStatus.COMPLETED
