"""A customer whom a policy once listed is erased from its history, and from nobody else's data."""

import pytest
from django.db import DatabaseError, transaction

from supervaize.protocol.errors import Invalid
from supervaize.workspaces.audit import export_format, facts, trail
from tests.operations.erasing.test_erasing import ANN, BEN, erase, traces
from tests.support.customers import payment_for
from tests.support.tenant import command

EVE = "eve@x.example"
SMALL = {"argument": "amount", "operator": "lte", "amounts": {"EUR": "100"}}


def listing(tenant, *customers, **more):
    listed = {"argument": "to", "operator": "in", "values": [*customers]}
    tenant.policy("Known", effect="approve", conditions=[SMALL, listed], **more)


def listed_in(manager, revision):
    small, listed = manager.get(f"/v1/policies/Known?revision={revision}").ok["rule"]["conditions"]
    assert small["amounts"] == SMALL["amounts"]
    return listed["values"]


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
    kept = tenant.events("policy.created")[0].details["after"]
    assert (kept["effect"], kept["conditions"][0]) == ("approve", SMALL)
    exported()
    erase("--matching", BEN)
    assert listed_in(manager, 2) == ["(erased)", EVE, "(erased)"]


def test_a_manager_cannot_hide_whom_yesterdays_policy_paid(tenant, manager, travel):
    tenant.policy(
        "Known", effect="approve", conditions=[{"argument": "to", "operator": "eq", "value": ANN}]
    )
    travel(days=60)
    listing(tenant, EVE)
    order = {"matching": [ANN], "reason": "Asked"}
    answer = manager.post("/v1/erasures", order).ok
    assert (answer["revisions"], answer["events"]) == (0, 0)
    assert "under 30 days" in answer["open"][0]["reason"]
    travel(days=31)
    answer = manager.post("/v1/erasures", order).ok
    assert (answer["revisions"], answer["events"], traces(ANN)) == (1, 2, set())


def test_age_and_a_policys_name_erase_none_of_its_history(tenant, travel):
    listing(tenant, ANN)
    listing(tenant, EVE)
    travel(days=2)
    erase("--older-than", 1)
    erase("--matching", "Known")
    assert {"AuditEvent", "PolicyVersion"} <= traces(ANN)


@pytest.fixture
def record_as_released(monkeypatch):
    """From now on, events are hashed whole and notes quote Ann, as in 0.2.0."""
    note = {"name": "Known", "approved": False, "reason": f"it needs: to is one of {ANN}, {EVE}"}

    def record(*given, record=trail.record, **details):
        link = record(*given, **details)
        link.salt = link.written_sha256 = link.kept_subject = link.kept_details = None
        link.details |= {facts.NOTES: [note]} if facts.NOTES in details else {}
        return link

    monkeypatch.setattr(trail, "record", record)
    return note


def test_anothers_old_request_loses_only_its_quote(
    record_as_released, tenant, bot, manager, monkeypatch, exported
):
    request = bot.ask(**payment_for(BEN), approval_request_id="bens")
    assert manager.decide(request, "rejected").ok
    tenant.workspace.requests.update(policy_notes=[record_as_released])
    monkeypatch.undo()
    before, (asked,) = bot.get(request).ok, tenant.events("request.asked")
    exported()

    assert "0 revision(s) of policies, and 2 quote(s)" in erase("--matching", ANN)
    blank = {facts.NOTES: [record_as_released | {"reason": "(erased)"}]}
    (trimmed,) = tenant.events("request.asked")
    assert (trimmed.subject, trimmed.details) == ("bens", asked.details | blank)
    after = bot.get(request).ok
    assert after.pop(facts.NOTES)[0]["reason"] == "(erased)" != before.pop(facts.NOTES)[0]["reason"]
    assert (after, traces(ANN)) == (before, set())
    assert "quote(s)" not in erase("--matching", ANN)
    with pytest.raises(Invalid, match="changed"):
        export_format.verify(line.replace(BEN, EVE) for line in exported())

    assert "Erased 1 request(s)" in erase("--matching", BEN)
    assert BEN not in "".join(exported())
    (gone,) = tenant.events("request.asked")
    again = {"erased_sha256": {str(gone.sequence): "0"}}
    voucher = trail.record(tenant.operator, "erasure.vouched", "acme", **again)
    row = tenant.workspace.audit_events.filter(pk=gone.pk)
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        row.update(details={}, vouched_by=voucher.sequence)
