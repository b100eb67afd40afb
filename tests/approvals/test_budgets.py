"""Budgets, action patterns, and conditions on lists."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from tests.support.clients import CENTS, payment, refund
from tests.support.live import all_at_once, eventually

DAILY = {"limit": "500", "hours": 24, "argument": "amount"}
EUROS = {"amount": CENTS, "currency": {"type": "string", "enum": ["EUR", "USD"]}}


def status_of(bot, action):
    return bot.try_to_ask(action=action)["status"]


def test_a_budget_is_kept_for_each_value_and_comes_back_with_time(tenant, bot, travel):
    tenant.policy("All", effect="approve")
    tenant.policy("Small", effect="approve", budget={**DAILY, "per": "customer"})
    asked = [
        ("300", "c1", "approved"),
        ("-5000", "c1", "approved"),
        ("200.01", " C1", "pending"),
        ("200", "c1", "approved"),
        ("0.01", "c1", "pending"),
        ("500", "c2", "approved"),
        ("much", "c3", "pending"),
        ("1", None, "pending"),
    ]
    for amount, customer, expected in asked:
        assert status_of(bot, refund(amount, customer=customer)) == expected, amount
    travel(hours=24)
    assert status_of(bot, refund("500", customer="c1")) == "approved"


def test_a_budget_without_an_argument_counts_and_a_repeat_is_free(tenant, bot):
    tenant.policy("Two", effect="approve", budget={"limit": 2, "hours": 1})
    found = [bot.try_to_ask(approval_request_id=name)["status"] for name in "aabc"]
    assert found == ["approved", "approved", "approved", "pending"]


def test_what_is_approved_at_once_never_passes_the_limit(live):
    assert live.manager.put("/v1/policies/Small", {"effect": "approve", "budget": DAILY}).ok
    found = all_at_once(*[partial(status_of, live.bot, refund("99"))] * 16)
    assert (found.count("approved"), found.count("pending")) == (5, 11)


@pytest.mark.postgresql
def test_a_policy_that_is_deleted_meanwhile_approves_nothing(site, live):
    assert live.manager.put("/v1/policies/Small", {"effect": "approve", "budget": DAILY}).ok
    assert status_of(live.bot, refund("1")) == "approved"
    with psycopg.connect(site.environment["DATABASE_URL"]) as link, ThreadPoolExecutor() as pool:
        link.execute("SELECT 1 FROM approvals_budgetaccount FOR UPDATE")
        asking = pool.submit(status_of, live.bot, refund("1"))
        waiting = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        eventually(lambda: link.execute(waiting).fetchone())
        assert live.manager.request("DELETE", "/v1/policies/Small").ok
        link.rollback()
        assert asking.result() == "pending"


def test_a_manager_writes_tries_and_follows_a_budget_without_json(tenant, bot, open_page, review):
    def pay(cents):
        return bot.ask(title=f"Pay {cents}", **payment(EUROS, amount=cents, currency="EUR"))

    for cents in (30_000, 25_000):
        pay(cents)
    page = open_page("approvals_policy_add")
    assert re.search(r'<option value="amount".*<option value="EUR"', page.markup, re.S)
    typed = {"name": "Small", "action": "pay*, refund", "effect": "approve"}
    typed |= {"Budget": "500.00", "Adding up the argument": "amount", "Within": "24"}
    trial = page.fill(typed).press("Try it on recent requests")
    assert "Approve pay* or refund, within the day's budget of 500.00 EUR (50000)." in trial
    assert re.search("Pay 25000 .*over the day's budget", trial.words)
    trial.press("Save")
    assert tenant.workspace.policies.get().rule.budget.limit == "50000"
    assert "it makes 300.00 EUR of the day's budget" in review(pay(30_000))
    assert "it is over the day's budget of 500.00 EUR" in review(pay(25_000))
    assert "Used: 300.00 EUR of 500.00 EUR" in open_page("approvals_policy_changelist")


def test_the_form_writes_stages_and_lists_and_saves_them_back_unchanged(tenant, open_page):
    tenant.member("ana", teams=["leads"])
    typed = {"name": "Two", "teams": ["leads"], "users_1": ["manager"], "stage_name_1": "CFO"}
    typed |= {"argument_0": "lines.*.country", "operator_0": "not_in", "value_0": "DE; FR"}
    typed |= {"require_comment": ["rejected"], "separate_people": "on"}
    said = open_page("approvals_policy_add").fill(typed).press("Save")
    assert "where any lines.*.country is none of DE, FR to 1 of leads, then 1 of manager" in said
    policy = tenant.workspace.policies.get()
    open_page("approvals_policy_change", policy.pk).press("Save")
    assert tenant.workspace.policies.get().revision == policy.revision


def condition(argument, operator, value, over=None):
    key = "values" if isinstance(value, list) else "value"
    return {"argument": argument, "operator": operator, key: value, "over": over}


LINES = [{"amount": 40}, {"amount": "70.5"}]


@pytest.mark.parametrize(
    ("wanted", "arguments", "approves", "rejects"),
    [
        (condition("a", "lte", "100"), {"a": -5000}, False, True),
        (condition("a", "in", ["DE", "FR"]), {"a": "FR"}, True, True),
        (condition("a", "not_in", ["DE", "FR"]), {"a": "FR"}, False, False),
        (condition("a", "not_in", ["DE", "FR"]), {"a": "fr "}, False, True),
        (condition("a", "starts_with", "DE"), {"a": "DE01"}, True, True),
        (condition("a", "ends_with", "@x.com"), {"a": "a@x.com.evil"}, False, False),
        (condition("a.*.amount", "lt", "50"), {"a": LINES}, False, True),
        (condition("a.*.amount", "lt", "50", "any"), {"a": LINES}, True, True),
        (condition("a.*.amount", "eq", "110.5", "sum"), {"a": LINES}, True, True),
        (condition("a", "gt", "2", "count"), {"a": LINES}, False, False),
        (condition("a.*.amount", "lt", "9"), {"a": LINES, "a.*.amount": 1}, False, True),
        (condition("a.0.amount", "lt", "50"), {"a": LINES}, True, True),
        (condition("a.*.amount", "lt", "99"), {"a": [*LINES, {}]}, False, True),
        (condition("a.*.amount", "lt", "99"), {"a": []}, False, False),
    ],
)
def test_conditions(tenant, bot, wanted, arguments, approves, rejects):
    action = {"name": "refund.card", "arguments": arguments}
    rule = {"actions": ["refund*", "payout"], "conditions": [wanted]}
    tenant.policy("P", effect="approve", **rule)
    assert (status_of(bot, action) == "approved") == approves
    assert status_of(bot, {**action, "name": "payouts"}) == "pending"
    tenant.policy("P", effect="reject", **rule)
    assert (status_of(bot, action) == "rejected") == rejects
