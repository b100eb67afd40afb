import pytest

from cases import agents
from tests.support.clients import APPROVED, form_step


def start(tenant):
    return tenant.manager.post("/v1/agents/bot/jobs", {"job_id": "j"})


def test_a_cut_off_call_is_repeated_under_its_id_then_rests_as_failed(tenant, puller, travel):
    assert start(tenant).ok
    first, seen = tenant.claim(), []
    for _ in range(20):
        travel(minutes=5)
        if call := tenant.claim():
            seen.append((call["call_id"], call["attempt"]))
    assert seen == [(first["call_id"], attempt) for attempt in range(2, 9)]
    assert puller.status("/v1/jobs/j") == "failed"


def test_an_attempt_that_lost_its_lease_cannot_report(tenant, puller, travel):
    assert start(tenant).ok
    first = tenant.claim()
    travel(seconds=20)
    second = tenant.claim()
    beat = puller.post("/v1/calls/heartbeat", {"calls": {first["call_id"]: 1}})
    assert beat["lost"] == [first["call_id"]]
    assert tenant.finish(first, result="stale").refusal == (409, "lease_lost")
    assert [tenant.finish(second, result="fresh")["result"] for _ in range(2)] == ["fresh"] * 2


def test_heartbeats_keep_a_lease(tenant, puller, travel):
    assert start(tenant).ok
    call = tenant.claim()
    for _ in range(3):
        travel(seconds=10)
        assert puller.post("/v1/calls/heartbeat", {"calls": {call["call_id"]: 1}})["lost"] == []
        assert tenant.claim() is None


@pytest.mark.parametrize("retries", [0, 2])
def test_a_raise_is_repeated_only_as_declared(tenant, bot, travel, retries):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"retries": retries}}}).ok
    assert start(tenant).ok
    runs = 0
    while call := tenant.claim():
        runs += 1
        assert tenant.finish(call, error="No").ok
        travel(minutes=1)
    assert (runs, bot.status("/v1/jobs/j")) == (retries + 1, "failed")


def test_human_answer_gets_the_decision_and_a_full_context(tenant, puller, reviewer):
    case = puller.new_case(puller.new_job(job_id="j"), case_id="c")
    request_id = puller.post(f"{case}/steps", form_step(APPROVED))["approval_request_id"]
    assert reviewer.decide(f"/v1/approvals/{request_id}", "rejected", feedback="No").ok
    arguments = tenant.claim()["arguments"]
    context = arguments.pop("context")
    assert arguments == {
        "fields": {"Approved": False},
        "job_id": "j",
        "case_id": "c",
        "approval_request_id": request_id,
        "decision": "rejected",
        "feedback": "No",
    }
    assert (context["workspace_id"], context["job_id"], context["case_id"]) == ("acme", "j", "c")


def test_human_answer_is_called_on_expiry_but_not_for_a_pause(tenant, puller, travel):
    case = puller.new_case()
    puller.ask(case)
    assert puller.post(f"{case}/steps", form_step({"name": "n"}, default_fields={"n": "x"})).ok
    travel(hours=73)
    tenant.run_due_work("expire")
    arguments = tenant.claim()["arguments"]
    assert (arguments["decision"], arguments["fields"]) == ("expired", {"n": "x"})
    assert tenant.claim() is None


def test_parameters_reach_the_method_and_secrets_reach_nothing_else(tenant, bot, manager):
    declared = [{"name": "TOKEN", "is_secret": True, "is_required": True}, {"name": "REGION"}]
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {}}, "parameters": declared}).ok
    assert start(tenant).refusal == (409, "parameters_missing")
    agent = tenant.workspace.agents.get()
    agents.set_parameters(tenant.operator, agent, {"TOKEN": "hunter2!", "REGION": "eu"})
    assert start(tenant).ok
    call = tenant.claim()
    assert call["agent_parameters"] == {"TOKEN": "hunter2!", "REGION": "eu"}
    assert tenant.finish(call, error="Refused hunter2!", traceback="key=hunter2!").ok
    assert manager.get("/v1/jobs/j")["error_message"] == "Refused [TOKEN]"
    shown = [manager.get(path).ok for path in ("/v1/agents", "/v1/calls", "/v1/jobs")]
    stored = [event.details for event in tenant.events()], list(tenant.workspace.agents.values())
    assert "hunter2" not in repr([shown, stored])


def test_a_pull_agent_is_online_while_it_polls(tenant, puller, manager, travel):
    assert manager.get("/v1/agents/bot")["online"] is False
    tenant.claim()
    assert manager.get("/v1/agents/bot")["online"] is True
    travel(minutes=1)
    assert manager.get("/v1/agents/bot")["online"] is False


def test_a_bad_declaration_is_refused(bot):
    fields = [{"name": "n", "type": "int", "default": "abc"}]
    refused = bot.put(
        "/v1/agents/bot", {"methods": {"job_start": {"name": "go", "fields": fields}}}
    )
    assert refused.faulty_fields == ["methods.go.fields.n.default"]
    assert bot.put("/v1/agents/another", {}).status == 404


@pytest.mark.parametrize("late", ["awaiting", "in_progress"])
def test_a_slow_start_does_not_undo_its_answers_completed(tenant, puller, late):
    tenant.policy("Everything", effect="approve")
    assert tenant.manager.post("/v1/agents/bot/jobs", {"job_id": "j"}).ok
    start = tenant.claim()
    assert puller.post(f"{puller.new_case('/v1/jobs/j')}/steps", form_step(APPROVED)).ok
    assert tenant.finish(tenant.claim(), response={"status": "completed", "message": "Paid"}).ok
    assert tenant.finish(start, response={"status": late}).ok
    job = puller.get("/v1/jobs/j")
    assert (job["status"], job["message"]) == ("completed", "Paid")
