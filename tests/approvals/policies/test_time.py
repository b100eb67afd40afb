"""An approval lasts as long as its policies say, and a later reject policy still stops it."""

import pytest

from supervaize.workspaces import members
from tests.support.clients import refund
from tests.support.policies import refund_of, rule

FIVE_YEARS = 5 * 365 * 24
IN_EUROS = rule("reject", ("amount", "gt", {"EUR": 1000}))


@pytest.mark.parametrize(
    ("effect", "policys", "agents", "hours"),
    [
        ("approve", None, FIVE_YEARS, 24),
        ("approve", 72, FIVE_YEARS, 72),
        ("approve", 72, 2, 2),
        ("approve", 1, None, 1),
        ("review", 3, FIVE_YEARS, 3),
        ("review", None, 100, 100),
    ],
)
def test_the_soonest_time_holds(tenant, bot, reviewer, travel, effect, policys, agents, hours):
    tenant.policy("P", **rule(effect, redeem_within_hours=policys))
    requests = [bot.ask(action=refund(), redeem_within_hours=agents) for _ in range(2)]
    for request in requests if effect == "review" else ():
        assert reviewer.decide(request, "approved").ok
    travel(hours=hours, minutes=-1)
    assert bot.redeem(requests[0], refund())["first"]
    travel(minutes=2)
    assert bot.redeem(requests[1], refund()).refusal == (409, "redemption_expired")


def test_a_later_reject_policy_revokes_what_is_unspent(tenant, bot, manager, review):
    tenant.policy("Small", **rule("approve"))
    spent, unspent = (bot.ask(action=refund()) for _ in range(2))
    assert bot.redeem(spent, refund())["first"]
    tenant.policy("Stop", **rule("reject"))
    assert bot.redeem(spent, refund())["first"] is False
    assert bot.redeem(unspent, refund("1")).refusal == (409, "action_mismatch")
    assert bot.redeem(unspent, refund()).refusal == (409, "policy_rejects")
    assert manager.request("DELETE", "/v1/policies/Stop").ok
    assert bot.redeem(unspent, refund()).refusal == (409, "revoked")
    assert [event.actor for event in tenant.events("request.revoked")] == ["policy:Stop"]
    assert "never carried out. Policy 'Stop' rejects this." in review(unspent)


def test_a_later_reject_policy_refuses_a_yes_and_records_no_vote(tenant, bot, reviewer, manager):
    request = bot.ask(action=refund(), quorum=2)
    owned = bot.ask(action=refund(), owner={"user_id": "u"})
    tenant.policy("Stop", **rule("reject"))
    assert reviewer.decide(request, "approved").refusal == (409, "policy_rejects")
    by_owner = bot.post(f"{owned}/resolve", {"user_id": "u", "decision": "approved"})
    assert by_owner.refusal == (409, "policy_rejects")
    assert (bot.get(request)["votes"], tenant.events("request.voted")) == ([], [])
    assert reviewer.decide(request, "rejected")["status"] == "rejected"


def test_a_quorum_that_is_met_with_no_vote_is_held_to_it_too(tenant, bot, reviewer):
    tenant.member("ana", teams=["finance"])
    tenant.policy("Finance", **rule("review", reviewers={"teams": ["finance"]}))
    request = bot.ask(action=refund(), reviewers={"users": ["reviewer"]})
    assert reviewer.decide(request, "approved")["status"] == "pending"
    tenant.policy("Stop", **rule("reject"))
    members.set_member(tenant.operator, reviewer.membership.user, "reviewer", ["finance"])
    tenant.run_due_work("recount")
    assert (bot.status(request), bot.get(request)["policies"][-1]["name"]) == ("rejected", "Stop")


def test_a_later_reject_fallback_stops_nothing(tenant, bot, reviewer):
    request = bot.ask(action=refund())
    tenant.policy("Else", **rule("reject", fallback=True))
    assert reviewer.decide(request, "approved").ok
    assert bot.redeem(request, refund())["first"]


def test_a_later_policy_that_cannot_check_the_unit_brings_in_the_managers(
    tenant, bot, reviewer, manager
):
    asked = refund_of(5000, "GBP")
    pending, approved, seen = (bot.ask(approval_request_id=name, **asked) for name in "abc")
    assert reviewer.decide(approved, "approved").ok
    assert manager.decide(seen, "approved").ok
    tenant.policy("Huge", **IN_EUROS)
    assert reviewer.decide(pending, "approved")["status"] == "pending"
    assert manager.decide(pending, "approved")["decided_by"] == ["manager"]
    assert [bot.redeem(one, asked["action"]).status for one in (pending, seen)] == [200, 200]
    assert bot.redeem(approved, asked["action"]).refusal == (409, "policy_rejects")
    assert bot.get(approved)["redemption"] == "expired"
    again = bot.try_to_ask(approval_request_id="b", round=2, **asked)
    assert (again["status"], again["reviewers"]["users"]) == ("pending", ["manager"])
