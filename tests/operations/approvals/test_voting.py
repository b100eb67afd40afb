import pytest

from supervaize.workspaces import members
from tests.support.clients import form_of, refund


@pytest.fixture
def ana(tenant):
    return tenant.member("ana", teams=["finance"])


@pytest.fixture
def ben(tenant):
    return tenant.member("ben", teams=["finance"])


def test_only_the_named_reviewers_decide_as_of_now(tenant, bot, ana, ben, manager):
    request = bot.ask(reviewers={"teams": ["Finance"]})
    assert manager.decide(request, "approved").status == 403
    members.set_member(tenant.operator, ana.membership.user, "reviewer", [])
    assert ana.decide(request, "approved").status == 403
    assert ben.decide(request, "approved")["decided_by"] == ["ben"]


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"reviewers": {"users": ["nobody"]}}, "reviewers.users"),
        ({"reviewers": {"teams": ["legal"]}}, "reviewers.teams"),
        ({"escalate": {"after_hours": 1, "teams": ["legal"]}}, "escalate.teams"),
        ({"quorum": 3}, "quorum"),
        ({"quorum": 2, "four_eyes": True, "requested_by": "ana"}, "quorum"),
        ({"four_eyes": True}, "requested_by"),
        ({"four_eyes": True, "requested_by": "stranger"}, "requested_by"),
    ],
)
def test_what_nobody_could_decide_is_refused(tenant, bot, ana, ben, keys, field):
    assert bot.try_to_ask(**keys).faulty_fields == [field]
    assert not tenant.workspace.jobs.exists()


def test_a_quorum_counts_distinct_people(bot, ana, ben):
    request = bot.ask(quorum=2)
    for _ in range(2):
        voted = ana.decide(request, "approved")
        assert (voted["status"], len(voted["votes"])) == ("pending", 1)
    assert ben.decide(request, "approved")["decided_by"] == ["ana", "ben"]


@pytest.mark.parametrize("decision", ["rejected", "request_changes"])
def test_one_refusal_ends_a_quorum(bot, ana, ben, decision):
    request = bot.ask(quorum=2)
    assert ana.decide(request, "approved").ok
    assert ben.decide(request, decision, feedback="No")["status"] == decision


def test_a_removed_members_vote_no_longer_counts(tenant, bot, ana, ben, manager):
    request = bot.ask(quorum=2)
    assert ana.decide(request, "approved").ok
    members.remove_member(tenant.operator, ana.membership)
    assert ben.decide(request, "approved")["status"] == "pending"
    assert manager.decide(request, "approved")["decided_by"] == ["ben", "manager"]


def test_a_member_added_afterwards_cannot_make_up_a_quorum(tenant, bot, ana, ben):
    strict, plain = bot.ask(quorum=2), bot.ask()
    newcomer = tenant.member("newcomer")
    assert newcomer.decide(strict, "approved").status == 403
    assert newcomer.decide(plain, "approved").ok


@pytest.mark.parametrize("name", ["ANA", "Ana@Example.com"])
def test_four_eyes_bars_the_requester_and_the_starter(puller, ana, ben, manager, name):
    job = "/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"]
    request = puller.ask(puller.new_case(job), four_eyes=True, requested_by=name)
    assert [api.decide(request, "approved").status for api in (ana, manager, ben)] == [
        403,
        403,
        200,
    ]


def test_an_edit_voids_earlier_votes(bot, ana, ben):
    request = bot.ask(quorum=2, action=refund("100"), editable=["amount"])
    assert ana.decide(request, "approved").ok
    edited = ben.decide(request, "approved", arguments={"amount": 60})
    assert (edited["status"], edited["revision"]) == ("pending", 2)
    assert (edited["action"], edited["proposed_action"]) == (refund("60"), refund("100"))
    assert [vote["counts"] for vote in edited["votes"]] == [False, True]
    assert ana.decide(request, "approved").refusal == (409, "stale")
    same = ana.decide(request, "approved", revision=2, arguments={"amount": "60"})
    assert (same["status"], same["revision"]) == ("approved", 2)


def test_other_form_answers_void_earlier_votes_too(bot, ana, ben):
    request = bot.ask(
        quorum=2, kind="approval", form=form_of({"name": "account"}, {"name": "memo"})
    )
    assert ana.decide(request, "approved", fields={"account": "A"}).ok
    assert ben.decide(request, "approved", fields={"account": "B"})["revision"] == 2
    agreed = ana.decide(request, "approved", fields={"account": "B", "memo": ""}, revision=2)
    assert (agreed["status"], agreed["fields"]["account"]) == ("approved", "B")


@pytest.mark.parametrize(
    "edit",
    [
        {"amount": "abc"},
        {"amount": 91},
        {"amount": None},
        {"count": 1.5},
        {"rush": 1},
        {"payee": "x"},
        {"new": 1},
    ],
)
def test_an_edit_must_fit_the_type_and_the_field_of_its_name(bot, ana, edit):
    action = refund("80", count=2, rush=False, payee="Ada")
    form = form_of({"name": "amount", "type": "Decimal", "max_value": 90})
    request = bot.ask(action=action, editable=["amount", "count", "rush"], form=form)
    (field,) = ana.decide(request, "approved", arguments=edit).faulty_fields
    assert field.endswith(next(iter(edit)))
    assert bot.get(request)["revision"] == 1


def test_a_field_named_as_an_editable_argument_edits_it(bot, ana):
    form = form_of({"name": "amount", "type": "Decimal", "required": True})
    request = bot.ask(action=refund("80"), editable=["amount"], form=form)
    assert (
        ana.decide(request, "approved", fields={"amount": 70}, arguments={"amount": 60}).status
        == 400
    )
    decided = ana.decide(request, "approved", fields={"amount": "70"})
    assert (decided["action"], decided["fields"]) == (refund("70"), {"amount": "70"})
