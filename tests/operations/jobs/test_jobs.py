import pytest

from tests.support.clients import APPROVED, control_path, form_step, job_of, refund, scheduled


def started(tenant, **keys):
    return "/v1/jobs/" + tenant.manager.post("/v1/agents/bot/jobs", keys)["job_id"]


def test_creating_again_is_200_and_other_content_409(bot):
    job = {"job_id": "call_+1234567890", "name": "Calls"}
    assert [bot.post("/v1/jobs", job).status for _ in range(2)] == [201, 200]
    assert bot.post("/v1/jobs", {**job, "name": "Other"}).refusal == (409, "conflict")
    cases, case = "/v1/jobs/call_+1234567890/cases", {"case_id": "é ?#%", "name": "One"}
    assert [bot.post(cases, case).status for _ in range(2)] == [201, 200]
    assert bot.post(cases, {**case, "name": "Two"}).refusal == (409, "conflict")
    assert bot.get(f"{cases}/%C3%A9%20%3F%23%25/")["name"] == "One"


def test_a_key_for_several_agents_must_name_one(tenant):
    both = tenant.agent_key("a", "b")
    assert both.post("/v1/jobs", {}).faulty_fields == ["agent"]
    assert both.post("/v1/jobs", {"agent": "b"})["agent"] == "b"
    assert both.post("/v1/jobs", {"agent": "c"}).status == 404


def test_costs_are_exact_and_a_final_cost_of_zero_counts(bot):
    job = bot.new_job()
    first, second = bot.new_case(job), bot.new_case(job)
    assert bot.post(f"{first}/steps", [{"cost": 0.1}, {"cost": "0.2"}, {}]).ok
    assert bot.post(f"{second}/steps", {"cost": "12345678901234567.000000000000000001"}).ok
    assert bot.get(first)["total_cost"] == "0.3"
    assert bot.get(job)["total_cost"] == "12345678901234567.300000000000000001"
    assert bot.post(f"{second}/close", {"case_result": {}, "final_cost": 0})["total_cost"] == "0"
    assert bot.get(job)["total_cost"].rstrip("0") == "0.3"


def test_closing_rules(bot):
    case = bot.new_case()
    request = bot.ask(case)
    assert bot.post(f"{case}/close", {"case_result": {"status": "Error"}})["status"] == "failed"
    assert bot.status(request) == "cancelled"
    assert bot.post(f"{case}/steps", {"name": "After"})["late"] is True
    assert bot.try_to_ask(case).refusal == (409, "case_closed")
    for _ in range(2):
        assert bot.post(f"{case}/close", {"case_result": {"n": 1}})["status"] == "completed"
    assert bot.post(f"{case}/close", {"case_result": {"n": 2}}).refusal == (409, "case_closed")


def test_completed_waits_for_every_question_call_and_schedule(tenant, puller, reviewer):
    job = started(tenant)
    assert puller.status(job) == "queued"
    call, case = tenant.claim(), puller.new_case(job)
    asked = puller.post(f"{case}/steps", [form_step(APPROVED), form_step(APPROVED)]).ok
    index = puller.post(f"{case}/steps", scheduled(hours=1))["index"]
    assert tenant.finish(call, response={"status": "completed"}).ok
    for step in asked:
        assert puller.status(job) == puller.status(case) == "awaiting"
        assert reviewer.decide(f"/v1/approvals/{step['approval_request_id']}", "approved").ok
        assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok
    assert puller.status(job) == "in_progress"
    assert puller.post(control_path(case, index, "execute")).ok
    assert tenant.finish(tenant.claim(), result=[1]).ok
    assert puller.status(job) == puller.status(case) == "completed"
    assert puller.post(f"{job}/cases", {"name": "More"}).refusal == (409, "job_ended")


def test_a_raise_is_not_hidden_by_completed_until_it_is_retried(tenant, puller, manager):
    job = started(tenant)
    call, case = tenant.claim(), puller.new_case(job)
    assert tenant.finish(call, error="ValueError: no", traceback="line 3").ok
    assert puller.post(f"{job}/respond", {"status": "completed"})["status"] == "failed"
    assert puller.get(job)["error_traceback"] == "line 3"
    assert puller.post(f"/v1/calls/{call['call_id']}/retry").status == 403
    assert manager.post(f"/v1/calls/{call['call_id']}/retry").ok
    again = tenant.claim()
    assert (again["call_id"], puller.status(case)) == (call["call_id"], "in_progress")
    assert tenant.finish(again, response={"status": "completed"}).ok
    assert (puller.status(job), puller.get(job)["error_message"]) == ("completed", None)


@pytest.mark.parametrize("route", ["poll", "status"])
def test_an_error_in_poll_or_status_changes_nothing(tenant, puller, route):
    job = puller.new_job()
    call_id = puller.post(f"{job}/{route}")["call_id"]
    assert tenant.finish(tenant.claim(), error="Boom").ok
    assert puller.get(f"/v1/calls/{call_id}")["error"] == "Boom"
    assert puller.status(job) == "in_progress"


def test_status_only_reports_and_poll_applies(tenant, puller):
    job = puller.new_job()
    for route, expected in (("status", "in_progress"), ("poll", "completed")):
        assert puller.post(f"{job}/{route}").status == 202
        assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok
        assert puller.status(job) == expected


def test_a_custom_method_gets_validated_fields(tenant, puller, manager):
    job = puller.new_job()
    assert manager.post(f"{job}/methods/resend", {"fields": {"copies": "x"}}).faulty_fields == [
        "copies"
    ]
    assert manager.post(f"{job}/methods/other").status == 404
    assert manager.post(f"{job}/methods/resend", {"fields": {"copies": "2"}}).status == 202
    assert tenant.claim()["arguments"]["fields"] == {"copies": 2}


def test_stopping_ends_everything_and_nothing_revives_it(tenant, puller, reviewer, manager):
    case = puller.new_case()
    job = job_of(case)
    pending, approved = puller.ask(case), puller.ask(case, action=refund())
    by_form = puller.post(f"{case}/steps", form_step(APPROVED))["approval_request_id"]
    assert reviewer.decide(approved, "approved").ok
    assert reviewer.decide(f"/v1/approvals/{by_form}", "approved").ok
    index = puller.post(f"{case}/steps", scheduled(seconds=0))["index"]
    history = len(puller.steps(case))

    assert reviewer.post(f"{job}/stop").status == 403
    assert manager.post(f"{job}/stop", {"reason": "Wrong list"})["status"] == "cancelled"

    assert reviewer.decide(pending, "approved").refusal == (409, "cancelled")
    assert puller.redeem(approved, refund()).refusal == (409, "revoked")
    assert puller.get(f"{case}/steps/{index}")["scheduled_status"] == "cancelled"
    stop_call = tenant.claim()
    assert (stop_call["method"], tenant.claim()) == ("job_stop", None)
    assert tenant.finish(stop_call, response={"status": "completed"}).ok
    assert puller.post(f"{job}/respond", {"status": "completed"})["status"] == "cancelled"
    assert puller.post(f"{job}/cases", {"name": "New"}).refusal == (409, "job_stopped")
    assert puller.try_to_ask(case).refusal == (409, "job_stopped")
    assert puller.post(f"{case}/steps", scheduled(hours=1)).refusal == (409, "job_stopped")
    assert puller.post(f"{case}/close", {"case_result": {}})["status"] == "cancelled"
    assert len(puller.steps(case)) == history + 1
    assert manager.post(f"{job}/stop").status == 200


def test_a_stopped_job_is_cancelling_while_its_method_runs(tenant, puller, manager):
    job = started(tenant)
    call = tenant.claim()
    assert manager.post(f"{job}/stop")["status"] == "cancelling"
    assert tenant.finish(call, error="JobStopped")["status"] == "cancelled"
    assert puller.status(job) == "cancelled"


def test_max_cases_refuses_without_stopping(bot):
    job = bot.new_job(job_instructions={"max_cases": 1})
    bot.new_case(job)
    refused = bot.post(f"{job}/cases", {"name": "Second"})
    assert (refused.status, "max_cases" in refused.message) == (409, True)
    assert bot.status(job) == "in_progress"


@pytest.mark.parametrize(
    ("limit", "within", "beyond"),
    [
        ({"max_cost": "1"}, {"cost": 1}, {"cost": "0.01"}),
        ({"stop_on_error": True}, {}, {"error": "x"}),
    ],
)
def test_passing_a_limit_keeps_the_step_and_stops_the_job(bot, limit, within, beyond):
    job = bot.new_job(job_instructions=limit)
    case = bot.new_case(job)
    assert bot.post(f"{case}/steps", within).ok
    assert bot.status(job) == "in_progress"
    assert bot.post(f"{case}/steps", beyond)["index"] == 2
    assert bot.status(job) == "cancelled"
    assert next(iter(limit)) in bot.get(job)["stop_reason"]


@pytest.mark.parametrize("with_worker", [True, False])
def test_max_duration_holds_with_or_without_workers(tenant, bot, reviewer, travel, with_worker):
    job = bot.new_job(job_instructions={"max_duration": 60})
    request = bot.ask(bot.new_case(job))
    travel(seconds=61)
    if with_worker:
        assert tenant.run_due_work("job_deadline") == 1
        assert tenant.workspace.jobs.get().status == "cancelled"
    assert reviewer.decide(request, "approved").refusal == (409, "cancelled")
    assert "max_duration" in bot.get(job)["stop_reason"]


def test_a_silent_job_is_idle_unless_something_is_outstanding(bot, travel):
    silent, waiting = bot.new_job(), bot.new_job()
    bot.ask(bot.new_case(waiting))
    assert bot.get(silent)["idle"] is False
    travel(hours=25)
    assert [bot.get(job)["idle"] for job in (silent, waiting)] == [True, False]


def test_lists_page_and_filter(bot):
    jobs = [bot.new_job() for _ in range(5)]
    assert bot.post(f"{jobs[0]}/respond", {"status": "failed"}).ok
    seen, address = [], "/v1/jobs?limit=2"
    while address:
        page = bot.get(address)
        seen, address = (
            seen + [f"/v1/jobs/{job['job_id']}" for job in page["results"]],
            page["next"],
        )
    assert seen == jobs[::-1]
    assert len(bot.get("/v1/jobs?status=failed")["results"]) == 1
    assert bot.get("/v1/jobs?stauts=failed").faulty_fields == ["stauts"]
