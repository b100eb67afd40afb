"""A controller's case and job events. An error raises in the agent, so we keep what we can."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.utils import timezone

from cases.models import Case, Job, Step
from scheduling import queue
from supervaize.compat import lenient_json, sending
from supervaize.compat.supervaizer import answers, forms
from supervaize.db import transactions
from supervaize.operations.approvals import ending, handover
from supervaize.operations.jobs import cases, deadlines, job_status, responding, starting, steps
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict, Invalid, NotFound, SupervaizeError
from supervaize.protocol.jobs import CloseCase, JobResponse, NewCase, NewJob
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, RequestStatus
from supervaize.protocol.steps import CaseNodeUpdate
from supervaize.workspaces.access import Actor

# Notes on a job's start, left by the events that concern it.
RETURNED, ENDED_BY_EVENT = "returned", "ended"


def start_case(actor: Actor, details: dict[str, Any]) -> None:
    job = _job(actor, details.get("job_id"))
    _case(actor, job, details.get("case_id"), details)


def update_case(
    actor: Actor, source: dict[str, Any], details: dict[str, Any]
) -> SupervaizeError | None:
    """Store an update. A refusal is returned rather than raised, so that its audit commits."""
    job = _job(actor, source.get("job"))
    case = _case(actor, job, source.get("case"), {})
    payload = lenient_json.object_of(details.get("payload")) or {}
    is_close = details.get("is_final") and details.get("name") is None and not details.get("upsert")
    if payload.get("response_type") == "human_input" and "answer" in payload:
        if answers.accept_ours(job, case, payload):
            return None
        if refusal := answers.refusal_of_other(actor, job, case, payload):
            return refusal
        case.requests.pending().update(handed_over_at=timezone.now())
        _withdraw_questions(actor, job, case, "It was answered at the controller.")
        job.refresh_from_db()
    elif is_close and _close(actor, job, case, payload):
        return None
    _store_step(actor, job, case, details)
    return None


def report_job(actor: Actor, details: dict[str, Any]) -> None:
    job = _job(actor, details.get("id"), details.get("agent_name"))
    last = (lenient_json.objects_in(details.get("responses")) or [{}])[-1]
    response = response_of({**last, "status": details.get("status")})
    has_ended = response.status in (*ENDED, EntityStatus.CANCELLING)
    for work in job.work.filter(method=MethodRole.JOB_START):
        sending.set_memo(work, ENDED_BY_EVENT if has_ended else RETURNED, "yes")
        sending.make_due_now(job.work.filter(pk=work.pk))
    if response.status == EntityStatus.COMPLETED:
        handover.record_success(job, response.payload)
    elif response.status == EntityStatus.FAILED:
        # A case that the agent closed itself keeps its own outcome.
        handover.withdraw_success(job, case__case_result=None)
    if has_ended:
        responding.respond(actor, job.job_id, response)


def response_of(said: dict[str, Any]) -> JobResponse:
    status = str(said.get("status"))
    trace = lenient_json.text_of(said.get("error_traceback")) or ""
    return JobResponse(
        status=EntityStatus(status if status in list(EntityStatus) else "in_progress"),
        message=lenient_json.text_of(said.get("message")) or "",
        payload=lenient_json.object_of(said.get("payload")),
        error_message=lenient_json.text_of(said.get("error_message")) or None,
        error_traceback=None if trace.startswith("NoneType: None") else trace,
    )


def is_over(job: Job) -> bool:
    """Whether the job has cases and all are closed. The SDK does not say when a job is over."""
    return job.cases.exists() and not job.cases.filter(closed_at=None).exists()


def _job(actor: Actor, their_id: Any, agent_name: Any = None) -> Job:
    """Find or create the event's job, locked.

    Case events name no agent, so under a key for several, a job event may correct our guess.
    """
    job_id = lenient_json.id_of(their_id, "job")
    served = actor.workspace.agents.filter(slug__in=actor.agent_slugs)
    named = served.filter(name=str(agent_name)).first() if agent_name else None
    with suppress(NotFound):
        job = deadlines.lock_job(actor, job_id)
        if named and named != job.agent and not job.work.filter(method=MethodRole.JOB_START):
            job.agent = named
            job.save(update_fields=["agent"])
            job.requests.update(agent=named)
            queue.readdress(job)
        return job
    starting.create_job(
        actor, NewJob(job_id=job_id, agent=named.slug if named else actor.agent_slugs[0])
    )
    return deadlines.lock_job(actor, job_id)


def _case(actor: Actor, job: Job, their_id: Any, details: dict[str, Any]) -> Case:
    case_id = lenient_json.id_of(their_id, "case")
    if known := job.cases.filter(case_id=case_id).first():
        return known
    _reopen_for_new_work(job)
    new = NewCase(
        case_id=case_id,
        name=lenient_json.text_of(details.get("name")) or case_id,
        description=lenient_json.text_of(details.get("description")),
        metadata=lenient_json.object_of(details.get("metadata")) or None,
    )
    return cases.open_case(actor, job.job_id, new)[0]


def _reopen_for_new_work(job: Job) -> None:
    """Reopen a job that we took to be over, since its agent reports more."""
    if job.stopped_at or (job.reported_status not in ENDED and job.is_open):
        return
    if job.reported_status == EntityStatus.COMPLETED:
        job.reported_status = EntityStatus.IN_PROGRESS
    error = job.error_message, job.error_traceback
    job_status.reopen(job)
    job.error_message, job.error_traceback = error
    job.save()


def _close(actor: Actor, job: Job, case: Case, result: dict[str, Any]) -> bool:
    """Close the case. False if it was closed with another result; this one is then a step."""
    has_failed = CloseCase(case_result=result).outcome != EntityStatus.COMPLETED
    if has_failed:
        handover.withdraw_success(job, case=case)
    try:
        with transactions.atomic(savepoint=True):
            cases.close_case(actor, job.job_id, case.case_id, CloseCase(case_result=result))
    except Conflict:
        return False
    job.refresh_from_db()
    if has_failed:
        handover.give_up(job, case=case)
    else:
        handover.record_success(job, result, case=case)
    if job.reported_status not in ENDED and is_over(job):
        responding.respond(
            actor, job.job_id, JobResponse(status=EntityStatus.COMPLETED, message=job.message)
        )
    return True


def _withdraw_questions(
    actor: Actor, job: Job, case: Case, why: str, but: Step | None = None
) -> None:
    for request in job.requests.pending().filter(case=case):
        if but is None or request.step_id < but.pk:
            status = RequestStatus.CANCELLED
            ending.end_request(actor, job, request, status, feedback=why, call_agent=False)


def _store_step(actor: Actor, job: Job, case: Case, details: dict[str, Any]) -> None:
    """Store an update as a step.

    Their indexes collide, so we number steps ourselves and keep theirs in the step's id.
    """
    update, their_index = _update_of(details), f"sv:{str(details.get('index'))[:20]}:"
    if details.get("upsert") and not update.asks:
        earlier = case.steps.filter(step_id__startswith=their_index).order_by("-index").first()
        if earlier and earlier.step_type == "report":
            patch = update.model_copy(update={"upsert": True, "index": earlier.index})
            steps.report(actor, job.job_id, case.case_id, [patch])
            return
    # The SDK never resends, so the same update again is a new one, unless it asks what is pending.
    same = their_index + exact_json.fingerprint(details)[:24]
    pending = case.requests.pending().filter(step__step_id__startswith=same)
    if update.asks and pending.exists():
        return
    update.step_id = f"{same}:{case.last_index}"
    if update.asks:
        is_ours = job.work.filter(method=MethodRole.JOB_START).exists()
        actor = replace(actor, agent_is_guessed=len(actor.agent_slugs) > 1 and not is_ours)
        if case.case_result is None:
            _reopen_for_new_work(job)
    (step,), _ = steps.report(actor, job.job_id, case.case_id, [update])
    if update.asks:
        job.refresh_from_db()
        _withdraw_questions(actor, job, case, "The agent asked a newer question.", but=step)


def _update_of(details: dict[str, Any]) -> CaseNodeUpdate:
    payload = forms.question_payload(lenient_json.object_of(details.get("payload")) or {})
    remarks, cost = [], details.get("cost")
    try:
        CaseNodeUpdate.read({"cost": cost})
    except Invalid:
        remarks.append(f"Its cost was given as {lenient_json.text_of(cost)}, and counts as 0.")
        cost = None
    if details.get("scheduled_at"):
        pending = details.get("scheduled_status") == "pending"
        fate = "The controller runs it." if pending else "It is not pending, so it will not run."
        remarks.append(
            f"{details.get('scheduled_method')} is scheduled for {details['scheduled_at']}. {fate}"
        )
    step = {
        "name": lenient_json.text_of(details.get("name")),
        "error": lenient_json.text_of(details.get("error")),
        "message": " ".join(remarks) or None,
        "cost": cost,
        "payload": payload or None,
        "is_final": bool(details.get("is_final")),
    }
    return CaseNodeUpdate.read(step)
