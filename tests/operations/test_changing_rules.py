"""A change of members or policies makes other callers wait at most, and never fails them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from tests.support.clients import refund
from tests.support.live import all_at_once, eventually

WAITING = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"


def test_saving_policies_fails_no_ask_decision_or_redemption(live):
    bot, manager = live.bot, live.manager

    def save(prefix):
        rule = {"effect": "review", "action": "other"}
        return {manager.put(f"/v1/policies/{prefix}{n}", rule).status for n in range(15)}

    def pay():
        requests = [bot.ask(action=refund()) for _ in range(5)]
        decided = [manager.decide(request, "approved").status for request in requests]
        return {*decided, *(bot.redeem(request, refund()).status for request in requests)}

    found = all_at_once(partial(save, "a"), partial(save, "b"), pay, pay)
    assert found == [{201}, {201}, {200}, {200}]


@pytest.mark.postgresql
def test_an_ask_that_was_overtaken_keeps_the_next_change_waiting(site, live):
    def save(name):
        return live.manager.put(f"/v1/policies/{name}", {"effect": "review", "action": "other"})

    def is_blocked_by(link):
        return eventually(lambda: link.execute(WAITING).fetchone())

    budget = {"limit": "9", "hours": 1}
    assert live.manager.put("/v1/policies/Small", {"effect": "approve", "budget": budget}).ok
    assert live.bot.try_to_ask(action=refund())["status"] == "approved"
    connect = partial(psycopg.connect, site.environment["DATABASE_URL"])
    lock_budgets = "SELECT 1 FROM approvals_budgetaccount FOR UPDATE"
    lock_settings = "SELECT 1 FROM workspaces_workspace WHERE slug = %s FOR NO KEY UPDATE"
    with ThreadPoolExecutor() as pool, connect() as budgets, connect() as settings:
        budgets.execute(lock_budgets)
        asking = pool.submit(live.bot.try_to_ask, action=refund())
        is_blocked_by(budgets)
        assert save("First").ok
        settings.execute(lock_settings, [live.slug])
        budgets.rollback()
        # Its second run waits for the change in progress, and then gets ahead of the next.
        is_blocked_by(settings)
        budgets.execute(lock_budgets)
        settings.rollback()
        is_blocked_by(budgets)
        saving = pool.submit(save, "Second")
        both = "SELECT count(DISTINCT pid) > 1 FROM pg_locks WHERE NOT granted"
        eventually(lambda: budgets.execute(both).fetchone()[0])
        assert not saving.done()
        budgets.rollback()
        assert (asking.result()["status"], saving.result().status) == ("approved", 201)
