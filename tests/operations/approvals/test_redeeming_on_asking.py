"""An ask with `redeem` spends an approval as `/redeem` would, and for one attempt only."""

import zlib

import pytest

from supervaize.operations.models import Receipt
from tests.support.clients import form_step, refund
from tests.support.live import all_at_once

REQUEST = "/v1/approvals/r"


def ask(bot, attempt="first", headers=None, job_id=None, **keys):
    body = {"approval_request_id": "r", "action": refund(), **keys}
    body["redeem"] = {"attempt": attempt, "job_id": job_id}
    return bot.post("/v1/approvals", body, headers=headers)


@pytest.fixture
def approving(tenant):
    tenant.policy("Refunds", effect="approve", action="refund")


def test_it_is_asked_approved_and_redeemed_at_once(approving, tenant, bot):
    asked = ask(bot)
    assert (asked.status, asked["redemption"], asked["redeemed"]["first"]) == (
        201,
        "redeemed",
        True,
    )
    assert asked["redeemed"] | {"first": False} == bot.redeem(REQUEST, refund()).body
    events = tenant.workspace.audit_events.filter(subject="r").order_by("sequence")
    assert [one.event for one in events] == ["request.asked", "request.approved", "redemption.made"]
    assert "redeemed" not in bot.get(REQUEST).ok
    assert bot.post(f"{REQUEST}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    job = bot.get(f"/v1/jobs/{asked['job_id']}")
    steps = bot.steps(f"/v1/jobs/{asked['job_id']}/cases/{asked['case_id']}")
    assert (job["status"], job["case_counts"]["completed"]) == ("completed", 1)
    assert [step["step_type"] for step in steps] == ["question", "decision", "outcome"]


@pytest.mark.parametrize("header", [None, "Idempotency-Key", "Replay-Key"])
def test_a_repeat_is_answered_for_its_own_attempt(approving, bot, header):
    headers = {header: "k"} if header else {}
    assert ask(bot, headers=headers)["redeemed"]["first"]
    assert ask(bot, headers=headers)["redeemed"]["first"] is False
    other = ask(bot, "second", headers).ok
    assert (other["redemption"], "redeemed" in other) == ("redeemed", False)
    plain = bot.post(
        "/v1/approvals", {"approval_request_id": "r", "action": refund()}, headers=headers
    )
    assert "redeemed" not in plain.ok
    stored = [zlib.decompress(receipt.packed) for receipt in Receipt.objects.all()]
    assert [b"idempotency_key" in one for one in stored] == [False] * bool(header)


@pytest.mark.parametrize("headers", [None, {"Idempotency-Key": "k"}])
def test_a_repeat_redeems_what_a_person_has_approved_since(bot, reviewer, headers):
    assert "redeemed" not in ask(bot, headers=headers).ok
    assert reviewer.decide(REQUEST, "approved").ok
    again = ask(bot, "second", headers)
    assert (again["status"], again["redeemed"]["first"]) == ("approved", True)


@pytest.mark.parametrize("cause", ["edited", "frozen", "revoked", "rejected", "stopped", "unknown"])
def test_what_may_not_be_redeemed_is_still_answered(tenant, bot, manager, cause):
    acting = bot.new_job()
    assert ask(bot, editable=["amount"]).ok
    edits = {"arguments": {"amount": "1.00"}} if cause == "edited" else {}
    assert manager.decide(REQUEST, "approved", **edits).ok
    if cause == "rejected":
        tenant.policy("No", effect="reject", action="refund")
    ways = {"frozen": "/v1/freeze", "revoked": f"{REQUEST}/cancel", "stopped": f"{acting}/stop"}
    if cause in ways:
        assert manager.post(ways[cause], {"reason": "Look first."}).ok
    job_id = "nowhere" if cause == "unknown" else acting.rpartition("/")[2]
    again = ask(bot, job_id=job_id, editable=["amount"])
    assert (again["status"], "redeemed" in again.body) == ("approved", False)
    assert not tenant.workspace.redemptions.exists()


def test_a_replay_of_an_earlier_round_does_not_redeem_a_later_one(bot, reviewer):
    assert ask(bot, headers={"Replay-Key": "k"}).ok
    assert reviewer.decide(REQUEST, "rejected").ok
    bot.ask(approval_request_id="r", action=refund(), round=2)
    assert reviewer.decide(REQUEST, "approved", revision=2).ok
    assert "redeemed" not in ask(bot, headers={"Replay-Key": "k"}).ok
    assert bot.get(REQUEST)["redemption"] == "available"


def test_it_needs_an_action_that_the_caller_runs(bot):
    assert "redeem needs an action" in ask(bot, action=None).message
    assert "redeem needs an action" in ask(bot, run=True).message
    step = form_step(action=refund(), approval_request_id="r", redeem={"attempt": "first"})
    assert bot.post(f"{bot.new_case()}/steps", step).status == 400


def test_of_attempts_that_ask_at_once_one_redeems(live):
    assert live.manager.put("/v1/policies/all", {"effect": "approve"}).ok
    for name in map(str, range(10)):
        answers = all_at_once(
            *(
                lambda own=own, name=name: ask(live.bot, own, approval_request_id=name).ok
                for own in "abcdef"
            )
        )
        assert [one["redeemed"]["first"] for one in answers if "redeemed" in one] == [True]
