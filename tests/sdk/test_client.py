import asyncio
import inspect
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import httpx
import pytest

from supervaize.sdk import (
    Account,
    Case,
    CaseNodeUpdate,
    EntityStatus,
    Invalid,
    Job,
    JobResponse,
    JobStopped,
    Unauthorized,
)
from supervaize.sdk.client.connection import Connection
from supervaize.sdk.client.link import Link


@pytest.fixture
def account(live):
    return live.bot.account


@pytest.fixture
def case(account):
    return Case.start_sync(Job.start_sync(account=account).job_id, account, "A case")


def test_importing_the_sdk_loads_no_django():
    check = "import sys, supervaize.sdk; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("kind", [Account, Case, Job])
def test_each_network_method_is_async_with_a_sync_version(kind):
    public = {name for name, value in inspect.getmembers(kind, callable) if name[0] != "_"}
    blocking = {name for name in public if name.endswith("_sync")}
    assert {f"{name}_sync" for name in public - blocking} == blocking
    assert all(inspect.iscoroutinefunction(getattr(kind, name)) for name in public - blocking)


def test_the_async_flow(live, monkeypatch):
    for name, value in live.bot.variables.items():
        monkeypatch.setenv(name, value)

    async def agent():
        job = await Job.start()
        case = await Case.start(job_id=job.job_id, name="Call", case_id="..")
        step = await case.update(CaseNodeUpdate(name="Dial", cost=0.1))
        await case.patch_step(step.index, CaseNodeUpdate(name="Talked", cost=Decimal("0.30")))
        await case.note("Noted", tags=["a"])
        result = await case.pause(approval_request_id="é+1 ?", options=[1, 2])
        await case.close({"picked": result.fields["value"]})
        await job.respond(JobResponse(status=EntityStatus.COMPLETED))
        return job, result, await Case.get(job.job_id, "..")

    def person():
        live.pending()
        live.manager.account.decide_sync("é+1 ?", fields={"value": 2})

    assert live.manager.key
    threading.Thread(target=person).start()
    job, result, case = asyncio.run(agent())
    assert (job.status, job.record.total_cost) == ("completed", Decimal("0.3"))
    assert (result.decision, result.execution_id) == ("answered", job.job_id)
    assert [step.step_type for step in case.updates] == ["report", "report", "question", "decision"]
    assert case.record.case_result == {"picked": 2}
    with pytest.raises(TypeError, match="approved"):
        bool(result)


def test_waiting_times_out_and_leaves_the_request_pending(live, account):
    asked = account.request_approval_sync(title="Well?")
    with pytest.raises(TimeoutError):
        account.wait_for_resume_sync(asked.approval_request_id, timeout=0.2)
    assert account.get_approval_status_sync(asked.approval_request_id).status == "pending"
    live.manager.account.decide_sync(asked.approval_request_id, "request_changes", feedback="Less")
    result = account.wait_for_resume_sync(asked.approval_request_id, timeout=0)
    assert (result.approved, result.changes_requested, result.feedback) == (False, True, "Less")


def test_a_request_is_withdrawn(account):
    request_id = account.request_approval_sync(title="Well?").approval_request_id
    assert account.cancel_approval_sync(request_id, "Paid by hand").status == "cancelled"
    assert account.wait_for_resume_sync(request_id, timeout=0).decision == "cancelled"


def test_scheduled_steps_are_cancelled_together(live, case):
    assert live.bot.put("/v1/agents/bot", {"scheduled_methods": ["shop.remind"]}).ok
    later = datetime.now(UTC) + timedelta(days=1)
    case.update_many_sync([CaseNodeUpdate(scheduled_at=later, scheduled_method="shop.remind")] * 2)
    cancelled = case.cancel_scheduled_steps_sync()
    assert [step.scheduled_status for step in cancelled] == ["cancelled", "cancelled"]
    assert case.cancel_scheduled_steps_sync() == []


def test_a_worker_expires_a_request_and_wakes_its_waiter(account):
    assert account.pause_sync(expires_in_hours=0.0001).decision == "expired"


def test_python_values_travel_as_json(case):
    payload = {"d": Decimal("1.10"), "t": datetime(2027, 1, 1, tzinfo=UTC), "s": {2, 1}, "f": 0.1}
    stored = case.update_sync({"payload": payload}).payload
    assert stored == {"d": "1.10", "t": "2027-01-01T00:00:00+00:00", "s": [1, 2], "f": 0.1}
    for bad in (float("nan"), object(), "\ud800"):
        with pytest.raises(Invalid):
            case.update_sync({"payload": {"x": bad}})


def test_errors_are_typed(site, account, case):
    with pytest.raises(Unauthorized):
        Job.start_sync(account=Account(site.url, "wrong"))
    with pytest.raises(Invalid, match="SUPERVAIZE_URL"):
        Job.start_sync()
    Job.get_sync(case.job_id, account).stop_sync()
    with pytest.raises(JobStopped) as raised:
        case.pause_sync()
    assert raised.value.code == "job_stopped"


def test_once_stores_its_result(case):
    runs = []
    results = [case.once_sync("a/b", lambda: runs.append(1) or (1, Decimal(2))) for _ in range(2)]
    assert (results, runs) == ([[1, "2"]] * 2, [1])


def test_a_lost_response_is_retried_without_doubling(site, live, monkeypatch):
    class LosesEveryOtherResponse(httpx.HTTPTransport):
        sent = 0

        def handle_request(self, request):
            response = super().handle_request(request)
            response.read()
            self.sent += 1
            if self.sent % 2:
                raise httpx.ReadError("lost")
            return response

    flaky = Connection(site.url, live.bot.key, transport=LosesEveryOtherResponse())
    monkeypatch.setattr(Link, "connection", flaky)
    case = Case.start_sync(Job.start_sync().job_id, name="Flaky")
    case.update_sync(CaseNodeUpdate(cost=1))
    case.update_many_sync([CaseNodeUpdate(cost=1)] * 2)
    Account().request_approval_sync()
    jobs = live.bot.get("/v1/jobs")["results"]
    assert [(job["case_count"], job["total_cost"]) for job in jobs] == [(1, "0"), (1, "3")]


def test_job_response_takes_an_error_either_way():
    assert JobResponse(status="failed", error=ValueError("No")).error_message == "No"
    assert JobResponse(status=EntityStatus.RUNNING, error_message="No").status == "in_progress"
