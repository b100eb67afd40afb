"""Our agent calls, as requests to a node."""

from typing import Any
from urllib.parse import quote

from django.utils import timezone

from cases import lookup
from scheduling.backoff import Undelivered
from scheduling.calls import job_of
from scheduling.models import Work
from supervaize.compat import sending
from supervaize.compat.agentfield import executions, pauses
from supervaize.compat.models import Pause, Remote
from supervaize.db import transactions
from supervaize.operations.approvals import handover
from supervaize.operations.jobs import job_status
from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole, WorkStatus

_NOTES_BEFORE = "notes"


def deliver(work: Work, call: Call) -> CallResult:
    remote = Remote.objects.get(agent=work.agent_id)
    if call.method == MethodRole.HUMAN_ANSWER:
        return _call_back(work)
    if call.method == MethodRole.JOB_STOP:
        # The node knows it by the escaped id that it was dispatched under.
        their_id = quote(call.job_id, safe="")
        url = f"{remote.url}/_internal/executions/{quote(their_id, safe='')}/cancel"
        sending.require_accepted(sending.send("POST", url, {}, {}))
        return CallResult()
    return _dispatch(remote, work)


def _dispatch(remote: Remote, work: Work) -> CallResult:
    with transactions.atomic():
        job = lookup.lock_job(job_of(work).pk)
        execution = executions.execution_of(job)
        if work.method == MethodRole.CUSTOM and not work.failures and sending.SENT not in work.memo:
            still_there = job.is_open and execution.instance_id == remote.instance_id
            if still_there or job.status == EntityStatus.COMPLETED or not job.fields:
                return CallResult(result="Not dispatched: it has succeeded, or is still running.")
            job.reported_status, job.message = EntityStatus.IN_PROGRESS, "Dispatched again."
            job.message_at = timezone.now()
            job.work.calls().filter(status=WorkStatus.FAILED).update(status=WorkStatus.CANCELLED)
            handover.give_up(job)
            job_status.reopen(job)
            job.save()
        notes = pauses.notes_of(job).count()
        if sending.SENT not in work.memo:
            execution.instance_id, execution.pauses_made = remote.instance_id, 0
            execution.notes_before = notes
            execution.save()
            sending.set_memo(work, _NOTES_BEFORE, str(notes))
        elif (
            execution.pauses_made
            or job.reported_status in ENDED
            or str(notes) != work.memo.get(_NOTES_BEFORE)
        ):
            # Its 202 was lost, but it has been heard from since.
            return CallResult()
    name = job.fields["reasoner"]
    url = (
        f"{remote.url}/{'skills' if name in remote.skills else 'reasoners'}/{quote(name, safe='')}"
    )
    headers = {"X-Execution-ID": quote(job.job_id, safe=""), "X-Run-ID": quote(execution.run_id)}
    given = job.fields.get("input") or {}
    reply = sending.send_at_most_once(work, lambda: sending.send("POST", url, headers, given))
    if reply.status == 202:
        return CallResult()
    payload = {"result": sending.value_of(reply)}
    with transactions.atomic():
        handover.record_success(lookup.lock_job(job.pk), payload["result"])
    return CallResult(response=JobResponse(status=EntityStatus.COMPLETED, payload=payload))


def _call_back(work: Work) -> CallResult:
    """Send a decision to the node.

    It is retried until the node says that a waiter took it, and never sent once a later pause
    could.
    """
    pause = Pause.objects.select_related("execution").filter(request__step=work.question_id).first()
    if pause is None or not pause.callback_url:
        return CallResult(result="Not sent: the agent polls for it.")
    with sending.locked_question(work) as (job, request):
        process = pauses.process_of(job)
        answer = handover.answer_for(request, process)
        made = executions.execution_of(job).pauses_made
        is_overtaken = pause.ordinal != made or pauses.is_asked_elsewhere(request)
        if answer.agrees and request.handed_over_at and not is_overtaken:
            Pause.objects.filter(pk=pause.pk).update(repeated_at=timezone.now())
    if is_overtaken or job.reported_status in ENDED:
        return CallResult(result="Not sent: the agent has moved on.")
    response = pauses.response_of(request, answer)
    body = {
        # With no waiter under the request's id, the node gives it to the execution's next one.
        "execution_id": job.job_id if work.attempts == 1 else f"{job.job_id}:{pause.their_id}",
        "approval_request_id": pause.their_id,
        "decision": response["decision"],
        "feedback": answer.feedback,
        "response": response,
    }
    _post_decision(work, pause.callback_url, body, process, answer)
    if pause.execution.instance_id or job.stopped_at:
        return CallResult()
    message = "Its process was gone, and a later execution took over the decision."
    return CallResult(response=JobResponse(status=EntityStatus.COMPLETED, message=message))


def _post_decision(
    work: Work, url: str, body: dict[str, Any], process: str, answer: handover.Answer
) -> None:
    """Post the decision.

    It is handed over only once the node is reached, so it can be revoked while the node is down.
    """
    first_handed_at = None

    def hand_over() -> None:
        nonlocal first_handed_at
        with sending.locked_question(work) as (job, request):
            is_first = request.handed_over_at is None
            if handover.hand_over(job, request, process) != answer:
                raise Undelivered("The approval was withdrawn as it was being sent.")
            first_handed_at = request.handed_over_at if is_first else None

    reply = sending.send("POST", url, {}, body, on_connected=hand_over)
    is_untaken = reply.status == 200 and sending.json_of(reply).get("resolved") is False
    with sending.locked_question(work) as (job, request):
        # Not if the node has also read it, or may have had it from an earlier try.
        if (is_untaken or 400 <= reply.status < 500) and request.handed_over_at == first_handed_at:
            handover.take_back(job, request)
    reply.require_success()
    if sending.json_of(reply).get("resolved") is not True and not job.stopped_at:
        raise Undelivered("Nothing on the node is waiting for this decision. Did it restart?")
