"""A manager's forms act once and on what they showed, and trouble is put where it is seen."""

import html
import re
from urllib.parse import quote

import pytest
from django.utils import timezone

from supervaize.operations.approvals import decision_csv
from supervaize.workspaces import keys, members
from supervaize.workspaces.access import Actor
from tests.support.clients import Api, job_of, refund, scheduled
from tests.support.pages import Page, url, words
from tests.support.receiver import Receiver
from tests.support.tenant import in_process
from tests.support.tls import server_context


@pytest.mark.parametrize(
    ("route", "typed", "button", "rows"),
    [
        ("workspaces_apikey_add", {"agent": "refunds"}, "Make the key", "keys"),
        ("workspaces_membership_invite", {"invitee": "Ana"}, "Make a link", "invitations"),
        ("approvals_channel_add", {"name": "Mail", "address": "a@example.com"}, "Add", "channels"),
    ],
)
def test_a_form_sent_twice_acts_once(tenant, open_page, route, typed, button, rows):
    count = getattr(tenant.workspace, rows).count
    before, page = count(), open_page(route).fill(typed)
    page.press(button)
    assert ("sent already" in page.press(button), count()) == (True, before + 1)
    # One address cannot be two channels.
    open_page(route).fill({key: text.replace("a@", "b@") for key, text in typed.items()}).press(
        button
    )
    assert count() == before + 2


def test_a_form_does_not_undo_a_colleagues_change(tenant, bot, manager, reviewer, open_page):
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
        open_page("approvals_policy_change", tenant.workspace.policies.get().pk),
        open_page("workspaces_membership_change", reviewer.membership.pk),
        open_page(*agent),
    ]
    threshold("100")
    members.set_member(tenant.operator, reviewer.membership.user, "reviewer", ["finance"])
    assert "are saved" in open_page(*agent).fill({"value:REGION": "eu"}).press("Save")
    for page in pages:
        assert "Somebody changed this" in page.press("Save").press("Save")
    assert manager.get("/v1/policies/Large")["rule"]["conditions"][0]["value"] == "100"
    assert [team.name for team in reviewer.membership.teams.all()] == ["finance"]


def test_a_settlement_has_its_note_and_a_second_is_refused(
    tenant, bot, reviewer, open_page, review
):
    request = bot.ask(action=refund())
    assert reviewer.decide(request, "approved").ok
    assert bot.redeem(request, refund()).ok
    route = ("approvals_approvalrequest_settle", tenant.request_row(request).pk)
    pages = [open_page(*route), open_page(*route, member=tenant.member("ana", "manager"))]
    _first, second = (
        page.fill({"status": "succeeded", "note": note}).press("Settle the outcome")
        for page, note in zip(pages, ["Statement 12", "I rang the bank"], strict=True)
    )
    assert "already recorded as succeeded, by manager" in second
    assert "Statement 12" in review(request)
    assert '"manager","Statement 12"' in "".join(decision_csv.export(tenant.workspace))


def test_a_removal_offers_to_revoke_the_agent_keys_that_they_made(tenant, open_page):
    ana = tenant.member("ana", "manager")
    tokens = [keys.create_agent_key(Actor.member(ana.membership), [slug]) for slug in "ab"]
    assert "Agent a Active Not noted Never ana" in open_page("workspaces_apikey_changelist")
    page = open_page("workspaces_membership_change", ana.membership.pk)
    offered = re.findall(r'name="revoke" value="(\w+)"', page.markup)
    assert len(offered) == 2
    page.fill({"revoke": offered[0]}).press("Yes, I am sure")
    assert [Api(in_process, token).get("/v1/jobs").status for token in tokens] == [401, 200]
    revoked = tenant.workspace.keys.get(prefix=offered[0])
    assert "Revoke this key" not in open_page("workspaces_apikey_change", revoked.pk)


def test_a_policy_that_names_a_removed_member_can_be_switched_off(
    tenant, manager, reviewer, open_page
):
    tenant.policy("Ask", effect="review", reviewers={"users": ["reviewer"]})
    members.remove_member(tenant.operator, reviewer.membership)
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    page.fill({"enabled": []}).press("Save")
    assert manager.get("/v1/policies/Ask")["rule"]["enabled"] is False


def test_demoting_oneself_ends_ones_invitations_and_lands_in_the_inbox(tenant, manager, open_page):
    ana = tenant.member("ana", "manager")
    open_page("workspaces_membership_invite").fill({"invitee": "Newcomer"}).press("Make a link")
    assert "Newcomer" in open_page("workspaces_membership_changelist", member=ana)
    page = open_page("workspaces_membership_change", manager.membership.pk)
    assert page.fill({"role": "reviewer"}).press("Save").address == "/admin/w/acme/"
    assert "Newcomer" not in open_page("workspaces_membership_changelist", member=ana)


def test_mail_goes_once_to_an_address_and_never_to_a_removed_member(
    tenant, bot, reviewer, open_page, mailbox
):
    typed = {"name": "Boss", "address": "MANAGER@example.com"}
    open_page("approvals_channel_add").fill(typed).press("Add")
    assert "MANAGER@example.com" in open_page("approvals_channel_changelist")
    bot.ask()
    members.remove_member(tenant.operator, reviewer.membership)
    tenant.run_due_work("notify")
    assert [letter.recipients for letter in mailbox] == [["MANAGER@example.com"]]


def test_removing_a_team_audits_its_channels(tenant, open_page):
    team = members.ensure_team(tenant.operator, "finance")
    typed = {"name": "Mail", "address": "a@example.com", "team": team.pk}
    open_page("approvals_channel_add").fill(typed).press("Add")
    members.remove_team(tenant.operator, team)
    assert [event.subject for event in tenant.events("channel.removed")] == ["Mail"]


def test_a_webhook_under_maintenance_needs_attention_until_it_is_tried_again(
    tenant, bot, open_page, receiver, travel, time_machine
):
    assert bot.put("/v1/agents/bot", {"webhook_url": receiver.url, "methods": {"job_start": {}}}).ok
    receiver.reply = (200, {"Content-Type": "text/html"}, b"\n<!DOCTYPE html><p>Back soon")
    assert bot.post("/v1/agents/bot/jobs").ok
    for _ in range(3):
        assert "Keeps failing" not in open_page("overview")
        travel(minutes=1)
        tenant.run_due_work("call")
    job = tenant.workspace.jobs.get()
    # The next attempt is only seconds away.
    time_machine.move_to(timezone.now(), tick=False)
    for route in (["overview"], ["cases_agent_change", job.agent_id], ["cases_job_change", job.pk]):
        assert re.search("with a web page.* Next attempt in .* Try now", open_page(*route).words)
    receiver.reply = (200, {"Content-Type": "text/html"}, b"ok")
    open_page("overview").browser.post(
        url("scheduling_work_retry", job.work.get().pk), {"early": ""}
    )
    assert tenant.run_due_work("call") == 1
    assert "Keeps failing" not in open_page("overview")


def test_a_failed_call_stays_in_sight_until_its_job_is_stopped(tenant, puller, manager, open_page):
    job = job_of(puller.new_case())
    assert puller.post(f"{job}/poll").ok
    assert tenant.finish(tenant.claim(), error="The bank is shut").ok
    for _ in range(15):
        assert puller.post(f"{job}/status").ok
        assert tenant.finish(tenant.claim()).ok
    route = ("cases_job_change", tenant.workspace.jobs.get().pk)
    assert (
        "The bank is shut Retry" in open_page(*route),
        "delivery failed" in open_page("overview"),
    ) == (
        True,
        True,
    )
    assert manager.post(f"{job}/stop", {"reason": "Enough"}).ok
    assert re.search(r"Enough Stopped \d.* by manager", open_page(*route).words)
    assert ("Retry" in open_page(*route), "delivery failed" in open_page("overview")) == (
        False,
        False,
    )


def test_a_failed_job_is_noticed_found_and_started_again(tenant, bot, open_page):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"fields": [{"name": "Order"}]}}}).ok
    start = ("cases_agent_start", tenant.workspace.agents.get().pk)
    open_page(*start).fill({"Order": "1042", "name": "Überweisung ЭЛЕНА"}).press("Start")
    assert tenant.finish(tenant.claim(), response={"status": "failed"}).ok
    assert "1 job failed in the last day" in open_page("overview")
    assert "ЭЛЕНА" in open_page(
        "cases_job_changelist", query=f"?period=today&q={quote('элена überweisung bot')}"
    )
    job = tenant.workspace.jobs.get()
    assert f"?like={job.job_id}" in open_page("cases_job_change", job.pk).markup
    page = open_page(*start, query=f"?like={job.job_id}").fill({"name": ""})
    assert page.press("Start").address == page.press("Start").address
    again = tenant.workspace.jobs.latest("pk")
    assert (again.fields, again.name[:6]) == ({"Order": "1042"}, "bot 20")


def test_what_keeps_a_long_case_open_is_at_the_top(tenant, puller, open_page):
    later = {**scheduled(hours=1), "name": "Chase", "scheduled_params": {"customer": "Ada"}}
    steps = [{"name": "Fetch", "error": "Timed out"}, later, *[{"name": "Row"}] * 60]
    assert puller.post(f"{puller.new_case()}/steps", steps).ok
    case = tenant.workspace.cases.get()
    for route in (("cases_case_change", case.pk), ("cases_job_change", case.job_id)):
        assert re.search("2 Chase . Pending .* 1 Fetch . Failed", open_page(*route).words)
    assert re.search(
        "Pending Scheduled for .* customer Ada", open_page("cases_case_step", case.pk, 2).words
    )


def test_an_email_address_is_changed_for_one_workspace_and_four_eyes_remembers(
    tenant, bot, reviewer, manager, open_page, mailbox
):
    tenant.member("third")
    open_page("account", member=reviewer).fill({"email": "first@example.com"}).press("Save")
    page = open_page("workspaces_membership_change", reviewer.membership.pk)
    assert "valid email" in page.fill({"email": "nonsense"}).press("Save")
    page.fill({"email": "second@example.com"}).press("Save")
    open_page("account").fill({"email": ""}).press("Save")
    bot.ask()
    tenant.run_due_work("notify")
    assert sorted(letter["To"] for letter in mailbox) == ["second@example.com", "third@example.com"]
    reviewer.membership.user.refresh_from_db()
    assert reviewer.membership.user.email == "reviewer@example.com"
    for name in ("reviewer", "first", "second"):
        request = bot.ask(four_eyes=True, requested_by=f"{name}@example.com")
        assert reviewer.decide(request, "approved").status == 403
    assert len(tenant.events("member.email_changed")) == 3


def test_pages_confirm_and_refuse_in_plain_words(tenant, bot, open_page):
    assert "time zone is saved" in open_page("account").fill({"zone": "Asia/Tokyo"}).press("Save")
    page = open_page("workspaces_apikey_add").fill({"agent": "my agent"}).press("Make the key")
    assert ("cannot be used. Use up to 100" in page, "slug" in page) == (True, False)
    assert bot.put("/v1/agents/bot", {"parameters": [{"name": "KEY", "is_required": True}]}).ok
    assert "KEY (required)" in open_page("cases_agent_change", tenant.workspace.agents.get().pk)


def test_a_scheduled_steps_controls_tell_the_truth(tenant, puller, open_page, travel):
    step = {**scheduled(hours=1), "scheduled_not_after": "2030-01-01T00:00:00Z"}
    assert puller.post(f"{puller.new_case()}/steps", step).ok
    case = tenant.workspace.cases.get()
    page = open_page("cases_case_change", case.pk)
    assert re.search(r"<details[^>]*><summary>Cancel…</summary>\s*<form", page.markup)
    page.browser.cookies["zone"] = "Asia/Tokyo"

    def steer(**typed):
        return words(page.browser.post(url("cases_case_control", case.pk, 1), typed, follow=True))

    too_late = steer(do="reschedule", time_0="2030-02-01T10:00")
    assert "This step must start by 1 Jan 2030, 09:00:00 JST." in too_late
    assert "Its agent is offline. The step will run as soon as it is back." in steer(do="execute")


def test_a_job_shows_its_costs_message_and_limit_plainly(tenant, bot, open_page, travel):
    job = bot.new_job(job_instructions={"max_cost": "2.1"})
    assert bot.post(f"{job}/respond", {"status": "in_progress", "message": "Nearly done"}).ok
    travel(hours=3)
    costs = [{"cost": cost} for cost in ("0.1", "2.000", "0.00125")]
    cases = [bot.new_case(job), bot.new_case(job)]
    assert bot.post(f"{cases[0]}/steps", costs).ok
    page = open_page("cases_job_change", tenant.workspace.jobs.get().pk)
    assert re.findall(r"cost ([\d.]+) (?:·|About)", page.words) == [
        "0.10",
        "2.00",
        "0.00125",
        "0.00",
    ]
    assert "Nearly done The agent said so 3 hours ago" in page
    assert ("The job has cost" in page, "max_cost:" in page) == (True, False)


def test_a_jobs_cases_are_paged_both_ways_and_filtered(tenant, bot, open_page):
    job = bot.new_job()
    cases = [bot.new_case(job, name=f"Case {number}.") for number in range(45)]
    assert bot.post(f"{cases[30]}/close", {"case_result": {}}).ok
    page = open_page("cases_job_change", tenant.workspace.jobs.get().pk)

    def follow(page, label):
        query = html.unescape(re.search(f'href="([^"]*)">{label}', page.markup)[1])
        return Page(page.browser, page.address.partition("?")[0] + query)

    def listed(page):
        numbers = [int(number) for number in re.findall(r"Case (\d+)\.", page.words)]
        return numbers[0], numbers[-1]

    last = follow(follow(page, "Next cases"), "Next cases")
    assert (listed(last), "Next cases" in last) == ((40, 44), False)
    assert listed(follow(last, "Previous cases")) == (20, 39)
    assert listed(follow(last, '<span class="badge good">')) == (30, 30)


def test_an_https_webhook_goes_down_and_comes_back(
    tenant, bot, open_page, authority, settings, travel
):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = ["127.0.0.1"]
    endpoint = Receiver(tls=server_context(authority))
    assert bot.put("/v1/agents/bot", {"webhook_url": endpoint.url, "methods": {"job_start": {}}}).ok
    endpoint.close()
    assert bot.post("/v1/agents/bot/jobs", {"job_id": "j"}).ok
    for _ in range(3):
        travel(minutes=1)
        tenant.run_due_work("call")
    page = open_page("overview")
    assert re.search("Keeps failing .* cannot be reached.* Next attempt in .* Try now", page.words)
    endpoint = Receiver(endpoint.port, server_context(authority))
    endpoint.answer_json({"status": "completed"})
    page.browser.post(url("scheduling_work_retry", tenant.workspace.work.get().pk), {"early": ""})
    tenant.run_due_work("call")
    endpoint.close()
    assert (bot.status("/v1/jobs/j"), "Keeps failing" in open_page("overview")) == (
        "completed",
        False,
    )
