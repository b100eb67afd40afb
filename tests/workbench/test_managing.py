import re

import pytest
from django.test import Client

from cases import agents
from supervaize.workspaces import members
from tests.support.clients import Api, refund, scheduled
from tests.support.pages import url, words
from tests.support.tenant import browser_of, in_process

NEW_LOGIN = {
    "username": "cleo",
    "email": "cleo@example.com",
    "password1": "a long password",
    "password2": "a long password",
}


@pytest.fixture
def browser(manager):
    return browser_of(manager)


def test_a_job_starts_once_from_its_form_and_stops(tenant, bot, browser):
    fields = [{"name": "count", "type": "int", "required": True}]
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"fields": fields}}}).ok
    address = url("cases_agent_start", tenant.workspace.agents.get().pk)
    assert "required" in words(browser.post(address, {"job_id": "j"}))
    for _ in range(2):
        browser.post(address, {"job_id": "j", "field_0": " 7 ", "limit_1": "2,5"})
    job = tenant.workspace.jobs.get()
    assert (job.fields, job.started_by, job.job_instructions["max_cost"]) == (
        {"count": 7},
        "manager",
        "2.5",
    )
    browser.post(url("cases_job_stop", job.pk), {"reason": "Enough"})
    assert bot.get("/v1/jobs/j")["stop_reason"] == "Enough"


def test_a_step_is_rescheduled_in_the_viewers_zone_and_retried(tenant, puller, browser):
    case = puller.new_case()
    assert puller.post(f"{case}/steps", scheduled(hours=1)).ok
    row = tenant.workspace.cases.get()
    control = url("cases_case_control", row.pk, 1)
    browser.cookies["zone"] = "Asia%2FTokyo"
    page = browser.post(control, {"do": "reschedule", "time_0": "2029-01-01T09:00"}, follow=True)
    assert puller.steps(case)[0]["scheduled_at"] == "2029-01-01T00:00:00Z"
    assert "1 Jan 2029, 09:00:00 JST" in words(page)
    page = browser.post(control, {"do": "reschedule", "time_0": "2019-01-01T09:00"}, follow=True)
    assert ("That time has passed" in words(page), tenant.claim()) == (True, None)
    browser.post(control, {"do": "execute"})
    assert tenant.finish(tenant.claim(), error="Boom", traceback="Line 9").ok
    assert "Boom Traceback Line 9 Retry" in words(browser.get(url("cases_case_change", row.pk)))
    assert "1 delivery failed" in words(browser.get(url("overview")))
    browser.post(url("scheduling_work_retry", tenant.workspace.work.get().pk))
    assert tenant.claim()["attempt"] == 2


def test_a_policy_is_tried_then_saved_without_json(tenant, bot, browser, open_page):
    tenant.member("ana", teams=["finance"])
    for amount in ("10", "60000"):
        bot.ask(title=f"Refund {amount}", action=refund(amount))
    typed = {"name": "Large", "action": "refund", "stages-0-teams": ["finance"]}
    typed |= {"Argument": "amount", "Comparison": "gte", "Value": "50,000", "Currency": "plain"}
    page = open_page("approvals_policy_add").fill(typed).press("Save")
    assert "two things" in page
    trial = page.fill({"Value": "50 000"}).press("Try it on recent requests")
    assert "matched 1 of the last 2" in trial
    assert ("Refund 60000" in trial, tenant.workspace.policies.exists()) == (True, False)
    trial.press("Save")
    assert "Another policy has this name" in page.press("Save")
    asked = bot.try_to_ask(action=refund("50000"))
    assert asked["reviewers"]["teams"] == ["finance"]
    assert "Policy: Large" in words(browser.get(asked["review_url"]))


@pytest.mark.parametrize(
    ("typed", "warning"),
    [
        ({"effect": "approve"}, "matches every approval"),
        ({"effect": "review", "stages-0-quorum": 3}, "needs 3 people and has 1"),
    ],
)
def test_a_doubtful_policy_is_saved_with_a_warning(open_page, typed, warning):
    assert warning in open_page("approvals_policy_add").fill({"name": "P", **typed}).press("Save")


def test_a_secret_parameter_is_never_shown_again(tenant, bot, browser):
    declared = [{"name": "TOKEN", "is_secret": True}, {"name": "REGION"}]
    assert bot.put("/v1/agents/bot", {"parameters": declared}).ok
    address = url("cases_agent_change", tenant.workspace.agents.get().pk)
    browser.post(address, {"value:TOKEN": "hunter2", "value:REGION": "eu"})
    assert bot.put("/v1/agents/bot", {"parameters": [{"name": "TOKEN"}, {"name": "REGION"}]}).ok
    page = browser.post(address, {"value:REGION": "us"}, follow=True).content.decode()
    assert ("hunter2" in page, "us</textarea>" in page) == (False, True)
    assert agents.parameter_values(tenant.workspace.agents.get()) == {
        "TOKEN": "hunter2",
        "REGION": "us",
    }


def invitation_link(browser):
    typed = {"invitee": "Cleo", "role": "reviewer", "new_team": "finance"}
    page = browser.post(url("workspaces_membership_invite"), typed)
    return re.search(r"/admin/join/[\w-]+/", page.content.decode())[0]


def test_an_invitation_works_once_and_cannot_take_over_a_login(tenant, browser):
    link, guest = invitation_link(browser), Client()
    assert "already exists" in words(guest.post(link, {**NEW_LOGIN, "username": "MANAGER"}))
    tenant.member("ross")
    assert "already exists" in words(guest.post(link, {**NEW_LOGIN, "username": "roß"}))
    assert "for someone else" in words(browser.post(link))
    assert "Nothing is waiting for you" in words(guest.post(link, NEW_LOGIN, follow=True))
    joined = members.find_member(tenant.workspace, "cleo")
    assert (joined.role, joined.teams.get().name) == ("reviewer", "finance")
    assert Client().get(link).status_code == 404


def test_an_invitation_ends_with_its_senders_role(tenant, manager, browser):
    link = invitation_link(browser)
    members.set_member(tenant.operator, manager.membership.user, "viewer")
    assert Client().post(link, NEW_LOGIN).status_code == 404


def test_the_last_manager_stays(manager, browser):
    address = url("workspaces_membership_change", manager.membership.pk)
    for change in ({"role": "viewer"}, {"remove": ""}):
        assert "at least one manager" in words(browser.post(address, change, follow=True))


def test_keys_are_shown_once_and_revoked(tenant, browser):
    assert "Connect your first agent" in words(browser.get("/admin/"))
    page = browser.post(url("workspaces_apikey_add"), {"agent": "refunds"})
    api = Api(in_process, re.search(r"svz_\w+", words(page))[0])
    assert api.post("/v1/jobs")["agent"] == "refunds"
    assert api.key not in words(browser.get(url("workspaces_apikey_changelist")))
    browser.post(url("workspaces_apikey_change", tenant.workspace.keys.latest("pk").pk))
    assert api.get("/v1/jobs").status == 401


def test_a_manager_settles_an_unknown_outcome(tenant, bot, reviewer, browser):
    request = bot.ask(action=refund())
    assert reviewer.decide(request, "approved").ok
    assert bot.redeem(request, refund()).ok
    overview = words(browser.get(url("overview")))
    assert "1 action began and never reported" in overview
    assert "Approval rate 100%" in overview
    address = url("approvals_approvalrequest_settle", tenant.request_row(request).pk)
    settled = {"status": "succeeded", "note": "On the statement"}
    assert browser_of(reviewer).post(address, settled).status_code == 403
    browser.post(address, settled)
    assert bot.get(request)["outcome"]["settled_by"] == "manager"


def test_the_overview_counts_what_happened(tenant, bot, reviewer, browser, travel):
    tenant.policy("Small", effect="approve", action="refund")
    bot.ask(action=refund())
    first, second, _waiting = (bot.ask() for _ in range(3))
    overdue = bot.ask(expires_in_hours=1)
    assert bot.post(f"{bot.new_case()}/steps", [{"cost": "1.25"}, {"cost": 2}]).ok
    for request, decision in ((first, "approved"), (second, "rejected")):
        travel(hours=2)
        assert reviewer.decide(request, decision).ok
    assert bot.status(overdue) == "expired"
    overview = words(browser.get(url("overview")))
    for figure in (
        "Backlog 1 by age; the oldest has waited 4.0 h",
        "< 1 h: 0 < 8 h: 1 < 1 day: 0 older: 0",
        "Time to decision 3.0 h",
        "Approval rate 50%",
        "Expiries 1 ",
        "bot 3.25",
    ):
        assert figure in overview


def test_a_channel_is_added_and_tested(tenant, browser, receiver):
    typed = {"name": "Ops", "address": f"json://127.0.0.1:{receiver.port}/s3cret"}
    address = browser.post(url("approvals_channel_add"), typed).url
    delivery = browser.post(address).url
    tenant.run_due_work("notify")
    assert "This channel works" in receiver.received[0].json()["message"]
    assert "Completed" in words(browser.get(delivery))
    assert "s3cret" not in browser.get(address).content.decode()


def test_logins_are_throttled(tenant, reviewer, travel):
    members.ensure_user(tenant.operator, "reviewer", password="a long password")

    def log_in(password):
        return (
            Client()
            .post("/admin/login/", {"username": "reviewer", "password": password})
            .status_code
        )

    assert [log_in("wrong") for _ in range(5)] == [200, 200, 200, 200, 429]
    assert log_in("a long password") == 429
    travel(minutes=16)
    assert log_in("a long password") == 302


def test_a_required_parameter_cannot_be_saved_empty(tenant, bot, open_page):
    required = [{"name": "REGION", "is_required": True}, {"name": "KEY", "is_secret": True}]
    assert bot.put("/v1/agents/bot", {"parameters": required}).ok
    agents_of = tenant.workspace.agents
    page = open_page("cases_agent_change", agents_of.get().pk)
    page = page.fill({"REGION": " ", "KEY": "one\r\ntwo\r\n"}).press("Save")
    assert ("is required" in page, "secrets again" in page, "two" in page) == (True, True, False)
    assert agents.parameter_values(agents_of.get()) == {}
    page.fill({"REGION": " eu\r\n", "KEY": "one\r\ntwo\r\n"}).press("Save")
    assert agents.parameter_values(agents_of.get()) == {"REGION": "eu", "KEY": "one\ntwo\n"}


def test_one_address_is_one_channel(tenant, bot, open_page, mailbox):
    tenant.member("ana", teams=["finance", "legal"])
    finance, legal = tenant.workspace.teams.values_list("pk", flat=True)

    def add(address, team=""):
        typed = {"name": "Mail", "address": address, "team": team}
        return open_page("approvals_channel_add").fill(typed).press("Add")

    add("pay@example.com", finance), add("pay@example.com", legal)
    for team in (finance, ""):
        assert "has this address already" in add("Pay@Example.com", team)
    bot.ask(reviewers={"teams": ["finance", "legal"]})
    tenant.run_due_work("notify")
    assert [mail["To"] for mail in mailbox].count("pay@example.com") == 1
