"""An incident on the pages: freezing, looking back, and clearing up failures."""

import pytest
from django.core.management import CommandError
from django.utils import timezone

from supervaize.operations import restoring
from supervaize.operations.jobs import starting
from supervaize.protocol.jobs import StartJob
from supervaize.workspaces import groups, keys
from supervaize.workspaces.access import Actor
from tests.support.clients import APPROVED, form_step, refund
from tests.support.pages import Page, url
from tests.support.policies import CENTS, FINANCE, refund_of, rule
from tests.support.tenant import browser_of, command


@pytest.fixture
def agent_page(tenant, open_page):
    def open_it(name="change", **how):
        return open_page(f"cases_agent_{name}", tenant.workspace.agents.get(slug="bot").pk, **how)

    return open_it


def test_freezing_takes_two_presses_and_everyone_sees_a_banner(
    bot, reviewer, agent_page, open_page
):
    request = bot.ask(title="Refund 7", action=refund())
    assert reviewer.decide(request, "approved").ok
    assert "Freeze…" in agent_page()
    frozen = agent_page("freeze").press("Freeze")
    assert ("bot is frozen. By manager" in frozen, "Unfreeze…" in frozen) == (True, True)
    inbox = open_page("index", member=reviewer)
    assert ("bot is frozen" in inbox, "Unfreeze…" in inbox) == (True, False)
    assert browser_of(reviewer).post(url("unfreeze")).status_code == 403
    checklist = agent_page("unfreeze")
    assert "1 unspent approval Refund 7" in checklist
    assert "approved by reviewer" in checklist
    assert "1 approval was withdrawn" in checklist.press("Withdraw them, and unfreeze")
    assert bot.get(request)["withdrawn"]


def test_the_workspace_is_frozen_from_the_overview(bot, open_page):
    page = open_page("freeze").fill({"Reason": "<b>Fraud</b>"}).press("Freeze")
    assert ("Every agent is frozen" in page, "<b>Fraud" in page.markup) == (True, False)
    assert "Nothing needs attention" not in page
    assert "is frozen" not in open_page("unfreeze").press("Unfreeze")


def test_the_agents_page_says_what_it_did(tenant, bot, reviewer, agent_page, travel):
    tenant.policy("Small", **rule("approve", ("amount", "lte", {"EUR": 50})))
    old = refund_of(700, money=CENTS)
    carried_over = bot.ask(**old)
    bot.ask(**refund_of(9, "GBP"))
    travel(hours=2)
    paid, edited = refund_of(1050, money=CENTS), bot.ask(**refund_of(90), editable=["amount"])
    request = bot.ask(**paid)
    assert bot.redeem(request, paid["action"]).ok
    assert bot.post(f"{request}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    assert bot.redeem(carried_over, old["action"]).ok
    assert reviewer.decide(edited, "approved", arguments={"amount": 60}).ok
    bot.ask(**refund_of(500, "JPY"))
    page = agent_page(query="?hours=1")
    totals = (
        "Asked 107.50 EUR Approved 77.50 EUR Carried out 10.50 EUR "
        "Begun, and may have taken effect 7.00"
    )
    for said in (totals, "Asked 500 JPY", "by policy Small", "by reviewer", "4 requests"):
        assert said in page
    assert ("GBP" in page, "GBP" in agent_page()) == (False, True)
    assert "ends before it begins" in agent_page(query="?since=2027-01-02&until=2026-01-01")


def test_after_a_restore_members_keys_and_approvals_are_listed(tenant, bot, reviewer, open_page):
    assert reviewer.decide(bot.ask(approval_request_id="r", action=refund()), "approved").ok
    restoring.note_restore(tenant.workspace, freezes=True)
    assert bot.redeem("/v1/approvals/r", refund()).refusal == (409, "frozen")
    page, printed = open_page("unfreeze"), command("agent", "unfreeze", "acme", "--dry-run")
    for said in ("knows of nothing after", "reviewer Reviewer", bot.key[:14], "1 unspent approval"):
        assert said in page
    for said in ("Member: reviewer", f"Key: {bot.key[:14]}", "Unspent approval: r", "still frozen"):
        assert said in printed
    assert "until a manager resumes the policies" in page
    assert "policy resume acme" in printed
    assert len(tenant.events("workspace.restored")) == 1


def test_after_a_restore_what_was_set_aside_is_listed(tenant, puller, reviewer, open_page):
    asked = puller.post(f"{puller.new_case()}/steps", form_step(APPROVED))["approval_request_id"]
    assert reviewer.decide(f"/v1/approvals/{asked}", "approved").ok
    restoring.note_restore(tenant.workspace, freezes=True)
    assert "unless you retry them: human_answer" in open_page("unfreeze")
    call = tenant.workspace.work.calls().get()
    assert f"/scheduling/work/{call.pk}/change/" in open_page("unfreeze").markup
    browser_of(tenant.manager).post(url("scheduling_work_retry", call.pk))
    assert "They go ahead unless" in (page := open_page("unfreeze"))
    assert "unless you retry them" not in page


@pytest.mark.parametrize("way", ["page", "command"])
def test_all_are_warned_until_a_manager_resumes_policies(tenant, reviewer, open_page, way):
    restoring.note_restore(tenant.workspace, freezes=True)
    command("agent", "unfreeze", "acme")
    seen = open_page("index", member=reviewer)
    assert ("carried out already" in seen, "Resume policies" in seen) == (True, False)
    assert browser_of(reviewer).post(url("resume")).status_code == 403
    assert "No policy approves" in open_page("index")
    if way == "page":
        assert "Policies approve again" in open_page("resume").press("Resume policies")
    else:
        assert "are resumed" in command("policy", "resume", "acme")
    assert "No policy approves" not in open_page("index")
    assert "were not paused" in command("policy", "resume", "acme")


def test_a_removal_names_what_it_leaves_behind(tenant, bot, manager, open_page):
    ana = tenant.member("ana", "manager", teams=["finance"])
    tenant.policy("Large", **rule("review", **FINANCE))
    assert ana.decide(
        bot.ask(approval_request_id="r", title="Roof", action=refund()), "approved"
    ).ok
    made = keys.create_agent_key(Actor.member(ana.membership), ["bot"])[:14]
    page = open_page("workspaces_membership_change", ana.membership.pk)
    for said in ("refuse all that they match: Large", "unless you revoke it: Roof", made):
        assert said in page
    printed = command("member", "remove", "acme", "ana", "--revoke-keys")
    for said in ("policy Large now has too few", "approved r, still unspent", f"{made} for bot"):
        assert said in printed
    assert tenant.workspace.keys.get(prefix=made).revoked_at


@pytest.mark.parametrize(
    "words",
    ["member remove acme manager", "member add acme manager --role viewer", "sso unmap acme x"],
)
def test_no_command_takes_the_last_manager_by_accident(tenant, manager, words):
    groups.map_group(tenant.operator, "x", "manager", [])
    tenant.workspace.memberships.update(is_mapped=words.startswith("sso"))
    events = len(tenant.events())
    with pytest.raises(CommandError, match="no manager"):
        command(*words.split())
    assert len(tenant.events()) == events
    command(*words.split(), "--force")
    assert not tenant.workspace.memberships.filter(role="manager").exists()


@pytest.fixture
def fail(tenant, puller, manager):
    def start(**job):
        job_id = manager.post("/v1/agents/bot/jobs", job)["job_id"]
        call = tenant.claim()
        assert tenant.finish(call, error="The bank is down")["status"] == "failed"
        return tenant.workspace.jobs.get(job_id=job_id), f"/v1/calls/{call['call_id']}"

    return start


def test_a_job_that_was_started_again_is_linked_and_its_retry_warns(
    tenant, manager, fail, open_page, agent_page
):
    job, call = fail(name="First")
    assert "The bank is down" in agent_page()
    again = agent_page("start", query=f"?like={job.job_id}").fill({"name": "Second"}).press("Start")
    assert "started in place of First" in again
    assert "started again already" in agent_page("start", query=f"?like={job.job_id}")
    assert manager.post(f"{call}/retry").refusal == (409, "started_again")
    assert "1 job failed" in open_page("overview")
    assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok
    assert "failed" not in open_page("overview")
    page = open_page("cases_job_change", job.pk)
    assert "started again as Second" in page
    retry = url("scheduling_work_retry", job.work.get().pk)
    warned = Page(page.browser, retry, page.browser.post(retry, follow=True))
    assert ("a second time" in warned, tenant.claim()) == (True, None)
    warned.press("Retry all the same")
    assert tenant.claim()["job_id"] == job.job_id


@pytest.mark.parametrize("what", ["job", "call"])
def test_a_failure_is_dismissed_until_it_fails_anew(
    tenant, manager, reviewer, fail, open_page, what
):
    job, call = fail()
    path = call if what == "call" else f"/v1/jobs/{job.job_id}"
    assert reviewer.post(f"{path}/dismiss", {"note": "No"}).status == 403
    route = (
        ("cases_job_dismiss", job.pk)
        if what == "job"
        else ("scheduling_work_dismiss", job.work.get().pk)
    )
    page = open_page(*route).fill({"note": "Paid by hand"}).press("Dismiss this failure")
    assert "failed" not in page
    assert "Dismissed by manager: Paid by hand" in open_page("cases_job_change", job.pk)
    assert manager.post(f"{call}/retry").ok
    assert manager.post(f"{path}/dismiss", {"note": "Too soon"}).status == 409
    assert tenant.finish(tenant.claim(), error="Still down").ok
    assert "1 delivery failed" in open_page("overview")
    assert "1 job failed" in open_page("overview")


def test_a_retry_during_a_freeze_says_that_it_waits(manager, fail, open_page):
    job, _ = fail()
    assert manager.post("/v1/agents/bot/freeze", {"reason": "Checking"}).ok
    browser, retry = open_page("overview").browser, url("scheduling_work_retry", job.work.get().pk)
    assert "it waits until that ends" in Page(browser, retry, browser.post(retry, follow=True))


def test_a_job_past_its_most_seconds_keeps_its_error(manager, fail, open_page, travel):
    job, call = fail(job_instructions={"max_duration": 60})
    travel(minutes=2)
    assert manager.post(f"{call}/retry").refusal == (409, "too_late")
    page = open_page("cases_job_change", job.pk)
    assert ("cannot be retried" in page, "The bank is down" in page) == (True, True)
    assert ">Retry<" not in page.markup


def test_a_recurring_job_that_keeps_being_skipped_raises_an_alarm(
    tenant, puller, manager, open_page, travel
):
    assert manager.put("/v1/agents/bot/recurrences/r", {"cron": "* * * * *", "time_zone": "UTC"}).ok
    alarms = []
    for _ in range(4):
        travel(minutes=1)
        tenant.run_due_work("recur")
        alarms.append("skipped run after run" in open_page("overview"))
    assert alarms == [False, False, False, True]


@pytest.mark.parametrize("third_is_like", [0, 1])
def test_all_earlier_tries_follow_the_latest(tenant, manager, fail, open_page, third_is_like):
    first, _ = fail()
    second = starting.start_again(tenant.operator, first, StartJob())
    call = tenant.claim()
    assert tenant.finish(call, error="Down again").ok
    starting.start_again(tenant.operator, (first, second)[third_is_like], StartJob())
    assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok
    assert manager.post(f"/v1/calls/{call['call_id']}/retry").refusal == (409, "started_again")
    assert "failed" not in open_page("overview")


def test_an_earlier_round_stays_in_what_it_did(tenant, bot, agent_page, travel):
    tenant.policy("All", effect="approve")
    bot.ask(approval_request_id="r", **refund_of(900))
    day = timezone.now().date()
    travel(days=2)
    bot.ask(approval_request_id="r", round=2, **refund_of(900))
    assert "Approved 900.00 EUR" in agent_page(query=f"?since={day}&until={day}")
