import pytest

from tests.support.live import ROOT, eventually, kill_tree, listens, only_case, signed_in
from tests.support.postgres import free_port

pytestmark = pytest.mark.compat


def launch(office, port):
    variables = {
        "WORKSPACE": office.slug,
        "KEY": office.agent_key("refunds", "calls").key,
        "URL": office.site.url,
        "SUPERVAIZER_WORKSPACE_AUTH_REQUIRED": "true",
        "SUPERVAIZER_WORKSPACE_AUTH_ISSUER": office.site.url,
        "SUPERVAIZER_WORKSPACE_AUTH_JWKS_URL": f"{office.site.url}/unused",
        "PYTHONPATH": "",
    }
    script, python = (
        ROOT / "tests/compat/agents/controller.py",
        ROOT / ".cache/supervaizer/bin/python",
    )
    process = office.site.spawn(script, port, program=python, variables=variables)
    eventually(lambda: listens(process, f"http://127.0.0.1:{port}/.well-known/health"))
    return process


@pytest.fixture(scope="module")
def office(site):
    office = site.workspace()
    process = launch(office, free_port())
    yield office
    kill_tree(process)


def result_of(office, reply):
    return office.manager.get(f"/v1/calls/{reply['call_id']}?wait=30").ok


def test_a_job_starts_with_its_fields_and_encrypted_parameters(office):
    with signed_in(office.site, office.manager) as browser:
        page = browser.link("/admin/cases/agent/", "Calls")
        browser.submit(page, {"value:TOKEN": "hunter2"})
    job = office.start("calls", script="finish", count=" 7 ")
    ended = office.ended(job)
    assert (ended["status"], ended["payload"], ended["total_cost"]) == (
        "completed",
        {"n": 1},
        "0.25",
    )
    talked, later = office.manager.steps(only_case(office, job))
    assert (talked["name"], talked["payload"]["count"]) == ("Talked", 7)
    assert "hunter2" in talked["payload"]["parameters"]
    assert ("The controller runs it." in later["message"], later["scheduled_status"]) == (
        True,
        None,
    )


def test_each_answer_reaches_its_own_question_and_the_job_ends(office):
    job = office.start("refunds", script="ask")
    for title, decision in (("First?", "approved"), ("Second?", "rejected")):
        (question,) = office.pending(job)
        assert office.manager.decide(question, decision, feedback="Because")["title"] == title
    assert office.ended(job)["status"] == "completed"
    assert office.manager.get(only_case(office, job))["case_result"] == {
        "answer": {"Approved": False},
        "message": f"rejected by {office.manager.username}: Because",
    }


def test_a_method_that_raises_fails_the_job(office):
    ended = office.ended(office.start("refunds", script="raise"))
    assert (ended["status"], "controller's log" in ended["error_message"]) == ("failed", True)


def test_status_a_custom_method_and_stop(office):
    job = office.start("refunds", script="ask")
    (question,) = office.pending(job)
    assert (
        result_of(office, office.manager.post(f"{job}/status"))["result"]["message"]
        == "All is well"
    )
    resent = office.manager.post(f"{job}/methods/resend", {"fields": {"to": "Ada"}})
    assert result_of(office, resent)["status"] == "completed"

    def names():
        return [step["name"] for step in office.manager.steps(only_case(office, job))]

    eventually(lambda: "Resent to Ada" in names())
    assert office.manager.post(f"{job}/stop").ok
    eventually(lambda: "Stopping" in names())
    assert office.manager.status(question) == office.ended(job)["status"] == "cancelled"


def test_after_a_restart_new_jobs_run_and_a_lost_case_is_a_visible_failure(live):
    port = free_port()
    first = launch(live, port)
    job = live.start("refunds", script="ask")
    (question,) = live.pending(job)
    eventually(lambda: live.manager.get("/v1/calls?status=completed")["results"])
    kill_tree(first)
    second = launch(live, port)
    assert live.manager.decide(question, "approved").ok
    assert "forgets waiting cases" in live.ended(job)["error_message"]
    assert live.ended(live.start("refunds", script="finish"))["status"] == "completed"
    kill_tree(second)
