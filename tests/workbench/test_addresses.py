"""A page's workspace is in its address, and older addresses lead there."""

import re

import pytest
from django.test import Client

from approvals.models import Channel
from supervaize.workspaces import members
from tests.support.pages import LISTS, Page, words
from tests.support.tenant import Tenant, browser_of


@pytest.fixture
def beta(tenant, manager):
    other = Tenant("beta")
    members.set_member(other.operator, manager.membership.user, "manager")
    return other


def test_a_tab_stays_in_its_workspace(tenant, beta, bot, manager):
    bot.ask(title="For acme")
    link = beta.bot.get(beta.bot.ask(title="For beta"))["review_url"]
    browser = browser_of(manager, Client)
    opened = browser.get(link, follow=True)
    assert re.fullmatch(r"/admin/w/beta/approvals/.*/change/", opened.redirect_chain[-1][0])
    for slug in ("acme", "beta"):
        inbox = words(browser.get(f"/admin/w/{slug}/", headers={"HX-Request": "true"}))
        export = browser.get(f"/admin/w/{slug}/workspaces/auditevent/export/").streaming_content
        assert re.findall(r"For \w+", inbox) == [f"For {slug}"]
        assert set(re.findall(rb"For \w+", b"".join(export))) == {f"For {slug}".encode()}


def test_every_link_and_form_names_the_workspace(beta, manager):
    browser = browser_of(manager)
    for address in LISTS:
        markup = browser.get(address.replace("/admin/", "/admin/w/beta/")).content.decode()
        linked = set(re.findall(r'(?:href|action|hx-get)="(/admin/(?!w/beta/)[^"]*)"', markup))
        factors = "/admin/login/second-factors/?next=/admin/w/beta/account/"
        assert linked - {factors, "/admin/login/sso/"} == {
            "/admin/w/acme/",
            "/admin/logout/",
        }, address


def test_an_old_address_keeps_its_query_and_a_form_is_never_sent_to_a_guess(beta, manager):
    browser = browser_of(manager, Client)
    assert browser.get("/admin/cases/job/?q=a%20b").url == "/admin/w/acme/cases/job/?q=a%20b"
    typed = {"name": "Mail", "address": "a@example.com"}
    assert browser.post("/admin/approvals/channel/add/", typed, follow=True).status_code == 400
    assert not Channel.objects.exists()


def test_an_address_tells_an_outsider_nothing(tenant, reviewer):
    Tenant("beta")
    for browser, status in ((Client(), 302), (browser_of(reviewer), 404)):
        assert [browser.get(f"/admin/w/{slug}/").status_code for slug in ("beta", "no")] == [
            status
        ] * 2


def test_logging_in_leads_back_to_the_workspace(beta, manager):
    manager.membership.user.set_password("a long password")
    manager.membership.user.save()
    browser = Client()
    page = Page(browser, "", browser.get("/admin/w/beta/cases/job/", follow=True))
    page = page.fill({"username": "manager", "password": "a long password"}).press("Log in")
    assert page.address == "/admin/w/beta/cases/job/"
