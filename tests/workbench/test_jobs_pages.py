"""What a job's pages offer and show, and what their lists find."""

import pytest

from tests.support.clients import job_of, later, scheduled
from tests.support.tenant import ALL_METHODS


def test_a_methods_form_that_is_sent_twice_calls_it_once(tenant, puller, open_page):
    puller.new_job()
    page = open_page("cases_job_method", tenant.workspace.jobs.get().pk, "resend")
    page.fill({"copies": "1"}).press("Run")
    assert "sent already" in page.press("Run")
    assert len(puller.get("/v1/calls")["results"]) == 1


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"<!-- down -->\n<!DOCTYPE html>", "pending"),
        (b'<?xml version="1.0"?><!DOCTYPE html>', "pending"),
        (b"<h1>Down for maintenance</h1>", "pending"),
        (b"ok", "completed"),
    ],
)
def test_a_maintenance_page_completes_no_call(tenant, bot, manager, receiver, body, status):
    receiver.reply = (200, {"Content-Type": "text/html"}, body)
    assert bot.put("/v1/agents/bot", {**ALL_METHODS, "webhook_url": receiver.url}).ok
    assert manager.post("/v1/agents/bot/jobs").ok
    tenant.run_due_work("call")
    assert bot.get("/v1/calls")["results"][0]["status"] == status


def test_a_step_that_is_too_late_offers_no_retry(tenant, puller, open_page, travel):
    step = {**scheduled(seconds=0), "scheduled_not_after": later(hours=1)}
    assert puller.post(f"{puller.new_case()}/steps", step).ok
    assert tenant.finish(tenant.claim(), error="No.").ok
    job = ("cases_job_change", tenant.workspace.jobs.get().pk)
    assert ("Retry" in open_page(*job), "delivery failed" in open_page("overview")) == (True, True)
    travel(hours=2)
    assert "Retry" not in open_page(*job)
    assert "delivery failed" not in open_page("overview")


def test_errors_do_not_hide_the_step_that_keeps_a_job_open(tenant, puller, open_page):
    steps = [*[{"error": "No."}] * 12, {"name": "Pay later", **scheduled(hours=1)}, *[{}] * 60]
    assert puller.post(f"{puller.new_case()}/steps", steps).ok
    page = open_page("cases_case_change", tenant.workspace.cases.get().pk)
    assert ("Pay later" in page, "There are more" in page) == (True, True)


def test_a_search_finds_a_status_and_a_kind_as_they_are_shown(tenant, puller, open_page):
    case = puller.new_case(puller.new_job(name="Payroll"))
    assert puller.post(f"{job_of(case)}/poll").ok
    assert tenant.finish(tenant.claim(), error="No.").ok
    assert "Payroll" in open_page("scheduling_work_changelist", query="?q=agent+call+failed")
    assert "Payroll" in open_page("cases_job_changelist", query="?q=in+progress")
    assert "Payroll" not in open_page("cases_job_changelist", query="?q=completed")


def test_a_policy_that_has_changed_is_not_deleted(tenant, open_page):
    tenant.policy("p", effect="review")
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    tenant.policy("p", effect="reject")
    assert "Somebody changed this" in page.press("Yes, I am sure")
    assert tenant.workspace.policies.exists()


def test_a_case_whose_last_step_was_cancelled_is_not_completed(puller, manager):
    job = puller.new_job()
    by_step, by_question, whole = (puller.new_case(job) for _ in range(3))
    for case in (by_step, whole):
        assert puller.post(f"{case}/steps", scheduled(hours=1)).ok
        assert manager.post(f"{case}/cancel-scheduled").ok
    assert puller.post(f"{whole}/steps", {"name": "Done by hand"}).ok
    assert manager.post(f"{puller.ask(by_question)}/cancel").ok
    assert puller.post(f"{job}/respond", {"status": "completed"}).ok
    statuses = [*map(puller.status, (by_step, by_question, whole, job))]
    assert statuses == ["cancelled", "cancelled", "completed", "completed"]


def test_a_job_does_not_await_a_question_that_was_answered_first(bot, manager):
    job = bot.new_job()
    assert manager.decide(bot.ask(bot.new_case(job)), "approved").ok
    assert bot.post(f"{job}/respond", {"status": "awaiting"})["status"] == "in_progress"
