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

from approvals.decisions import button_fields
from approvals.models import ApprovalRequest
from scheduling import outbound
from scheduling.backoff import Undelivered
from scheduling.calls import Recheck, declared_method, job_of
from scheduling.models import Work
from supervaize.compat import sending
from supervaize.compat.models import Remote
from supervaize.compat.supervaizer import events
from supervaize.db import encryption
from supervaize.protocol import exact_json
from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import EntityStatus, MethodRole, RequestStatus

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
        if events.ECHOED not in self._work.memo:
            self._send_answer()
        if events.is_over(self._job) or self._job.requests.pending().exists():
            return CallResult()
        message = "The answer was delivered. The job ends when the agent has closed its cases."
        return CallResult(response=JobResponse(status=EntityStatus.IN_PROGRESS, message=message))

    def _send_answer(self) -> None:
        work = self._work
        request = ApprovalRequest.objects.get(step=work.question_id)
        if request.case.requests.filter(pk__gt=request.pk).exists():
            reason = "The case has asked a newer question, which this answer must not reach."
            raise Undelivered(reason, permanent=True)
        # Its handler is told nothing but these, so an expiry must not read as an approval.
        answer = {**request.fields, **button_fields(request, RequestStatus(request.status))}
        by = f" by {', '.join(request.decided_by)}" if request.decided_by else ""
        message = f"{request.status}{by}{': ' if request.feedback else ''}{request.feedback}"
        echo = exact_json.loads(exact_json.dumps([answer, message]), fraction=float)
        sending.set_memo(work, "answer", exact_json.fingerprint(echo))
        path = ("jobs", self._job.job_id, "cases", request.case.case_id, "update")
        reply = self._send("POST", *path, body={"answer": answer, "message": message})
        if reply.status == 500:
            # It gave up on its echo, so its handler has not run.
            sending.set_memo(work, events.ECHOED, None)
        causes = {
            400: "The controller's case is not waiting for an answer.",
            404: "The controller does not know this case. It forgets waiting cases on restart.",
            500: "The controller failed to take the answer, as it does after a restart.",
        }
        if reply.status in causes:
            final = reply.status == 404 or sum(work.failures.values()) >= _ANSWER_TRIES
            raise Undelivered(causes[reply.status], permanent=final)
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
