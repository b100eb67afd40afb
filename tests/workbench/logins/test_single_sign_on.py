import json
from importlib import import_module
from types import SimpleNamespace

import httpx
from django.apps import apps
from django.contrib.auth.models import User
from django.db import connection

from supervaize.workspaces import invitations, keys, logins, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Membership, TypedAddress
from tests.support.clients import Api, later
from tests.support.joining import join, key_of, members_of
from tests.support.live import PASSWORD
from tests.support.pages import Page, words
from tests.support.postgres import free_port
from tests.support.provider import running_provider
from tests.support.tenant import Browser, Tenant, command, in_process

START = "/admin/login/sso/"
VERIFIED = {"email": "Ana@example.com", "email_verified": True}


def test_a_review_link_comes_back_to_its_request(sign_on, tenant, bot, settings):
    settings.SUPERVAIZE_REQUIRE_MFA = True
    review = tenant.request_row(request := bot.ask()).get_absolute_url()
    assert f'name="next" value="{review}"' in Browser().get(review, follow=True).content.decode()
    browser = sign_on(next=review, preferred_username="Cy@corp.example", groups=["payments"])
    Page(browser, review, browser.page).approve()
    assert bot.get(request)["decided_by"] == ["Cy"]
    assert tenant.events("request.voted")[0].details["authentication"] == "sso"
    assert "too old" in words(Browser().get(browser.callback))
    assert sign_on(next="https://elsewhere.example/").page.request["PATH_INFO"] == "/admin/login/"


def test_leaving_the_group_ends_the_membership_its_keys_and_its_votes(sign_on, tenant, bot):
    command("sso", "map", "acme", "leads", "--role", "manager", "--team", "leads")
    first = sign_on(preferred_username="cy", groups=["payments", "leads"])
    assert members_of() == [("cy", "manager", ["finance", "leads"])]
    sign_on(groups="payments")
    assert members_of() == [("cy", "reviewer", ["finance"])]
    member = Membership.objects.get()
    own = Api(in_process, keys.create_user_key(tenant.operator, member))
    assert tenant.reviewer
    request = bot.ask(quorum=2)
    assert own.decide(request, "approved")["status"] == "pending"
    gone = sign_on(groups=["Payments"])
    assert (gone.page.status_code, "You are in no workspace" in words(gone.page)) == (403, True)
    assert (own.get(request).status, first.get("/admin/w/acme/").status_code) == (401, 404)
    assert tenant.reviewer.decide(request, "approved")["status"] == "pending"


def test_only_a_verified_address_joins_a_login(sign_on, ana, log_in):
    sign_on("impostor", **VERIFIED | {"email_verified": False}, preferred_username="ANA")
    sign_on("s1", **VERIFIED, groups=["payments"])
    sign_on("successor", **VERIFIED)
    logins = User.objects.order_by("pk").values_list("username", "identities__subject")
    assert list(logins) == [("ana", "s1"), ("ANA-2", "impostor"), ("Ana-3", "successor")]
    assert members_of() == [("ana", "reviewer", [])]
    assert "Inbox" in words(log_in().page)


def test_a_password_reaches_nothing_that_groups_give(sign_on, ana, log_in):
    Tenant("beta")
    command("sso", "map", "beta", "payments", "--role", "manager")
    assert sign_on(**VERIFIED, groups=["payments"]).get("/admin/w/beta/").status_code == 200
    assert log_in().get("/admin/w/beta/").status_code == 404


def test_whoever_typed_anothers_address_loses_that_login(sign_on, tenant, log_in):
    token = invitations.invite(Actor.member(tenant.manager.membership), "Eve", "viewer", [])
    eve, typed = Browser(), {"username": "eve", "email": "ana@example.com"}
    eve.post(f"/admin/join/{token}/", {**typed, "password1": PASSWORD, "password2": PASSWORD})
    command("member", "add", "acme", "eve", "--role", "reviewer")
    key = Api(in_process, command("key", "create", "acme", "--user", "eve").strip())
    sign_on(**VERIFIED)
    assert key.get("/v1/jobs").status == 401
    assert {one.get("/admin/w/acme/").status_code for one in (eve, log_in("eve"))} == {302}


def test_the_same_subject_at_another_issuer_is_another_person(sign_on, settings):
    sign_on(preferred_username="cy")
    with running_provider() as settings.SUPERVAIZE_OIDC_ISSUER:
        sign_on(preferred_username="cy")
    assert sorted(User.objects.values_list("username", flat=True)) == ["cy", "cy-2"]


def test_groups_in_a_nested_claim_or_left_out(sign_on, settings):
    settings.SUPERVAIZE_OIDC_GROUPS_CLAIM = "realm.roles"
    sign_on(preferred_username="cy", realm={"roles": ["payments"]})
    unlisted = sign_on(_claim_names={"realm.roles": "elsewhere"}).page
    assert ("more groups" in words(unlisted), len(members_of())) == (True, 1)


def test_a_provider_that_is_down_or_wrong_gives_a_page(sign_on, issuer, settings, receiver):
    def cause(address):
        settings.SUPERVAIZE_OIDC_ISSUER = address
        page = Browser().post(START)
        assert page.status_code == 502
        return words(page)

    assert "cannot be reached" in cause(f"http://127.0.0.1:{free_port()}")
    assert "HTTP 404" in cause(f"{issuer}/wrong")
    receiver.reply = (200, {}, b"<html>")
    assert "not OpenID Connect" in cause(receiver.url)
    settings.SUPERVAIZE_OIDC_ISSUER, browser = issuer, Browser()
    denied = httpx.post(browser.post(START).url, data={"action": "deny"}).headers["Location"]
    assert browser.get(denied).status_code == 403
    back = httpx.post(browser.post(START).url, data={"sub": "s1"}).headers["Location"]
    assert "no valid token" in words(browser.get(back.replace("code=", "code=x")))
    assert not User.objects.exists()


def test_a_manager_maps_groups_on_a_page(sign_on, tenant, open_page):
    form = open_page("workspaces_groupmapping_add").fill({"Group": "audit", "role": "viewer"})
    assert "audit Viewer" in form.press("Save")
    assert "mapped already" in open_page("workspaces_groupmapping_add").fill(
        {"Group": "audit"}
    ).press("Save")
    mapping = tenant.workspace.group_mappings.get(group="payments")
    open_page("workspaces_groupmapping_change", mapping.pk).press("Yes, I am sure")
    assert [one["group"] for one in json.loads(command("sso", "list", "--json"))] == ["audit"]
    assert [event.event for event in tenant.events("sso.")] == ["sso.mapped"] * 2 + ["sso.unmapped"]


def test_nobody_gets_a_second_membership_to_vote_with(sign_on, tenant, ana, log_in):
    members.set_email(tenant.operator, ana.membership, "ana@corp.example")
    members.set_email(tenant.operator, ana.membership, "")
    Tenant("beta")
    command("sso", "map", "beta", "payments", "--role", "viewer")
    claims = {"email": "Ana@corp.example", "email_verified": True, "groups": ["payments"]}
    assert "Another member of acme has your email address" in words(sign_on(**claims).page)
    assert (members_of(), len(tenant.events("sso.withheld"))) == ([("ana", "reviewer", [])], 1)
    colleague = sign_on("s2", browser=log_in(), email="ben@corp.example", email_verified=True)
    assert "Nothing was linked" in words(colleague.page)
    sign_on(browser=log_in(), **claims)
    linked = sign_on(**claims)
    assert [*map(str, Membership.objects.all())] == ["ana", "ana"]
    assert "is unlinked" in command("sso", "unlink", "ana")
    assert (Membership.objects.count(), linked.get("/admin/w/acme/").status_code) == (1, 302)


def test_a_browser_that_was_left_open_cannot_link(sign_on, ana, log_in, travel):
    browser = log_in()
    travel(minutes=6)
    assert browser.post(START, {"link": ""}).url.startswith("/admin/login/?next=")


def test_an_invitee_cannot_stand_in_a_colleagues_way(sign_on, tenant, ana):
    token = invitations.invite(Actor.member(Tenant("beta").manager.membership), "Eve", "viewer", [])
    typed = {"email": "ana@example.com", "password1": PASSWORD, "password2": PASSWORD}
    for username, status in (("Ana@example.com", 200), ("eve", 302)):
        assert (
            Browser().post(f"/admin/join/{token}/", {**typed, "username": username}).status_code
            == status
        )
    sign_on(**VERIFIED)
    assert User.objects.get(identities__subject="s1").username == "ana"


def test_a_claim_that_is_missing_is_named(sign_on):
    assert "no groups in the claim 'groups'" in words(sign_on(grups=["payments"]).page)


def test_an_upgrade_marks_the_addresses_that_invitees_typed(tenant, ana):
    for name in ("eve", "cy"):
        token = invitations.invite(Actor.member(tenant.manager.membership), name, "viewer", [])
        invitations.accept(token, User.objects.create_user(name, f"{name}@typed.example"))
    command("member", "add", "acme", "eve", "--role", "reviewer")
    command("member", "add", "acme", "cy", "--role", "reviewer", "--email", "cy@example.com")
    migration = import_module("supervaize.workspaces.migrations.0009_mark_typed_addresses")
    migration.mark_typed_addresses(apps, SimpleNamespace(connection=connection))
    assert [mark.user.username for mark in TypedAddress.objects.all()] == ["eve"]


def test_unlinking_takes_everything_back_and_lasts(sign_on, tenant, bot, ana, reviewer):
    sign_on("wrong", **VERIFIED)
    request = bot.ask(quorum=2)
    assert ana.decide(request, "approved").ok
    command("sso", "unlink", "ana")
    assert ana.get(request).status == 401
    assert reviewer.decide(request, "approved")["status"] == "pending"
    sign_on("wrong", **VERIFIED)
    assert User.objects.get(identities__subject="wrong").username != "ana"
    assert tenant.events("login.unlinked")[0].actor == "operator"


def test_whoever_typed_an_address_leaves_no_cover_behind(sign_on, tenant, bot, reviewer):
    join(tenant, "eve", "ana@example.com")
    assert key_of("eve").put("/v1/members/eve/cover", {"by": "reviewer", "until": later(days=9)}).ok
    sign_on(**VERIFIED)
    assert reviewer.decide(bot.ask(reviewers={"users": ["eve"]}), "approved").status == 403


def test_an_invitation_gives_no_second_membership(sign_on, tenant):
    sign_on(preferred_username="cy", groups=["payments"], **VERIFIED)
    assert "One person has one membership" in words(join(tenant, "cyrus", "ANA@example.com"))
    assert not User.objects.filter(username="cyrus").exists()


def test_linking_keeps_four_eyes_and_the_address(sign_on, tenant, puller, reviewer, log_in):
    beta = Tenant("beta")
    beta.member("ana")
    members.ensure_user(beta.operator, "ana", email="", password=PASSWORD)
    command("sso", "map", "acme", "payments", "--role", "manager")
    said = {"preferred_username": "asmith", "groups": ["payments"], **VERIFIED}
    sign_on(**said)
    job = key_of("asmith").post("/v1/agents/bot/jobs", {"requested_by": "reviewer"})["job_id"]
    members.ensure_user(beta.operator, "ana", email="ana@example.com")
    sign_on(browser=log_in(), **said)
    assert tenant.manager
    request = puller.ask(job_id=job, four_eyes=True)
    assert "four-eyes" in str(key_of("ana").decide(request, "approved").body)
    assert logins.login_named("ana@example.com").username == "ana"
