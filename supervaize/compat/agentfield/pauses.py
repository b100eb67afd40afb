"""`pause()` as a request."""

from datetime import timedelta
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases import lookup
from cases.models import Job, Step, StepType
from scheduling import queue
from scheduling.models import OUTSTANDING
from supervaize.compat import lenient_json
from supervaize.compat.agentfield import executions
from supervaize.compat.models import Execution, Pause, Remote
from supervaize.db import transactions
from supervaize.operations.approvals import asking, cancelling, ending, handover, requests
from supervaize.operations.jobs import deadlines, starting
from supervaize.protocol import exact_json, limits
from supervaize.protocol.approvals import Ask
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.statuses import ENDED, MethodRole, RequestKind, RequestStatus, WorkStatus
from supervaize.protocol.values import format_optional_time, format_time
from supervaize.workspaces.access import Actor

# Their agents know four endings, and pass any other word on unchecked.
_THEIR_DECISION = {"cancelled": "rejected"}
# A node waits before it asks, so a callback can answer a pause that we have yet to hear of.
_REPEAT_LINGERS = timedelta(minutes=1)


def request_approval(actor: Actor, node: str, execution_id: str, body: dict[str, Any]) -> Pause:
    their_id = lenient_json.text_of(body.get("approval_request_id")) or starting.new_id("req")
    request_id = _our_id(actor, node, their_id)
    _free_request_id(actor, request_id, execution_id)
    with transactions.atomic():
        execution = executions.lock(actor, execution_id, node)
        lookup.require_open(execution.job)
        deadlines.expire_overdue_in_job(execution.job)
        current = current_pause(execution)
        if current and current.request.is_pending:
            again = _question(actor, execution, request_id, body)
            if current.their_id != their_id or not _is_same(current.request, again):
                raise Conflict(
                    "This execution is waiting already.", code="approval_already_requested"
                )
            return current
        _require_no_repeat(actor, request_id)
        execution.pauses_made += 1
        execution.save(update_fields=["pauses_made"])
        asked = _question(actor, execution, request_id, body)
        pause = _earlier_run(actor, execution, their_id, asked)
        if pause is None:
            request, _ = asking.ask(actor, asked, by_handover=True)
            pause = Pause(execution=execution, request=request, ordinal=execution.pauses_made)
            pause.notes_before = execution.notes_before
        pause.their_id, pause.callback_url = (
            their_id,
            lenient_json.text_of(body.get("callback_url")) or "",
        )
        pause.save()
        return pause


def current_pause(execution: Execution) -> Pause | None:
    return execution.pauses.select_related("request").filter(ordinal=execution.pauses_made).first()


def notes_of(job: Job) -> QuerySet[Step]:
    return Step.objects.filter(case__job=job, step_type=StepType.REPORT).order_by("index")


def is_asked_elsewhere(request: ApprovalRequest) -> bool:
    """Whether another execution has used its id since, so that its decision could go astray."""
    rounds = request.workspace.requests.filter(approval_request_id=request.approval_request_id)
    return rounds.filter(round__gt=request.round).exclude(job=request.job_id).exists()


def status_of(actor: Actor, node: str, execution_id: str) -> dict[str, Any]:
    """How the execution's latest pause stands. A node that reads an answer is handed it."""
    job = lookup.find_job(actor, execution_id)
    execution = Execution.objects.filter(job=job, job__agent__slug=node).first()
    pause = execution and current_pause(execution)
    if not pause:
        raise NotFound("This execution has asked for no approval.", code="no_approval_request")
    request = requests.find_request(actor, pause.request.approval_request_id, pause.request.round)
    answer = handover.answer_for(request, process_of(job))
    if actor.agent_slugs and not request.is_pending:
        with transactions.atomic():
            job = lookup.lock_job(job.pk)
            answer = handover.hand_over(job, handover.lock(job, request), process_of(job))
    response = response_of(request, answer)
    return {
        "approval_request_id": pause.their_id,
        "status": response["decision"],
        "feedback": answer.feedback,
        "response": None if request.is_pending else response,
        "request_url": request.as_asked.get("approval_request_url") or request.review_url,
        "requested_at": format_time(request.created_at),
        "responded_at": format_optional_time(request.decided_at),
        "expires_at": format_time(request.expires_at),
    }


def process_of(job: Job) -> str:
    """Names the process that the job's node last registered."""
    remote = Remote.objects.filter(agent=job.agent_id).first()
    return f"node:{remote.instance_id if remote else ''}"[: limits.ID_LENGTH]


def response_of(request: ApprovalRequest, answer: handover.Answer) -> dict[str, Any]:
    stands = answer.status == request.status
    return {
        "decision": _THEIR_DECISION.get(answer.status, answer.status),
        "feedback": answer.feedback,
        "fields": (request.fields or {}) if stands else {},
        "decided_by": request.decided_by if stands else [],
    }


def abandon(actor: Actor, job: Job, why: str, **which: Any) -> None:
    """Cancel a job's pending requests, and let the unspent approvals that match `which` lapse."""
    for request in job.requests.pending():
        ending.end_request(
            actor, job, request, RequestStatus.CANCELLED, feedback=why, call_agent=False
        )
    for request in job.requests.redeemable().filter(**which):
        ending.let_lapse(request, why)


def _our_id(actor: Actor, node: str, their_id: str) -> str:
    """The request id for a node's own, which need be unique only within that node."""
    plain = lenient_json.id_of(their_id, "approval_request_id")
    others = actor.workspace.requests.exclude(agent__slug=node)
    if others.filter(approval_request_id=plain).exists():
        return lenient_json.id_of(f"{node}:{their_id}", "approval_request_id")
    return plain


def _free_request_id(actor: Actor, request_id: str, execution_id: str) -> None:
    """Cancel a dead execution's request under this id, or refuse if a live one waits.

    One decision would release both waiters.
    """
    asking.end_lapsed_round(actor, request_id)
    pending = ApprovalRequest.objects.visible_to(actor).pending()
    held = pending.filter(approval_request_id=request_id).exclude(job__job_id=execution_id)
    if held.filter(job__execution__instance_id="").exists():
        cancelling.cancel(actor, request_id, "A later execution asks this again.")
    elif held.exists() or _awaits_delivery(actor, request_id, execution_id):
        raise Conflict("Another execution waits under this id.", code="approval_already_requested")


def _require_no_repeat(actor: Actor, request_id: str) -> None:
    """Refuse a pause that the second copy of an earlier approval may already have answered."""
    rounds = actor.workspace.requests.filter(approval_request_id=request_id)
    if rounds.filter(pause__repeated_at__gt=timezone.now() - _REPEAT_LINGERS).exists():
        raise Conflict(
            "An earlier approval under this id was just sent again, and could answer this pause. "
            "Use another id, or wait a minute.",
            code="approval_already_requested",
        )


def _awaits_delivery(actor: Actor, request_id: str, execution_id: str) -> bool:
    """Whether another execution still waits for a decision that was made under this id.

    It would take the next one.
    """
    undelivered = actor.workspace.work.filter(
        method=MethodRole.HUMAN_ANSWER,
        status__in=(*OUTSTANDING, WorkStatus.FAILED),
        question__request__approval_request_id=request_id,
        question__request__pause__ordinal=F("job__execution__pauses_made"),
        job__execution__instance_id=F("job__agent__remote__instance_id"),
        job__stopped_at=None,
    )
    others = undelivered.exclude(job__job_id=execution_id)
    return others.exclude(job__reported_status__in=ENDED).exists()


def _earlier_run(actor: Actor, execution: Execution, their_id: str, asked: Ask) -> Pause | None:
    """Find the pause that an earlier dispatch made at this place, to reuse its request.

    An approval that the earlier run was given is spent, so that is asked again. So is a pause with
    a link, since the page behind it may now show something else.
    """
    job, later = execution.job, execution.pauses.filter(ordinal__gte=execution.pauses_made)
    pause = later.filter(ordinal=execution.pauses_made, their_id=their_id).first()
    is_inherited = (
        pause
        and not pause.request.redemption_or_none
        and not (pause.request.as_asked.get("approval_request_url") or asked.approval_request_url)
        and _is_same(pause.request, asked)
        and _has_same_notes(execution, pause)
    )
    if pause and is_inherited and not is_asked_elsewhere(pause.request):
        if not pause.request.is_pending:
            queue.enqueue(ending.build_answer_call(job, pause.request))
        return pause
    abandon(actor, job, "The new run asked something else.", pause__in=later)
    later.delete()
    return None


def _has_same_notes(execution: Execution, pause: Pause) -> bool:
    """Whether this run has said what the reviewer read. Python's `pause()` says nothing itself."""
    notes = notes_of(execution.job).values_list("message", flat=True)
    read = notes.filter(index__lt=pause.request.step.index)[pause.notes_before :]
    return list(read) == list(notes[execution.notes_before :])


def _is_same(stored: ApprovalRequest, asked: Ask) -> bool:
    worded = [stored.title, stored.description, stored.as_asked.get("options")]
    # The execution's input stands in for a payload, and may have been reported after the pause.
    given = (stored.job.fields or {}).get("input") or None
    is_same_plan = exact_json.same(stored.payload or given, asked.payload)
    return is_same_plan and exact_json.same(
        worded, [asked.title, asked.description or "", asked.options]
    )


def _question(actor: Actor, execution: Execution, request_id: str, body: dict[str, Any]) -> Ask:
    job, hours = execution.job, body.get("expires_in_hours", 0)
    latest = actor.workspace.requests.filter(approval_request_id=request_id, is_latest=True).first()
    asked = {
        "approval_request_id": request_id,
        "round": latest.round + 1 if latest else 1,
        "kind": RequestKind.APPROVAL,
        "job_id": job.job_id,
        "case_id": executions.CASE_ID,
        "title": lenient_json.text_of(body.get("question") or body.get("title"))
        or f"{job.name or job.agent.name}: {request_id}",
        "description": lenient_json.text_of(body.get("body") or body.get("description")),
        "payload": lenient_json.object_of(body.get("payload") or None)
        or (job.fields or {}).get("input")
        or None,
        "options": body.get("options") or None,
        "approval_request_url": body.get("approval_request_url") or None,
        "expires_in_hours": None if exact_json.is_number(hours) and hours <= 0 else hours,
    }
    return Ask.read(asked)
