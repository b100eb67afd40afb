import csv
import io
import json

import pytest
from django.core.management import CommandError
from django.db import DatabaseError, transaction

from supervaize.workspaces.audit import hashing
from tests.support.clients import refund
from tests.support.tenant import command


@pytest.fixture
def trail(bot, reviewer):
    request = bot.ask(
        approval_request_id="r", title="=1+1", action=refund("100"), editable=["amount"]
    )
    decision = {
        "feedback": "@Too much é\u2028",
        "arguments": {"amount": "60"},
        "approver": "manager",
    }
    assert reviewer.decide(request, "approved", **decision).ok
    assert bot.redeem(request, refund("60")).ok
    assert bot.post(f"{request}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    reviewer.membership.user.delete()
    return [line + "\n" for line in command("audit", "export", "acme").split("\n")[:-1]]


@pytest.fixture
def verify(tmp_path):
    def run(lines, *flags, **saving):
        (tmp_path / "audit").write_text("".join(lines), **saving)
        return command("audit", "verify", tmp_path / "audit", *flags)

    return run


def test_the_export_tells_the_whole_story_without_the_user(bot, trail):
    events = {line["event"]: line for line in map(json.loads, trail[:-1])}
    approved = events["request.approved"]
    assert (approved["actor"], approved["details"]["decided_by"]) == ("user:reviewer", ["reviewer"])
    assert approved["details"]["feedback"].startswith("@Too much")
    assert approved["details"]["proposed_arguments"] == {"amount": "100"}
    assert approved["details"]["action"] == refund("60")
    assert events["redemption.outcome"]["details"]["status"] == "succeeded"
    assert {"member.added", "key.created", "request.asked", "request.edited"} <= set(events)
    assert bot.get("/v1/approvals/r")["votes"][0]["username"] == "reviewer"


@pytest.mark.parametrize(
    "saving", [{}, {"newline": "\r\n"}, {"encoding": "utf-8-sig"}, {"encoding": "utf-16"}]
)
def test_an_export_verifies_however_it_was_saved(trail, verify, saving):
    key = command("audit", "key").strip()
    assert verify(trail, "--public-key", key, **saving).startswith(
        f"Intact: {len(trail) - 1} events"
    )


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda t: [*t[:2], t[2].replace("operator", "intruder"), *t[3:]], "Line 3: changed"),
        (lambda t: t[:2] + t[3:], "Line 3: event 3 was removed"),
        (lambda t: [*t[:2], t[3], t[2], *t[4:]], "Line 3: event 3 was reordered"),
        (lambda t: t[:-1], "The end is cut off"),
        (lambda t: t[:-2] + t[-1:], "the end is cut off"),
        (lambda t: [*t[:-1], t[-1][:40]], "changed or cut off"),
        (lambda t: [*t, t[0]], "added after the signature"),
        (lambda t: [], "is empty"),
    ],
)
def test_tampering_is_named(trail, verify, tamper, message):
    with pytest.raises(CommandError, match=message):
        verify(tamper(trail))


def test_a_rehashed_line_or_another_key_is_caught(trail, verify):
    forged = {**json.loads(trail[-2]), "actor": "intruder"}
    forged["written_sha256"] = hashing.written_digest(forged)
    forged["hash"] = hashing.event_hash(forged)
    with pytest.raises(CommandError, match="rewritten"):
        verify([*trail[:-2], json.dumps(forged) + "\n", trail[-1]])
    with pytest.raises(CommandError, match="another key"):
        verify(trail, "--public-key", "00" * 32)


def test_the_key_may_be_a_file_and_a_mistyped_one_is_no_alarm(trail, verify, tmp_path):
    (tmp_path / "key").write_text(command("audit", "key"), encoding="utf-16")
    assert verify(trail, "--public-key", tmp_path / "key").startswith("Intact")
    with pytest.raises(CommandError, match="64 hexadecimal digits"):
        verify(trail, "--public-key", "missing.pub")


def test_the_database_refuses_to_change_the_trail(tenant):
    events = tenant.workspace.audit_events.all()
    for change in (lambda: events.update(actor="intruder"), events.delete):
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
            change()


def test_plain_steps_stay_out_of_the_chain(tenant, bot):
    before = len(tenant.events())
    assert bot.post(f"{bot.new_case()}/steps", {"name": "Work"}).ok
    assert len(tenant.events()) == before


def test_csv_cells_are_never_formulas(trail):
    text = command("audit", "export", "acme", "--csv").removeprefix("\ufeff")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["title"], row["feedback"][:5], row["decided_by"]) == ("'=1+1", "'@Too", "reviewer")
    assert json.loads(row["action"]) == refund("60")
