"""Recurring jobs: one job for each occurrence, through the API, commands and pages."""

import json
from functools import partial

import pytest
from django.core.management import CommandError
from django.utils import timezone

from scheduling import heartbeats, queue
from scheduling.models import Queue, Work
from supervaize.operations.work import tasks
from supervaize.sdk import Account, NotFound
from tests.support.clients import refund
from tests.support.live import eventually
from tests.support.pages import Page, url, words
from tests.support.tenant import Tenant, browser_of, command

DAILY = "/v1/agents/bot/recurrences/daily"
RULE = {"cron": "0 6 * * MON-FRI", "time_zone": "Europe/Paris", "fields": {"days": 3}}
DAYS = {"name": "days", "type": "int", "required": True}


def declare(bot, *fields, **keys):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"fields": fields}}, **keys}).ok


@pytest.fixture
def at(tenant, bot, time_machine):
    """Moves to a time in March 2027 (the 25th is a Thursday), and lets the timers run."""

    def move(moment):
        time_machine.move_to(f"2027-03-{moment}:00+00:00", tick=True)
        tenant.run_due_work("recur")
        return [job["name"] for job in bot.get("/v1/jobs")["results"]]

    declare(bot, DAYS)
    move("25T00:00")
    return move


def test_each_occurrence_starts_one_job_and_an_open_one_skips_the_next(tenant, bot, manager, at):
    saved = manager.put(DAILY, {**RULE, "job_instructions": {"max_cost": "5"}})
    assert (saved.status, saved["overlap"], saved["enabled"]) == (201, "skip", True)
    assert saved["next_runs"] == [
        f"2027-03-{moment}:00:00Z" for moment in ("25T05", "26T05", "29T04", "30T04", "31T04")
    ]
    assert (at("25T04:59"), at("25T05:00"), at("25T05:01")) == (
        [],
        *[["daily 2027-03-25 06:00"]] * 2,
    )
    job = bot.get("/v1/jobs/" + bot.get(DAILY)["last_run"]["job_id"])
    assert (job["fields"], job["job_instructions"]["max_cost"]) == ({"days": 3}, "5")

    assert len(at("26T05:00")) == 1
    assert bot.get(DAILY)["last_run"]["status"] == "skipped"
    page = browser_of(tenant.reviewer).get(tenant.workspace.recurrences.get().get_absolute_url())
    assert "Skipped The last job, daily 2027-03-25 06:00, was still open." in words(page)
    assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok
    assert len(at("29T04:00")) == 2
    assert bot.put(DAILY, {**RULE, "overlap": "allow"})["revision"] == 2
    assert len(at("30T04:00")) == 3
    assert bot.request("DELETE", DAILY).ok
    assert (len(at("31T04:00")), bot.get(DAILY).status) == (3, 404)
    assert [event.event.split(".")[1] for event in tenant.events("recurrence.")] == [
        *("created", "skipped", "changed", "deleted")
    ]


def test_after_downtime_only_the_latest_runs_even_if_the_agent_saves_it_again(
    bot, at, time_machine
):
    assert bot.put(DAILY, {**RULE, "overlap": "allow"}).ok
    time_machine.move_to("2027-03-30T09:00:00+00:00", tick=True)
    assert bot.put(DAILY, {**RULE, "overlap": "allow"})["revision"] == 1
    assert bot.put(DAILY, {**RULE, "overlap": "allow", "fields": {"days": 4}})["revision"] == 2
    assert at("30T09:00") == ["daily 2027-03-30 06:00"]


def test_switching_off_drops_what_was_missed(bot, at):
    assert bot.put(DAILY, RULE).ok
    assert bot.put(DAILY, {**RULE, "enabled": False})["next_runs"] == []
    assert at("25T09:00") == []
    assert bot.put(DAILY, RULE).ok
    assert (at("25T09:01"), at("26T05:00")) == ([], ["daily 2027-03-26 06:00"])


def test_a_worker_that_comes_late_starts_nothing(bot, at, time_machine):
    assert bot.put(DAILY, {**RULE, "overlap": "allow"}).ok
    time_machine.move_to("2027-03-25T05:00:00+00:00", tick=True)
    ((pk, _),) = queue.claim(Work.objects.filter(kind="recur"), "slow worker", 1)
    seen = Work.objects.get(pk=pk)
    for _ in range(2):
        tasks._perform(seen)
    assert len(at("25T05:01")) == 1


def test_whoever_chose_the_fields_is_barred_by_four_eyes(tenant, bot, manager, reviewer, at):
    assert manager.put(DAILY, RULE).ok
    assert bot.put(DAILY, {**RULE, "overlap": "allow"}).ok
    at("25T05:00")
    request = bot.ask(job_id=bot.get(DAILY)["last_run"]["job_id"], action=refund(), four_eyes=True)
    assert manager.decide(request, "approved").status == 403
    assert reviewer.decide(request, "approved").ok


def test_who_may_change_one_and_what_is_refused(tenant, bot, reviewer, at):
    assert bot.put(DAILY, RULE).ok
    for stranger, status in (
        (reviewer, 403),
        (tenant.agent_key("rival"), 404),
        (Tenant().bot, 404),
    ):
        assert stranger.request("DELETE", DAILY).status == status
    assert reviewer.put(DAILY, RULE).status == 403
    assert [item["name"] for item in reviewer.get("/v1/agents/bot/recurrences")["results"]] == [
        "daily"
    ]
    for change, fault in (
        ({"cron": "daily"}, "cron"),
        ({"time_zone": "CEST"}, "time_zone"),
        ({"fields": {"days": "many"}}, "days"),
        ({"fields": {}}, "days"),
        ({"overlap": "queue"}, "overlap"),
    ):
        assert bot.put(DAILY, RULE | change).faulty_fields == [fault]
    assert bot.put(f"{DAILY}%20run", RULE).faulty_fields == ["name"]
    assert bot.get(DAILY)["revision"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda bot: declare(bot, {**DAYS, "type": "date"}), "days: "),
        (lambda bot: declare(bot, DAYS, parameters=[{"name": "KEY", "is_required": True}]), "KEY"),
        (lambda bot: bot.put("/v1/agents/bot", {}).ok, "declares no job_start"),
    ],
)
def test_one_that_no_longer_fits_needs_attention(tenant, bot, manager, at, change, cause):
    assert bot.put(DAILY, RULE).ok
    change(bot)
    overview = partial(Page, browser_of(manager), url("overview"))
    heartbeats.record(Queue.values)
    assert (cause in overview(), "Nothing needs attention" in overview()) == (True, False)
    assert at("25T05:00") == []
    assert cause in bot.get(DAILY)["last_run"]["reason"]
    assert cause in tenant.events("recurrence.refused")[0].details["reason"]
    page = Page(browser_of(manager), tenant.workspace.recurrences.get().get_absolute_url())
    assert "It is switched off." in page.fill({"enabled": []}).press("Save")
    assert cause not in overview()


def test_the_form_shows_the_times_before_it_saves(tenant, bot, manager, at):
    browser, agent = browser_of(manager), tenant.workspace.agents.get()
    typed = {"Name": "daily", "When": "0 25 * * *", "Time zone": "Europe/Paris", "days": "3"}
    page = Page(browser, url("cases_agent_add_recurrence", agent.pk)).fill(
        {**typed, "overlap": "skip"}
    )
    page = page.press("Show the next runs")
    assert "Bad hour" in page
    page = page.fill({"When": "0 7 * * *"}).press("Show the next runs")
    page = page.fill({"When": RULE["cron"]}).press("Save")
    assert "At 06:00 on Monday through Friday, Europe/Paris time" in page
    assert "Friday 26 March 2027, 06:00 CET Monday 29 March 2027, 06:00 CEST" in page
    assert bot.get(DAILY).status == 404
    page.press("Save")
    page = page.press("Save")
    assert ("is saved" in page, bot.get(DAILY)["revision"]) == (True, 1)
    assert "daily · At 06:00" in words(browser.get(url("cases_agent_change", agent.pk)))

    assert bot.put(DAILY, {**RULE, "fields": {"days": 9}}).ok
    assert "Somebody changed it" in page.fill({"overlap": "allow"}).press("Save")
    assert bot.get(DAILY)["fields"] == {"days": 9}
    end = url("cases_agent_end_recurrence", agent.pk, "daily")
    assert browser_of(tenant.reviewer).post(end).status_code == 403
    assert [browser.post(end).status_code for _ in range(2)] == [302, 302]
    assert bot.get(DAILY).status == 404


def test_a_switched_off_one_loses_no_input_and_its_page_follows_it(tenant, bot, manager, at):
    declare(bot, DAYS, {"name": "note"})
    assert bot.put(DAILY, RULE).ok
    browser, address = browser_of(manager), tenant.workspace.recurrences.get().get_absolute_url()
    at("25T05:00")
    assert "Queued" in words(browser.get(address, headers={"HX-Request": "true"}))
    job = browser.get(url("cases_job_change", tenant.workspace.jobs.get().pk))
    assert "Started by the recurring job daily" in words(job)

    page = (
        Page(browser, address).fill({"enabled": [], "days": "many", "note": "Kept"}).press("Save")
    )
    assert ("Nothing was saved" in page, page["note"], bot.get(DAILY)["enabled"]) == (
        True,
        "Kept",
        True,
    )
    declare(bot, {**DAYS, "min_value": 5}, {"name": "note"})
    assert "is saved" in Page(browser, address).fill({"enabled": [], "note": "Kept"}).press("Save")
    assert bot.get(DAILY)["fields"] == {"days": 3, "note": "Kept"}


def test_the_commands(bot, at):
    declare(bot, DAYS, {"name": "banks", "type": "list", "choices": ["a=1", "b"]})
    every = partial(command, "schedule", "every", "acme", "bot", "daily", "--cron", RULE["cron"])
    fields = ["--field=days=3", "--field=banks=a=1", "--field=banks=b"]
    assert "2027-03-29T04:00:00Z" in every("--time-zone", "Europe/Paris", *fields)
    assert bot.get(DAILY)["fields"] == {"days": 3, "banks": ["a=1", "b"]}
    with pytest.raises(CommandError, match="once"):
        every("--time-zone", "UTC", "--field=days=3", "--field=days=4")
    (listed,) = json.loads(command("schedule", "recurrences", "--json"))
    assert (listed["name"], listed["next_run"]) == ("daily", "2027-03-25T05:00:00Z")
    command("schedule", "drop", "acme", "bot", "daily")
    assert command("schedule", "recurrences", "acme") == "None.\n"


def test_two_hosts_start_one_job_each_once_the_schedule_is_resumed(own_site):
    own_site.serve()
    own_site.spawn("-m", "supervaize", "work")
    tenant, names = own_site.workspace(), [f"r{number}" for number in range(40)]
    declare(tenant.bot)
    account: Account = tenant.bot.account
    own_site.command("schedule", "pause", tenant.slug)
    for name in names:
        account.save_recurrence_sync("bot", name, cron="* * * * *", time_zone="UTC")
    due = account.get_recurrence_sync("bot", names[-1]).next_runs[0]
    eventually(lambda: (timezone.now() - due).total_seconds() > 3, timeout=70)
    assert tenant.bot.get("/v1/jobs")["results"] == []
    own_site.command("schedule", "resume", tenant.slug)
    eventually(lambda: all(item.last_run for item in account.list_recurrences_sync("bot")))
    started = [job["name"] for job in tenant.bot.get("/v1/jobs")["results"]]
    assert sorted(started) == sorted(f"{name} {due:%Y-%m-%d %H:%M}" for name in names)
    account.delete_recurrence_sync("bot", "r0")
    with pytest.raises(NotFound):
        account.get_recurrence_sync("bot", "r0")
