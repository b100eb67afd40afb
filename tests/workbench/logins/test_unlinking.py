"""What is left of a login that is taken back from single sign-on, or merged into another."""

import pytest

from supervaize.workspaces import groups, keys, members, sign_on
from supervaize.workspaces.access import Actor
from tests.support.clients import Api, later
from tests.support.tenant import Tenant, command, delivered, in_process


def link(member):
    member.membership.user.identities.create(issuer="https://idp.example", subject="wrong")


def test_a_covers_vote_stops_counting_for_the_member(tenant, bot, review):
    ana, pal, ben = map(tenant.member, ("ana", "pal", "ben"))
    link(ana)
    request = bot.ask(reviewers={"users": ["ana", "ben"]}, quorum=2)
    assert ana.put("/v1/members/ana/cover", {"by": "pal", "until": later(hours=5)}).ok
    assert pal.decide(request, "approved").ok
    assert "no longer counts" not in review(request, ben)
    command("sso", "unlink", "ana")
    assert "no longer counts" in review(request, ben)
    assert ben.decide(request, "approved")["status"] == "pending"


def test_agents_keys_made_since_the_link_are_revoked(tenant, travel):
    ana = tenant.member("ana", "manager")
    before = keys.create_agent_key(Actor.member(ana.membership), ["bot"])
    travel(minutes=1)
    link(ana)
    since = keys.create_agent_key(Actor.member(ana.membership), ["bot"])
    assert command("sso", "unlink", "ana").count("Revoked") == 1
    assert [Api(in_process, key).get("/v1/jobs").status for key in (before, since)] == [200, 401]


def test_a_new_address_brings_mail_back_in_every_workspace(tenant, mailbox):
    beta = Tenant("beta")
    link(tenant.member("ana"))
    beta.member("ana")
    command("sso", "unlink", "ana")
    command("member", "add", "acme", "ana", "--role", "reviewer", "--email", "new@example.com")
    beta.bot.ask(reviewers={"users": ["ana"]})
    assert delivered(beta, mailbox) == [("new", "Approval needed")]


def test_four_eyes_follows_a_merged_login_on_a_pending_request(tenant, bot):
    ana = tenant.member("ana")
    claims = sign_on.Claims("i", "s", "asmith", "asmith@example.com", True, frozenset({"staff"}))
    groups.map_group(tenant.operator, "staff", "reviewer", [])
    sign_on.admit(sign_on.login_of(claims), claims)
    request = bot.ask(four_eyes=True, requested_by="asmith")
    members.store_email(tenant.operator, ana.membership, claims.email)
    sign_on.link(ana.membership.user, claims)
    assert ana.decide(request, "approved").status == 403


@pytest.mark.parametrize("since", ["merged", "removed"])
def test_agents_keys_are_found_after_the_membership_that_made_them_has_gone(tenant, since):
    ana = tenant.member("ana", "manager")
    claims = sign_on.Claims("i", "s", "asmith", "asmith@example.com", True, frozenset({"staff"}))
    groups.map_group(tenant.operator, "staff", "manager", [])
    sign_on.admit(user := sign_on.login_of(claims), claims)
    key = keys.create_agent_key(Actor.member(user.memberships.get()), ["bot"])
    owners = keys.create_agent_key(Actor.member(ana.membership), ["bot"])
    if since == "merged":
        members.store_email(tenant.operator, ana.membership, claims.email)
        user = sign_on.link(ana.membership.user, claims)
    else:
        members.remove_member(tenant.operator, user.memberships.get())
    command("sso", "unlink", user.username)
    assert [Api(in_process, one).get("/v1/jobs").status for one in (key, owners)] == [401, 200]
