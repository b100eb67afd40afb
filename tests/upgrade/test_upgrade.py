"""What each release stored opens and finishes here, and what it offered is still offered."""

import csv
import io
import json
import sqlite3
import zlib
from contextlib import closing
from importlib import import_module

import pytest
from django.apps import apps
from django.db import DatabaseError, connection, transaction
from django.utils import timezone
from pydantic import create_model
from standardwebhooks import Webhook

from approvals import building, inboxes
from approvals.models import ApprovalRequest
from approvals.people import people_of
from scheduling import outbound
from scheduling.models import Work, WorkKind
from supervaize.operations.approvals import redeeming
from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Ask
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import format_time
from supervaize.workspaces import keys, sign_on
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import export_format, trail
from supervaize.workspaces.models import Preferences
from tests.support import bank
from tests.support.clients import Api, refund
from tests.support.live import PASSWORD
from tests.support.pages import Page
from tests.support.second_factors import ASKING, code_of
from tests.support.tenant import Browser, Tenant, command, in_process
from tests.upgrade import RECEIVER, RELEASES, payouts, surface, treasury

each_release = pytest.mark.parametrize(
    "release", sorted(RELEASES.iterdir()), ids=lambda at: at.name
)


def assert_keeps(now, then, at=""):
    """Later versions may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_keeps(now[key], value, f"{at}.{key}")
    elif isinstance(then, list):
        for position, pair in enumerate(zip(now, then, strict=True)):
            assert_keeps(*pair, f"{at}.{position}")
    else:
        assert repr(now) == repr(then), at


def load(dump, sql, folder):
    """A SQLite dump is migrated as SQLite, then restored into whichever database the run is for."""
    if dump == "sqlite":
        with closing(sqlite3.connect(folder / "backup")) as link:
            link.executescript(sql)
        command("restore", "--no-freeze", folder / "backup")
    else:
        with connection.cursor() as cursor:
            cursor.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {sql}")
            # Each migration would commit, but here they share the test's transaction.
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
            command("migrate")
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")


@pytest.fixture(params=sorted({"sqlite", connection.vendor}))
def facts(request, db, release, tmp_path, settings, time_machine, travel, receiver):
    """Opens a release's data at the moment when it was frozen. Returns what is known of it."""

    def read(name):
        return (release / name).read_text().replace(RECEIVER, receiver.url)

    facts = exact_json.loads(read("facts.json"))
    settings.SECRET_KEY = facts["secret_key"]
    time_machine.move_to(facts["frozen_at"], tick=True)
    load(request.param, read(f"{request.param}.sql"), tmp_path)
    return facts


@each_release
def test_what_it_stored_can_be_repeated_even_with_a_new_key(facts):
    said = {"remind_after_hours": 1, "escalate": {"after_hours": 1, "teams": ["finance"]}}
    asked = {
        "half": {"action": refund("2000"), "editable": ["amount"]},
        "late": {"expires_in_hours": 3, "reviewers": {"users": ["manager"]}, **said},
    }
    bot = Api(in_process, facts["keys"]["bot"])
    grown = create_model("Ask", __base__=Ask, urgent=(bool, False))
    for name, body in asked.items():
        assert bot.post("/v1/approvals", {"approval_request_id": name, **body}).status == 200
        stored = ApprovalRequest.objects.get(approval_request_id=name).fingerprint
        assert building.fingerprint(grown.read(body)) == stored
        assert building.fingerprint(grown.read({**body, "urgent": True})) != stored
    job = {"job_id": "busy", "job_instructions": {"max_duration": 30 * 86_400}}
    assert bot.post("/v1/jobs", job).status == 200
    (receipt,) = Receipt.objects.filter(job_id="busy")
    steps = exact_json.loads(zlib.decompress(receipt.packed))
    assert [step["record"]["index"] for step in steps] == [1, 2, 3]


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir())[:2], ids=lambda at: at.name)
def test_its_unsalted_events_are_erased_and_its_exports_still_verify(facts, tmp_path, travel):
    def exported(name, *flags):
        (tmp_path / name).write_text(command("audit", "export", workspace.slug, *flags))
        return tmp_path / name

    request = ApprovalRequest.objects.get(approval_request_id="spent")
    workspace, bot = request.workspace, Api(in_process, facts["keys"]["bot"])
    assert workspace.summaries.count() == workspace.requests.exclude(status="pending").count()
    whole = export_format.verify(trail.export(workspace))
    as_released = [
        trail.as_line(workspace, one)
        for one in workspace.audit_events.filter(written_sha256=None).order_by("sequence")
    ]
    sealed = {"workspace": workspace.slug, "exported_at": "then", "seal": "supervaize-audit/1"}
    as_released.append(
        export_format.seal(
            trail.signing_key(),
            events=len(as_released),
            last_hash=as_released[-1]["hash"],
            **sealed,
        )
    )
    (tmp_path / "released").write_text("".join(exact_json.dumps(one) + "\n" for one in as_released))
    until = format_time(timezone.now())
    travel(seconds=1)
    assert bot.post("/v1/approvals/spent/outcome", {"attempt": "first", "status": "succeeded"}).ok
    assert "Erased 1 request(s)" in command(
        "erase", workspace.slug, "--matching", "SPENT", "--reason", "Asked"
    )
    after = exported("after")
    assert '"spent"' not in after.read_text()
    said = command(
        "audit",
        "verify",
        after,
        "--after",
        tmp_path / "released",
        "--public-key",
        facts["audit_key"],
    )
    assert "The text of 5 of its events was erased. It continues" in said
    assert bot.try_to_ask(approval_request_id="spent").refusal == (409, "already_redeemed")
    for file in (after, exported("period", "--until", until)):
        lines = file.read_text().splitlines()
        assert export_format.verify(lines).events >= whole.events - 2
        at = next(
            at for at, line in enumerate(lines) if '"erased"' in line and "decided_by" in line
        )
        lines[at] = lines[at].replace('["ana"]', '["ben"]')
        with pytest.raises(Invalid, match="changed"):
            export_format.verify(lines)
    old = workspace.audit_events.filter(written_sha256=None)
    voucher = workspace.audit_events.get(event="erasure.vouched").sequence
    for rows in (old.filter(vouched_by=None), old.filter(vouched_by=voucher)):
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
            rows.update(details={}, vouched_by=voucher)


@each_release
def test_its_data_opens_whole_and_its_work_is_finished(release, facts, travel, receiver, mailbox):
    # Migrations queue these, in `restore`'s other process, whose clock is not ours.
    queued = Work.objects.filter(kind="recount", due_at__gt=facts["frozen_at"])
    moved = queued.filter(created_at__gt=facts["frozen_at"]).update(due_at=facts["frozen_at"])
    assert moved or "payouts" in facts
    tenant = Tenant("acme")
    bot, manager, ben, node = (Api(in_process, key) for key in facts["keys"].values())
    tenant.bot = bot
    assert tenant.workspace.mask("token=hunter2") == "token=[TOKEN]"
    for path, answer in facts["answers"].items():
        assert_keeps(manager.get(path).ok, answer, path)

    half, spent = "/v1/approvals/half", "/v1/approvals/spent"
    (needed,) = bot.get(half)["requirements"]
    assert (needed["source"], needed["approved_by"], needed["met"]) == (
        "policy:Large",
        ["ana"],
        False,
    )
    assert bot.get("/v1/approvals/late")["requirements"][0]["reviewers"]["users"] == ["manager"]
    members = people_of(tenant.workspace)
    waiting = inboxes.waiting_for(members.by_name["manager"], members, tenant.workspace.requests)
    assert waiting.filter(approval_request_id="late").exists()
    assert ben.decide(half, "approved", revision=2)["decided_by"] == ["ana", "ben"]
    assert bot.redeem(half, refund("1500"))["first"]
    assert bot.redeem("/v1/approvals/redeemable", refund())["first"]
    assert bot.redeem(spent, refund(), "second").refusal == (409, "already_redeemed")
    assert bot.redeem(spent, refund())["idempotency_key"] == facts["idempotency_key"]
    for request in ("gate", "pause"):
        assert ben.decide(f"/v1/approvals/{request}", "approved").ok
    receiver.answer_json({"resolved": True})
    assert tenant.run_due_work("callback") == 1
    Webhook(facts["webhook_secret"]).verify(
        receiver.received[0].body, dict(receiver.received[0].headers)
    )

    travel(hours=2)
    calls = list(iter(tenant.claim, None))
    assert sorted(call["method"] for call in calls) == ["human_answer", "job_start", "scheduled"]
    for call in calls:
        assert call["agent_parameters"] == {"TOKEN": "hunter2"}
        assert tenant.finish(call, response={"status": "completed"}).ok
    tenant.run_due_work(*WorkKind.values)
    assert {letter["Subject"].partition(":")[0] for letter in mailbox} == {
        "Approval needed",
        "Reminder",
        "Escalated",
    }
    assert receiver.received[-1].json()["approval_request_id"] == "pause"
    travel(hours=2)
    tenant.run_due_work(*WorkKind.values)
    assert manager.status("/v1/approvals/late") == "expired"
    ended = {"execution_id": "e", "agent_node_id": "node", "status": "succeeded"}
    assert node.post("/api/v1/workflow/executions/events", ended).ok == {}

    assert {job["status"] for job in manager.get("/v1/jobs")["results"]} == {"completed"}
    unfinished = tenant.workspace.work.exclude(status__in=("completed", "cancelled"))
    assert list(unfinished.values_list("kind", "method", "error", "due_at")) == []
    verified = export_format.verify(trail.export(tenant.workspace), facts["audit_key"])
    assert verified.events > facts["audit_events"]


@pytest.mark.slow
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir())[1:], ids=lambda at: at.name)
def test_its_rules_and_logins_still_hold(facts, travel):
    stored, tenant = facts["treasury"], Tenant("treasury")
    bot, manager, lea, cal = (Api(in_process, key) for key in stored["keys"])
    for path, answer in stored["answers"].items():
        assert_keeps(manager.get(path).ok, answer, path)

    invoice, headers = "/v1/approvals/INV%2F1", {"Authorization": f"Bearer {bot.key}"}
    assert (
        Browser().get(f"/v1/files/{stored['file_id']}", headers=headers).getvalue() == treasury.PDF
    )
    none = {"lines": [{"item": "Part 1", "quantity": 0, "price": 1250}]}
    assert cal.decide(invoice, "approved", revision=2, arguments=none).status == 400
    assert cal.decide(invoice, "rejected", revision=2).status == 400
    assert manager.decide(invoice, "approved", revision=2).status == 403
    paid = cal.decide(invoice, "approved", revision=2)
    assert (paid["decided_by"], paid["votes"][-1]["on_behalf_of"]) == (["lea", "cal"], "fin")
    assert bot.redeem(invoice, paid["action"])["action"]["arguments"]["lines"][0]["quantity"] == 7

    tips = [bot.status(bot.ask(action=treasury.tip(amount))) for amount in ("39.51", "39.50")]
    assert tips == ["pending", "approved"]
    assert sorted(lea.decide("/v1/approvals/covered", "approved")["decided_by"]) == ["cal", "lea"]
    assert [one.decide("/v1/approvals/moved", "approved").status for one in (lea, cal)] == [
        403,
        200,
    ]
    routes = [
        cal.decide("/v1/approvals/route", fields={"route": to}).status for to in ("x", "card")
    ]
    assert routes == [400, 200]
    (left,) = bot.get("/v1/approvals/left")["votes"]
    newcomer = tenant.member("gone").membership
    assert newcomer.pk > tenant.request_row("left").votes.get(username=left["username"]).member_id

    for code in (code_of(treasury.TOTP_SECRET), stored["recovery_code"]):
        browser = Browser()
        assert (
            browser.post("/admin/login/", {"username": "lea", "password": PASSWORD}).url == ASKING
        )
        assert browser.post(ASKING, {"code": code}).status_code == 302
    assert "12.50 EUR" in Page(
        browser, tenant.workspace.requests.get(approval_request_id="INV/1").get_absolute_url()
    )
    known = sign_on.Claims(treasury.ISSUER, "1", "", "", False, frozenset())
    assert sign_on.login_of(known).username == "lea"

    expiring = Api(in_process, stored["expiring_key"])
    assert expiring.get("/v1/jobs").status == 200
    travel(hours=25)
    assert expiring.get("/v1/jobs").status == 401
    assert tenant.run_due_work("recur") == 1
    assert bot.post("/v1/calls/claim")["call"]["method"] == "job_start"


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir())[2:], ids=lambda at: at.name)
def test_its_controls_and_erasures_still_hold(facts, receiver, tmp_path, monkeypatch):
    def to_receiver(method, url, send=outbound.send, **how):
        return send(method, url.replace(payouts.BANK, receiver.url), **how)

    monkeypatch.setattr(outbound, "send", to_receiver)
    stored, tenant = facts["payouts"], Tenant("payouts")
    bot, manager, ida, rogue = (Api(in_process, key) for key in stored["keys"])
    for path, answer in stored["answers"].items():
        assert_keeps(manager.get(f"/v1/{path}").ok, answer, path)
    assert_keeps(
        *map(rows_in, (command("audit", "export", "payouts", "--csv"), stored["decisions"]))
    )
    assert Preferences.objects.get(user__username="ida").time_zone == "Asia/Tokyo"
    assert [*map(str, Tenant("treasury").workspace.removals.all())] == ["gone"]

    asked = [bot.get(bot.ask(**payouts.payout(amount))) for amount in (5001, 5000)]
    assert [one["status"] for one in asked] == ["pending", "approved"]
    assert asked[0]["reviewers"]["teams"] == ["finance"]
    assert ida.decide("/v1/approvals/for-managers", "approved")["status"] == "pending"
    assert [bot.status(bot.ask(**payouts.WRITE)) for _ in "12"] == ["approved", "pending"]
    assert rogue.redeem("/v1/approvals/held", payouts.WRITE["action"]).refusal == (409, "frozen")
    assert tenant.run_due_work("action") == 1
    assert receiver.received[0].headers["Authorization"] == f"Bearer {bank.KEY}"
    assert bot.get("/v1/approvals/unsent")["outcome"]["status"] == "succeeded"

    command("agent", "unfreeze", "restored")
    restored = Tenant("restored").agent_key("bot")
    assert restored.status(restored.ask(**payouts.payout(1))) == "pending"

    command("erase", "payouts", "--request", "order-1", "--reason", "To finish the other")
    for erased in ("order-1", "order-2"):
        assert bot.try_to_ask(approval_request_id=erased).refusal == (409, "already_redeemed")
    then, now = tmp_path / "then", tmp_path / "now"
    then.write_text(stored["export"])
    now.write_text(command("audit", "export", "payouts"))
    assert [payouts.HALF_ERASED in file.read_text() for file in (then, now)] == [True, False]
    assert "It continues" in command("audit", "verify", now, "--after", then)


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text)))


@each_release
def test_its_sdk_names_commands_and_routes_are_still_there(release):
    promised = set((release / "names.txt").read_text().splitlines())
    assert sorted(promised - set(surface.public_names())) == []


@each_release
def test_its_schema_has_lost_nothing(db, release):
    promised = set(surface.schema_promises(json.loads((release / "openapi.json").read_text())))
    assert sorted(promised - set(surface.schema_promises(surface.current_schema()))) == []


def test_a_keys_maker_and_a_settlements_note_are_found_in_the_audit_trail(tenant, bot, manager):
    actor, request = (
        Actor.member(manager.membership),
        bot.ask(approval_request_id="r", action=refund()),
    )
    assert manager.decide(request, "approved").ok
    assert bot.redeem(request, refund()).ok
    redeeming.settle_outcome(actor, "r", "failed", "Not on the statement")
    keys.create_agent_key(actor, ["bot"])
    tenant.workspace.keys.update(created_by="")
    tenant.workspace.redemptions.update(settlement_note="")
    for name in (
        "supervaize.workspaces.migrations.0003_key_created_by",
        "approvals.migrations.0004_settlement_note",
    ):
        import_module(name).from_the_audit_trail(apps, None)
    assert [key.created_by for key in tenant.workspace.keys.order_by("pk")] == ["", "", "manager"]
    assert tenant.workspace.redemptions.get().settlement_note == "Not on the statement"
