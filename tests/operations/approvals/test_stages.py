"""Stages, separate people and required comments."""

import csv
from itertools import permutations

import pytest

from supervaize.operations.approvals import decision_csv
from supervaize.sdk import requires_approval
from supervaize.sdk.testing import Sandbox, approve
from supervaize.workspaces import members
from tests.support.clients import later, refund, stages
from tests.support.pages import url
from tests.support.tenant import browser_of, delivered


def standing(record):
    return [(item["stage"], item["approved_by"], item["met"]) for item in record["requirements"]]


def test_a_stage_is_told_and_may_decide_once_the_one_before_is_met(
    tenant, bot, mailbox, review, open_page
):
    lead, cfo = tenant.member("lead", teams=["leads"]), tenant.member("cfo", teams=["board"])
    request = bot.ask(title="New roof", stages=stages("leads", "board"))
    assert delivered(tenant, mailbox) == [("lead", "Approval needed")]
    for decision in ("approved", "rejected"):
        assert cfo.decide(request, decision).status == 403
    assert "New roof" not in open_page("index", member=cfo)
    assert "An earlier stage must be met" in review(request, cfo)
    assert standing(lead.decide(request, "approved", feedback="Leaks")) == [
        (1, ["lead"], True),
        (2, [], False),
    ]
    assert delivered(tenant, mailbox) == [("cfo", "Approval needed")]
    assert "New roof" in open_page("index", member=cfo)
    page = review(request, cfo)
    assert "Stage 1, Leads: ✓ 1 of 1 from leads · approved by lead" in page
    assert "Next: cfo" in page
    page.approve()
    assert bot.get(request)["decided_by"] == ["lead", "cfo"]
    (row,) = csv.DictReader("".join(decision_csv.export(tenant.workspace)).splitlines())
    assert (row["stage"], row["reason"]) == ("1 Leads: lead; 2 Board: cfo", "lead: Leaks")
    assert [event.details["stage"] for event in tenant.events("request.voted")] == [1, 2]


def test_one_person_counts_in_one_stage_and_an_edit_returns_to_the_first(tenant, bot):
    both = tenant.member("both", teams=["leads", "board"])
    cfo = tenant.member("cfo", teams=["board"])
    tenant.policy("Two", effect="review", stages=stages("leads", "board"))
    request = bot.ask(action=refund("9"), editable=["amount"])
    assert both.decide(request, "approved")["status"] == "pending"
    assert both.decide(request, "approved").status == 403
    edited = cfo.decide(request, "approved", arguments={"amount": "8"})
    assert standing(edited) == [(1, [], False), (2, [], False)]
    assert both.decide(request, "approved", revision=2)["status"] == "pending"
    assert set(cfo.decide(request, "approved", revision=2)["decided_by"]) == {"both", "cfo"}


def test_a_vote_for_another_policy_leaves_a_later_stage_to_be_voted_on(
    tenant, bot, review, open_page
):
    lead, cfo = tenant.member("lead", teams=["leads"]), tenant.member("cfo", teams=["board"])
    tenant.policy("Board", effect="review", reviewers={"teams": ["board"]})
    request = bot.ask(title="New roof", stages=stages("leads", "board"))
    assert not cfo.decide(request, "approved")["stranded"]
    assert "New roof" not in open_page("index", member=cfo)
    assert lead.decide(request, "approved")["status"] == "pending"
    assert "New roof" in open_page("index", member=cfo)
    review(request, cfo).approve()
    assert bot.status(request) == "approved"


@pytest.mark.parametrize(
    "keys",
    [
        {"stages": stages("leads", "board")},
        {"stages": stages("leads"), "quorum": 1},
        {"stages": stages("nobody")},
        {"stages": []},
        {"require_comment": ["expired"]},
    ],
)
def test_what_cannot_be_met_or_understood_is_refused(tenant, bot, keys):
    tenant.member("both", teams=["leads", "board"])
    assert bot.try_to_ask(**keys).status == 400


def test_separate_people_are_separate_whatever_the_order_of_votes(tenant, bot):
    teams = {"both": ["finance", "compliance"], "fin": ["finance"], "com": ["compliance"]}
    people = {name: tenant.member(name, teams=own) for name, own in teams.items()}
    tenant.policy("Finance", effect="review", reviewers={"teams": ["finance"]})
    compliance = {"effect": "review", "reviewers": {"teams": ["compliance"]}}
    tenant.policy("Compliance", **compliance)
    assert people["both"].decide(bot.ask(), "approved")["status"] == "approved"
    tenant.policy("Compliance", **compliance, separate_people=True)
    for first, second in permutations(people.values(), 2):
        request = bot.ask()
        assert first.decide(request, "approved")["status"] == "pending"
        needs = second.decide(request, "approved")["requirements"]
        assert {name for item in needs for name in item["approved_by"]} == {
            first.username,
            second.username,
        }
        assert bot.status(request) == "approved"


def test_a_required_comment_is_required_everywhere(tenant, bot, reviewer, review):
    tenant.policy("Why", effect="review", require_comment=["approved"])
    request = bot.ask(require_comment=["rejected"])
    for decision in ("approved", "rejected"):
        assert reviewer.decide(request, decision, feedback=" ").faulty_fields == ["feedback"]
    review(request).approve()
    assert bot.status(request) == "pending"
    review(request).approve({"feedback": "Checked"})
    assert bot.get(request)["feedback"] == "Checked"


def test_comments_are_for_members_and_decide_nothing(tenant, bot, reviewer, manager, review):
    request = bot.ask()
    review(request).fill({"A question or a remark": "<b>Who</b>?"}).press("Send to colleagues")
    for _ in range(2):
        assert manager.post(f"{request}/comments", {"text": "A supplier"}).ok
    said = [(one["username"], one["text"]) for one in manager.get(f"{request}/comments")["results"]]
    assert said == [("reviewer", "<b>Who</b>?"), ("manager", "A supplier")]
    assert "<b>Who</b>?" in review(request)
    assert bot.get(f"{request}/comments").status == 403
    assert bot.post(f"{request}/comments", {"text": "Me"}).status == 403
    assert manager.post(f"{request}/comments", {"text": " "}).faulty_fields == ["text"]
    assert len(tenant.events("request.commented")) == 2
    assert reviewer.decide(request, "approved").ok
    assert "supplier" not in str(bot.get(request).ok)


@pytest.mark.once
@pytest.mark.xdist_group("sandbox")
def test_the_sandbox_and_the_sdk_have_them_too():
    @requires_approval(id="roof", stages=stages("leads", "board"), require_comment=["approved"])
    def pay():
        return "paid"

    members = {"lead": ["leads"], "cfo": ["board"], "ana": []}
    answers = [approve(by=name, feedback="Fine") for name in ("lead", "ana")]
    with Sandbox(members=members, answers=answers) as box:
        cfo = box.member("cfo")
        assert cfo.set_cover_sync("cfo", by="ana", until=later(days=1)).by == "ana"
        assert pay() == "paid"
        cfo.end_cover_sync("cfo")
        cfo.add_comment_sync("roof", "Thanks")
        assert [comment.text for comment in cfo.list_comments_sync("roof")] == ["Thanks"]
        assert cfo.list_approvals_sync(stranded=True) == []


def test_each_stage_has_its_full_time_before_it_is_escalated(tenant, bot, travel):
    lead, _, deputy = (tenant.member(name, teams=[name]) for name in ("lead", "cfo", "deputy"))
    in_turn = [{"reviewers": {"teams": [name]}} for name in ("lead", "cfo")]
    request = bot.ask(stages=in_turn, escalate={"after_hours": 4, "teams": ["deputy"]})
    travel(hours=3)
    assert lead.decide(request, "approved").ok
    travel(hours=3)
    tenant.run_due_work("escalate")
    assert deputy.decide(request, "approved").status == 403
    travel(hours=2)
    tenant.run_due_work("escalate")
    assert deputy.decide(request, "approved")["status"] == "approved"
    assert len(tenant.events("request.escalated")) == 1


def test_a_stage_that_opens_again_is_told(tenant, bot, mailbox):
    ana, _ = (tenant.member(name, teams=["leads"]) for name in ("ana", "di"))
    tenant.member("cfo")
    request = bot.ask(
        stages=[{"reviewers": {"teams": ["leads"]}}, {"reviewers": {"users": ["cfo"]}}]
    )
    assert ana.decide(request, "approved").ok
    delivered(tenant, mailbox)
    members.remove_member(tenant.operator, ana.membership)
    assert delivered(tenant, mailbox) == [("di", "Approval needed")]


def test_an_editor_can_approve_their_own_stage_in_bulk(tenant, bot):
    lead, cfo = tenant.member("lead"), tenant.member("cfo")
    in_turn = [{"reviewers": {"users": [name]}} for name in ("lead", "cfo")]
    request = bot.ask(action=refund("50"), editable=["amount"], stages=in_turn)
    assert lead.decide(request, "approved").ok
    assert cfo.decide(request, "approved", arguments={"amount": "40"}).ok
    assert lead.decide(request, "approved", revision=2)["status"] == "pending"
    ticked = f"{tenant.request_row(request).pk}:2"
    browser_of(cfo).post(url("bulk"), {"selected": ticked, "decision": "approved", "confirmed": 1})
    assert bot.status(request) == "approved"


def test_a_stage_that_an_edit_reopens_gets_its_full_time(tenant, bot, travel):
    lead, cfo, deputy = (tenant.member(name, teams=[name]) for name in ("lead", "cfo", "deputy"))
    late = {"after_hours": 4, "teams": ["deputy"]}
    request = bot.ask(
        action=refund(), editable=["amount"], stages=stages("lead", "cfo"), escalate=late
    )
    assert lead.decide(request, "approved").ok
    travel(hours=3)
    assert cfo.decide(request, "approved", arguments={"amount": "9000"}).ok
    for status in (403, 200):
        travel(hours=2, minutes=1)
        tenant.run_due_work("escalate")
        assert deputy.decide(request, "approved", revision=2).status == status
