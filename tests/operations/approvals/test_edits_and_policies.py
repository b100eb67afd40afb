"""A policy that an edit brings in holds in full, and holds for the people whom it named."""

import pytest

from supervaize.workspaces import members
from tests.support.clients import refund

LARGE = {
    "effect": "review",
    "action": "refund",
    "conditions": [{"argument": "amount", "operator": "gt", "value": "1000"}],
}
FINANCE, CFO = {"teams": ["finance"]}, {"users": ["cfo"]}
RAISED = {"amount": "90000"}


@pytest.fixture
def ana(tenant):
    tenant.member("cfo")
    return tenant.member("ana", teams=["finance"])


def ask(bot, **keys):
    return bot.ask(action=refund("50"), editable=["amount"], **keys)


def test_its_escalation_counts_from_the_edit(tenant, bot, ana, travel):
    tenant.policy("Large", reviewers=CFO, escalate={"after_hours": 4, **FINANCE}, **LARGE)
    request = ask(bot, reviewers=FINANCE)
    travel(hours=5)
    assert ana.decide(request, "approved", arguments=RAISED).ok
    assert (tenant.run_due_work("escalate"), bot.status(request)) == (0, "pending")
    travel(hours=5)
    assert (tenant.run_due_work("escalate"), bot.status(request)) == (1, "approved")


def test_the_edit_needs_its_comment(tenant, bot, ana):
    tenant.policy("Large", reviewers=FINANCE, require_comment=["approved"], **LARGE)
    request = ask(bot)
    assert ana.decide(request, "approved", arguments=RAISED).refusal == (400, "invalid")
    assert bot.get(request)["revision"] == 1
    assert ana.decide(request, "approved", arguments=RAISED, feedback="Why")["status"] == "approved"


def test_one_that_was_deleted_and_made_again_applies(tenant, bot, manager, ana):
    tenant.policy("Refunds", effect="review", action="refund", reviewers=FINANCE)
    request = ask(bot)
    assert manager.request("DELETE", "/v1/policies/Refunds").ok
    tenant.policy("Refunds", reviewers=CFO, **LARGE)
    assert ana.decide(request, "approved", arguments=RAISED)["status"] == "pending"


def test_saving_it_again_gives_a_namesake_nothing(tenant, bot, manager, ana):
    def save(*users, **keys):
        rule = {"effect": "review", "reviewers": {"users": users}, **keys}
        return manager.put("/v1/policies/Named", rule)

    assert save("ana", "cfo").ok
    members.remove_member(tenant.operator, ana.membership)
    namesake = tenant.member("ana")
    assert "new member of that name" in str(save("ana", "cfo").body)
    assert namesake.decide(bot.ask(), "approved").status == 403
    assert save("ana", "cfo", enabled=False).ok
    assert [save("ana", "cfo").status, save("cfo").status] == [400, 200]
    assert save("ana", "cfo").ok
    assert namesake.decide(bot.ask(), "approved").ok
