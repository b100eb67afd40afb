"""Our agent calls, as requests to a node."""

from urllib.parse import quote

from django.db import transaction

from cases import lookup
from scheduling.backoff import Undelivered
from scheduling.calls import job_of
from scheduling.models import Work
from supervaize.compat import sending
from supervaize.compat.agentfield import executions, pauses
from supervaize.compat.models import Pause, Remote
from supervaize.operations import job_status
from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole


def deliver(work: Work, call: Call) -> CallResult:
    remote = Remote.objects.get(agent=work.agent_id)
    if call.method == MethodRole.HUMAN_ANSWER:
        return _call_back(work)
    if call.method == MethodRole.JOB_STOP:
        url = f"{remote.url}/_internal/executions/{quote(call.job_id, safe='')}/cancel"
        sending.require_accepted(sending.send("POST", url, {}, {}))
        return CallResult()
    return _dispatch(remote, work)


def _dispatch(remote: Remote, work: Work) -> CallResult:
    with transaction.atomic():
        job = lookup.lock_job(job_of(work).pk)
        execution = executions.execution_of(job)
        if work.method == MethodRole.CUSTOM and not work.setbacks and sending.SENT not in work.memo:
            still_there = job.is_open and execution.instance_id == remote.instance_id
            if still_there or job.status == EntityStatus.COMPLETED or not job.fields:
                return CallResult(result="Not dispatched: it has succeeded, or is still running.")
            job.reported_status, job.message = EntityStatus.IN_PROGRESS, "Dispatched again."
            job_status.reopen(job)
            job.save()
        if sending.SENT not in work.memo:
            execution.instance_id, execution.pauses_made = remote.instance_id, 0
            execution.save()
        elif job.reported_status or job.cases.filter(last_index__gt=0).exists():
            # Its 202 was lost, but it has been heard from since.
            return CallResult()
    url = f"{remote.url}/reasoners/{quote(job.fields['reasoner'], safe='')}"
    headers = {"X-Execution-ID": quote(job.job_id), "X-Run-ID": quote(execution.run_id)}
    given = job.fields.get("input") or {}
    reply = sending.send_at_most_once(work, lambda: sending.send("POST", url, headers, given))
    if reply.status == 202:
        return CallResult()
    payload = {"result": sending.json_of(reply)}
    return CallResult(response=JobResponse(status=EntityStatus.COMPLETED, payload=payload))


def _call_back(work: Work) -> CallResult:
    """Until the node says that a waiter took it, and never once a later pause could."""
    pause = (
        Pause.objects.select_related("execution", "request")
        .filter(request__step=work.question_id)
        .first()
    )
    job = job_of(work)
    if pause is None or not pause.callback_url:
        return CallResult(result="Not sent: the agent polls for it.")
    request, execution = pause.request, pause.execution
    asked_elsewhere = job.agent.requests.filter(
        approval_request_id=request.approval_request_id, round__gt=request.round
    ).exclude(job=job)
    if (
        pause.ordinal != execution.pauses_made
        or asked_elsewhere.exists()
        or job.reported_status in ENDED
    ):
        return CallResult(result="Not sent: the agent has moved on.")
    told = {
        # With no waiter under the request's id, the node gives it to the execution's next one.
        "execution_id": job.job_id if work.attempts == 1 else f"{job.job_id}:{pause.their_id}",
        "approval_request_id": pause.their_id,
        "decision": pauses.decision_of(request),
        "feedback": request.feedback,
        "response": pauses.response_of(request),
    }
    reply = sending.send("POST", pause.callback_url, {}, told)
    reply.require_success()
    if sending.json_of(reply).get("resolved") is not True:
        raise Undelivered("Nothing on the node is waiting for this decision. Did it restart?")
    if execution.instance_id:
        return CallResult()
    message = "Its process was gone, and a later execution took over the decision."
    return CallResult(response=JobResponse(status=EntityStatus.COMPLETED, message=message))
