import hashlib
import hmac
import json
import time
from datetime import UTC, datetime

import pytest

from tests.support.clients import Api, refund
from tests.support.tenant import Tenant, command, in_process

OUTSIDE = {"approval_request_id": "r", "approval_request_url": "https://approvals.example/r"}
REQUEST = "/v1/approvals/r"
APPROVE = {"requestId": "r", "decision": "approved"}


@pytest.fixture
def secret(tenant):
    return command("approval_webhook", "enable", "acme").strip()


def send(secret, body, *, at=None, header="X-Webhook-Signature", prefix=""):
    raw = json.dumps(body).encode()
    signed = raw if at is None else b"%d.%s" % (at, raw)
    signature = hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()
    headers = {header: prefix + signature if at is None else f"t={int(at)},v1={signature}"}
    return Api(in_process, "none").post("/api/v1/webhooks/approval-response", raw, headers=headers)


def test_it_is_off_until_enabled_and_after_disabling(tenant, bot):
    bot.ask(**OUTSIDE)
    assert send("", APPROVE).status == 503
    secret = command("approval_webhook", "enable", "acme").strip()
    command("approval_webhook", "disable", "acme")
    assert (send(secret, APPROVE).status, bot.status(REQUEST)) == (503, "pending")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({**APPROVE, "feedback": "Fine"}, "approved"),
        ({"requestId": "r", "decision": "deny"}, "rejected"),
        ({"requestId": "r", "decision": "request_changes", "feedback": "Less"}, "request_changes"),
        (
            {"type": "completed", "data": {"requestId": "r", "response": {"action": "confirm"}}},
            "approved",
        ),
        ({"type": "expired", "data": {"requestId": "r"}}, "expired"),
    ],
)
def test_it_decides_once(bot, secret, body, status):
    bot.ask(**OUTSIDE)
    assert send(secret, body, at=time.time())["status"] == "processed"
    again = send(secret, APPROVE, header="X-Hub-Signature-256", prefix="sha256=")
    assert (again["status"], bot.status(REQUEST)) == ("already_processed", status)


def test_it_needs_a_fresh_signature_of_this_workspace_and_an_explicit_decision(bot, secret):
    bot.ask(**OUTSIDE)
    Tenant("other")
    foreign = command("approval_webhook", "enable", "other").strip()
    refusals = [
        send("wrong", APPROVE),
        send(secret, APPROVE, at=time.time() - 400),
        send(secret, APPROVE, header="X-Other"),
        send(foreign, APPROVE),
        send(secret, {"type": "completed", "data": {"requestId": "r"}}),
    ]
    assert [refusal.status for refusal in refusals] == [401, 401, 401, 404, 400]
    assert bot.status(REQUEST) == "pending"


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"approval_request_url": None}, 404),
        ({"reviewers": {"users": ["reviewer"]}}, 403),
        ({"quorum": 2}, 403),
        ({"four_eyes": True, "requested_by": "manager"}, 403),
        ({"owner": {"user_id": "u"}}, 403),
        ({"action": refund()}, 403),
    ],
)
def test_it_cannot_stand_in_for_members(tenant, bot, reviewer, secret, keys, status):
    tenant.policy("Refunds", effect="review", action="refund")
    bot.ask(**{**OUTSIDE, **keys})
    assert (send(secret, APPROVE).status, bot.status(REQUEST)) == (status, "pending")


def test_a_message_for_an_earlier_round_does_not_decide_the_next(bot, secret, travel):
    bot.ask(**OUTSIDE, expires_in_hours=0.01)
    early = time.time()
    travel(minutes=1)
    bot.ask(**OUTSIDE, round=2)
    fresh = {**APPROVE, "createdAt": datetime.now(UTC).isoformat()}
    assert [send(secret, fresh, at=at).status for at in (None, early)] == [403, 403]
    # With no time of its own, it could be a retry that was signed anew.
    assert "createdAt" in send(secret, APPROVE, at=time.time()).body["message"]
    assert send(secret, fresh, at=time.time())["status"] == "processed"
    assert bot.get(REQUEST)["decided_by"] == ["approval-service"]


@pytest.mark.parametrize("marks", [{"id": "evt_1"}, {"createdAt": "2020-01-01T00:00:00Z"}])
def test_nor_does_an_envelope_that_is_signed_anew(bot, secret, travel, marks):
    envelope = {**marks, "type": "completed", "data": {"requestId": "r", "decision": "approved"}}
    bot.ask(**OUTSIDE)
    assert send(secret, envelope, at=time.time())["status"] == "processed"
    bot.ask(**OUTSIDE, round=2)
    travel(seconds=20)
    send(secret, envelope, at=time.time())
    assert bot.status(REQUEST) == "pending"


def test_a_message_stays_spent_after_pruning(bot, secret, travel):
    bot.ask(**OUTSIDE)
    assert send(secret, APPROVE)["status"] == "processed"
    travel(days=31)
    command("prune", "--older-than", 30)
    assert bot.try_to_ask(**OUTSIDE).status == 201
    assert (send(secret, APPROVE)["status"], bot.status(REQUEST)) == (
        "already_processed",
        "pending",
    )


def test_a_question_that_the_service_expires_takes_its_defaults(tenant, bot):
    secret = command("approval_webhook", "enable", "acme").strip()
    bot.ask(**OUTSIDE, options=["card", "credit"], default_fields={"value": "card"})
    assert send(secret, {"requestId": "r", "decision": "expired"}).ok
    assert (bot.status(REQUEST), bot.get(REQUEST)["fields"]) == ("expired", {"value": "card"})
