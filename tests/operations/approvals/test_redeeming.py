from decimal import Decimal

import pytest

from tests.support.clients import refund


@pytest.fixture
def approved(bot, reviewer):
    request = bot.ask(approval_request_id="r", action=refund(fee=Decimal("1.50")))
    assert reviewer.decide(request, "approved")["redemption"] == "available"
    return request


ACTION = {"arguments": {"fee": 1.5, "amount": "50.00"}, "name": "refund"}


def test_one_attempt_redeems_and_may_ask_again(bot, approved):
    assert bot.get(approved)["redemption"] == "available"
    first = bot.redeem(approved, ACTION).ok
    assert (first["first"], first["outcome"]) == (True, None)
    assert bot.redeem(approved, ACTION).ok == {**first, "first": False}
    assert bot.redeem(approved, ACTION, "second").refusal == (409, "already_redeemed")
    assert (bot.status(approved), bot.get(approved)["redemption"]) == ("approved", "redeemed")
    assert bot.post(f"{approved}/cancel").refusal == (409, "already_redeemed")


def test_the_key_depends_on_the_workspace_and_the_id_alone(bot, approved):
    assert bot.redeem(approved, ACTION)["idempotency_key"] == "svz-4f651fffc51f1041fe8c99708fa5c6e1"


@pytest.mark.parametrize(
    "action",
    [
        refund("50.0", fee=1.5),
        refund(50, fee=1.5),
        refund(fee="1.50"),
        refund(),
        refund(fee=1.5, extra=None),
        {**ACTION, "name": "charge"},
    ],
)
def test_another_action_is_refused_and_audited(tenant, bot, approved, action):
    assert bot.redeem(approved, action).refusal == (409, "action_mismatch")
    (event,) = tenant.events("redemption.")
    assert (event.details["code"], event.details["action"]) == ("action_mismatch", action)
    assert bot.redeem(approved, ACTION)["first"] is True


def test_only_the_edited_action_can_be_redeemed(bot, reviewer):
    request = bot.ask(action=refund(100), editable=["amount"])
    assert bot.redeem(request, refund(100)).refusal == (409, "not_approved")
    assert reviewer.decide(request, "approved", arguments={"amount": 60}).ok
    assert bot.redeem(request, refund(100)).refusal == (409, "action_mismatch")
    assert bot.get(request)["action"] == bot.redeem(request, refund(60))["action"] == refund(60)


def test_an_approval_lapses(bot, approved, travel):
    travel(hours=24, seconds=1)
    assert bot.redeem(approved, ACTION).refusal == (409, "redemption_expired")
    assert bot.get(approved)["redemption"] == "expired"


def test_a_manager_revokes_and_cannot_redeem(bot, manager, approved):
    assert manager.redeem(approved, ACTION).status == 403
    assert manager.post(f"{approved}/cancel")["redemption"] == "revoked"
    assert bot.redeem(approved, ACTION).refusal == (409, "revoked")


def test_the_outcome_is_recorded_once_by_the_attempt_that_redeemed(bot, approved):
    path, outcome = (
        f"{approved}/outcome",
        {"attempt": "first", "status": "succeeded", "result": [1]},
    )
    assert bot.post(path, outcome).refusal == (409, "not_redeemed")
    assert bot.redeem(approved, ACTION).ok
    assert bot.post(path, {**outcome, "attempt": "other"}).status == 409
    assert [bot.post(path, outcome)["outcome"]["result"] for _ in range(2)] == [[1], [1]]
    assert bot.post(path, {**outcome, "status": "failed"}).refusal == (409, "outcome_recorded")
    assert bot.redeem(approved, ACTION)["outcome"]["status"] == "succeeded"
    request = bot.get(approved)
    steps = bot.steps(f"/v1/jobs/{request['job_id']}/cases/{request['case_id']}")
    assert [step["step_type"] for step in steps] == ["question", "decision", "outcome"]


def test_a_stopped_job_cannot_use_another_jobs_approval(bot, reviewer, manager):
    bot.new_job(job_id="first")
    second, ask = bot.new_job(job_id="second"), {"approval_request_id": "r", "action": ACTION}
    request = bot.ask(job_id="first", **ask)
    assert bot.try_to_ask(job_id="second", **ask).status == 200
    assert manager.post(f"{second}/stop").ok
    assert reviewer.decide(request, "approved").ok
    assert bot.try_to_ask(job_id="second", **ask).refusal == (409, "job_stopped")
    claim = {"attempt": "a", "action": ACTION}
    assert bot.post(f"{request}/redeem", {**claim, "job_id": "second"}).refusal == (
        409,
        "job_stopped",
    )
    assert bot.post(f"{request}/redeem", {**claim, "job_id": "first"})["first"]


def test_a_job_past_its_max_duration_redeems_no_other_jobs_approval(tenant, bot, travel):
    tenant.policy("All", effect="approve")
    action = {"name": "pay", "arguments": {}}
    request, job = bot.ask(action=action), bot.new_job(job_instructions={"max_duration": 60})
    travel(seconds=120)
    claim = {"attempt": "1", "action": action, "job_id": job.rpartition("/")[2]}
    assert bot.post(f"{request}/redeem", claim).refusal == (409, "job_stopped")
