"""What Entra ID, Keycloak and Google send, where that is not the plain standard."""

import base64
import json
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from supervaize.workspaces.models import Membership
from tests.support.joining import join, members_of
from tests.support.pages import Page, words
from tests.support.tenant import Browser, command

PAYMENTS = {"groups": ["payments"]}


@pytest.mark.parametrize(
    "claims",
    [
        {"preferred_username": "Ana@example.com"},
        {"upn": "ana@example.com", "preferred_username": "a.smith"},
        {"upn": "ana@example.com", "email": "a.smith@example.com"},
        {"preferred_username": "ana@corp.onmicrosoft.com"},
    ],
)
def test_a_member_is_known_without_an_email_claim_and_can_link(sign_on, ana, log_in, claims):
    assert "Another member of acme" in words(sign_on(**claims, **PAYMENTS).page)
    assert "Inbox" in words(sign_on(browser=log_in(), **claims, **PAYMENTS).page)
    assert "Inbox" in words(sign_on(**claims, **PAYMENTS).page)
    assert members_of() == [("ana", "reviewer", [])]


def test_nobody_is_invited_under_a_members_sign_on_name(sign_on, tenant, bot):
    sign_on(upn="cy@example.com", **PAYMENTS)
    assert "One person has one membership" in words(join(tenant, "cyrus", "cy@example.com"))
    assert bot.try_to_ask(four_eyes=True, requested_by="CY@example.com").ok


@pytest.mark.parametrize(("mark", "login"), [(True, "ana"), (False, "Ana-2")])
def test_entras_mark_verifies_an_address(sign_on, ana, mark, login):
    browser = sign_on(email="Ana@example.com", xms_edov=mark)
    assert browser.page.context["user"].username == login


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_too_many_groups_stop_only_one_who_needs_them(sign_on, ana, overage, settings, travel):
    page = words(sign_on(email="ana@example.com", xms_edov=True, **overage).page)
    assert ("Inbox" in page, "more groups" in page) == (True, False)
    sign_on("s2", preferred_username="cy", **PAYMENTS)
    travel(hours=settings.SUPERVAIZE_SESSION_HOURS + 1)
    page = words(sign_on("s2", preferred_username="cy", **overage).page)
    assert ("in no workspace" in page, "more groups" in page) == (True, True)


def test_keycloaks_paths_match_and_the_groups_are_shown(sign_on, open_page):
    turned_away = sign_on(preferred_username="cy", groups=["/emea/payments", "<b>"])
    assert "none gives you access: /emea/payments, <b>" in words(turned_away.page)
    browser = sign_on(groups=["/payments", "/staff"])
    assert members_of() == [("cy", "reviewer", ["finance"]), ("manager", "manager", [])]
    member = Membership.objects.get(is_mapped=True)
    assert "/payments /staff" in Page(browser, "/admin/w/acme/account/")
    assert "/payments /staff" in open_page("workspaces_membership_change", member.pk)


def test_google_sends_a_domain_and_no_groups(sign_on, ana, settings):
    google = {"email_verified": True, "hd": "example.com"}
    page = words(sign_on(email="ana@example.com", **google).page)
    assert ("Inbox" in page, "no groups" in page) == (True, False)
    settings.SUPERVAIZE_OIDC_GROUPS_CLAIM = "hd"
    command("sso", "map", "acme", "example.com", "--role", "viewer")
    sign_on("s2", email="cy@example.com", **google)
    assert ("cy", "viewer", []) in members_of()


@pytest.fixture
def discovery(sign_on, receiver, settings):
    """A provider that lists what it is given, and refuses every client."""
    settings.SUPERVAIZE_OIDC_ISSUER = receiver.url
    listed = {f"{name}_endpoint": f"{receiver.url}/{name}" for name in ("authorization", "token")}

    def answer(_handler):
        if receiver.received[-1].path == "/token":
            return 401, {"Content-Type": "application/json"}, b'{"error": "invalid_client"}'
        return 200, {"Content-Type": "application/json"}, json.dumps(listed).encode()

    receiver.reply = answer
    return listed


def come_back(browser, there, **said):
    query = urlencode({"state": parse_qs(urlsplit(there).query)["state"][0], **said})
    return browser.get(f"/admin/login/sso/callback/?{query}")


def test_a_refused_groups_scope_is_left_out(discovery):
    discovery["scopes_supported"], browser = ["openid", "groups"], Browser()
    first = browser.post("/admin/login/sso/").url
    second = come_back(browser, first, error="invalid_scope").url
    assert ["groups" in address for address in (first, second)] == [True, False]
    assert come_back(browser, second, error="invalid_scope").status_code == 502


@pytest.mark.parametrize(
    ("methods", "tried"),
    [(None, ["basic"]), (["post", "basic"], ["basic", "post"]), (["post"], ["post"])],
)
def test_the_client_tries_basic_first(discovery, receiver, methods, tried):
    if methods:
        discovery["token_endpoint_auth_methods_supported"] = [f"client_secret_{m}" for m in methods]
    browser = Browser()
    assert come_back(browser, browser.post("/admin/login/sso/").url, code="c").status_code == 502
    basic = f"Basic {base64.b64encode(b'supervaize:the+client%27s+secret').decode()}"
    sent = [
        (one.headers.get("Authorization"), b"client_secret=" in one.body)
        for one in receiver.received
        if one.path == "/token"
    ]
    assert sent == [(basic, False) if how == "basic" else (None, True) for how in tried]
