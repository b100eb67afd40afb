"""A database with every kind of row, and one of each kind of work still to be done."""

import json
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.utils import timezone

from approvals.notifications import channels
from cases import agents
from supervaize.protocol import exact_json
from supervaize.server.backups import copied_models
from supervaize.workspaces import invitations
from supervaize.workspaces.access import Actor
from tests.support.clients import APPROVED, form_step, refund, scheduled
from tests.support.tenant import ALL_METHODS, Tenant, command
from tests.upgrade import RECEIVER, payouts, surface, treasury


def populate():
    """Returns a key for each of those who act in it."""
    tenant = Tenant("acme")
    bot, manager = tenant.bot, tenant.manager
    ana, ben = (tenant.member(name, teams=["finance"]) for name in ("ana", "ben"))
    invitations.invite(Actor.member(manager.membership), "Cy", "reviewer", ["finance"])
    channels.add_channel(tenant.operator, "Mail", "finance@example.com")
    command("approval_webhook", "enable", "acme")
    large = {"argument": "amount", "operator": "gte", "value": "1000"}
    finance = {"reviewers": {"teams": ["finance"]}, "quorum": 2}
    tenant.policy("Large", effect="review", action="refund", conditions=[large], **finance)
    declared = {**ALL_METHODS, "parameters": [{"name": "TOKEN", "is_secret": True}]}
    assert bot.put("/v1/agents/bot", declared).ok
    agents.set_parameters(tenant.operator, tenant.workspace.agents.get(), {"TOKEN": "hunter2"})

    assert manager.post("/v1/agents/bot/jobs", {"job_id": "paused"}).ok
    bot.ask(approval_request_id="gate", job_id="paused", callback_url=RECEIVER)
    assert tenant.finish(tenant.claim(), suspended={"approval_request_id": "gate"}).ok

    job = bot.new_job(job_id="busy", job_instructions={"max_duration": 30 * 86_400})
    case = bot.new_case(job, case_id="c")
    exact = exact_json.loads('{"z": 0.10, "a": 12345678901234567890123, "name": "José 山田"}')
    steps = [{"name": "First", "cost": "0.10"}, scheduled(hours=1), form_step(APPROVED)]
    asked = bot.post(f"{case}/steps", steps, headers={"Idempotency-Key": "k"})[2]
    assert bot.put(f"{case}/steps/1", {"name": "Patched", "cost": "0.25", "payload": exact}).ok
    assert ana.decide(f"/v1/approvals/{asked['approval_request_id']}", "approved").ok
    assert bot.post(f"{job}/respond", {"status": "completed"}).ok

    half = bot.ask(approval_request_id="half", action=refund("2000"), editable=["amount"])
    assert ana.decide(half, "approved", arguments={"amount": "1500"}).ok
    for name in ("redeemable", "spent"):
        assert ana.decide(bot.ask(approval_request_id=name, action=refund()), "approved").ok
    spent = bot.redeem("/v1/approvals/spent", refund())["idempotency_key"]
    late = {"remind_after_hours": 1, "escalate": {"after_hours": 1, "teams": ["finance"]}}
    bot.ask(
        approval_request_id="late", expires_in_hours=3, reviewers={"users": ["manager"]}, **late
    )

    node = tenant.agent_key("node")
    assert node.post("/api/v1/nodes/register", {"id": "node", "base_url": RECEIVER}).ok
    pause = {"approval_request_id": "pause", "callback_url": f"{RECEIVER}/webhooks/approval"}
    assert node.post("/api/v1/agents/node/executions/e/request-approval", pause).ok

    keys = {"bot": bot.key, "manager": manager.key, "ben": ben.key, "node": node.key}
    paths = [
        "/v1/jobs",
        f"{job}/cases",
        f"{case}/steps",
        "/v1/approvals",
        "/v1/calls",
        "/v1/policies",
    ]
    return {
        "secret_key": settings.SECRET_KEY,
        "keys": keys,
        "audit_key": command("audit", "key").strip(),
        "audit_events": len(tenant.events()),
        "idempotency_key": spent,
        "webhook_secret": bot.get("/v1/agents/bot/webhook-secret")["webhook_secret"],
        "answers": {path: manager.get(path).ok for path in paths},
    }


def freeze(name):
    folder, facts = Path(name), populate()
    facts |= {"treasury": treasury.populate(), "payouts": payouts.populate()}
    facts["frozen_at"] = timezone.now().isoformat()
    empty = [model.__name__ for model in copied_models() if not model._base_manager.exists()]
    assert not empty, f"Give `populate` a row of {empty}."
    (folder / "facts.json").write_text(exact_json.dumps(facts) + "\n")
    (folder / "sqlite.sql").write_text("\n".join(connection.connection.iterdump()) + "\n")
    (folder / "openapi.json").write_text(json.dumps(surface.current_schema()) + "\n")
    (folder / "tool_names.txt").write_text("\n".join(surface.tool_names()) + "\n")
    (folder / "names.txt").write_text("\n".join(surface.public_names()) + "\n")
