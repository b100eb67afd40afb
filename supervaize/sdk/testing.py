"""Testing an agent against a real, throw-away server, with scripted answers."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from typing import Any, Self
from unittest import mock

from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Invalid, SupervaizeError
from supervaize.protocol.jobs import JobRecord
from supervaize.protocol.policies import PolicyChanges, TrialResult
from supervaize.protocol.statuses import RequestStatus
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.case import Case
from supervaize.sdk.client.connection import path_of
from supervaize.sdk.client.sync import run_blocking
from supervaize.sdk.client.wire import write_json
from supervaize.sdk.runtime.agent import Agent
from supervaize.sdk.runtime.runner import Runner

__all__ = ["Answer", "Sandbox", "answer", "approve", "expire", "reject", "request_changes"]

_TESTER = "tester"
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Answer:
    """One person's reply to the oldest pending request."""

    decision: str | None
    by: str = _TESTER
    keys: dict[str, Any] = field(default_factory=dict)


def approve(*, by: str = _TESTER, **keys: Any) -> Answer:
    """An approval. Takes `feedback`, `fields`, `arguments` and `grant`."""
    return Answer(RequestStatus.APPROVED, by, keys)


def reject(feedback: str = "", *, by: str = _TESTER) -> Answer:
    return Answer(RequestStatus.REJECTED, by, {"feedback": feedback})


def request_changes(feedback: str, *, by: str = _TESTER) -> Answer:
    return Answer(RequestStatus.REQUEST_CHANGES, by, {"feedback": feedback})


def answer(fields: Mapping[str, Any], *, by: str = _TESTER) -> Answer:
    return Answer(None, by, {"fields": fields})


def expire() -> Answer:
    return Answer(RequestStatus.EXPIRED)


class Sandbox:
    """A fresh workspace, with the agent served in this process so that mocks apply.

    While it is open, the environment points the SDK at it. `members` gives each one's teams.
    """

    def __init__(
        self,
        agent: Agent | None = None,
        *,
        answers: Iterable[Answer] = (),
        members: Mapping[str, Sequence[str]] | None = None,
        parameters: Mapping[str, str] | None = None,
        timeout: float = 30,
    ) -> None:
        self._agent = agent or Agent("Agent under test")
        self._script, self._timeout = deque(answers), timeout
        self._faults: list[SupervaizeError] = []
        self._closed, self._answering = threading.Event(), threading.Lock()
        self._cleanup = ExitStack()
        self._made = _server().command(
            do="set_up",
            agent=self._agent.slug,
            teams_by_member={_TESTER: [], **(members or {})},
            declaration=self._agent.spec,
            parameters=parameters or {},
        )
        self.url: str = self._made["url"]
        self.account = Account(self.url, self._made["agent_key"])
        self._runner = Runner(self._agent, self.account.link.connection, concurrency=4)

    def __enter__(self) -> Self:
        self._send("PUT", path_of("v1", "agents", self._agent.slug), self._agent.spec, self.account)
        for method in self._agent.all_methods():
            method.function()
        environment = {"SUPERVAIZE_URL": self.url, "SUPERVAIZE_API_KEY": self._made["agent_key"]}
        self._cleanup.enter_context(mock.patch.dict(os.environ, environment))
        for work in (lambda: self._runner.run(grace=0), self._follow_script):
            thread = threading.Thread(target=work, daemon=True)
            thread.start()
            self._cleanup.callback(thread.join)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closed.set()
        self._runner.stop()
        self._cleanup.close()
        self._raise_fault()
        if self._script and kind is None:
            raise AssertionError(f"The agent never asked for these answers: {list(self._script)}")

    def member(self, username: str = _TESTER) -> Account:
        return Account(self.url, self._made["user_keys"][username])

    def add_policy(self, name: str, **rule: Any) -> None:
        self._send("PUT", path_of("v1", "policies", name), rule)

    def apply_policies(
        self, policies: Mapping[str, Any], actions: Mapping[str, Any] | None = None
    ) -> PolicyChanges:
        """Replace every policy with these, and declare these actions. An export has both."""
        return self.member().apply_policies_sync(policies, actions=actions, remove_others=True)

    def declare_action(self, name: str, **declaration: Any) -> None:
        """Declare an action. Its `run` is for this agent by default, and may call loopback."""
        if run := declaration.get("run"):
            declaration["run"] = {"agents": [self._agent.slug], **run}
        self.member().declare_action_sync(name, **declaration)

    def try_policies(
        self, action: Any, arguments_schema: Mapping[str, Any] | None = None
    ) -> TrialResult:
        """What the policies would do if the agent asked for this action."""
        return self.member().try_policies_sync(
            self._agent.slug, action, arguments_schema=arguments_schema
        )

    def freeze(self, reason: str = "A test froze it.") -> None:
        self.member().freeze_sync(self._agent.slug, reason=reason)

    def unfreeze(self, *, revoke: bool = False) -> None:
        """Lift the freeze, and wait until the agent has done what was held."""
        self.member().unfreeze_sync(self._agent.slug, revoke=revoke)
        self.settle()

    def start(self, fields: Mapping[str, Any] | None = None, **job: Any) -> JobRecord:
        """Start a job, and return it once the agent has nothing left to do for now."""
        path = path_of("v1", "agents", self._agent.slug, "jobs")
        return self.job(self._send("POST", path, {"fields": fields, **job})["job_id"])

    def reply(self, *answers: Answer) -> None:
        self._script.extend(answers)
        self.settle()

    def run_scheduled_steps(self, job_id: str) -> JobRecord:
        """Run the job's pending scheduled steps now, whenever they were due."""
        job = path_of("agents", self._agent.slug, "workbench", "jobs", job_id, "steps")
        for case in self.cases(job_id):
            for step in case.updates:
                if step.scheduled_status == "pending":
                    self._send("POST", job + path_of(case.case_id, step.index, "execute"))
        return self.job(job_id)

    def call(self, job_id: str, method: str, fields: Mapping[str, Any] | None = None) -> JobRecord:
        """Call `job_poll`, `job_status`, `job_stop` or a custom method."""
        standard = method in ("job_poll", "job_status", "job_stop")
        route = [method.removeprefix("job_")] if standard else ["methods", method]
        body = None if standard else {"fields": fields}
        self._send("POST", path_of("v1", "jobs", job_id, *route), body)
        return self.job(job_id)

    def job(self, job_id: str) -> JobRecord:
        self.settle()
        return JobRecord.model_validate(self._send("GET", path_of("v1", "jobs", job_id)))

    def cases(self, job_id: str) -> list[Case]:
        found = self._list(path_of("v1", "jobs", job_id, "cases"))
        return [Case.get_sync(job_id, case["case_id"], self.account) for case in found]

    def pending(self) -> list[RequestRecord]:
        return self.account.list_approvals_sync(status="pending")

    def settle(self) -> None:
        """Wait until only a person, or the clock, could move things on."""
        deadline = time.monotonic() + self._timeout
        while not self._is_quiet():
            self._raise_fault()
            if time.monotonic() > deadline:
                raise TimeoutError(f"The agent is still busy after {self._timeout:g} seconds.")
            time.sleep(_POLL_SECONDS)
        self._raise_fault()

    def _is_quiet(self) -> bool:
        with self._answering:
            held = {running.call_id: set(running.awaited) for running in self._runner.held_calls()}
            calls = self._list("/v1/calls")
            pending = {request.approval_request_id for request in self.pending()}
            if self._script and pending:
                return False
        unsent = [
            one
            for one in self.account.list_approvals_sync(status="approved", run=True)
            if not one.has_run
        ]
        agent = path_of("v1", "agents", self._agent.slug)
        is_frozen = (calls or unsent) and self._send("GET", agent)["frozen"]
        if unsent and not is_frozen:
            return False
        for call in calls:
            awaited = held.get(call["call_id"])
            if call["status"] == "executing" and not (
                awaited and (is_frozen or awaited <= pending)
            ):
                return False
            if is_frozen and call["method"] != "job_stop":
                continue
            due = call["due_at"] and datetime.fromisoformat(call["due_at"]) <= datetime.now(UTC)
            if call["status"] == "pending" and (due or call["attempts"]):
                return False
        return True

    def _follow_script(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with self._answering:
                if self._script and (pending := self.pending()):
                    try:
                        self._give(self._script.popleft(), pending[0])
                    except SupervaizeError as error:
                        self._faults.append(error)
                        # Or code that waits in the test's own thread would wait for ever.
                        self._give(expire(), pending[0])

    def _give(self, reply: Answer, request: RequestRecord) -> None:
        request_id = request.approval_request_id
        if reply.decision == RequestStatus.EXPIRED:
            workspace = self._made["workspace"]
            _server().command(do="expire", workspace=workspace, approval_request_id=request_id)
        elif reply.by not in self._made["user_keys"]:
            raise Invalid(f"{reply.by!r} is not one of the sandbox's members.")
        else:
            keys = {"revision": request.revision, **reply.keys}
            self.member(reply.by).decide_sync(request_id, reply.decision, **keys)

    def _raise_fault(self) -> None:
        if self._faults:
            fault = self._faults.pop()
            raise AssertionError(f"A scripted answer was refused: {fault}") from fault

    def _send(self, method: str, path: str, body: Any = None, by: Account | None = None) -> Any:
        return run_blocking((by or self.member()).link.connection.call(method, path, body))

    def _list(self, path: str) -> list[Any]:
        return run_blocking(self.account.link.list_all(path))


class _Server:
    def __init__(self) -> None:
        if find_spec("supervaize.server") is None:
            raise ModuleNotFoundError(
                "Sandbox runs a real server, which supervaize-sdk does not hold. "
                "Install the supervaize package too, where you run your tests.",
                name="supervaize.server",
            )
        self._home = tempfile.mkdtemp(prefix="supervaize-test-")
        ours = ("SUPERVAIZE_", "DATABASE_URL", "DJANGO_SETTINGS_MODULE")
        environment = {name: os.environ[name] for name in os.environ if not name.startswith(ours)}
        environment["SUPERVAIZE_OUTBOUND_ALLOW"] = "127.0.0.1,::1"
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "supervaize", "sandbox"],
            env={**environment, "SUPERVAIZE_HOME": self._home, "SUPERVAIZE_WORKERS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        atexit.register(self._close)

    def command(self, **command: Any) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        with self._lock:
            self._process.stdin.write(write_json(command) + b"\n")
            self._process.stdin.flush()
            line = self._process.stdout.readline()
        if not line:
            raise RuntimeError("The test server ended. Its error output says why.")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise Invalid(reply["error"]["message"])
        return reply

    def _close(self) -> None:
        self._process.communicate()
        shutil.rmtree(self._home)


@cache
def _server() -> _Server:
    return _Server()
