import pytest

from tests.support.clients import APPROVED, form_of, refund


def when(argument, operator, value):
    return {
        "action": "refund",
        "conditions": [{"argument": argument, "operator": operator, "value": value}],
    }


@pytest.fixture
def finance(tenant):
    team = [tenant.member(name, teams=["finance"]) for name in ("ana", "ben")]
    two = {"reviewers": {"teams": ["finance"]}, "quorum": 2}
    tenant.policy("Large", effect="review", **when("amount", "gte", 50_000), **two)
    tenant.policy("Low risk", effect="approve", **when("risk", "lt", 30))
    tenant.policy("Blocked", effect="reject", **when("payee.country", "eq", "XX"))
    return team


def payment(amount="10", risk=1, country="FR"):
    return refund(amount, risk=risk, payee={"country": country})


@pytest.mark.parametrize(
    ("action", "status", "applied"),
    [
        (payment(), "approved", ["Low risk"]),
        (payment(risk="29.999999999999999999999999999999"), "approved", ["Low risk"]),
        (payment(risk=30), "pending", []),
        (payment(risk=None), "pending", []),
        (payment(risk=True), "pending", []),
        (payment(risk="__import__('os')"), "pending", []),
        (payment("49999.999999999999999999"), "approved", ["Low risk"]),
        (payment(50_000), "pending", ["Large"]),
        (payment("60,000"), "pending", ["Large"]),
        (payment(50_000, country=" xx"), "rejected", ["Blocked"]),
        (refund("10", risk=1), "rejected", ["Blocked"]),
        ({**payment(), "name": "Refund"}, "pending", []),
        ({**payment(50_000), "name": "Refund"}, "pending", ["Large"]),
        ({**payment(), "name": "charge"}, "pending", []),
    ],
)
def test_reject_beats_review_beats_approve(bot, finance, action, status, applied):
    asked = bot.try_to_ask(action=action)
    assert (asked["status"], [policy["name"] for policy in asked["policies"]]) == (status, applied)


@pytest.mark.parametrize(
    "keys",
    [
        {"reviewers": {"users": ["ana"]}},
        {"quorum": 2},
        {"form": form_of({"name": "n", "required": True})},
    ],
)
def test_a_policy_does_not_approve_what_the_agent_wants_a_person_for(bot, finance, keys):
    assert bot.try_to_ask(action=payment(), **keys)["status"] == "pending"


def test_each_requirement_is_met_separately(bot, finance, reviewer, manager):
    request = bot.ask(action=payment(50_000), reviewers={"users": ["reviewer"]})
    assert manager.decide(request, "approved").status == 403
    assert [api.decide(request, "approved")["status"] for api in finance] == ["pending"] * 2
    assert reviewer.decide(request, "approved")["status"] == "approved"


def test_editing_down_does_not_escape_a_policy(bot, finance):
    ana, ben = finance
    request = bot.ask(action=payment("60000"), editable=["amount"])
    assert ana.decide(request, "approved", arguments={"amount": "49999"})["status"] == "pending"
    assert ben.decide(request, "approved", revision=2)["status"] == "approved"


def test_editing_up_meets_a_policy(bot, finance, reviewer):
    request = bot.ask(action=payment(risk=50), editable=["amount", "payee"])
    blocked = {"payee": {"country": "XX"}}
    assert reviewer.decide(request, "approved", arguments=blocked).refusal == (
        409,
        "policy_rejects",
    )
    edited = reviewer.decide(request, "approved", arguments={"amount": "70000"})
    assert (edited["status"], edited["quorum"]) == ("pending", 2)
    statuses = [api.decide(request, "approved", revision=2)["status"] for api in finance]
    assert statuses == ["pending", "approved"]


def test_an_agents_escalation_never_widens_a_policy(tenant, bot, finance, travel):
    support = tenant.member("sam", teams=["support"])
    request = bot.ask(action=payment(50_000), escalate={"after_hours": 1, "teams": ["support"]})
    travel(hours=2)
    assert tenant.run_due_work("escalate") == 1
    assert support.decide(request, "approved").status == 403


def test_a_rejection_stands_whatever_policy_comes_later(tenant, bot, reviewer):
    ask = {"approval_request_id": "r", "action": refund()}
    request = bot.ask(**ask)
    assert reviewer.decide(request, "rejected").ok
    tenant.policy("Everything", effect="approve")
    assert bot.try_to_ask(**ask)["status"] == "rejected"
    assert bot.redeem(request, refund()).refusal == (409, "not_approved")
    assert bot.try_to_ask(**ask, round=2)["status"] == "pending"


def test_a_policy_sets_expiry_and_four_eyes_for_its_agent(tenant, bot, reviewer, travel):
    tenant.policy("Hasty", effect="review", agent="bot", expires_in_hours=1, four_eyes=True)
    assert bot.try_to_ask().faulty_fields == ["requested_by"]
    request = bot.ask(requested_by="reviewer", expires_in_hours=10)
    assert reviewer.decide(request, "approved").status == 403
    assert tenant.agent_key("other").try_to_ask()["policies"] == []
    travel(minutes=61)
    assert bot.status(request) == "expired"


def test_policy_changes_are_audited(tenant, manager):
    for effect in ("approve", "approve", "reject"):
        tenant.policy("P", effect=effect)
    assert manager.request("DELETE", "/v1/policies/P")["revision"] == 2
    created, changed, deleted = tenant.events("policy.")
    assert (created.actor, deleted.event) == ("user:manager", "policy.deleted")
    assert [changed.details[key]["effect"] for key in ("before", "after")] == ["approve", "reject"]
    unknown = {"effect": "review", "reviewers": {"teams": ["nobody"]}}
    assert manager.put("/v1/policies/P", unknown).faulty_fields == ["reviewers.teams"]


@pytest.mark.parametrize(
    ("argument", "wanted", "given", "status"),
    [
        ("sanctioned", True, {"sanctioned": "yes"}, "rejected"),
        ("sanctioned", True, {"sanctioned": "1"}, "rejected"),
        ("sanctioned", True, {"sanctioned": "no"}, "approved"),
        ("fee", 5000, {"fee": "5,000"}, "rejected"),
        ("fee", 5000, {"fee": "5.000,00"}, "rejected"),
        ("fee", 5000, {"fee": "5e3"}, "rejected"),
        ("fee", 5000, {"fee": "0051"}, "approved"),
        ("iban", "DE8937040044", {"iban": "de89 3704 0044"}, "rejected"),
        ("country", "NO", {"country": "FR"}, "approved"),
        ("payee.country", "XX", {"payee": {"country": "XX"}, "payee.country": "FR"}, "rejected"),
    ],
)
def test_another_spelling_does_not_escape_a_policy(tenant, bot, argument, wanted, given, status):
    tenant.policy("Refunds", effect="approve", action="refund")
    tenant.policy("Blocked", effect="reject", **when(argument, "eq", wanted))
    assert bot.try_to_ask(action=refund(**given))["status"] == status


@pytest.mark.parametrize("operator", ["eq", "ne"])
def test_another_letter_case_earns_no_approval(tenant, bot, operator):
    tenant.policy("Payee", effect="approve", **when("payee", operator, "acct_1AbC"))
    assert bot.try_to_ask(action=refund(payee="ACCT_1abc"))["status"] == "pending"


def test_an_approval_with_no_action_does_not_escape_a_comparison(tenant, bot):
    tenant.policy("Everything", effect="approve")
    tenant.policy("Large", effect="review", conditions=when("amount", "gte", 1000)["conditions"])
    asked = bot.try_to_ask(payload={"amount": 90_000})
    assert (asked["status"], asked["policies"][0]["unevaluated"]) == ("pending", ["amount"])


def test_an_approval_form_cannot_pass_as_a_clarification(bot):
    keys = {"form": form_of(APPROVED), "default_fields": {"Approved": True}}
    assert bot.try_to_ask(kind="clarification", **keys).faulty_fields == ["kind"]


def test_a_policy_does_not_undo_a_revocation(tenant, bot, manager):
    tenant.policy("Everything", effect="approve")
    ask = {"approval_request_id": "r", "action": refund()}
    assert manager.post(f"{bot.ask(**ask)}/cancel")["redemption"] == "revoked"
    assert bot.try_to_ask(**ask, round=2)["status"] == "pending"


def test_an_edit_brings_in_a_policys_expiry(tenant, bot, reviewer, manager, travel):
    tenant.policy(
        "Large", effect="review", quorum=2, expires_in_hours=1, **when("amount", "gte", 1000)
    )
    request = bot.ask(action=refund("10"), editable=["amount"])
    assert reviewer.decide(request, "approved", arguments={"amount": "5000"})["status"] == "pending"
    travel(minutes=61)
    assert tenant.run_due_work("expire") == 1
    assert tenant.request_row(request).status == "expired"
