"""After an erasure, the audit trail still proves what it did."""

import json
from itertools import pairwise

import pytest
from django.core.management import CommandError
from django.db import DatabaseError, transaction
from django.db.models import F

from supervaize.workspaces.audit import export_format, facts, hashing, trail
from tests.support.customers import paid, write_everywhere
from tests.support.tenant import command

ANN = "ann@x.example"


def export(*flags):
    return [json.loads(line) for line in command("audit", "export", "acme", *flags).splitlines()]


@pytest.fixture
def verify(tmp_path):
    def run(lines, after=None):
        for name, some in (("later", lines), ("earlier", after or ())):
            (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in some))
        flags = ("--after", tmp_path / "earlier") if after else ()
        return command("audit", "verify", tmp_path / "later", *flags)

    return run


@pytest.fixture
def exports(tenant):
    paid(tenant, ANN), paid(tenant, "Ben")
    before = export()
    command("erase", "acme", "--matching", ANN, "--reason", "Asked")
    return before, export()


def approval_in(lines):
    return next(one for one in lines if one.get("event") == "request.approved")


def resealed(lines, at="now"):
    """As by somebody who changed the database, and then had the server export it."""
    said = {"workspace": "acme", "events": len(lines) - 1, "last_hash": lines[-2]["hash"]}
    said["erased_sha256"] = hashing.digest([one["sequence"] for one in lines if "erased" in one])
    return [*lines[:-1], export_format.seal(trail.signing_key(), exported_at=at, **said)]


def test_what_stays_tells_who_approved_how_much(exports, verify, manager):
    before, after = exports
    assert "The text of 5 of its events was erased. It continues" in verify(after, before)
    erased = [one for one in after if "erased" in one]
    details = approval_in(erased)["details"]
    assert (details["action"], details["decided_by"]) == ({"name": "refund"}, ["manager"])
    assert (details["amounts"][0]["amount"], details["amounts"][0]["currency"]) == ("50.00", "EUR")
    assert (len({one["subject"] for one in erased}), erased[-1]["details"]["status"]) == (
        1,
        "succeeded",
    )
    assert manager.get("/v1/audit?limit=1000")["results"] == after[:-1]
    assert [one["hash"] for one in before[:-1]] == [one["hash"] for one in after[: len(before) - 1]]


def test_each_event_about_a_request_keeps_a_name_for_it(tenant):
    write_everywhere(tenant, ANN)
    about = [one for one in tenant.events() if one.event.startswith(facts.ABOUT_A_REQUEST)]
    assert len({one.event for one in about}) > 9
    assert [one.event for one in about if not one.kept_subject.startswith("request ")] == []


@pytest.mark.parametrize(
    "tamper",
    [
        lambda line: line["details"]["amounts"][0].update(amount="5.00"),
        lambda line: line["details"].update(decided_by=["somebody"]),
        lambda line: line["details"].update(feedback="Added"),
        lambda line: line.update(actor="user:somebody"),
        lambda line: line.update(subject="request 0"),
        lambda line: line.update(note="Added"),
        lambda line: line.pop("written_sha256"),
        lambda line: line.update(erased=False),
    ],
)
def test_an_erased_event_cannot_be_changed(exports, verify, tamper):
    tamper(approval_in(exports[1]))
    with pytest.raises(CommandError, match="changed"):
        verify(resealed(exports[1]))


def test_a_change_cannot_pass_for_an_erasure(exports, verify):
    lines = exports[0]
    line = approval_in(lines)
    line |= {**line.pop("kept"), "erased": bool(line.pop("salt"))}
    with pytest.raises(CommandError, match="erased events are not the ones signed"):
        verify(lines)
    assert "1 of its events" in verify(resealed(lines))
    line["details"]["decided_by"] = ["somebody"]
    with pytest.raises(CommandError, match="does not match its hash"):
        verify(resealed(lines))
    del line["written_sha256"]
    with pytest.raises(CommandError, match="passed off as an older kind"):
        verify(resealed(lines))


def test_dropping_an_erased_event_or_erasing_a_setting_is_caught(exports, verify):
    lines = exports[1]
    with pytest.raises(CommandError, match="was removed"):
        verify([one for one in lines if one is not approval_in(lines)])
    del lines[1]["salt"], lines[1]["kept"]
    lines[1]["erased"] = True
    with pytest.raises(CommandError, match="Line 2: changed"):
        verify(resealed(lines))


def test_an_export_must_continue_the_earlier_one(tenant, exports, verify, travel):
    before, after = exports
    with pytest.raises(CommandError, match="the earlier one went on"):
        verify(before, after)
    forged = json.loads(json.dumps(after))
    for line, following in pairwise(forged):
        line["at"] = "2020-01-01T00:00:00Z"
        line["hash"] = following["previous_hash"] = hashing.event_hash(line)
    forged = resealed(forged)
    assert verify(forged).startswith("Intact")
    with pytest.raises(CommandError, match="Event 1 is not as the earlier export has it"):
        verify(forged, before)
    travel(days=2)
    paid(tenant, "Cy")
    next_period = export("--since", tenant.events()[-1].at.date())
    assert "It continues" in verify(next_period, after)
    with pytest.raises(CommandError, match="is in neither export"):
        verify(next_period, before)
    with pytest.raises(CommandError, match="does not follow"):
        verify(next_period, forged)


def test_a_difference_from_a_newer_export_says_which_to_give(exports, verify):
    before, after = exports
    for line, following in pairwise(after):
        line["at"] = "2020-01-01T00:00:00Z"
        line["hash"] = following["previous_hash"] = hashing.event_hash(line)
    with pytest.raises(CommandError, match=r"Event 1 is not as .* the file that was made first"):
        verify(resealed(after, at="2020-01-02T00:00:00Z"), before)


def test_amounts_that_erasing_adds_to_an_old_event_are_not_passed_as_checked(db, verify):
    def signed(*events):
        said = {"workspace": "acme", "events": len(events), "last_hash": events[-1]["hash"]}
        if erased := [one for one in events if "erased" in one]:
            said["erased_sha256"] = hashing.digest([1])
            said["vouched_later"] = hashing.digest([*map(hashing.digest, erased)])
        return [*events, export_format.seal(trail.signing_key(), exported_at="now", **said)]

    def erased(event, amount):
        amounts = [{"argument": "amount", "amount": amount, "currency": "EUR"}]
        return event | {"subject": "request 1", "details": {"amounts": amounts}, "erased": True}

    def old(name):
        event = {"sequence": 1, "workspace": "acme", "at": "then", "actor": "user:ana"}
        event |= {"event": name, "subject": "r", "details": {}, "previous_hash": "0" * 64}
        return event | {"hash": hashing.event_hash(event)}

    approved, voted = old("request.approved"), old("request.voted")
    first = signed(erased(approved, "50.00"))
    assert "the first at event 1. They are not checked" in verify(first, signed(approved))
    assert "not checked" not in verify(first, first)
    for later, earlier in [
        (erased(approved, "5.00"), first),
        (first[0] | {"subject": "request 2"}, first),
        (first[0] | {"subject": "invoice-2"}, signed(approved)),
        (erased(voted, "5.00"), signed(voted)),
    ]:
        with pytest.raises(CommandError, match="Event 1 is not as the earlier export has it"):
            verify(signed(later), earlier)


def test_the_database_refuses_every_other_change(tenant, exports):
    events = tenant.workspace.audit_events
    whole, erased = (
        events.filter(event="request.approved", salt__isnull=one) for one in (False, True)
    )
    erasing = {"salt": None, "subject": F("kept_subject"), "details": F("kept_details")}
    for rows, change in [
        (whole, {**erasing, "details": {"decided_by": []}}),
        (whole, {**erasing, "kept_details": {}, "details": {}}),
        (whole, {**erasing, "actor": "user:somebody"}),
        (whole, {**erasing, "written_sha256": None}),
        (whole, {**erasing, "vouched_by": 1}),
        (whole, {"salt": None}),
        (erased, {"details": {}}),
        (erased, {"salt": "again"}),
        (events.filter(event="member.added"), {"salt": None, "details": {}}),
    ]:
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
            rows.update(**change)
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        erased.delete()


def test_the_audit_page_gives_the_key_and_the_command(open_page, reviewer):
    page = open_page("workspaces_auditevent_changelist", member=reviewer)
    assert f"supervaize audit verify FILE --public-key {command('audit', 'key').strip()}" in page
