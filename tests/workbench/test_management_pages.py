"""A manager's forms act once and on what they showed, and trouble is put where it is seen."""

import re

import pytest

from supervaize.operations.approvals import decision_csv
from supervaize.workspaces import keys, members
from supervaize.workspaces.access import Actor
from tests.support.clients import Api, job_of, refund, scheduled
from tests.support.pages import Page, url
from tests.support.tenant import browser_of, in_process


@pytest.fixture
def visit(manager):
    return lambda *route, query="", member=manager: Page(browser_of(member), url(*route) + query)


@pytest.mark.parametrize(
    ("route", "typed", "button", "rows"),
    [
        ("workspaces_apikey_add", {"agent": "refunds"}, "Make the key", "keys"),
        ("workspaces_membership_invite", {"invitee": "Ana"}, "Make a link", "invitations"),
        ("approvals_channel_add", {"name": "Mail", "address": "a@example.com"}, "Add", "channels"),
    ],
)
def test_a_form_sent_twice_acts_once(tenant, visit, route, typed, button, rows):
    count = getattr(tenant.workspace, rows).count
    before, page = count(), visit(route).fill(typed)
    page.press(button)
    assert ("sent already" in page.press(button), count()) == (True, before + 1)
    visit(route).fill(typed).press(button)
    assert count() == before + 2


def test_a_form_does_not_undo_a_colleagues_change(tenant, bot, manager, reviewer, visit):
    def threshold(value):
        tenant.policy(
            "Large",
            conditions=[{"argument": "amount", "operator": "gte", "value": value}],
            effect="review",
        )

    threshold("50000")
    assert bot.put("/v1/agents/bot", {"parameters": [{"name": "REGION"}]}).ok
    agent = ("cases_agent_change", tenant.workspace.agents.get().pk)
    pages = [
        visit("approvals_policy_change", tenant.workspace.policies.get().pk),
        visit("workspaces_membership_change", reviewer.membership.pk),
        visit(*agent),
    ]
    threshold("100")
    members.set_member(tenant.operator, reviewer.membership.user, "reviewer", ["finance"])
    assert "are saved" in visit(*agent).fill({"value:REGION": "eu"}).press("Save")
    for page in pages:
        assert "Somebody changed this" in page.press("Save").press("Save")
    assert manager.get("/v1/policies/Large")["rule"]["conditions"][0]["value"] == "100"
    assert [team.name for team in reviewer.membership.teams.all()] == ["finance"]


def test_a_settlement_has_its_note_and_a_second_is_refused(tenant, bot, reviewer, visit, review):
    request = bot.ask(action=refund())
    assert reviewer.decide(request, "approved").ok
    assert bot.redeem(request, refund()).ok
    route = ("approvals_approvalrequest_settle", tenant.request_row(request).pk)
    pages = [visit(*route), visit(*route, member=tenant.member("ana", "manager"))]
    _first, second = (
        page.fill({"status": "succeeded", "note": note}).press("Settle the outcome")
        for page, note in zip(pages, ["Statement 12", "I rang the bank"], strict=True)
    )
    assert "already recorded as succeeded, by manager" in second
    assert "Statement 12" in review(request)
    assert '"manager","Statement 12"' in "".join(decision_csv.export(tenant.workspace))


def test_a_removal_offers_to_revoke_the_agent_keys_that_they_made(tenant, visit):
    ana = tenant.member("ana", "manager")
    tokens = [keys.create_agent_key(Actor.member(ana.membership), [slug]) for slug in "ab"]
    assert "Agent a ana" in visit("workspaces_apikey_changelist")
    page = visit("workspaces_membership_change", ana.membership.pk)
    offered = re.findall(r'name="revoke" value="(\w+)"', page.markup)
    assert len(offered) == 2
    page.fill({"revoke": offered[0]}).press("Yes, I am sure")
    assert [Api(in_process, token).get("/v1/jobs").status for token in tokens] == [401, 200]
    revoked = tenant.workspace.keys.get(prefix=offered[0])
    assert "Revoke this key" not in visit("workspaces_apikey_change", revoked.pk)


def test_a_policy_that_names_a_removed_member_can_be_switched_off(tenant, manager, reviewer, visit):
    tenant.policy("Ask", effect="review", reviewers={"users": ["reviewer"]})
    members.remove_member(tenant.operator, reviewer.membership)
    page = visit("approvals_policy_change", tenant.workspace.policies.get().pk)
    page.fill({"enabled": []}).press("Save")
    assert manager.get("/v1/policies/Ask")["rule"]["enabled"] is False


def test_demoting_oneself_ends_ones_invitations_and_lands_in_the_inbox(tenant, manager, visit):
    ana = tenant.member("ana", "manager")
    visit("workspaces_membership_invite").fill({"invitee": "Newcomer"}).press("Make a link")
    assert "Newcomer" in visit("workspaces_membership_changelist", member=ana)
    page = visit("workspaces_membership_change", manager.membership.pk)
    assert page.fill({"role": "reviewer"}).press("Save").address == url("index")
    assert "Newcomer" not in visit("workspaces_membership_changelist", member=ana)


def test_mail_goes_once_to_an_address_and_never_to_a_removed_member(
    tenant, bot, reviewer, visit, mailbox
):
    typed = {"name": "Boss", "address": "MANAGER@example.com"}
    visit("approvals_channel_add").fill(typed).press("Add")
    assert "MANAGER@example.com" in visit("approvals_channel_changelist")
    bot.ask()
    members.remove_member(tenant.operator, reviewer.membership)
    tenant.run_due_work("notify")
    assert [letter.recipients for letter in mailbox] == [["MANAGER@example.com"]]


def test_removing_a_team_audits_its_channels(tenant, visit):
    team = members.ensure_team(tenant.operator, "finance")
    typed = {"name": "Mail", "address": "a@example.com", "team": team.pk}
    visit("approvals_channel_add").fill(typed).press("Add")
    members.remove_team(tenant.operator, team)
    assert [event.subject for event in tenant.events("channel.removed")] == ["Mail"]


def test_a_webhook_under_maintenance_needs_attention_until_it_is_tried_again(
    tenant, bot, visit, receiver, travel
):
    assert bot.put("/v1/agents/bot", {"webhook_url": receiver.url, "methods": {"job_start": {}}}).ok
    receiver.reply = (200, {"Content-Type": "text/html"}, b"\n<!DOCTYPE html><p>Back soon")
    assert bot.post("/v1/agents/bot/jobs").ok
    for _ in range(3):
        assert "Keeps failing" not in visit("overview")
        travel(minutes=1)
        tenant.run_due_work("call")
    job = tenant.workspace.jobs.get()
    for route in (["overview"], ["cases_agent_change", job.agent_id], ["cases_job_change", job.pk]):
        assert re.search("with a web page.* Next attempt in .* Try now", visit(*route).words)
    receiver.reply = (200, {"Content-Type": "text/html"}, b"ok")
    visit("overview").browser.post(url("scheduling_work_retry", job.work.get().pk), {"early": ""})
    assert tenant.run_due_work("call") == 1
    assert "Keeps failing" not in visit("overview")


def test_a_failed_call_stays_in_sight_until_its_job_is_stopped(tenant, puller, manager, visit):
    job = job_of(puller.new_case())
    assert puller.post(f"{job}/poll").ok
    assert tenant.finish(tenant.claim(), error="The bank is shut").ok
    for _ in range(15):
        assert puller.post(f"{job}/status").ok
        assert tenant.finish(tenant.claim()).ok
    route = ("cases_job_change", tenant.workspace.jobs.get().pk)
    assert ("The bank is shut Retry" in visit(*route), "delivery failed" in visit("overview")) == (
        True,
        True,
    )
    assert manager.post(f"{job}/stop", {"reason": "Enough"}).ok
    assert re.search(r"Enough Stopped \d.* by manager", visit(*route).words)
    assert ("Retry" in visit(*route), "delivery failed" in visit("overview")) == (False, False)


def test_a_failed_job_is_noticed_found_and_started_again(tenant, bot, visit):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"fields": [{"name": "Order"}]}}}).ok
    start = ("cases_agent_start", tenant.workspace.agents.get().pk)
    visit(*start).fill({"Order": "1042", "name": "Überweisung ЭЛЕНА"}).press("Start")
    assert tenant.finish(tenant.claim(), response={"status": "failed"}).ok
    assert "1 job failed in the last day" in visit("overview")
    assert "ЭЛЕНА" in visit("cases_job_changelist", query="?period=today&q=элена+überweisung+bot")
    job = tenant.workspace.jobs.get()
    assert f"?like={job.job_id}" in visit("cases_job_change", job.pk).markup
    page = visit(*start, query=f"?like={job.job_id}").fill({"name": ""})
    assert page.press("Start").address == page.press("Start").address
    again = tenant.workspace.jobs.latest("pk")
    assert (again.fields, again.name[:6]) == ({"Order": "1042"}, "bot 20")


def test_what_keeps_a_long_case_open_is_at_the_top(tenant, puller, visit):
    later = {**scheduled(hours=1), "name": "Chase", "scheduled_params": {"customer": "Ada"}}
    steps = [{"name": "Fetch", "error": "Timed out"}, later, *[{"name": "Row"}] * 60]
    assert puller.post(f"{puller.new_case()}/steps", steps).ok
    case = tenant.workspace.cases.get()
    for route in (("cases_case_change", case.pk), ("cases_job_change", case.job_id)):
        assert re.search("1 Fetch . Failed .* 2 Chase . Pending", visit(*route).words)
    assert re.search(
        "Pending Scheduled for .* customer Ada", visit("cases_case_step", case.pk, 2).words
    )
