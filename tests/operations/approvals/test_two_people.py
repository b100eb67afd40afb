"""Two approvals mean two people."""

import pytest
from django.core.management import CommandError

from supervaize.protocol.errors import Conflict, Forbidden
from supervaize.workspaces import invitations, logins, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Workspace
from tests.support.clients import APPROVED, form_of, later, refund, stages
from tests.support.joining import join, key_of
from tests.support.pages import Page, url, words
from tests.support.tenant import Tenant, browser_of, command

ONE = "One person has one membership"
EDITABLE = {"action": refund("10"), "editable": ["amount"]}
FOUR_EYES = {"four_eyes": True, "requested_by": "manager", **EDITABLE}


@pytest.fixture
def lea(tenant, manager):
    return tenant.member("lea", teams=["a"])


@pytest.mark.parametrize("address", ["LEA@example.com", "lea+2@example.com", "old@example.com"])
def test_no_way_in_gives_a_second_membership(tenant, lea, manager, reviewer, address):
    for earlier in ("old@example.com", "lea@example.com"):
        members.set_email(tenant.operator, lea.membership, earlier)
    assert ONE in words(join(tenant, "lea2", address))
    with pytest.raises(Conflict, match=ONE):
        invitations.invite(Actor.member(manager.membership), address, "reviewer", [])
    for username in ("lea2", "manager", "reviewer"):
        with pytest.raises(CommandError, match=ONE):
            command("member", "add", "acme", username, "--role", "manager", "--email", address)
    assert ONE in Page(browser_of(reviewer), "/admin/w/acme/account/").fill(
        {"email": address}
    ).press("Save")
    assert tenant.workspace.memberships.count() == 3


def test_an_invitation_stands_for_its_address(tenant, manager):
    assert "required" in words(join(tenant, "cy", ""))
    assert join(tenant, "cy", "private@example.com", invitee="cy@example.com").status_code == 302
    assert ONE in words(join(tenant, "cy2", "cy@example.com"))


def test_an_invitee_takes_away_no_login_by_address(tenant, manager):
    beta = Tenant("beta")
    beta.member("ana")
    assert join(beta, "cy", "cy@example.com").status_code == 302
    for name in ("ana", "cy"):
        assert join(tenant, f"not-{name}", f"{name}@example.com").status_code == 302
        assert logins.login_named(f"{name}@example.com").username == name


def test_one_who_returns_under_another_login_is_still_the_requester(tenant, puller, lea):
    members.set_member(tenant.operator, lea.membership.user, "manager")
    job = lea.post("/v1/agents/bot/jobs", {"requested_by": "manager"})["job_id"]
    command("member", "remove", "acme", "lea")
    assert (join(tenant, "lea2", "lea@example.com").status_code, bool(tenant.reviewer)) == (
        302,
        True,
    )
    assert key_of("lea2").decide(puller.ask(job_id=job, four_eyes=True), "approved").status == 403


def test_two_stored_memberships_of_one_person_count_once(tenant, bot, lea, manager, open_page):
    lea2, ben = (tenant.member(name, teams=["b"]) for name in ("lea2", "ben"))
    members.store_email(tenant.operator, lea2.membership, "lea@example.com")
    for keys in ({"quorum": 2}, {"stages": stages("a", "b")}):
        request = bot.ask(title="Twice", **keys)
        for voter in (lea, lea2):
            voter.decide(request, "approved")
        assert (bot.status(request), "Twice" in open_page("index", member=lea2)) == (
            "pending",
            False,
        )
        assert ben.decide(request, "approved")["status"] == "approved"
    assert lea2.decide(bot.ask(four_eyes=True, requested_by="lea"), "approved").status == 403
    assert "count as one person: lea, lea2" in open_page("workspaces_membership_changelist")

    members.set_email(tenant.operator, lea2.membership, "another@example.com")
    page = open_page("workspaces_membership_change", lea2.membership.pk)
    assert "count as one" not in page.fill({"forget": ["lea@example.com"]}).press("Save")
    assert lea2.decide(bot.ask(four_eyes=True, requested_by="lea"), "approved").ok
    with pytest.raises(Forbidden):
        members.forget_names(Actor.member(manager.membership), manager.membership, ["any"])


@pytest.mark.parametrize(
    ("keys", "teams", "status"),
    [
        ({"stages": stages("a", "b")}, [], 403),
        ({}, ["a", "b"], 403),
        ({}, ["a", "a"], 200),
        ({"reviewers": {"teams": ["a"]}}, [], 200),
    ],
)
def test_a_later_member_is_barred_where_one_person_is_not_enough(
    tenant, bot, lea, keys, teams, status
):
    tenant.member("ben", teams=["b"])
    for number, team in enumerate(teams):
        tenant.policy(f"P{number}", effect="review", reviewers={"teams": [team]})
    request = bot.ask(action=refund(), **keys)
    if status == 403:
        assert lea.decide(request, "approved")["status"] == "pending"
    assert tenant.member("late", teams=["a", "b"]).decide(request, "approved").status == status


def test_under_four_eyes_an_edit_needs_somebody_else(tenant, bot, lea, reviewer, review, open_page):
    note = {"name": "Note", "type": "str"}
    request = bot.ask(title="Roof", form=form_of(APPROVED, note), **FOUR_EYES)
    assert "somebody else must also approve" in review(request, lea)
    assert "more are needed" in review(request, lea).approve({"amount": "9000"})
    assert lea.decide(request, "approved", revision=2)["status"] == "pending"
    answers = {"Note": "Other"}
    assert lea.decide(request, "approved", revision=2, fields=answers)["status"] == "pending"
    assert ["Roof" in open_page("index", member=one) for one in (lea, reviewer)] == [False, True]
    assert "lea changed it" in review(request)
    approved = reviewer.decide(request, "approved", revision=3, fields=answers).ok
    assert (approved["decided_by"], approved["action"]) == (["lea", "reviewer"], refund("9000"))


def test_an_editors_cover_is_not_somebody_else(tenant, bot, lea, reviewer):
    request = bot.ask(**FOUR_EYES)
    assert lea.decide(request, "approved", arguments={"amount": "9000"}).ok
    assert lea.put("/v1/members/lea/cover", {"by": "reviewer", "until": later(hours=1)}).ok
    reviewer.decide(request, "approved", revision=2)
    assert bot.status(request) == "pending"


def test_with_nobody_else_the_page_says_so_before_the_edit(tenant, bot, lea):
    request = bot.ask(**FOUR_EYES)
    assert "nobody else can" in Page(
        browser_of(lea), tenant.request_row(request).get_absolute_url()
    )
    refused = lea.decide(request, "approved", arguments={"amount": "9000"})
    assert (refused.refusal, bot.get(request)["revision"]) == ((409, "four_eyes"), 1)
    assert lea.decide(request, "approved")["status"] == "approved"


def test_a_manager_can_always_reject(tenant, bot, lea, manager, reviewer, review):
    tenant.member("ben")
    tenant.policy("Two", effect="review", quorum=2)
    named = {"reviewers": {"users": ["lea", "ben"]}, "quorum": 2, **FOUR_EYES}
    by_api, by_page, in_bulk = (bot.ask(**named) for _ in range(3))
    for who, decision in (
        (reviewer, "rejected"),
        (manager, "approved"),
        (manager, "request_changes"),
    ):
        assert who.decide(by_api, decision, feedback="No").status == 403
    assert manager.decide(by_api, "rejected").ok
    page = review(by_page, manager)
    assert 'value="approved"' not in page.markup
    page.press("Reject")
    ticked = {"selected": f"{tenant.request_row(in_bulk).pk}:1", "confirmed": ""}
    browser_of(manager).post(url("bulk"), {**ticked, "decision": "rejected"})
    assert {bot.status(one) for one in (by_api, by_page, in_bulk)} == {"rejected"}
    with_form = bot.ask(form=form_of(APPROVED), **named)
    assert manager.decide(with_form, fields={"Approved": True}).status == 403
    assert manager.decide(with_form, fields={"Approved": False})["status"] == "rejected"


def test_an_address_that_the_operator_replaced_is_still_theirs(tenant, lea):
    command("member", "add", "acme", "lea", "--role", "reviewer", "--email", "new@example.com")
    assert ONE in words(join(tenant, "lea2", "lea@example.com"))


@pytest.mark.parametrize("invitee", ["Lea Martin <lea@example.com>", "L. (lea@example.com)", "Lea"])
def test_an_invitation_for_a_member_is_refused_however_it_names_them(manager, lea, invitee):
    with pytest.raises(Conflict, match=ONE):
        invitations.invite(Actor.member(manager.membership), invitee, "reviewer", [])


def test_a_member_with_no_address_is_known_by_their_name(tenant, manager):
    command("member", "add", "acme", "cy", "--role", "reviewer")
    assert ONE in words(join(tenant, "cy2", "cy@example.com"))


def test_neither_of_two_memberships_can_shake_off_the_other(tenant, bot, lea, reviewer):
    lea2 = tenant.member("lea2", "manager")
    for address in ("lea2@example.com", "other@example.com"):
        members.store_email(tenant.operator, lea.membership, address)
    with pytest.raises(Forbidden):
        members.forget_names(Actor.member(lea2.membership), lea.membership, ["lea2@example.com"])
    request = bot.ask(**FOUR_EYES)
    assert lea.decide(request, "approved", arguments={"amount": "9000"}).ok
    command("member", "remove", "acme", "lea")
    assert lea2.decide(request, "approved", revision=2)["status"] == "pending"
    assert lea2.decide(bot.ask(four_eyes=True, requested_by="lea"), "approved").status == 403


def test_a_logins_workspaces_are_locked_in_the_audit_trails_order(tenant, monkeypatch):
    Tenant("later").member("lea"), tenant.member("lea")
    locked = []
    monkeypatch.setattr(Workspace, "lock", lambda workspace: locked.append(workspace.slug))
    members.ensure_user(tenant.operator, "lea", email="new@example.com")
    assert list(dict.fromkeys(locked)) == ["acme", "later"]
