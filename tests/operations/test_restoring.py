"""After a restore, nothing that the backup has forgotten is done again without a person."""

from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from approvals.policies import trial
from cases import agents
from cases.models import Agent
from scheduling import queue
from scheduling.backoff import Undelivered
from scheduling.models import Work
from supervaize.operations import restoring
from supervaize.operations.approvals import ending, lapsing
from supervaize.operations.work import attempts
from supervaize.workspaces import members
from tests.support.clients import APPROVED, form_step, later, refund, scheduled
from tests.support.tenant import ALL_METHODS, command


@pytest.mark.parametrize(("flags", "status"), [((), 409), (("--no-revoke",), 200)])
def test_an_unspent_approval_is_withdrawn_unless_it_is_kept(tenant, bot, flags, status):
    tenant.policy("All", effect="approve")
    request = bot.ask(approval_request_id="r", action=refund())
    assert "acme is frozen" in command("restore", "--in-place")
    command("agent", "unfreeze", "acme", *flags)
    assert bot.redeem(request, refund()).status == status


def test_the_api_and_the_sdk_withdraw_too_and_a_person_decides_again(tenant, bot, manager):
    tenant.policy("All", effect="approve")
    bot.ask(approval_request_id="r", action=refund())
    command("restore", "--in-place")
    assert manager.post("/v1/unfreeze", {"revoke": None}).ok["withdrawn"] == ["r"]
    assert manager.post("/v1/resume-policies").ok
    assert bot.try_to_ask(approval_request_id="r", round=2, action=refund())["status"] == "pending"


def approve_with_no_action(puller, manager, **keys):
    case = puller.new_case(puller.new_job(job_id="payout"))
    assert puller.post(f"{case}/steps", form_step(APPROVED, approval_request_id="r", **keys)).ok
    assert manager.decide("/v1/approvals/r", "approved").ok
    return case


def restore_and_unfreeze():
    command("restore", "--in-place")
    printed = command("agent", "unfreeze", "acme")
    attempts.reclaim_expired_leases(Work.objects.all(), timezone.now() + timedelta(hours=2))
    Work.objects.calls().filter(attempts__gt=0, status="pending").update(due_at=timezone.now())
    return printed


@pytest.mark.parametrize("had_begun", [False, True])
def test_an_approval_with_no_action_is_told_again_only_on_a_retry(
    tenant, puller, manager, had_begun
):
    approve_with_no_action(puller, manager)
    assert not had_begun or tenant.claim()
    assert "Retry or dismiss: human_answer, in job payout" in restore_and_unfreeze()
    assert tenant.claim() is None
    assert manager.status("/v1/jobs/payout") == "in_progress"
    assert manager.post(f"/v1/calls/{Work.objects.calls().get().public_id}/retry").ok
    assert tenant.claim()["arguments"]["decision"] == "approved"
    assert manager.status("/v1/jobs/payout") == "in_progress"


def test_nor_is_its_callback_sent(tenant, puller, manager, receiver):
    approve_with_no_action(puller, manager, callback_url=receiver.url)
    restore_and_unfreeze()
    assert (tenant.run_due_work("callback"), receiver.received) == (0, [])


@pytest.mark.parametrize("waits", [True, False])
def test_nor_does_a_call_in_another_job_go_on(tenant, puller, manager, waits):
    asked = puller.ask(approval_request_id="r")
    assert manager.post("/v1/agents/bot/jobs", {"job_id": "waiting"}).ok
    call = tenant.claim()
    assert not waits or tenant.finish(call, suspended={"approval_request_id": "r", "round": 1}).ok
    assert manager.decide(asked, "approved").ok
    assert "in job waiting" in restore_and_unfreeze()
    assert tenant.claim() is None


def test_nor_is_a_later_answer_delivered(tenant, puller, manager):
    case = approve_with_no_action(puller, manager)
    question = form_step({"name": "iban", "type": "str"}, approval_request_id="q")
    assert tenant.finish(tenant.claim()).ok
    assert puller.post(f"{case}/steps", question).ok
    assert manager.post("/v1/approvals/q/decision", {"fields": {"iban": "DE1"}}).ok
    assert "human_answer, in job payout" in restore_and_unfreeze()
    assert tenant.claim() is None


@pytest.mark.parametrize(("is_approved", "status"), [(True, "failed"), (False, "pending")])
def test_a_scheduled_step_waits_only_if_it_was_due_and_could_act_on_one(
    tenant, puller, manager, travel, is_approved, status
):
    if is_approved:
        approve_with_no_action(puller, manager)
    case = puller.new_case()
    assert puller.post(f"{case}/steps", [scheduled(hours=1), scheduled(hours=9)]).ok
    travel(hours=2)
    restore_and_unfreeze()
    assert [one["scheduled_status"] for one in puller.steps(case)] == [status, "pending"]


def test_an_answer_that_had_failed_is_listed_since_it_may_have_been_retried(
    tenant, puller, manager
):
    approve_with_no_action(puller, manager)
    assert tenant.finish(tenant.claim(), error="The bank is down.").ok
    assert "Retry or dismiss: human_answer" in restore_and_unfreeze()


def test_what_is_set_aside_keeps_its_job_open_until_it_is_dismissed(
    tenant, puller, manager, travel
):
    approve_with_no_action(puller, manager)
    other, job = puller.new_case("/v1/jobs/payout"), "/v1/jobs/payout"
    restore_and_unfreeze()
    call = Work.objects.calls().get().public_id
    assert puller.post(f"{other}/steps", form_step(APPROVED, approval_request_id="b")).ok
    assert manager.decide("/v1/approvals/b", "approved").ok
    assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok
    assert manager.status(job) == "in_progress"
    assert manager.post(f"/v1/calls/{call}/dismiss", {"note": "It ran."}).ok
    assert (manager.status(job), puller.status(other)) == ("completed", "completed")
    travel(days=2)
    command("prune", "--older-than", 1)
    assert manager.get(job).status == 404


@pytest.mark.parametrize("hours", [0, 2])
def test_a_call_that_waits_for_another_question_may_have_gone_on(
    tenant, puller, manager, travel, hours
):
    assert manager.decide(puller.ask(), "approved").ok
    assert manager.post("/v1/agents/bot/jobs", {"job_id": "waiting"}).ok
    puller.ask(approval_request_id="q", expires_in_hours=1)
    assert tenant.finish(tenant.claim(), suspended={"approval_request_id": "q", "round": 1}).ok
    travel(hours=hours)
    assert "job_start, in job waiting" in restore_and_unfreeze()
    travel(hours=2)
    tenant.run_due_work("expire")
    assert tenant.claim() is None


def test_timers_that_fell_due_since_the_backup_call_nobody(
    tenant, puller, manager, travel, receiver
):
    assert manager.decide(puller.ask(), "approved").ok
    for hours in (1, 3):
        question = form_step(APPROVED, expires_in_hours=hours, approval_request_id=f"in-{hours}")
        assert puller.post(f"{puller.new_case()}/steps", question).ok
    puller.ask(expires_in_hours=1, callback_url=receiver.url)
    hourly = {"cron": "0 * * * *", "time_zone": "UTC"}
    assert manager.put("/v1/agents/bot/recurrences/pay", hourly).ok
    travel(hours=2)
    restore_and_unfreeze()
    tenant.run_due_work("expire", "recur", "callback")
    assert (tenant.claim(), receiver.received) == (None, [])
    assert sorted(Work.objects.unresolved().values_list("kind", flat=True)) == ["call", "callback"]
    travel(hours=2)
    tenant.run_due_work("expire", "recur")
    later_calls = {call["method"]: call["arguments"] for call in iter(tenant.claim, None)}
    assert sorted(later_calls) == ["human_answer", "job_start"]
    assert later_calls["human_answer"]["approval_request_id"] == "in-3"


def test_nor_does_the_clearing_up_of_a_case_that_had_closed(tenant, puller, manager, receiver):
    assert manager.decide(puller.ask(), "approved").ok
    case, question = puller.new_case(), form_step(APPROVED, callback_url=receiver.url)
    assert puller.post(f"{case}/steps", [question] * (lapsing.BATCH + 1)).ok
    assert puller.post(f"{case}/close", {"case_result": {}}).ok
    restore_and_unfreeze()
    assert tenant.run_due_work("clear_up") == 1
    assert (tenant.run_due_work("callback"), tenant.claim(), receiver.received) == (0, None, [])


def test_a_restore_under_another_secret_key_sets_calls_aside_too(tenant, puller, manager, settings):
    token = {"name": "TOKEN", "is_secret": True, "is_required": True}
    assert puller.put("/v1/agents/bot", {**ALL_METHODS, "parameters": [token]}).ok
    agents.set_parameters(tenant.operator, Agent.objects.get(), {"TOKEN": "xq7Rt2Zp-0041"})
    approve_with_no_action(puller, manager)
    own_key, settings.SECRET_KEY = settings.SECRET_KEY, "another" * 8
    with pytest.raises(CommandError, match="The data is restored"):
        command("restore", "--in-place")
    settings.SECRET_KEY = own_key
    assert "Retry or dismiss: human_answer" in command("agent", "unfreeze", "acme")


@pytest.mark.parametrize("is_suspended", [False, True])
def test_a_call_that_had_only_paused_has_not_failed(tenant, puller, manager, is_suspended):
    assert manager.decide(puller.ask(), "approved").ok
    assert manager.post("/v1/agents/bot/jobs", {}).ok
    call, waiting = tenant.claim(), {"approval_request_id": "q", "round": 1}
    puller.ask(approval_request_id="q")
    assert not is_suspended or tenant.finish(call, suspended=waiting).ok
    restore_and_unfreeze()
    assert Work.objects.calls().get().history[-1]["failed"] is not is_suspended


def test_a_step_that_is_too_late_by_now_is_listed_too(puller, manager, travel):
    assert manager.decide(puller.ask(), "approved").ok
    step = scheduled(hours=1) | {"scheduled_not_after": later(hours=2)}
    assert puller.post(f"{puller.new_case(puller.new_job(job_id='late'))}/steps", step).ok
    travel(hours=3)
    assert "in job late" in restore_and_unfreeze()


def test_a_deadline_that_stops_its_job_does_not_hide_it(tenant, puller, manager, travel):
    job = puller.new_job(job_id="payout", job_instructions={"max_duration": 3600})
    question = form_step(APPROVED, approval_request_id="r")
    assert puller.post(f"{puller.new_case(job)}/steps", question).ok
    assert manager.decide("/v1/approvals/r", "approved").ok
    travel(hours=2)
    command("restore", "--in-place")
    assert (tenant.run_due_work("job_deadline"), manager.status(job)) == (1, "cancelled")
    assert "human_answer, in job payout" in command("agent", "unfreeze", "acme", "--dry-run")
    call = Work.objects.unresolved().get().public_id
    assert manager.post(f"/v1/calls/{call}/dismiss", {"note": "It ran."}).ok
    assert "human_answer" not in command("agent", "unfreeze", "acme", "--dry-run")


def test_a_delivery_that_is_between_two_tries_waits_too(tenant, puller, manager, receiver):
    assert manager.decide(puller.ask(callback_url=receiver.url), "approved").ok
    callbacks = Work.objects.filter(kind="callback")
    assert queue.claim(callbacks, "worker", 1)
    attempts.undelivered(callbacks.get(), Undelivered("Busy.", retry_after=3600))
    assert "Retry or dismiss: Decision callback" in restore_and_unfreeze()


def restore_before_a_recount(tenant, bot, **keys):
    """Has two votes become enough through a change of members. Returns the request and a voter."""
    ana, ben = (tenant.member(name, teams=["finance"]) for name in ("ana", "ben"))
    request = bot.ask(approval_request_id="r", reviewers={"teams": ["finance"]}, quorum=2, **keys)
    assert ana.decide(request, "approved").ok
    members.set_member(tenant.operator, ana.membership.user, "reviewer", [])
    assert ben.decide(request, "approved").ok
    members.set_member(tenant.operator, ana.membership.user, "reviewer", ["finance"])
    restore_and_unfreeze()
    return request, ana


@pytest.mark.parametrize("keys", [{}, {"action": refund()}])
def test_votes_from_before_it_approve_nothing_by_themselves(tenant, bot, manager, keys):
    request, _ = restore_before_a_recount(tenant, bot, **keys)
    assert tenant.run_due_work("recount")
    assert (bot.status(request), bot.get(request)["feedback"]) == ("cancelled", ending.OLD_VOTES)
    tenant.policy("All", effect="approve")
    assert manager.post("/v1/resume-policies").ok
    assert bot.try_to_ask(approval_request_id="r", round=2, **keys)["status"] == "pending"


def test_nor_is_their_cancellation_told_unasked(tenant, bot, manager, receiver):
    assert manager.decide(bot.ask(), "approved").ok
    restore_before_a_recount(tenant, bot, callback_url=receiver.url)
    tenant.run_due_work("recount", "callback")
    assert (Work.objects.set_aside().get().kind, receiver.received) == ("callback", [])


def test_a_person_who_approves_again_makes_them_count(tenant, bot):
    request, voter = restore_before_a_recount(tenant, bot)
    assert voter.decide(request, "approved")["status"] == "approved"


def test_a_move_sets_nothing_aside(tenant, puller, manager):
    approve_with_no_action(puller, manager)
    restoring.note_restore(tenant.workspace, freezes=False)
    assert tenant.claim()["arguments"]["decision"] == "approved"


@pytest.mark.parametrize("status", ["executing", "failed"])
def test_an_answer_that_may_be_delivered_again_says_yes_no_longer(tenant, puller, manager, status):
    step = form_step(APPROVED, approval_request_id="r", action=refund())
    assert puller.post(f"{puller.new_case()}/steps", step).ok
    assert manager.decide("/v1/approvals/r", "approved").ok
    call = tenant.claim()
    assert call["arguments"]["decision"] == "approved"
    if status == "failed":
        ended = {"status": status, "lease_until": None, "finished_at": timezone.now()}
        assert Work.objects.filter(public_id=call["call_id"]).update(**ended)
    restore_and_unfreeze()
    if status == "failed":
        assert manager.post(f"/v1/calls/{call['call_id']}/retry").ok
    assert tenant.claim()["arguments"]["decision"] == "expired"


def test_a_second_restore_keeps_the_first_ones_time(tenant, travel):
    first = command("restore", "--in-place")
    travel(hours=1)
    assert command("restore", "--in-place") == first


def test_a_trial_overlooks_a_restore(tenant, bot):
    bot.ask(action=refund())
    tenant.policy("All", effect="approve")
    command("restore", "--in-place")
    tenant.workspace.refresh_from_db()
    _, (result,) = trial.try_on_recent(tenant.workspace.policies.get())
    assert result.outcome == "approved"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "is required"),
        (("--in-place",), "no workspace"),
        (("--in-place", "--no-freeze"), "nothing to do"),
    ],
)
def test_what_cannot_be_restored_is_refused(db, flags, cause):
    with pytest.raises(CommandError, match=cause):
        command("restore", *flags)
