"""A customer whom a policy once listed is erased from its history, and from nobody else's data."""

import pytest
from django.db import DatabaseError, transaction

from approvals.policies import routing
from supervaize.operations.erasing import erasures
from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json
from supervaize.protocol.erasures import Erase
from supervaize.protocol.errors import Invalid
from supervaize.workspaces.audit import export_format, hashing, trail
from tests.operations.erasing.test_erasing import ANN, BEN, erase, traces
from tests.support.customers import payment_for
from tests.support.pages import url, words
from tests.support.tenant import browser_of, command

EVE = "eve@x.example"
SMALL = {"argument": "amount", "operator": "lte", "amounts": {"EUR": "100"}}


def listing(tenant, *customers, **more):
    listed = {"argument": "to", "operator": "in", "values": [*customers]}
    tenant.policy("Known", effect="approve", conditions=[SMALL, listed], **more)


def listed_in(manager, revision):
    small, listed = manager.get(f"/v1/policies/Known?revision={revision}").ok["rule"]["conditions"]
    assert small["amounts"] == SMALL["amounts"]
    return listed["values"]


def audited(tenant):
    """The list that each change saved, as the trail now has it."""
    saved = [one for one in tenant.events("policy.") if "after" in one.details]
    latest = {one.details["revision"]: one.details["after"]["conditions"] for one in saved}
    assert all(small["amounts"] == SMALL["amounts"] for small, _ in latest.values())
    return [listed["values"] for _, listed in latest.values()]


@pytest.fixture
def exported(tmp_path):
    """Exports the trail, and checks that it continues each export before it."""

    def export():
        earlier = list(tmp_path.glob("*.jsonl"))
        file = tmp_path / f"{len(earlier)}.jsonl"
        file.write_text(command("audit", "export", "acme"))
        for one in earlier:
            assert "It continues" in command("audit", "verify", file, "--after", one)
        return file.read_text().splitlines()

    return export


@pytest.mark.parametrize("how", ["changed", "deleted"])
def test_earlier_revisions_lose_that_customer_alone(tenant, manager, exported, how):
    listing(tenant, EVE, ANN.upper())
    listing(tenant, ANN, EVE, BEN)
    exported()
    assert "a manager has to change" in erase("--matching", ANN)
    assert listed_in(manager, 1) == [EVE, ANN.upper()]
    if how == "changed":
        listing(tenant, EVE)
    else:
        assert manager.request("DELETE", "/v1/policies/Known").status < 300
    said = erase("--matching", ANN)
    assert ("from 2 revision(s) of policies" in said, "Left alone" in said) == (True, False)
    assert traces(ANN) == traces(ANN.upper()) == set()
    assert [listed_in(manager, 1), listed_in(manager, 2)] == [
        [EVE, "(erased)"],
        ["(erased)", EVE, BEN],
    ]
    assert audited(tenant)[:2] == [[EVE, "(erased)"], ["(erased)", EVE, BEN]]
    exported()
    erase("--matching", BEN)
    assert audited(tenant)[1] == listed_in(manager, 2) == ["(erased)", EVE, "(erased)"]
    assert BEN not in "".join(exported())


def test_a_manager_cannot_hide_whom_yesterdays_policy_paid(tenant, manager, travel):
    tenant.policy(
        "Known", effect="approve", conditions=[{"argument": "to", "operator": "eq", "value": ANN}]
    )
    travel(days=60)
    listing(tenant, EVE)
    order = {"matching": [ANN], "reason": "Asked"}
    answer = manager.post("/v1/erasures", order).ok
    assert (answer["revisions"], answer["quotes"]) == (0, 0)
    assert "under 30 days" in answer["open"][0]["reason"]
    travel(days=31)
    answer = manager.post("/v1/erasures", order).ok
    assert (answer["revisions"], answer["quotes"], traces(ANN)) == (1, 2, set())


def test_erasing_one_customer_hastens_no_other(tenant, manager, travel):
    listing(tenant, ANN, EVE)
    listing(tenant, BEN)
    travel(days=20)
    erase("--matching", ANN)
    order = {"matching": [EVE], "reason": "Asked"}
    assert manager.post("/v1/erasures", order).ok["revisions"] == 0
    travel(days=11)
    assert (manager.post("/v1/erasures", order).ok["revisions"], traces(EVE)) == (1, set())


def test_age_and_a_policys_name_erase_none_of_its_history(tenant, travel):
    listing(tenant, ANN)
    listing(tenant, EVE)
    travel(days=2)
    erase("--older-than", 1)
    erase("--matching", "Known")
    assert {"AuditEvent", "PolicyVersion"} <= traces(ANN)


NOTES = [
    {"name": "Known", "approved": False, "reason": f"it needs: to is one of {ANN}, {EVE}"},
    {"name": "Small", "approved": False, "reason": "it needs: amount is at most 10.00 EUR"},
]
ASK = {"approval_request_id": "bens", **payment_for(BEN)}


@pytest.fixture
def as_released(db, monkeypatch, request):
    """As 0.2.0 left it: events with no salt, and Ben's request with a note that quotes Ann."""

    def record(*given, record=trail.record, **details):
        link = record(*given, **details)
        link.salt = link.written_sha256 = link.kept_subject = link.kept_details = None
        return link

    def apply(asked, *given, apply=routing.apply, **more):
        verdict = apply(asked, *given, **more)
        asked.policy_notes = NOTES
        return verdict

    with monkeypatch.context() as patch:
        patch.setattr(trail, "record", record)
        patch.setattr(routing, "apply", apply)
        tenant = request.getfixturevalue("tenant")
        listing(tenant, ANN, EVE)
        assert tenant.bot.post("/v1/approvals", ASK, headers={"Idempotency-Key": "k"}).ok
        assert tenant.manager.decide("/v1/approvals/bens", "rejected").ok
        listing(tenant, EVE)
    return tenant


def test_what_0_2_0_wrote_loses_only_that_value_and_its_quotes(as_released, exported):
    tenant, bot = as_released, as_released.bot
    before, (asked,) = bot.get("/v1/approvals/bens").ok, tenant.events("request.asked")
    exported()
    assert "1 revision(s) of policies, and 5 quote(s)" in erase("--matching", ANN)
    assert (traces(ANN), audited(tenant)) == (set(), [["(erased)", EVE], [EVE]])
    notes = {"policy_notes": [NOTES[0] | {"reason": "(erased)"}, NOTES[1]]}
    (trimmed,) = tenant.events("request.asked")
    assert (trimmed.subject, trimmed.details) == ("bens", asked.details | notes)
    repeated = bot.post("/v1/approvals", ASK, headers={"Idempotency-Key": "k"}).ok
    after = bot.get("/v1/approvals/bens").ok
    for answer in (repeated, after):
        assert [one["reason"] for one in answer["policy_notes"]] == ["(erased)", NOTES[1]["reason"]]
    assert after | notes == before | notes
    page = browser_of(tenant.manager).get(url("workspaces_auditevent_change", asked.pk))
    assert "Some values that a policy listed" in words(page)
    assert "quote(s)" not in erase("--matching", ANN)
    with pytest.raises(Invalid, match="changed"):
        export_format.verify(line.replace(BEN, EVE) for line in exported())

    earlier = exported()[asked.sequence - 1]
    assert "Erased 1 request(s)" in erase("--matching", BEN)
    lines = exported()
    assert BEN not in "".join(lines)
    lines[asked.sequence - 1] = earlier
    with pytest.raises(Invalid, match="trimmed events are not the ones signed"):
        export_format.verify(lines)


def test_a_quote_that_was_copied_during_an_erasure_goes_with_the_next(as_released):
    receipt = Receipt.objects.get()
    erase("--matching", ANN)
    receipt.save()
    assert traces(ANN) == {"Receipt"}
    erase("--matching", ANN)
    assert traces(ANN) == set()


def test_a_receipt_that_changed_since_the_plan_stops_no_erasure(as_released):
    order = Erase(matching=[ANN], reason="Asked")
    erasure, receipt = erasures.prepare(as_released.operator, order), Receipt.objects.get()
    receipt.pack({"record": {"policy_notes": []}, "echoed": []})
    receipt.save()
    erasures.carry_out(as_released.operator, erasure)
    assert traces(ANN) == set()


@pytest.mark.parametrize(
    ("reason", "text", "goes"),
    [
        ("to is not just travel", "not just travel", True),
        ("to is below zero ltd", "below zero ltd", True),
        ("the sum of lines.*.amount is 4711.00 EUR", "4711", False),
    ],
)
def test_a_note_goes_for_a_listed_value_alone(tenant, bot, reason, text, goes):
    bot.ask()
    tenant.workspace.requests.update(policy_notes=[NOTES[0] | {"reason": f"it needs: {reason}"}])
    erase("--matching", text)
    assert (tenant.workspace.requests.get().policy_notes[0]["reason"] == "(erased)") == goes


def test_masking_a_value_hastens_no_erasure_of_it(tenant, manager, travel):
    listing(tenant, ANN)
    travel(days=60)
    tenant.workspace.mask_from_now_on({ANN: "OWNER"})
    listing(tenant, EVE)
    assert manager.post("/v1/erasures", {"matching": [ANN], "reason": "Asked"}).ok["revisions"] == 0


def test_a_later_change_delays_no_erasure(tenant, manager, travel):
    listing(tenant, ANN)
    listing(tenant, EVE)
    travel(days=60)
    listing(tenant, BEN)
    assert manager.post("/v1/erasures", {"matching": [ANN], "reason": "Asked"}).ok["revisions"] == 1


def test_a_value_that_the_events_hold_only_masked_goes_from_its_revision(tenant):
    tenant.workspace.mask_from_now_on({ANN: "OWNER"})
    listing(tenant, ANN)
    listing(tenant, EVE)
    assert traces(ANN) == {"PolicyVersion"}
    erase("--matching", ANN)
    assert traces(ANN) == set()


def test_a_notes_own_words_erase_nothing(as_released):
    assert "quote(s)" not in erase("--matching", "it needs", "10.00")


def test_an_old_event_that_was_erased_whole_cannot_be_vouched_for_again(as_released):
    erase("--matching", ANN)
    erase("--matching", BEN)
    (gone,) = as_released.events("request.asked")
    gone.details = {}
    forged = trail.as_line(as_released.workspace, gone)
    for key in (hashing.VOUCHED, hashing.TRIMMED):
        said = {key: {str(gone.sequence): hashing.digest(forged)}}
        voucher = trail.record(as_released.operator, hashing.VOUCHING, "acme", **said)
    row = as_released.workspace.audit_events.filter(pk=gone.pk)
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        row.update(details={}, vouched_by=voucher.sequence)
    lines = list(trail.export(as_released.workspace))
    lines[gone.sequence - 1] = exact_json.dumps(forged)
    with pytest.raises(Invalid, match="not what its erasure left"):
        export_format.verify(lines)
