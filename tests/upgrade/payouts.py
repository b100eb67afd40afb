"""A third workspace, stored since 0.3.0, with each control and record that release added."""

from unittest.mock import patch

import pytest

from approvals import figures
from supervaize.operations import restoring
from supervaize.operations.erasing import removing
from supervaize.workspaces.models import Preferences
from tests.support import bank
from tests.support.clients import CENTS
from tests.support.customers import paid
from tests.support.tenant import Tenant, command

# Unlike RECEIVER, it cannot be replaced in a dump, since the audit trail holds it.
BANK = "https://bank.invalid"
ERASED, HALF_ERASED = "ann@x.example", "ben@x.example"
WRITE = {"job_id": "desk", "job_name": "Desk", "action": {"name": "write", "arguments": {}}}


def payout(amount, currency="EUR"):
    action = {"name": "payout", "arguments": {"amount": amount, "currency": currency}}
    return {"action": action, "arguments_schema": {"properties": {"amount": CENTS}}}


def populate():
    tenant = Tenant("payouts")
    bot, manager, ida = tenant.bot, tenant.manager, tenant.member("ida", teams=["finance"])
    _add_policies(tenant)
    assert bot.status(bot.ask(**payout(15_000))) == "approved"
    bot.ask(approval_request_id="for-managers", **payout(100, "GBP"))
    assert ida.decide(bot.ask(**WRITE), "approved", grant={"count": 2, "hours": 8}).ok
    assert bot.status(bot.ask(**WRITE)) == "approved"

    assert bank.declare(tenant, BANK, "send", idempotency_header=bank.KEY_HEADER).ok
    assert ida.decide(
        bot.ask(approval_request_id="unsent", **bank.refund_run("send")), "approved"
    ).ok
    rogue = tenant.agent_key("rogue")
    assert ida.decide(
        rogue.ask(approval_request_id="held", **WRITE | {"job_id": "own"}), "approved"
    ).ok
    assert manager.post("/v1/agents/rogue/freeze", {"reason": "It asks too much"}).ok

    _erase(tenant)
    with patch.object(figures, "IN_A_SUBTOTAL", 3):
        assert figures.add_up(tenant.workspace)
    Preferences.objects.create(user=ida.membership.user, time_zone="Asia/Tokyo")

    restored = Tenant("restored")
    restored.policy("All", effect="approve")
    restoring.note_restore(restored.workspace, freezes=True)

    paths = ["approvals", "grants", "actions", "agents/rogue", "policies/Small?revision=1"]
    paths.append("policies/Known?revision=1")
    return {
        "keys": [api.key for api in (bot, manager, ida, rogue)],
        "answers": {path: manager.get(f"/v1/{path}").ok for path in paths},
        "decisions": command("audit", "export", "payouts", "--csv"),
        "export": command("audit", "export", "payouts"),
    }


def _add_policies(tenant):
    def amount(operator, **amounts):
        conditions = [{"argument": "amount", "operator": operator, "amounts": amounts}]
        return {"action": "payout", "conditions": conditions}

    budget = {"amounts": {"EUR": "200", "JPY": "30000"}, "hours": 24, "argument": "amount"}
    tenant.policy("Small", effect="approve", **amount("lte", EUR="50"))
    tenant.policy("Small", effect="approve", budget=budget, **amount("lte", EUR="150", JPY="20000"))
    tenant.policy("Huge", effect="reject", **amount("gt", EUR="9000", JPY="900000"))
    finance = {"effect": "review", "reviewers": {"teams": ["finance"]}}
    tenant.policy("Others", action="payout", fallback=True, **finance)
    tenant.policy("Writes", action="write", allow_grants=True, **finance)


def _erase(tenant):
    """Erase one customer, and crash while erasing another."""
    listed = {"argument": "to", "operator": "in", "values": [ERASED, "eve@x.example"]}
    tenant.policy("Known", effect="review", action="wire", conditions=[listed])
    tenant.policy("Known", effect="review", action="wire")
    for number, text in enumerate((ERASED, HALF_ERASED), 1):
        paid(tenant, text, approval_request_id=f"order-{number}")
    command("erase", "payouts", "--matching", ERASED, "--reason", "Ticket 1")
    with patch.object(removing, "carry_out", side_effect=SystemExit), pytest.raises(SystemExit):
        command("erase", "payouts", "--matching", HALF_ERASED, "--reason", "Ticket 2")
