"""Budgets, action patterns, and conditions on lists."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from tests.support.clients import refund
from tests.support.live import all_at_once, eventually
from tests.support.policies import condition

DAILY = {"limit": "500", "hours": 24, "argument": "amount"}


def status_of(bot, action):
    return bot.try_to_ask(action=action)["status"]


def test_a_budget_is_kept_for_each_value_and_comes_back_with_time(tenant, bot, travel):
    tenant.policy("All", effect="approve")
    tenant.policy("Small", effect="approve", budget={**DAILY, "per": "customer"})
    asked = [
        ("300", "c1", "approved"),
        ("-5000", "c1", "pending"),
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
