"""Somebody who has left keeps no say, whether or not they ever sign on again."""

import pytest

from supervaize.workspaces import invitations, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Identity, Membership
from tests.support.clients import later
from tests.support.joining import key_of, members_of
from tests.support.pages import Page, words
from tests.support.tenant import Browser, browser_of, command

CY = {"preferred_username": "cy", "email": "cy@example.com", "email_verified": True}


@pytest.fixture(autouse=True)
def _twelve_hours(settings):
    settings.SUPERVAIZE_SESSION_HOURS = 12


def test_a_key_decides_for_hours_and_reads_for_30_days(sign_on, bot, reviewer, travel):
    sign_on(**CY, groups=["payments"])
    key = key_of("cy")
    travel(hours=11)
    assert key.decide(bot.ask(), "approved").ok
    travel(hours=2)
    request = bot.ask()
    for decision in ("approved", "rejected"):
        refused = key.decide(request, decision)
        assert (refused.refusal, "Sign on at" in refused.message) == ((403, "sign_on_needed"), True)
    sign_on(**CY, groups=["payments"])
    assert key.decide(request, "approved").ok
    travel(days=29)
    assert key.get("/v1/jobs").ok
    travel(days=2)
    assert (key.get("/v1/jobs").status, "Sign on again" in key.get("/v1/jobs").message) == (
        401,
        True,
    )
    assert reviewer.decide(bot.ask(), "approved").ok


def test_taking_a_mapping_away_acts_at_once(sign_on, bot, reviewer):
    command("sso", "map", "acme", "leads", "--role", "manager", "--team", "leads")
    browser = sign_on(**CY, groups=["payments", "leads"])
    key, request = key_of("cy"), bot.ask(quorum=2)
    assert key.decide(request, "approved").ok
    command("sso", "unmap", "acme", "leads", "--force")
    assert ("cy", "reviewer", ["finance"]) in members_of()
    command("sso", "map", "acme", "payments", "--role", "manager", "--team", "other")
    assert ("cy", "reviewer", []) in members_of()
    command("sso", "unmap", "acme", "payments", "--force")
    assert (key.get(request).status, browser.get("/admin/w/acme/").status_code) == (401, 404)
    assert reviewer.decide(request, "approved")["status"] == "pending"


def test_one_whose_groups_were_never_stored_must_sign_on_again(sign_on):
    command("sso", "map", "acme", "other", "--role", "viewer")
    browser, key = sign_on(**CY, groups=["payments"]), key_of("cy")
    Identity.objects.update(groups=None)
    command("sso", "unmap", "acme", "other")
    assert (key.get("/v1/jobs").status, browser.get("/admin/w/acme/").status_code) == (401, 404)
    sign_on(**CY, groups=["payments"])
    assert key.get("/v1/jobs").ok


def test_the_last_manager_cannot_unmap_their_own_group(sign_on, tenant):
    command("sso", "map", "acme", "payments", "--role", "manager")
    address = f"/admin/w/acme/workspaces/groupmapping/{tenant.workspace.group_mappings.get().pk}"
    page = Page(sign_on(**CY, groups=["payments"]), f"{address}/change/").press("Yes, I am sure")
    assert ("at least one manager" in page, members_of()) == (True, [("cy", "manager", [])])


@pytest.mark.parametrize("was", ["invited", "invited under another login", "given by groups"])
def test_a_removed_member_does_not_walk_back_in(sign_on, tenant, open_page, was):
    claims = {**CY, "email_verified": was != "invited under another login", "groups": ["payments"]}
    if was == "given by groups":
        sign_on(**claims)
    else:
        tenant.member("cy")
    listed = open_page("workspaces_membership_changelist")
    assert ("Groups, confirmed" in listed) == (was == "given by groups")
    member = members.find_member(tenant.workspace, "cy")
    page = open_page("workspaces_membership_change", member.pk)
    assert "will not bring them back" in page
    page.press("Yes, I am sure")
    assert "You were removed from acme" in words(sign_on(**claims).page)
    assert (Membership.objects.count(), len(tenant.events("sso.withheld"))) == (1, 1)
    page = open_page("workspaces_membership_changelist")
    assert "Removed members" in page
    lift = (
        f"/admin/w/acme/workspaces/membership/removals/{tenant.workspace.removals.get().pk}/lift/"
    )
    assert browser_of(tenant.reviewer).post(lift).status_code == 403
    page.browser.post(lift)
    assert "Inbox" in words(sign_on(**claims).page)


def test_a_leaver_cannot_decide_by_other_means(sign_on, tenant, bot, reviewer, travel):
    command("sso", "map", "acme", "payments", "--role", "manager")
    browser, key = sign_on(**CY, groups=["payments"]), key_of("cy")
    page = Page(browser, "/admin/w/acme/account/").fill({"email": "private@example.org"})
    assert "Single sign-on sets this address" in page.press("Save")
    assert key.put("/v1/policies/Two", {"effect": "review", "quorum": 2}).ok
    token = invitations.invite(
        Actor.member(Membership.objects.get(is_mapped=True)), "Me", "manager", []
    )
    travel(hours=13)
    elsewhere = {"reviewers": {"users": ["reviewer"]}, "reason": "Away"}
    refused = [
        key.put("/v1/policies/All", {"effect": "approve"}),
        key.put("/v1/policies", {"policies": {}, "remove_others": True}),
        key.request("DELETE", "/v1/policies/Two"),
        key.put("/v1/members/cy/cover", {"by": "reviewer", "until": later(days=99)}),
        key.post(f"{bot.ask()}/reassign", elsewhere),
        key.post("/v1/unfreeze", {}),
    ]
    assert {reply.refusal for reply in refused} == {(403, "sign_on_needed")}
    assert key.get("/v1/policies/Two").ok
    assert key.post("/v1/freeze", {"reason": "Always allowed"}).ok
    assert "once cy has signed on" in words(Browser().get(f"/admin/join/{token}/"))
    sign_on(**CY, groups=["payments"])
    assert Browser().get(f"/admin/join/{token}/").status_code == 200


def test_a_removed_member_with_no_address_does_not_walk_back_in(sign_on):
    command("member", "add", "acme", "cy", "--role", "reviewer")
    command("member", "remove", "acme", "cy")
    assert "You were removed" in words(sign_on(**CY, groups=["payments"]).page)


def test_after_30_days_mail_says_only_to_sign_on(sign_on, tenant, bot, mailbox, travel):
    def told():
        mailbox.clear()
        bot.ask(title="Refund Maria")
        command("agent", "freeze", "acme", "--reason", "Maria was paid twice")
        command("agent", "unfreeze", "acme")
        tenant.run_due_work("notify")
        return [letter["Subject"] + letter.get_content() for letter in mailbox]

    command("sso", "map", "acme", "payments", "--role", "manager")
    sign_on(**CY, groups=["payments"])
    travel(days=29)
    assert sum("Maria" in letter for letter in told()) == 2
    travel(days=2)
    letters = told()
    assert len(letters) >= 2
    assert all("Sign on to read it" in letter and "Maria" not in letter for letter in letters)
    sign_on(**CY, groups=["payments"])
    assert sum("Maria" in letter for letter in told()) == 2
