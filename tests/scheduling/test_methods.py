"""The same agent object, hosted and pulled, under real workers."""

import time

import pytest

from tests.support.live import eventually, kill_tree, only_case, pull_agent, stop, traced


@pytest.fixture(scope="module")
def pulling(site):
    tenant = site.workspace()
    process = pull_agent(tenant, concurrency=1)
    yield tenant
    kill_tree(process)


@pytest.fixture(params=["hosted", "pull"])
def tenant(request, site):
    return site.hosting if request.param == "hosted" else request.getfixturevalue("pulling")


def approve(tenant, job):
    assert tenant.manager.decide(tenant.pending(job)[0], "approved").ok


def test_a_pause_doubles_nothing_and_survives_except_and_finally(site, tenant):
    job = tenant.start("actor", script="work_and_ask")
    approve(tenant, job)
    ended = tenant.ended(job)
    assert (ended["payload"], ended["total_cost"]) == (
        {"decision": "approved", "draft": "draft 1"},
        "0.30",
    )
    names = [step["name"] for step in tenant.manager.steps(only_case(tenant, job))]
    assert names == ["Before", "draft", "Go on?", "Approved", "After"]
    assert "swallowed" not in traced(site, job)


def test_paused_jobs_occupy_no_worker(tenant):
    jobs = [tenant.start("actor", script="work_and_ask") for _ in range(8)]
    questions = [tenant.pending(job)[0] for job in jobs]
    for question in questions:
        assert tenant.manager.decide(question, "rejected").ok
    assert {tenant.ended(job)["payload"]["decision"] for job in jobs} == {"rejected"}


def test_a_form_answer_calls_back_and_schedules(site, tenant):
    job = tenant.start("actor", script="ask_by_form")
    approve(tenant, job)
    assert tenant.ended(job)["total_cost"] == "1.25"
    follow_up = tenant.manager.steps(f"{job}/cases/c")[-1]
    assert (follow_up["scheduled_result"], follow_up["scheduled_lateness_seconds"] >= 0) == (
        {"ticked": 1},
        True,
    )
    assert traced(site, job) == ["answered-approved", "tick-1"]


def test_gathered_approvals_are_all_asked_and_each_paid_when_decided(site, tenant):
    job = tenant.start("actor", script="pay_several")
    first, second = sorted(tenant.pending(job, count=2))
    assert tenant.manager.decide(second, "approved", arguments={"amount": "60"}).ok
    eventually(lambda: tenant.manager.get(second)["outcome"])
    assert tenant.manager.decide(first, "rejected").ok
    assert tenant.ended(job)["payload"] == {"paid": ["rejected", "60"]}
    assert traced(site, job) == ["paid-b-60"]


def test_a_freeze_holds_both_payments_and_a_withdrawn_one_is_asked_again(site, tenant):
    job = tenant.start("actor", script="pay_several")
    first, second = sorted(tenant.pending(job, count=2))
    assert tenant.manager.post("/v1/agents/actor/freeze", {"reason": "Incident"}).ok
    assert tenant.manager.decide(first, "approved").ok
    assert tenant.manager.post("/v1/agents/actor/unfreeze", {"revoke": True})["withdrawn"]
    eventually(lambda: tenant.manager.get(first)["round"] == 2)
    assert tenant.manager.decide(first, "approved", revision=2, arguments={"amount": "60"}).ok
    assert tenant.manager.decide(second, "rejected").ok
    assert tenant.ended(job)["payload"] == {"paid": ["60", "rejected"]}
    assert traced(site, job) == ["paid-a-60"]


def test_a_wait_with_a_timeout_ends(tenant):
    job = tenant.start("actor", script="wait_briefly")
    eventually(lambda: tenant.manager.get(job)["message"] == "gave up waiting")
    assert tenant.manager.status(job) == "awaiting"


def test_a_missing_await_fails_and_names_the_sync_version(tenant):
    ended = tenant.ended(tenant.start("actor", script="forget_to_await"))
    assert (ended["status"], "Case.pause_sync()" in ended["error_message"]) == ("failed", True)


def test_a_raise_fails_the_job_until_a_manager_retries(tenant):
    job = tenant.start("actor", script="fail_at_first")
    assert "ValueError: The bank said no." in tenant.ended(job)["error_traceback"]
    (call,) = tenant.manager.get(f"/v1/calls?job_id={job.split('/')[-1]}")["results"]
    assert tenant.manager.post(f"/v1/calls/{call['call_id']}/retry").ok
    assert tenant.ended(job)["payload"] == {"call_id": call["call_id"]}


def test_a_retry_patches_and_closes_anew(tenant):
    job = tenant.start("actor", script="pay_on_retry")
    assert tenant.ended(job)["status"] == "failed"
    (call,) = tenant.manager.get(f"/v1/calls?job_id={job.split('/')[-1]}")["results"]
    assert tenant.manager.post(f"/v1/calls/{call['call_id']}/retry").ok
    ended = tenant.ended(job)
    assert (ended["status"], ended["total_cost"]) == ("completed", "1")
    cases = tenant.manager.get(f"{job}/cases")["results"]
    assert [case["case_result"] for case in cases] == [{"retry": False}, {"status": "paid"}]
    assert [step["name"] for step in tenant.manager.steps(f"{job}/cases/c")] == ["Paid", "Logged"]


def test_a_stop_ends_a_wait_for_another_jobs_request(site, tenant):
    first = tenant.start("actor", script="pay_order", order="shared-x")
    (request,) = tenant.pending(first)
    second = tenant.start("actor", script="pay_order", order="shared-x")
    eventually(lambda: traced(site, second))
    time.sleep(1)
    assert tenant.manager.post(f"{second}/stop").ok
    assert tenant.ended(second)["status"] == "cancelled"
    assert tenant.manager.decide(request, "approved").ok
    assert tenant.ended(first)["status"] == "completed"
    assert ("paid-x-100" in traced(site, first), "paid-x-100" in traced(site, second)) == (
        True,
        False,
    )


def test_a_stop_reaches_running_code(site, tenant):
    job = tenant.start("actor", script="run_until_stopped")
    eventually(lambda: traced(site, job))
    assert tenant.manager.post(f"{job}/stop").ok
    assert tenant.ended(job)["status"] == "cancelled"
    eventually(lambda: {"JobStopped", "told-to-stop"} <= set(traced(site, job)))


def test_a_hung_method_times_out(tenant):
    job = tenant.start("actor", script="fail_at_first")
    tenant.ended(job)
    call = tenant.manager.post(f"{job}/methods/hang")["call_id"]
    assert tenant.manager.get(f"/v1/calls/{call}?wait=60")["error"] == "Timed out after 1 seconds."


def test_a_method_that_outlasts_its_lease_runs_once(site, tenant):
    job = tenant.start("actor", script="hold")
    first_run = eventually(lambda: traced(site, job))
    time.sleep(2 * int(site.environment["SUPERVAIZE_LEASE_SECONDS"]) + 1)
    (site.home / f"{job.split('/')[-1]}.go").touch()
    assert tenant.ended(job)["status"] == "completed"
    assert traced(site, job) == first_run


HOLDING_THE_GIL = """
import ctypes, time, django
django.setup()
from scheduling import lease_renewal
lease_renewal._BACKSTOP_SECONDS = 1
with lease_renewal.renewing_lease(None, 0.5, print):
    pass
time.sleep(2)
print("outlived finished work", flush=True)
with lease_renewal.renewing_lease(None, 0.5, print):
    ctypes.PyDLL(None).sleep(30)
print("outlived hung work", flush=True)
"""


@pytest.mark.once
def test_a_worker_is_ended_even_while_its_method_holds_the_gil(own_site):
    variables = {"DJANGO_SETTINGS_MODULE": "supervaize.settings"}
    worker = own_site.spawn("-c", HOLDING_THE_GIL, stdout=-1, variables=variables)
    assert (worker.stdout.read(), worker.wait()) == (b"outlived finished work\n", 1)


def test_a_replay_that_asks_something_else_inherits_no_answer(site):
    job = site.hosting.start("actor", script="change_the_question")
    approve(site.hosting, job)
    assert "ReplayMismatch" in site.hosting.ended(job)["error_message"]


def test_nor_does_one_that_asks_beside_a_patch(site):
    tenant = site.hosting
    job = tenant.start("actor", script="change_the_question_in_a_batch")
    form, pause = eventually(lambda: len(found := tenant.pending(job)) == 2 and found)
    for request in (form, pause):
        is_approval = tenant.manager.get(request)["kind"] == "approval"
        assert tenant.manager.decide(request, "approved" if is_approval else None).ok
    assert "ReplayMismatch" in tenant.ended(job)["error_message"]


def test_a_suspension_survives_even_a_bare_except(site):
    job = site.hosting.start("actor", script="swallow_everything")
    approve(site.hosting, job)
    assert site.hosting.ended(job)["payload"] == {"decision": "approved"}


def test_one_busy_agent_holds_up_neither_another_nor_expiry(site):
    tenant = site.hosting
    busy = [tenant.start("actor", script="hold") for _ in range(6)]
    eventually(lambda: sum(bool(traced(site, job)) for job in busy) >= 3)
    request = tenant.bot.ask(expires_in_hours=0.0001)
    job = tenant.bot.get(request)["job_id"]
    assert tenant.ended(tenant.start("bystander"))["status"] == "completed"
    assert tenant.ended(f"/v1/jobs/{job}")["status"] == "completed"
    for job in busy:
        (site.home / f"{job.split('/')[-1]}.go").touch()
    assert {tenant.ended(job)["status"] for job in busy} == {"completed"}


@pytest.mark.parametrize("end", [stop, kill_tree])
def test_another_replica_takes_over(site, live, end):
    first = pull_agent(live)
    job = live.start("actor", script="hold")
    eventually(lambda: traced(site, job))
    second = pull_agent(live)
    assert end(first) in (0, None)
    (site.home / f"{job.split('/')[-1]}.go").touch()
    assert live.ended(job)["payload"] == {"pid": second.pid}
    kill_tree(second)
