"""Asking again, or leaving something out, gets round no person and no budget."""

from datetime import timedelta

import pytest

from approvals import inboxes
from approvals.models import BudgetEntry
from approvals.people import people_of
from supervaize.db import clock
from supervaize.operations import restoring
from tests.compat.stand_ins import Controller
from tests.support.clients import APPROVED, CENTS, form_of

BUDGET = {"amounts": {"EUR": "100"}, "hours": 24, "argument": "amount"}


def refund(amount, currency="EUR", **more):
    action = {"name": "refund", "arguments": {"amount": amount, "currency": currency, **more}}
    return {"action": action, "arguments_schema": {"properties": {"amount": CENTS}}}


@pytest.mark.parametrize("ending", ["edited", "cancelled", "expired"])
def test_the_next_round_of_what_went_to_a_person_does_too(tenant, bot, manager, travel, ending):
    tenant.policy("All", effect="approve")
    keys = refund(8000) | {
        "approval_request_id": "r",
        "editable": ["amount"],
        "expires_in_hours": 1,
    }
    assert manager.post("/v1/freeze", {"reason": "Incident"}).ok
    request = bot.ask(**keys)
    assert manager.post("/v1/unfreeze", {}).ok
    if ending == "edited":
        assert manager.decide(request, "approved", arguments={"amount": 2000}).ok
    elif ending == "cancelled":
        assert manager.post(f"{request}/cancel", {"reason": "Fraud"}).ok
    travel(hours=25)
    assert bot.try_to_ask(**keys, round=2)["status"] == "pending"


def test_a_policys_own_lapsed_approval_is_given_again(tenant, bot, travel):
    tenant.policy("All", effect="approve")
    bot.ask(**refund(5), approval_request_id="r")
    travel(hours=25)
    assert bot.try_to_ask(**refund(5), approval_request_id="r", round=2)["status"] == "approved"


def test_after_a_restore_nothing_approves_until_a_manager_says_so(tenant, bot, manager, reviewer):
    tenant.policy("All", effect="approve", action="refund")
    tenant.policy("Reads", effect="review", action="read", allow_grants=True)
    tenant.policy("Else", effect="reject", fallback=True)
    restoring.note_restore(tenant.workspace, freezes=True)
    assert manager.post("/v1/unfreeze", {}).ok["policies_paused"]
    repeat = bot.try_to_ask(**refund(5), approval_request_id="paid-after-the-backup")
    assert repeat["status"] == "pending"
    assert "may have been done already" in repeat["policy_notes"][0]["reason"]
    read = bot.ask(bot.new_case(), action={"name": "read", "arguments": {}})
    assert reviewer.decide(read, "approved", grant={"count": 5, "hours": 1}).status == 400
    assert [one.post("/v1/resume-policies").status for one in (bot, reviewer)] == [403, 403]
    for _ in range(2):
        assert not manager.post("/v1/resume-policies").ok["policies_paused"]
    assert len(tenant.events("workspace.policies_resumed")) == 1
    assert bot.status(bot.ask(**refund(5))) == "approved"
    assert bot.status("/v1/approvals/paid-after-the-backup") == "pending"


def test_a_job_from_before_a_restore_may_have_paid_already(tenant, bot, manager, travel):
    tenant.policy("All", effect="approve")
    case = bot.new_case()
    bot.ask(**refund(5), approval_request_id="r")
    restoring.note_restore(tenant.workspace, freezes=True)
    assert manager.post("/v1/unfreeze", {"revoke": False}).ok["withdrawn"] == []
    assert manager.post("/v1/resume-policies").ok
    asked = [bot.ask(case, **refund(5)), bot.ask(**refund(5))]
    assert [*map(bot.status, asked)] == ["pending", "approved"]
    travel(hours=25)
    assert bot.try_to_ask(**refund(5), approval_request_id="r", round=2)["status"] == "pending"


def test_what_goes_to_the_managers_is_closed_to_a_former_one(tenant, bot, manager):
    former = tenant.member("former", "manager")
    above = {"argument": "amount", "operator": "gt", "amounts": {"EUR": "1000"}}
    tenant.policy("No", action="refund", effect="reject", conditions=[above])
    request = bot.ask(**refund(90_000_000, "USD"))
    tenant.member("former", "reviewer")
    tenant.run_due_work("recount")
    people, requests = people_of(tenant.workspace), tenant.workspace.requests.all()
    waited_for = [one.username for one in people if inboxes.waiting_for(one, people, requests)]
    assert waited_for == [manager.membership.user.username]
    assert former.decide(request, "approved").status == 403
    assert manager.decide(request, "approved")["status"] == "approved"


def test_a_clock_that_steps_back_gives_no_budget_back(tenant, bot, monkeypatch):
    tenant.policy("Cap", action="refund", effect="approve", budget=BUDGET)
    first = bot.ask(**refund(9000))
    earlier = BudgetEntry.objects.get().at - timedelta(milliseconds=1)
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: earlier)
        second = bot.ask(**refund(500))
    asked = [first, second, bot.ask(**refund(9000))]
    assert [*map(bot.status, asked)] == ["approved", "approved", "pending"]


def test_a_missing_argument_is_no_way_out_of_the_actions_budget(tenant, bot):
    tenant.policy("All", effect="approve")
    not_gold = {"argument": "tier", "operator": "ne", "value": "gold"}
    tenant.policy("Cap", action="refund", effect="approve", budget=BUDGET, conditions=[not_gold])
    assert [bot.status(bot.ask(**refund(9000))) for _ in "12"] == ["approved", "pending"]


def test_a_budget_counts_what_its_agent_may_have_asked(tenant):
    controller = Controller(tenant.agent_key("calls", "refunds"), "http://127.0.0.1:1")
    assert controller.register("calls", "refunds").ok
    tenant.policy("All", effect="approve")
    tenant.policy("Cap", effect="approve", agent="refunds", budget={"limit": "1", "hours": 24})
    for number in (1, 2):
        payload = {"supervaizer_form": form_of(APPROVED, question=f"{number}?")}
        assert controller.update(number, name=str(number), payload=payload).status == 200
    asked = controller.api.get("/v1/approvals")["results"]
    assert [one["status"] for one in asked] == ["approved", "pending"]


@pytest.mark.parametrize(("kind", "status"), [({}, "pending"), ({"format": "decimal"}, "approved")])
def test_a_text_is_a_number_only_if_its_schema_says_so(tenant, bot, kind, status):
    is_ten = {"argument": "version", "operator": "eq", "value": "1.10"}
    tenant.policy("Ten", action="deploy", effect="approve", conditions=[is_ten])
    schema = {"properties": {"version": {"type": "string", **kind}}}
    action = {"name": "deploy", "arguments": {"version": "1.1"}}
    assert bot.status(bot.ask(action=action, arguments_schema=schema)) == status
