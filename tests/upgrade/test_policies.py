"""Policies that 0.2.0 stored get the currency that its page showed, and keep their counts."""

from decimal import Decimal
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from approvals.models import BudgetAccount, BudgetEntry
from supervaize.protocol import exact_json
from supervaize.protocol.policies import PolicyRule
from supervaize.workspaces import rules
from supervaize.workspaces.audit import export_format, trail
from tests.support.policies import CENTS, refund_of, rule, verdict
from tests.support.tenant import command

FIXED = {"currency": "EUR", "minor_units": True}
AT_MOST = ("amount", "lte", "10000")


@pytest.fixture
def upgrade(tenant):
    def run():
        tenant.workspace.policy_versions.all().delete()
        import_module("approvals.migrations.0013_keep_policy_history").keep_history(apps, None)
        module = import_module("approvals.migrations.0014_give_thresholds_their_currency")
        module.give_currencies(apps, None)
        rules.changed(tenant.workspace)
        return tenant.workspace.policies.get()

    return run


@pytest.mark.parametrize(
    ("asked", "currency", "restated"),
    [
        ([refund_of(1, money=FIXED)], [], {"EUR": "100.00"}),
        ([refund_of(1, "eur", CENTS), refund_of(1, "EUR", CENTS)], [], {"EUR": "100.00"}),
        ([refund_of(1, "JPY", CENTS)], [], {"JPY": "10000"}),
        ([refund_of(1, "IDR", CENTS)], [], {"IDR": "100.00"}),
        ([refund_of(1, "EUR", CENTS)], [("currency", "eq", "KWD")], {"KWD": "10.000"}),
        ([], [], None),
        ([refund_of(1, money={"currency": "USD", "minor_units": 8})], [], None),
        ([refund_of(1, money=None)], [], None),
        ([refund_of(1, "BTC", CENTS)], [], None),
        ([refund_of(1, money={"minor_units": 2})], [], None),
        ([refund_of(1, "EUR", CENTS), refund_of(1, "USD", CENTS)], [], None),
        ([refund_of(1, "EUR", CENTS), refund_of(1, "EUR")], [], None),
        ([refund_of(1, money=FIXED), refund_of(1, money=None)], [], None),
        ([refund_of(1, "EUR", CENTS)], [("currency", "ne", "JPY")], None),
    ],
)
def test_a_threshold(tenant, bot, manager, upgrade, asked, currency, restated):
    for keys in asked:
        bot.ask(**keys)
    before = tenant.policy("Small", **rule("approve", AT_MOST, *currency))["rule"]
    policy = upgrade()
    assert (policy.rule.conditions[0].amounts, policy.revision) == (restated, 1 + bool(restated))
    assert manager.get("/v1/policies/Small?revision=1")["rule"] == before
    verified = export_format.verify(trail.export(tenant.workspace), command("audit", "key").strip())
    assert verified.events == len(tenant.events())
    assert len(tenant.events("policy.restated")) == bool(restated)


def charge_as_released(tenant, bot, payee, amount, money):
    """Approves a refund, and counts it as 0.2.0 did: as sent, and with hyphens told apart."""
    row = tenant.request_row(bot.ask(**refund_of(amount, money=money, to=payee), quorum=1))
    note = {"name": "Small", "approved": True, "reason": ""}
    row.status, row.decided_at, row.policy_notes = "approved", timezone.now(), [note]
    row.save()
    account, _ = BudgetAccount.objects.get_or_create(
        workspace=tenant.workspace,
        measure=exact_json.fingerprint(["Small", "amount", "to"]),
        holder=exact_json.fingerprint(payee.casefold()),
    )
    BudgetEntry.objects.create(account=account, total_before=account.total, at=timezone.now())
    account.total += Decimal(amount)
    account.save()


@pytest.mark.parametrize("has_several_units", [False, True])
def test_a_budget_keeps_its_count(tenant, bot, upgrade, has_several_units):
    budget = {"limit": "50000", "hours": 24, "argument": "amount", "per": "to"}
    tenant.policy("Small", **rule("approve", budget=budget))
    charge_as_released(tenant, bot, "cus-1", 30_000, FIXED)
    charge_as_released(tenant, bot, "CUS1", 15_000, FIXED)
    if has_several_units:
        charge_as_released(tenant, bot, "cus-1", 4000, {"currency": "JPY"})
    assert upgrade().rule.budget.amounts == (None if has_several_units else {"EUR": "500.00"})
    asked = [refund_of(amount, money=FIXED, to="cus-1") for amount in (5001, 5000)]
    assert [verdict(bot, keys)[0] for keys in asked] == ["pending", "approved"]


def test_a_revision_that_named_two_rules_names_neither(tenant, manager, upgrade):
    for effect in ("approve", "review"):
        tenant.policy("P", effect=effect)
    assert manager.request("DELETE", "/v1/policies/P").ok
    tenant.policy("P", effect="reject")
    tenant.workspace.policies.update(revision=1)
    assert upgrade().revision == 3
    found = [manager.get(f"/v1/policies/P?revision={number}") for number in (1, 2, 3)]
    assert found[0].status == 404
    assert [PolicyRule.read(one["rule"]).effect for one in found[1:]] == ["review", "reject"]
