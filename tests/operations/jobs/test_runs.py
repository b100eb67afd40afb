"""A run is one job, which holds its calls in order and ends when it goes quiet."""

from functools import partial

from tests.support.clients import refund
from tests.support.live import all_at_once
from tests.support.pages import url, words
from tests.support.tenant import browser_of

RUN, JOB = {"job_id": "run", "job_name": "Desk with Bank"}, "/v1/jobs/run"


def note(bot, name="read"):
    return bot.post("/v1/runs/run/steps", {"job_name": RUN["job_name"], "name": name})


def test_a_quiet_run_completes_and_its_next_call_opens_it_again(tenant, bot, manager, travel):
    def after_an_hour():
        travel(minutes=61)
        tenant.run_due_work("clear_up")
        return bot.status(JOB)

    assert note(bot).ok
    request = bot.ask(**RUN, action=refund())
    assert after_an_hour() == "awaiting"
    assert manager.decide(request, "approved").ok
    assert after_an_hour() == "in_progress"
    assert bot.redeem(request, refund()).ok
    assert after_an_hour() == "completed"
    assert note(bot, "list")["status"] == "in_progress"
    steps = bot.steps(f"{JOB}/cases/calls")
    assert [step["name"] for step in steps] == ["read", "refund", "Approved", "list"]
    assert (steps[-1]["late"], after_an_hour()) == (False, "completed")
    assert bot.status(bot.ask(**RUN)) == "pending"


def test_a_stopped_run_takes_no_more_calls_and_still_answers_an_earlier_one(bot, manager):
    keys = {**RUN, "approval_request_id": "r", "action": refund()}
    bot.ask(**keys)
    assert manager.post(f"{JOB}/stop").ok
    assert bot.try_to_ask(**keys)["status"] == "cancelled"
    assert {note(bot).refusal, bot.try_to_ask(**RUN).refusal} == {(409, "job_stopped")}


def test_a_run_that_has_completed_can_be_stopped(tenant, bot, open_page):
    assert note(bot).ok
    assert bot.post(f"{JOB}/respond", {"status": "completed"})["status"] == "completed"
    job = tenant.workspace.jobs.get().pk
    assert "Stop…" in open_page("cases_job_change", job)
    open_page("cases_job_stop", job).press("Stop this job")
    assert (bot.status(JOB), note(bot).refusal) == ("cancelled", (409, "job_stopped"))


def test_an_id_that_no_job_can_have_is_refused(bot):
    refused = bot.post("/v1/runs/a%09b/steps", {"job_name": "Desk", "name": "read"})
    assert refused.faulty_fields == ["job_id"]


def test_a_run_is_nobody_elses_job(tenant, bot, manager):
    bot.new_job(job_id="run")
    assert [note(one).status for one in (bot, tenant.agent_key("other"), manager)] == [
        409,
        409,
        403,
    ]


def test_a_tools_error_is_never_worded_as_not_done(tenant, bot, manager, review):
    request = bot.ask(**RUN, action=refund())
    assert manager.decide(request, "approved").ok
    assert bot.redeem(request, refund()).ok
    said = {"attempt": "first", "tool_error": True, "result": "Timed out"}
    assert bot.post(f"{request}/outcome", {**said, "status": "succeeded"}).status == 400
    stored = bot.post(f"{request}/outcome", {**said, "status": "failed"})
    assert (stored["tool_error"], stored["outcome"]["status"]) == (True, "failed")
    row, browser = tenant.request_row(request), browser_of(manager)
    others = (url("cases_job_change", row.job_id), url("cases_agent_change", row.agent_id))
    for page in (review(request).words, *(words(browser.get(address)) for address in others)):
        assert ("tool reported an error" in page, "Failed" in page) == (True, False)
    assert tenant.events("redemption.outcome")[0].details["tool_error"] is True


def test_calls_that_begin_a_run_together_make_one_job(live):
    all_at_once(*[partial(live.bot.ask, **RUN)] * 4, *[partial(note, live.bot)] * 4)
    assert len(live.bot.get("/v1/jobs")["results"]) == 1
    assert len(live.bot.steps(f"{JOB}/cases/calls")) == 8
