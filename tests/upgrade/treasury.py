"""A second workspace, stored since 0.2.0, with each kind of rule and way in that release added."""

from datetime import timedelta

import time_machine
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from django.utils import timezone

from supervaize.slack.models import SlackLink, SlackMessage
from supervaize.workspaces import groups, keys, members
from supervaize.workspaces.models import Identity, TypedAddress
from tests.support.clients import invoice, later, refund, stages
from tests.support.live import PASSWORD
from tests.support.tenant import ALL_METHODS, Tenant

PDF = b"%PDF-1.4 \x00\xff"
TOTP_SECRET = "A" * 32
ISSUER = "https://id.example"


def tip(amount):
    return {"name": "tip", "arguments": {"amount": amount, "to": "Ada"}}


def populate():
    tenant = Tenant("treasury")
    bot, manager = tenant.bot, tenant.member("tess", "manager")
    lea, fin = tenant.member("lea", teams=["leads"]), tenant.member("fin", teams=["finance"])
    cal = tenant.member("cal")
    assert bot.put("/v1/agents/bot", ALL_METHODS).ok

    in_turn = {"stages": stages("leads", "finance"), "require_comment": ["rejected"]}
    assert manager.put(
        "/v1/policies/Invoices", {"effect": "review", "actions": ["pay*"], **in_turn}
    ).ok
    file = bot.post("/v1/files?name=invoice.pdf", PDF)["file_id"]
    asked = invoice(["lines.*.quantity"], count=1)
    bot.ask(approval_request_id="INV/1", attachments=[file], **asked)
    edit = {"lines": [{**asked["action"]["arguments"]["lines"][0], "quantity": 7}]}
    assert lea.decide("/v1/approvals/INV%2F1", "approved", arguments=edit).ok
    assert fin.post("/v1/approvals/INV%2F1/comments", {"text": "Why seven?"}).ok

    budget = {"limit": "100", "hours": 24, "argument": "amount", "per": "to"}
    assert manager.put(
        "/v1/policies/Tips", {"effect": "approve", "action": "tip", "budget": budget}
    ).ok
    assert bot.status(bot.ask(action=tip("60.50"))) == "approved"

    assert fin.put("/v1/members/fin/cover", {"by": "cal", "until": later(days=2)}).ok
    both = {"reviewers": {"users": ["fin", "lea"]}, "quorum": 2, "action": refund()}
    covered = bot.ask(approval_request_id="covered", **both)
    assert cal.decide(covered, "approved").ok

    moved = bot.ask(approval_request_id="moved", reviewers={"users": ["lea"]})
    assert manager.post(f"{moved}/reassign", {"reviewers": {"users": ["cal"]}, "reason": "Away"}).ok
    choice = {"type": "string", "oneOf": [{"const": "card", "title": "Card"}]}
    form = {"type": "object", "properties": {"route": choice}, "required": ["route"]}
    bot.ask(approval_request_id="route", form_schema=form)
    rule = {"cron": "0 * * * *", "time_zone": "Europe/Paris"}
    with time_machine.travel(timezone.now() - timedelta(hours=1)):
        assert manager.put("/v1/agents/bot/recurrences/hourly", rule).ok
    assert tenant.run_due_work("recur") == 1
    assert tenant.finish(tenant.claim(), response={"status": "completed"}).ok

    ways_in = _add_ways_in(tenant, lea, covered)
    # The newest member, so that a careless copy of the data would give their key to the next.
    gone = tenant.member("gone")
    assert gone.decide(bot.ask(approval_request_id="left", quorum=2), "approved").ok
    members.remove_member(tenant.operator, gone.membership)

    paths = [
        "/v1/approvals",
        "/v1/policies",
        "/v1/agents/bot/recurrences",
        "/v1/approvals/INV%2F1/comments",
    ]
    return {
        "keys": [api.key for api in (bot, manager, lea, cal)],
        "file_id": file,
        **ways_in,
        "answers": {path: manager.get(path).ok for path in paths},
    }


def _add_ways_in(tenant, lea, request):
    user = members.ensure_user(tenant.operator, "lea", password=PASSWORD)
    TOTP.activate(user, TOTP_SECRET)
    codes = RecoveryCodes.activate(user).get_unused_codes()
    TypedAddress.objects.create(user=user)
    groups.map_group(tenant.operator, "payments", "reviewer", ["finance"])
    Identity.objects.create(issuer=ISSUER, subject="1", user=user)
    slack_user = {"member": lea.membership, "user_id": "U1"}
    SlackLink.objects.create(workspace=tenant.workspace, team_id="T1", name="lea", **slack_user)
    SlackMessage.objects.create(request=tenant.request_row(request), revision=1, **slack_user)
    expiring = keys.create_agent_key(tenant.operator, ["bot"], label="For a day", days=1)
    return {"recovery_code": codes[0], "expiring_key": expiring}
