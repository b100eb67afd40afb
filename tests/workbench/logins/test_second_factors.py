import json
import random

import pytest
from allauth.mfa.models import Authenticator
from django.core.cache import cache
from fido2.utils import websafe_encode

from supervaize.workspaces import invitations
from supervaize.workspaces.access import Actor
from tests.support.live import PASSWORD
from tests.support.pages import LISTS, Page, populate, words
from tests.support.second_factors import ASKING, SETUP, code_of, set_up_app
from tests.support.tenant import Browser, Tenant, browser_of, command

INDEX = "/admin/login/second-factors/"


@pytest.fixture
def required(settings):
    settings.SUPERVAIZE_REQUIRE_MFA = True


def lands(browser, address="/admin/w/acme/"):
    return browser.get(address, follow=True).request["PATH_INFO"]


def test_an_app_is_asked_for_and_its_vote_says_so(tenant, bot, ana, log_in):
    secret, codes = set_up_app(log_in())
    assert secret not in repr(list(Authenticator.objects.values()))
    review = tenant.request_row(bot.ask()).get_absolute_url()
    browser = log_in(next=review)
    assert (browser.page.request["PATH_INFO"], lands(browser)) == (ASKING, "/admin/login/")
    assert "Incorrect code" in words(browser.post(ASKING, {"code": "000000"}))
    code = code_of(secret)
    Page(browser, review, browser.post(ASKING, {"code": code}, follow=True)).approve()
    assert ana.decide(bot.ask(), "approved").ok
    how = [event.details["authentication"] for event in tenant.events("request.voted")]
    assert how == ["password+totp", "api_key"]
    for typed, status in ((code, 200), (codes[0], 302), (codes[0], 200)):
        assert log_in().post(ASKING, {"code": typed}).status_code == status
    assert len(tenant.events("second_factor.added")) == 2
    assert len(tenant.events("login.failed")) == 3


def test_guessing_codes_is_stopped(ana, log_in):
    secret, _ = set_up_app(log_in())
    for _ in range(5):
        log_in().post(ASKING, {"code": "000000"})
    assert "Too many" in words(log_in().post(ASKING, {"code": code_of(secret)}))


def test_no_page_opens_without_one(tenant, manager, required):
    addresses, browser = populate(tenant, "Text") + LISTS, browser_of(manager)
    more = ["/admin/workspaces/auditevent/export/", "/admin/workspaces/apikey/own/", "/admin/bulk/"]
    for address in addresses + more:
        for there in (address, address.replace("/admin/", "/admin/w/acme/")):
            assert {send(there).url.split("?")[0] for send in (browser.get, browser.post)} == {
                INDEX
            }


def test_an_invitation_and_the_operators_link_lead_to_setting_one_up(tenant, ana, required):
    token = invitations.invite(Actor.member(tenant.manager.membership), "Cy", "reviewer", [])
    invited, linked = Browser(), Browser()
    invited.post(
        f"/admin/join/{token}/",
        {"username": "cy", "email": "cy@example.com", "password1": PASSWORD, "password2": PASSWORD},
    )
    linked.post(command("member", "login", "ana").strip())
    for browser in (invited, linked):
        assert lands(browser) == INDEX
        set_up_app(browser)
        assert lands(browser) == "/admin/w/acme/"
        browser.post(f"{INDEX}totp/deactivate/")
    assert Authenticator.objects.filter(type="totp").count() == 2


def test_an_earlier_session_cannot_borrow_or_remove_a_later_factor(ana, log_in, settings):
    first, second = log_in(), log_in()
    set_up_app(log_in())
    assert lands(first, f"{INDEX}recovery-codes/") == "/admin/login/"
    settings.SUPERVAIZE_REQUIRE_MFA = True
    assert lands(second) == "/admin/login/"


def test_changing_them_later_needs_the_password_again(ana, log_in, travel):
    browser = log_in()
    travel(minutes=6)
    asking = browser.get(SETUP).url
    assert browser.post(asking, {"password": "wrong"}).status_code == 200
    assert browser.post(asking, {"password": PASSWORD}).url == SETUP


def test_the_operator_resets_a_lost_one(tenant, ana, log_in, required):
    lost = log_in()
    set_up_app(lost)
    assert "Removed 2" in command("member", "reset-mfa", "ana")
    assert (lands(lost), lands(log_in())) == ("/admin/login/", INDEX)
    assert tenant.events("second_factor.reset")[0].actor == "operator"


def test_they_outlive_a_change_of_secret_key(ana, log_in, settings):
    secret, codes = set_up_app(log_in())
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY], "a new key"
    command("reencrypt")
    settings.SECRET_KEY_FALLBACKS = []
    for code in (code_of(secret), codes[0]):
        assert log_in().post(ASKING, {"code": code}).status_code == 302


def test_the_last_passkey_stays(ana, log_in, required):
    browser = log_in()
    set_up_app(browser)
    Authenticator.objects.filter(type="totp").update(type="webauthn")
    key = Authenticator.objects.get(type="webauthn")
    assert "Add another one first" in words(browser.post(f"{INDEX}webauthn/keys/{key.pk}/remove/"))


def test_the_prompt_names_recovery_codes_and_leads_back_to_the_workspace(ana, log_in, required):
    Tenant("beta").member("ana")
    browser, jobs = log_in(), "/admin/w/beta/cases/job/"
    assert lands(browser, jobs) == INDEX
    secret, _ = set_up_app(browser)
    assert f'href="{jobs}">Continue' in browser.get(INDEX).content.decode()
    browser = log_in(next=jobs)
    assert "recovery codes" in words(browser.page)
    browser.post(ASKING, {"code": "000000"})
    assert browser.post(ASKING, {"code": code_of(secret)}).url == jobs
    browser.get(f"{INDEX}?next=https://elsewhere.example/")
    assert "elsewhere" not in browser.get(INDEX).content.decode()


def test_a_crafted_passkey_is_refused(ana, log_in):
    browser, address, chance = log_in(), f"{INDEX}webauthn/add/", random.Random(1)
    client = websafe_encode(b'{"type":"webauthn.create","challenge":"AA","origin":"http://x"}')
    blobs = [b"", b"\xa0", b"\x81" * 3000, b"\xa1\x68authData\x41\x00", b"\xf9", b"\x1b\x01"]
    blobs += [chance.randbytes(chance.randrange(1, 60)) for _ in range(20)]
    crafted = ['{"id": "a"}', "[1]", '"text"', "7", '{"response": 1}', "[" * 5000, '"\\u0000"']
    for blob in blobs:
        response = {"clientDataJSON": client, "attestationObject": websafe_encode(blob)}
        crafted.append(json.dumps({"id": "AA", "rawId": "AA", "response": response}))
    for credential in crafted:
        cache.clear()
        assert browser.get(address).status_code == 200
        assert "Incorrect code" in words(browser.post(address, {"credential": credential}))
    assert not Authenticator.objects.exists()
