import httpx
import pytest

from tests.support.clients import unique
from tests.support.live import ROOT, eventually, kill_tree, listens, signed_in, stop
from tests.support.postgres import free_port

pytestmark = pytest.mark.compat


def launch(office):
    office.node, port = office.agent_key("payments"), free_port()
    office.node_url = f"http://127.0.0.1:{port}"
    variables = {
        "AGENTFIELD_SERVER": office.site.url,
        "AGENTFIELD_API_KEY": office.node.key,
        "AGENT_CALLBACK_URL": office.node_url,
        "PORT": str(port),
        "AGENTFIELD_STRICT_PORT": "1",
        "AGENTFIELD_DISABLE_IP_DETECTION": "1",
        "AGENTFIELD_SHUTDOWN_TIMEOUT": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "NO_PROXY": "*",
        "no_proxy": "*",
        "PYTHONPATH": "",
    }
    script, python = ROOT / "tests/compat/agents/node.py", ROOT / ".cache/agentfield/bin/python"
    process = office.site.spawn(script, program=python, variables=variables)
    eventually(lambda: listens(process, f"{office.node_url}/health"))
    eventually(lambda: office.manager.get("/v1/agents/payments")["online"])
    return process


@pytest.fixture(scope="module")
def office(site):
    office = site.workspace()
    process = launch(office)
    yield office
    kill_tree(process)


def execute(office, reasoner, **given):
    return office.node.post(f"/api/v1/execute/payments.{reasoner}", {"input": given})


def review(office, **given):
    started = office.node.post("/api/v1/execute/async/payments.review", {"input": given})
    return f"/v1/jobs/{started['execution_id']}"


def decisions(office, job):
    return office.ended(job)["payload"]["result"]["decisions"]


def test_executions_succeed_fail_and_nest(office):
    assert execute(office, "add", a=1, b=2)["result"] == 3
    failed = execute(office, "fail")
    assert (failed.status, "The bank said no." in failed.body["error_message"]) == (502, True)
    assert "HTTP 422" in execute(office, "add", a="x").body["error_message"]
    assert execute(office, "missing").status == 400
    assert execute(office, "delegate")["result"] == {"sum": 5}


def test_every_ending_reaches_the_agent_and_an_id_may_come_again(office):
    job = review(office, request_id="again")
    (question,) = office.pending(job)
    with signed_in(office.site, office.manager) as browser:
        address = office.manager.get(question)["review_url"]
        eventually(lambda: "Scored the risk" in browser.get(address).text)
        assert "request_id" in browser.get(address).text
    assert office.manager.decide(question, "request_changes", feedback="Less").ok
    office.pending(job)
    assert office.manager.decide(question, "approved", feedback="Good", revision=2).ok
    assert decisions(office, job) == [["request_changes", "Less"], ["approved", "Good"]]
    later = review(office, request_id="again")
    assert office.manager.decide(office.pending(later)[0], "rejected", feedback="No", revision=3).ok
    assert decisions(office, later) == [["rejected", "No"]]
    assert decisions(office, review(office, request_id="again", hours=0.0002)) == [["expired", ""]]


def test_a_stop_cancels_the_execution(office):
    job = review(office, request_id="stopped")
    office.pending(job)
    assert office.manager.post(f"{job}/stop").ok
    calls = f"/v1/calls?job_id={job.split('/')[-1]}&status=completed"
    eventually(
        lambda: "job_stop" in [call["method"] for call in office.manager.get(calls)["results"]]
    )
    assert office.node.get(job.replace("/v1/jobs", "/api/v1/executions"))["status"] == "cancelled"


def test_a_direct_call_can_pause_too(office):
    with httpx.Client(timeout=0.5) as client, pytest.raises(httpx.ReadTimeout):
        client.post(f"{office.node_url}/reasoners/review", json={"request_id": "direct"})
    eventually(lambda: office.manager.get("/v1/approvals/direct").status == 200)
    job = "/v1/jobs/" + office.manager.decide("/v1/approvals/direct", "approved")["job_id"]
    assert decisions(office, job) == [["approved", ""]]


@pytest.mark.parametrize(("end", "by_setting"), [(kill_tree, False), (stop, True)])
def test_a_pending_approval_outlives_a_restart(site, live, end, by_setting):
    first, request_id = launch(live), unique("restart")
    if by_setting:
        with signed_in(site, live.manager) as browser:
            page = browser.link("/admin/cases/agent/", "payments")
            browser.submit(page, {"value:redispatch_after_restart": "Yes"})
    job, runs = review(live, request_id=request_id), site.home / f"{request_id}.runs"
    (question,) = live.pending(job)
    end(first)
    second = launch(live)
    assert live.manager.decide(question, "approved", feedback="Still good")["round"] == 1
    if not by_setting:
        eventually(lambda: "restarted" in live.manager.get(job)["message"])
        assert runs.read_text() == "."
        assert live.manager.post(f"{job}/methods/dispatch-again").ok
    assert decisions(live, job) == [["approved", "Still good"]]
    assert runs.read_text() == ".."
    kill_tree(second)
