"""Our agent calls, as requests to a controller."""

import base64
import os
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from cryptography.hazmat.primitives import hashes, padding, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.padding import MGF1, OAEP
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from approvals.models import ApprovalRequest
from cases import ledger
from cases.models import Job
from scheduling import outbound
from scheduling.backoff import Undelivered
from scheduling.calls import Recheck, declared_method, job_of
from scheduling.models import Work
from supervaize.compat import sending
from supervaize.compat.models import Remote
from supervaize.compat.supervaizer import answers, events
from supervaize.db import encryption
from supervaize.operations.approvals import handover
from supervaize.protocol import exact_json
from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import ENDED, EntityStatus, MethodRole

_LONGEST_POLL_SECONDS = 30
_ANSWER_TRIES = 3


def deliver(work: Work, call: Call) -> CallResult | Recheck:
    remote = Remote.objects.filter(agent=work.agent_id).first()
    if remote is None:
        raise Undelivered("No controller has registered this agent yet.")
    controller = _Controller(remote, work, call)
    if call.method == MethodRole.JOB_START:
        return controller.start()
    if call.method == MethodRole.HUMAN_ANSWER:
        return controller.answer()
    if call.method == MethodRole.JOB_STATUS:
        return controller.status()
    return controller.stop() if call.method == MethodRole.JOB_STOP else controller.custom()


class _Controller:
    def __init__(self, remote: Remote, work: Work, call: Call) -> None:
        self._remote, self._work, self._call, self._job = remote, work, call, job_of(work)

    def start(self) -> CallResult | Recheck:
        """Start the job once, then poll it, since a method that raises sends no event."""
        work = self._work
        if events.ENDED_BY_EVENT in work.memo:
            return CallResult()
        known = self._send("GET", "jobs", self._job.job_id) if work.attempts > 1 else None
        if known is None or known.status == 404:
            if sending.SENT in work.memo:
                raise sending.give_up(
                    work, "The controller does not know this job: it restarted, or never got it."
                )
            body = self._job_request()
            sending.send_at_most_once(work, lambda: self._to_agent("jobs", body=body))
            return Recheck(timedelta(seconds=0.5))
        sending.require_accepted(known)
        response = events.response_of(sending.json_of(known))
        if response.status == EntityStatus.IN_PROGRESS and events.RETURNED not in work.memo:
            return Recheck(timedelta(seconds=min(work.attempts / 2, _LONGEST_POLL_SECONDS)))
        if response.status == EntityStatus.FAILED:
            response.error_message = "The job method failed. Only the controller's log says why."
        is_open = response.status in (EntityStatus.IN_PROGRESS, EntityStatus.AWAITING)
        if is_open:
            over = events.is_over(self._job)
            response.status = EntityStatus.COMPLETED if over else EntityStatus.IN_PROGRESS
        return CallResult(response=response)

    def custom(self) -> CallResult:
        body, name = self._job_request(), self._call.target
        reply = sending.send_at_most_once(
            self._work, lambda: self._to_agent("custom", name, body=body)
        )
        return CallResult(result=sending.json_of(reply))

    def stop(self) -> CallResult:
        sending.require_accepted(self._to_agent("stop", body={"job_context": self._context()}))
        return CallResult()

    def status(self) -> CallResult:
        if declared_method(self._job.agent, self._work).name:
            params = {"job_id": self._job.job_id, "context": self._context()}
            reply = self._to_agent("status", body={"params": params})
        else:
            reply = self._send("GET", "jobs", self._job.job_id)
        sending.require_accepted(reply)
        return CallResult(response=events.response_of(sending.json_of(reply)))

    def answer(self) -> CallResult:
        with sending.locked_question(self._work) as (job, request):
            body = answers.body_for(request)
            is_overtaken = request.case.requests.filter(pk__gt=request.pk).exists()
            if body is None and not is_overtaken:
                return _withhold(job, request)
        if not request.handed_over_at:
            if is_overtaken:
                reason = "The case has asked a newer question, which this answer must not reach."
                raise Undelivered(reason, permanent=True)
            self._send_answer(request, body)
        is_idle = events.is_over(self._job) or self._job.stopped_at
        if is_idle or self._job.requests.pending().exists():
            return CallResult()
        message = "The answer was delivered. The job ends when the agent has closed its cases."
        return CallResult(response=JobResponse(status=EntityStatus.IN_PROGRESS, message=message))

    def _send_answer(self, seen: ApprovalRequest, body: Any) -> None:
        work = self._work
        reply = self._send(
            "POST", "jobs", self._job.job_id, "cases", seen.case.case_id, "update", body=body
        )
        with sending.locked_question(work) as (job, request):
            if reply.status == 500:
                # It gave up on its echo, so its handler has not run.
                handover.take_back(job, request)
            elif reply.status == 200 and not request.handed_over_at:
                handover.hand_over(job, request, answers.PROCESS, has_arrived=True)
        causes = {
            400: "The controller's case is not waiting for an answer.",
            404: "The controller does not know this case. It forgets waiting cases on restart.",
            500: "The controller failed to take the answer, as it does after a restart.",
        }
        if reply.status in causes:
            # Tries while it was unreachable do not count towards these.
            tries = sum(entry["note"] in causes.values() for entry in work.history)
            raise Undelivered(
                causes[reply.status], permanent=reply.status == 404 or tries >= _ANSWER_TRIES
            )
        sending.require_accepted(reply)

    def _context(self) -> dict[str, Any]:
        job, ours = self._job, self._call.arguments["context"]
        limits = job.instructions
        return {
            **{key: ours[key] for key in ("workspace_id", "job_id", "started_at")},
            "started_by": job.started_by or job.requested_by or "supervaize",
            "mission_id": job.job_id,
            "mission_name": str(job),
            "job_instructions": {
                **dict(limits),
                "max_duration": limits.max_duration and max(round(limits.max_duration), 1),
            },
        }

    def _job_request(self) -> dict[str, Any]:
        body = {"job_context": self._context(), "job_fields": self._call.arguments["fields"]}
        if parameters := self._call.agent_parameters:
            listed = [{"name": name, "value": value} for name, value in parameters.items()]
            body["encrypted_agent_parameters"] = _encrypt(self._remote.public_key, listed)
        return body

    def _to_agent(self, *segments: str, body: Any) -> outbound.Reply:
        return self._send("POST", "agents", self._call.agent, *segments, body=body)

    def _send(self, method: str, *segments: str, body: Any = None) -> outbound.Reply:
        if "/" in self._job.job_id or any("/" in segment for segment in segments):
            raise outbound.NotSent("A controller's routes take no id with a slash.", permanent=True)
        path = "/".join(quote(segment, safe="").replace(".", "%2E") for segment in segments)
        headers = {"X-API-Key": encryption.decrypt(self._remote.encrypted_api_key)}
        return sending.send(method, f"{self._remote.url}/api/supervaizer/{path}", headers, body)


def _withhold(job: Job, request: ApprovalRequest) -> CallResult:
    """Keep back a no that the form has no field for, and end the case that waits for it."""
    reason = "Not sent: the form has no Approved or Rejected field, so the agent could act on a no."
    if request.case.closed_at is None:
        told = handover.answer_for(request, answers.PROCESS)
        result = {"decision": told.status, "feedback": told.feedback, "remark": reason}
        ledger.close(job, request.case, EntityStatus.CANCELLED, result)
    if job.is_open and job.reported_status not in ENDED and events.is_over(job):
        return CallResult(response=JobResponse(status=EntityStatus.COMPLETED, message=reason))
    return CallResult(result=reason)


def _encrypt(public_pem: str, value: Any) -> str:
    """Encrypt by the controller's scheme: AES-256-CBC, under a key wrapped with its RSA key."""
    try:
        public_key = serialization.load_pem_public_key(public_pem.encode())
    except ValueError:
        public_key = None
    if not isinstance(public_key, rsa.RSAPublicKey):
        raise Undelivered("The controller registered no RSA key for parameters.", permanent=True)
    key, iv = os.urandom(32), os.urandom(16)
    padder, encryptor = (
        padding.PKCS7(128).padder(),
        Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor(),
    )
    padded = padder.update(exact_json.dumps(value).encode()) + padder.finalize()
    wrapped = public_key.encrypt(key, OAEP(MGF1(hashes.SHA256()), hashes.SHA256(), None))
    return base64.b64encode(wrapped + iv + encryptor.update(padded) + encryptor.finalize()).decode()
