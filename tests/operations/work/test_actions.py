"""The server runs a declared action: as it was approved, once, and with a key that stays here."""

import base64
import csv
import gzip
import io
import json
import time
from decimal import Decimal
from urllib.parse import parse_qsl

import pytest
from django.test import override_settings

from approvals.declarations import editing
from scheduling import outbound, queue
from scheduling.models import Work
from supervaize.operations import restoring
from supervaize.operations.approvals import decision_csv, sending
from supervaize.operations.work import attempts, tasks
from supervaize.protocol import exact_json
from supervaize.server import backups
from supervaize.workspaces import masking
from tests.support.bank import (
    KEY,
    KEY_HEADER,
    LOSE_THE_REPLY,
    approved,
    declare,
    ending,
    refund_run,
)
from tests.support.clients import job_of
from tests.support.tenant import command


@pytest.fixture
def tries(tenant, travel):
    """Lets the workers make up to so many tries, each when it falls due."""

    def make(count=1):
        for _ in range(count):
            tenant.run_due_work("action")
            travel(seconds=61)

    return make


def test_it_is_sent_once_as_it_was_approved(tenant, bot, reviewer, bank, tries, review):
    assert declare(tenant, bank.url, idempotency_header=KEY_HEADER, headers={"Version": "7"}).ok
    rate = Decimal("0.12345678901234567890123")
    request = bot.ask(**refund_run(rate=rate, amount=10**20 + 1))
    assert f"It goes to 127.0.0.1:{bank.port}" in review(request)
    tries()
    assert bank.received == []
    assert reviewer.decide(request, "approved", arguments={"amount": 10**20 + 3}).ok
    tries(3)
    (sent,) = bank.received
    assert (sent.method, sent.path, sent.headers["Version"]) == ("POST", "/orders/A1/refunds", "7")
    assert exact_json.loads(sent.body) == {"amount": 10**20 + 3, "rate": rate}
    assert sent.headers[KEY_HEADER].startswith("svz-")
    record = bot.get(f"{request}?wait=60&for=outcome").ok
    assert record["outcome"]["result"] == {"status_code": 200, "body": {"id": "re_1"}}
    job = f"/v1/jobs/{record['job_id']}"
    step = bot.steps(f"{job}/cases/{record['case_id']}")[-1]
    assert (bot.status(job), step["payload"]["result"]) == (
        "completed",
        record["outcome"]["result"],
    )
    events = [(one.event, one.actor) for one in tenant.events("redemption.")]
    assert events == [("redemption.made", "system"), ("redemption.outcome", "system")]


@pytest.mark.parametrize("how", [{"encoding": "form"}, {"method": "delete"}, {"method": "GET"}])
def test_a_form_or_a_query_nests_with_brackets(tenant, bank, tries, how):
    assert declare(tenant, bank.url, **how).ok
    lines = [{"sku": "a&b=c #", "gift": True}, {"sku": "é", "gift": None}]
    approved(tenant, order=7, rate=Decimal("1E-7"), lines=lines, metadata={"why": "x"})
    tries()
    (sent,) = bank.received
    path, _, query = sent.path.partition("?")
    assert (path, bool(query), bool(sent.body)) == (
        "/orders/7/refunds",
        "method" in how,
        "encoding" in how,
    )
    assert parse_qsl(query or sent.body.decode()) == [
        *[("amount", "5000"), ("rate", "0.0000001"), ("lines[0][sku]", "a&b=c #")],
        *[("lines[0][gift]", "true"), ("lines[1][sku]", "é"), ("metadata[why]", "x")],
    ]


def test_no_argument_leaves_its_segment(tenant, bank, tries):
    assert declare(tenant, bank.url).ok
    for order in (
        "../../admin",
        "a?b=c#d",
        "@evil.example/",
        "%2e%2e",
        "a\r\nX: y",
        "a\\b;c",
        "{amount}",
    ):
        approved(tenant, order=order)
    tries()
    assert bank.paid == [
        *("..%2F..%2Fadmin", "a%3Fb%3Dc%23d", "%40evil.example%2F", "%252e%252e"),
        *("a%0D%0AX%3A%20y", "a%5Cb%3Bc", "%7Bamount%7D"),
    ]


def test_what_could_not_be_sent_as_it_is_cannot_be_asked_or_edited(tenant, bot, manager, bank):
    assert declare(tenant, bank.url, encoding="form").ok
    faults = [
        *(({"order": order}, "order") for order in ("", ".", "..")),
        ({"destination": "acct_1"}, "destination"),
        ({"lines": [{"price": 1}]}, "lines.0.price"),
        ({"metadata": {"a][amount": "1"}}, "metadata.a][amount"),
    ]
    request = bot.ask(**refund_run())
    for arguments, path in faults:
        assert bot.try_to_ask(**refund_run(**arguments)).faulty_fields == [
            f"action.arguments.{path}"
        ]
        assert manager.decide(request, "approved", arguments=arguments).status == 400
    assert "address of over" in bot.try_to_ask(**refund_run(order="é" * 2000)).message


def test_only_the_server_runs_it_and_only_members_and_policies_approve(
    tenant, bot, manager, bank, tries
):
    assert declare(tenant, bank.url).ok
    keys = refund_run()
    assert bot.try_to_ask(action=keys["action"]).faulty_fields == ["run"]
    assert (
        bot.try_to_ask(**refund_run("other")).faulty_fields
        == bot.try_to_ask(run=True).faulty_fields
        == ["run"]
    )
    assert bot.try_to_ask(**keys, owner={"user_id": "u"}).status == 400
    assert tenant.agent_key("other").try_to_ask(**keys).status == 403
    request = approved(tenant)
    assert bot.redeem(request, keys["action"]).refusal == (409, "run_by_server")
    bank.script.append(429)
    tries()
    for verb, body in (("outcome", {"status": "succeeded"}), ("heartbeat", {"given_up": True})):
        assert bot.post(f"{request}/{verb}", {"attempt": "server", **body}).refusal == (
            409,
            "run_by_server",
        )


def test_no_grant_covers_it(tenant, bot, manager):
    run = {"agents": ["bot"], "url": "https://bank.example"}
    assert manager.put("/v1/actions/ping", {"arguments_schema": {"properties": {}}, "run": run}).ok
    tenant.policy("Pings", effect="review", action="ping", allow_grants=True)
    request = bot.ask(bot.new_case(), action={"name": "ping"}, run=True)
    refused = manager.decide(request, "approved", grant={"count": 5, "hours": 1})
    assert "the server runs its action" in refused.message


@pytest.mark.parametrize(
    ("script", "with_header", "without"),
    [
        ([201], ("succeeded", 1), ("succeeded", 1)),
        ([402], ("failed", 1), ("failed", 1)),
        ([429, 429], ("succeeded", 3), ("succeeded", 3)),
        ([429, 400], ("failed", 2), ("failed", 2)),
        ([LOSE_THE_REPLY], ("succeeded", 2), ("unknown", 1)),
        ([500, 429], ("succeeded", 3), ("unknown", 1)),
        ([408], ("succeeded", 2), ("unknown", 1)),
        ([409, 402], ("unknown", 2), ("unknown", 1)),
        ([(307, {"Location": "/elsewhere"}, b"")], ("succeeded", 2), ("unknown", 1)),
    ],
)
def test_the_table_of_outcomes(tenant, bot, bank, tries, script, with_header, without):
    for header, expected in ((KEY_HEADER, with_header), (None, without)):
        assert declare(tenant, bank.url, idempotency_header=header).ok
        bank.script.clear()
        bank.script += script
        del bank.received[:], bank.paid[:]
        request = approved(tenant)
        tries(4)
        assert (ending(bot.get(request)), len(bank.received)) == expected
        assert {(one.path, one.headers[KEY_HEADER], one.body) for one in bank.received[1:]} <= {
            ("/orders/A1/refunds", bank.received[0].headers[KEY_HEADER], bank.received[0].body)
        }
        assert len(bank.paid) <= 1


@pytest.mark.parametrize(("status", "expected"), [(429, "failed"), (503, "unknown")])
def test_it_is_tried_for_an_hour(tenant, bot, manager, bank, travel, status, expected):
    assert declare(tenant, bank.url, idempotency_header=KEY_HEADER).ok
    bank.script += [status] * 10
    request = approved(tenant)
    for minutes, state in ((0, "redeemed"), (58, "redeemed"), (3, expected)):
        travel(minutes=minutes)
        tenant.run_due_work("action")
        assert ending(bot.get(request)) == state
        assert tenant.workspace.redemptions.unknown().exists() == (state == "unknown")
    assert len(bank.received) == 2


def test_it_waits_as_long_as_the_service_asks(tenant, bot, bank, tries):
    assert declare(tenant, bank.url).ok
    bank.script.append((429, {"Retry-After": "100"}, b""))
    approved(tenant)
    tries(2)
    assert len(bank.received) == 1
    tries()
    assert bank.paid == ["A1"]


def test_a_service_that_is_down_is_paid_once_it_is_back(tenant, bot, bank, tries):
    assert declare(tenant, bank.url).ok
    request = approved(tenant)
    with bank.away():
        tries(3)
    tries(2)
    assert (ending(bot.get(request)), bank.paid) == ("succeeded", ["A1"])


def test_the_outbound_rules_apply(tenant, bot, manager, bank, tries, settings):
    assert declare(tenant, bank.url).ok
    settings.SUPERVAIZE_OUTBOUND_ALLOW = []
    request = approved(tenant)
    tries()
    assert "SUPERVAIZE_OUTBOUND_ALLOW" in bot.get(request)["outcome"]["result"]["error"]
    assert (ending(bot.get(request)), bank.received) == ("failed", [])
    assert not Work.objects.get(kind="action").is_retryable


def freeze_and_unfreeze(tenant, request, case):
    assert tenant.manager.post("/v1/freeze", {"reason": "Why not"}).ok
    return tenant.manager.post("/v1/unfreeze", {"revoke": True})


OBSTACLES = {
    "stop": lambda tenant, request, case: tenant.manager.post(f"{job_of(case)}/stop"),
    "revoke": lambda tenant, request, case: tenant.manager.post(f"{request}/cancel"),
    "freeze": lambda tenant, *_: tenant.manager.post("/v1/agents/bot/freeze", {"reason": "No"}),
    "freeze and unfreeze": freeze_and_unfreeze,
    "reject": lambda tenant, *_: tenant.manager.put("/v1/policies/No", {"effect": "reject"}),
    "delete": lambda tenant, *_: tenant.manager.request("DELETE", "/v1/actions/refund"),
    "move": lambda tenant, *_: declare(tenant, "https://moved.invalid"),
    "drop the agent": lambda tenant, *_: (
        tenant.agent_key("other")
        and declare(tenant, tenant.workspace.declarations.first().origin, agents=["other"])
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.parametrize(("first", "expected"), [(None, None), (429, "failed"), (500, "unknown")])
def test_it_is_held_to_the_rules_before_each_send(
    tenant, bot, bank, tries, obstacle, first, expected
):
    assert declare(tenant, bank.url, idempotency_header=KEY_HEADER).ok
    request = approved(tenant, case := bot.new_case())
    if first:
        bank.script.append(first)
        tries()
    assert OBSTACLES[obstacle](tenant, request, case).ok
    tries(3)
    assert len(bank.received) == bool(first)
    unspent = {"stop": "revoked", "revoke": "revoked", "reject": "revoked", "freeze": "available"}
    assert ending(bot.get(request)) == (expected or unspent.get(obstacle, "expired"))
    assert Work.objects.keeping_a_job_open().exists() == (obstacle == "freeze" and not first)


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_it_is_held_to_them_while_it_connects(tenant, bot, bank, tries, monkeypatch, obstacle):
    assert declare(tenant, bank.url).ok
    request = approved(tenant, case := bot.new_case())
    monkeypatch.setattr(
        outbound,
        "resolve",
        lambda host, port: OBSTACLES[obstacle](tenant, request, case).ok and [host],
    )
    tries(2)
    assert (bank.received, ending(bot.get(request))) == ([], "failed")


def test_a_freeze_only_holds_what_has_not_begun(tenant, bot, manager, bank, tries):
    assert declare(tenant, bank.url).ok
    request = approved(tenant)
    claimed = queue.claim(Work.objects.filter(kind="action"), "test", 1)
    assert manager.post("/v1/freeze", {"reason": "Wait"}).ok
    tasks.perform(*claimed[0])
    assert not Work.objects.filter(kind="action").not_held().exists()
    assert manager.post("/v1/unfreeze").ok
    tries()
    assert (ending(bot.get(request)), bank.paid) == ("succeeded", ["A1"])


def test_a_changed_declaration_withdraws_only_what_it_must(tenant, bot, manager, bank, tries):
    assert declare(tenant, bank.url).ok
    pending, sent = bot.ask(**refund_run()), approved(tenant)
    rotated = {"Authorization": "Bearer the-next-key"}
    assert declare(tenant, f"{bank.url}/v2", secret_headers=rotated).ok
    tries()
    assert (bank.received[0].path, bank.received[0].headers["Authorization"]) == (
        "/orders/A1/refunds",
        rotated["Authorization"],
    )
    unsent = approved(tenant)
    assert manager.request("DELETE", "/v1/actions/refund").ok
    assert (bot.status(pending), bot.get(unsent)["withdrawn"]) == ("cancelled", True)
    assert bot.get(sent)["withdrawn"] is False


def test_the_gate_holds_if_withdrawing_was_cut_short(tenant, bot, bank, tries):
    assert declare(tenant, bank.url).ok
    request = approved(tenant)
    editing.delete(tenant.operator, "refund")
    assert declare(tenant, bank.url, name="other").ok
    tries()
    assert (bank.received, bot.get(request)["withdrawn"]) == ([], True)


def test_a_late_2xx_replaces_an_unknown_outcome(tenant, bot, manager, bank, travel, monkeypatch):
    def send_and_lose_the_lease(*arguments, **options):
        reply = send(*arguments, **options)
        travel(minutes=5)
        attempts.reclaim_expired_leases(Work.objects.all(), queue.lease_end())
        travel(minutes=1)
        tenant.run_due_work("action")
        assert ending(bot.get(request)) == "unknown"
        return reply

    assert declare(tenant, bank.url).ok
    request, send = approved(tenant), outbound.send
    monkeypatch.setattr(outbound, "send", send_and_lose_the_lease)
    tenant.run_due_work("action")
    assert (ending(bot.get(request)), bot.get(request)["given_up"], bank.paid) == (
        "succeeded",
        False,
        ["A1"],
    )


@pytest.mark.parametrize(("status", "expected"), [(503, "unknown"), (200, "succeeded")])
def test_a_revocation_during_a_send_keeps_its_reply_and_ends_the_tries(
    tenant, bot, manager, bank, tries, monkeypatch, status, expected
):
    def send_and_revoke(*arguments, **options):
        reply = send(*arguments, **options)
        assert manager.post(f"{request}/cancel").ok
        return reply

    assert declare(tenant, bank.url, idempotency_header=KEY_HEADER).ok
    bank.script.append(status)
    request, send = approved(tenant), outbound.send
    monkeypatch.setattr(outbound, "send", send_and_revoke)
    tries(3)
    assert (ending(bot.get(request)), len(bank.received)) == (expected, 1)


def test_a_slow_database_leaves_no_doubt(tenant, bot, bank, tries, monkeypatch):
    delays, note = [0.6], sending.note_sending
    monkeypatch.setattr(
        sending, "note_sending", lambda work: (note(work), delays and time.sleep(delays.pop()))
    )
    assert declare(tenant, bank.url, timeout_seconds=1).ok
    request = approved(tenant)
    tries()
    assert bank.received == []
    tries(3)
    assert (ending(bot.get(request)), bank.paid) == ("succeeded", ["A1"])


ECHOES = {
    "json": ({}, json.dumps({"sent": f"Bearer {KEY}", KEY: 1}).encode()),
    "escaped": ({}, f'["\\u0073{KEY[1:]}"]'.encode()),
    "escaped, under a repeated key": ({}, f'{{"a": 1, "a": "\\u0073{KEY[1:]}"}}'.encode()),
    "escaped, in lines": ({}, f'1\n"\\u0073{KEY[1:]}"'.encode()),
    "escaped twice": ({}, f'["\\\\u0073{KEY[1:]}"]'.encode()),
    "escaped for a URL": ({}, "".join(f"%{byte:X}" for byte in KEY.encode()).encode()),
    "escaped twice for a URL": ({}, f"%2573{KEY[1:]}".encode()),
    "padded for HTML": ({}, "".join(f"&#{ord(char):04};" for char in KEY).encode()),
    "escaped for HTML": ({}, f"&#115;{KEY[1:]}".encode()),
    "text": ({}, f"Bad key {KEY} {base64.b64encode(KEY.encode()).decode()}".encode()),
    "utf-16": ({"Content-Type": "text/plain; charset=utf-16"}, KEY.encode("utf-16")),
    "unlabelled utf-16": ({}, KEY.encode("utf-16-le")),
    "mislabelled": ({"Content-Type": "text/plain; charset=utf-16"}, KEY.encode()),
    "no such charset": ({"Content-Type": "text/plain; charset=base64"}, KEY.encode()),
    "gzip": ({"Content-Encoding": "gzip"}, gzip.compress(KEY.encode(), 0)),
    "long": ({}, KEY.encode() * 100_000),
}


@pytest.mark.parametrize("echo", ECHOES)
def test_a_reply_is_bounded_and_masked_for_the_agent_too(tenant, bot, bank, tries, echo):
    assert declare(tenant, bank.url).ok
    bank.script.append((200, *ECHOES[echo]))
    request = approved(tenant)
    tries()
    outcome = bot.get(request)["outcome"]
    letters = "".join(filter(str.isalnum, str(outcome).replace("\\u0000", "")))
    assert (outcome["status"], KEY[10:20] in letters, len(letters) < 500) == (
        "succeeded",
        False,
        True,
    )
    assert "[Authorization]" in str(outcome) or outcome["result"]["body_omitted"]


@pytest.mark.parametrize(
    "value",
    [
        f"Basic {base64.b64encode(b'api:hunterhunter').decode()}",
        "Key api:hunterhunter",
        'Token token="hunterhunter"',
        "hunterhunter api",
    ],
)
def test_a_part_of_a_secret_header_is_masked(tenant, bot, bank, tries, value):
    assert declare(tenant, bank.url, secret_headers={"Authorization": value}).ok
    bank.script.append((401, {}, b"api may not use hunterhunter"))
    request = approved(tenant)
    tries()
    assert bot.get(request)["outcome"]["result"]["body"] == "api may not use [Authorization 2]"


def test_secrets_follow_a_rotation_of_the_secret_key(tenant, bank, tries, settings):
    assert declare(tenant, bank.url).ok
    with override_settings(SECRET_KEY="n" * 50, SECRET_KEY_FALLBACKS=[settings.SECRET_KEY]):
        command("reencrypt")
    settings.SECRET_KEY = "n" * 50
    approved(tenant)
    tries()
    assert bank.paid == ["A1"]


def test_an_edit_during_a_rotation_keeps_no_secret_under_the_old_key(tenant, bank, settings):
    assert declare(tenant, bank.url).ok
    before = tenant.workspace.declarations.get().secret_headers()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "n" * 50, [settings.SECRET_KEY]
    assert declare(tenant, bank.url, timeout_seconds=7)["revision"] == 2
    settings.SECRET_KEY_FALLBACKS = []
    assert tenant.workspace.declarations.get(revision=2).secret_headers() == before != {}


@pytest.mark.parametrize("freezes", [True, False])
def test_a_restore_never_sends_what_may_have_been_sent(tenant, bot, manager, bank, tries, freezes):
    assert declare(tenant, bank.url).ok
    bank.script.append(429)
    requests = [approved(tenant)]
    tries()
    requests.append(approved(tenant))
    restoring.note_restore(tenant.workspace, freezes=freezes)
    listed = command("agent", "unfreeze", "acme", "--dry-run")
    assert listed.count("Outcome unknown, and not sent again") == (2 if freezes else 0)
    assert manager.post("/v1/unfreeze").ok
    tries(2)
    assert {ending(bot.get(one)) for one in requests} == {"unknown" if freezes else "succeeded"}
    assert len(bank.paid) == (0 if freezes else 2)


def test_a_restore_doubts_only_the_latest_round(tenant, bot, manager, bank, travel):
    assert declare(tenant, bank.url).ok
    assert manager.post("/v1/freeze", {"reason": "Wait"}).ok
    for round in (1, 2):
        request = bot.ask(
            approval_request_id="x", round=round, redeem_within_hours=1, **refund_run()
        )
        assert manager.decide(request, "approved", revision=round).ok
        travel(hours=2)
    restoring.note_restore(tenant.workspace, freezes=True)
    assert [ending(bot.get(f"{request}?round={round}")) for round in (1, 2)] == [
        "expired",
        "unknown",
    ]


def test_the_overview_and_the_csv_say_who_carried_it_out(
    tenant, bot, manager, bank, tries, open_page
):
    assert declare(tenant, bank.url).ok
    approved(tenant), approved(tenant), tries()
    own = bot.ask(action={"name": "mail"})
    assert manager.decide(own, "approved").ok
    assert bot.redeem(own, {"name": "mail"}).ok
    assert bot.post(f"{own}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    rows = csv.DictReader(io.StringIO("".join(decision_csv.export(tenant.workspace))))
    said = [(row["carried_out_by"], row["declaration_revision"]) for row in rows]
    assert said == [("server", "1"), ("server", "1"), ("agent", "")]
    page = open_page("overview")
    assert ("Run by the server 2" in page, "Reported by agents 1" in page) == (True, True)


def test_a_restore_under_another_secret_key_freezes_and_shows_no_secret(tenant, bank, settings):
    assert declare(tenant, bank.url).ok
    approved(tenant, order=KEY)
    settings.SECRET_KEY = "another key"
    masking.mask_of.cache_clear()
    assert list(backups._note_restore(freezes=True)) == ["acme"]
    (made,) = tenant.events("redemption.made")
    assert (KEY in str(made.details), tenant.workspace.freezes.count()) == (False, 1)
