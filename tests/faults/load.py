"""Agents and reviewers that keep going through the SDK, and note all that is acknowledged."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from supervaize.sdk import Case, Conflict, Job
from supervaize.sdk.client.sync import run_blocking
from tests.faults.served import KEYED, UNKEYED


class Load:
    def __init__(self, offices, served, pace):
        self._pace = pace
        self.steps, self.jobs, self.decisions = [], [], []
        self._enough, self._over = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(4 * len(offices) + 1)
        self._makers, self._deciders = [self._pool.submit(self._ask_the_server, served)], []
        for tenant in offices:
            self._makers += [
                self._pool.submit(self._report, tenant.bot.account),
                self._pool.submit(self._start_jobs, tenant.slug, tenant.manager.account),
            ]
            self._deciders += [
                self._pool.submit(self._decide, tenant.member(name), name == "sceptic")
                for name in ("optimist", "sceptic")
            ]

    def check_running(self):
        for thread in (*self._makers, *self._deciders):
            if thread.done():
                thread.result()

    def stop_making_work(self):
        self._enough.set()
        for thread in self._makers:
            thread.result()

    def close(self):
        self._enough.set()
        self._over.set()
        self._pool.shutdown()

    def _report(self, account):
        case = Case.start_sync(Job.start_sync(account=account).job_id, account, name="Reports")
        names = (f"step {number}" for number in itertools.count())
        for size in itertools.cycle((1, 1, 5)):
            if self._enough.wait(self._pace / 4):
                return
            updates = [{"name": next(names), "cost": "0.01"} for _ in range(size)]
            self.steps += [
                (case.job_id, step.index, step.name) for step in case.update_many_sync(updates)
            ]

    def _ask_the_server(self, served):
        for action in itertools.cycle((KEYED, UNKEYED)):
            if self._enough.wait(self._pace * 2):
                return
            served.ask(action)

    def _start_jobs(self, prefix, account):
        for number in itertools.count():
            if self._enough.wait(self._pace):
                return
            job = {"job_id": f"{prefix}-{number}"}
            run_blocking(account.link.call("POST", "/v1/agents/payer/jobs", job))
            self.jobs.append(job["job_id"])

    def _decide(self, member, is_sceptic):
        """The two race for each request, with opposite decisions."""
        decision = {"decision": "approved", "arguments": {"amount": "60"}}
        decision = {"decision": "rejected"} if is_sceptic else decision
        while not self._over.wait(0.4 if is_sceptic else 0.2):
            for request in member.account.list_approvals_sync(status="pending"):
                try:
                    stored = member.account.decide_sync(request.approval_request_id, **decision)
                except Conflict as error:
                    assert error.code == "already_decided"  # noqa: PT017
                else:
                    self.decisions.append(
                        (stored.approval_request_id, decision["decision"], member.username)
                    )
