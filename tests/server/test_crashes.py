"""SIGKILL, at each point between asking and reporting."""

import signal
import time

import httpx
import psutil
import pytest

from tests.support.live import eventually, kill_tree, only_case, pull_agent, traced
from tests.support.postgres import free_port
from tests.support.receiver import Receiver

POINTS = ("before-asking", "after-answer", "before-reporting")
STEPS = ["Before", "draft", "Go on?", "Approved", "After"]
WAITER = """
from supervaize.sdk import Account
print(Account().pause_sync(approval_request_id="survivor").decision)
"""


def assert_finished_once(tenant, job):
    ended = tenant.ended(job)
    assert (ended["status"], ended["total_cost"]) == ("completed", "0.30")
    assert [step["name"] for step in tenant.manager.steps(only_case(tenant, job))] == STEPS
    assert traced(tenant.site, job).count("drafted") == 1


def test_a_worker_killed_at_any_point_loses_and_doubles_nothing(site):
    tenant = site.hosting
    jobs = [tenant.start("actor", script="work_and_ask", die_at=point) for point in POINTS]
    for job in jobs:
        assert tenant.manager.decide(tenant.pending(job)[0], "approved").ok
    for job, point in zip(jobs, POINTS, strict=True):
        assert_finished_once(tenant, job)
        assert traced(site, job).count(point) >= 2


@pytest.mark.parametrize("point", [*POINTS, "waiting"])
def test_a_pull_agent_killed_at_any_point_loses_and_doubles_nothing(live, point):
    first = pull_agent(live)
    job = live.start("actor", script="work_and_ask", die_at=point)
    if point != "before-asking":
        (question,) = live.pending(job)
        if point == "waiting":
            first.kill()
        assert live.manager.decide(question, "approved").ok
    assert first.wait(60) == -signal.SIGKILL
    second = pull_agent(live)
    if point == "before-asking":
        assert live.manager.decide(live.pending(job)[0], "approved").ok
    assert_finished_once(live, job)
    kill_tree(second)


def test_the_web_process_killed_at_each_point_is_ridden_out(site, live):
    def kill_web():
        (web,) = site.children("web")
        web.kill()
        eventually(lambda: site.answers("/healthz"))

    agent = pull_agent(live)
    job = live.start("actor", script="work_and_ask")
    # A crash before the draft is stored may draft again: `case.once` promises no more.
    eventually(lambda: "before-asking" in traced(site, job))
    kill_web()
    (question,) = live.pending(job)
    kill_web()
    assert live.manager.decide(question, "approved").ok
    kill_web()
    assert_finished_once(live, job)
    kill_tree(agent)


def test_an_answer_outlives_agent_and_server_and_reaches_a_late_receiver(own_site):
    site, port = own_site, free_port()
    site.serve()
    tenant = site.workspace()
    agent = site.spawn("-c", WAITER, variables=tenant.bot.variables)
    (question,) = tenant.pending()
    called_back = tenant.bot.ask(callback_url=f"http://127.0.0.1:{port}/")
    for process in (agent, site.server):
        kill_tree(process)
    site.serve("--no-workers")
    for request in (question, called_back):
        assert tenant.manager.decide(request, "approved").ok
    kill_tree(site.server)
    site.serve()
    fresh = site.spawn("-c", WAITER, variables=tenant.bot.variables, stdout=-1)
    assert fresh.stdout.read() == b"approved\n"
    assert tenant.bot.get(f"{called_back}?wait=60")["status"] == "approved"
    receiver = Receiver(port)
    assert eventually(lambda: receiver.received)[0].json()["decision"] == "approved"
    receiver.close()


@pytest.mark.once
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_serve_leaves_no_process_behind(own_site, number):
    server = own_site.serve()
    family = psutil.Process(server.pid).children(recursive=True)
    assert len(family) > 3
    server.send_signal(number)
    assert server.wait(30) == (0 if number == signal.SIGINT else -number)

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    eventually(lambda: not any(map(is_alive, family)))
    assert "Traceback" not in own_site.log.read_text()


@pytest.mark.once
def test_a_frozen_web_process_is_replaced(own_site):
    own_site.serve("--no-workers")
    (web,) = own_site.children("web")
    web.suspend()
    assert httpx.get(f"{own_site.url}/healthz", timeout=60).status_code == 200
    assert "Replacing web, which stalled" in own_site.log.read_text()


@pytest.mark.once
def test_a_second_server_does_not_join_a_taken_port(own_site):
    flags = ("--no-workers", "--web-processes", 2)
    own_site.serve(*flags)
    printed, status = own_site.run("serve", "--port", own_site.port, *flags)
    assert status == 1
    assert f"Cannot listen on 127.0.0.1:{own_site.port}" in printed


def test_a_hundred_steps_due_together_run_once_each_under_four_workers(own_site):
    site = own_site
    tenant = site.workspace("hosting")
    site.environment |= {
        "SUPERVAIZE_AGENTS": "hosting=tests.support.agents:agent",
        "SUPERVAIZE_LEASE_SECONDS": "15",
    }
    site.serve("--no-workers")
    assert site.http.get("/readyz").status_code == 503
    variables = {"SUPERVAIZE_WORKERS": "2"}
    workers = [
        site.spawn("-m", "supervaize", "work", stdout=-1, variables=variables) for _ in range(4)
    ]
    assert {worker.stdout.readline() for worker in workers} == {b"Workers are running.\n"}
    job = tenant.start("actor", script="schedule_many", count=100, delay=1)
    assert tenant.ended(job)["status"] == "completed"
    assert sorted(traced(site, job)) == sorted(f"tick-{number}" for number in range(100))


@pytest.mark.once
def test_a_shutdown_claims_nothing_new_and_waits_only_so_long(own_site):
    site, tenant = own_site, own_site.workspace("hosting")
    site.environment |= {
        "SUPERVAIZE_AGENTS": "hosting=tests.support.agents:agent",
        "SUPERVAIZE_DRAIN_SECONDS": "12",
    }
    site.serve()
    short, endless = (tenant.start("actor", script="hold") for _ in range(2))
    eventually(lambda: traced(site, short) and traced(site, endless))
    site.server.terminate()
    time.sleep(6)
    late = tenant.start("actor", script="hold")
    (site.home / f"{short.split('/')[-1]}.go").touch()
    assert tenant.ended(short)["status"] == "completed"
    assert (site.server.wait(60), traced(site, late)) == (0, [])
