import re

import pytest

from supervaize.workspaces import invitations, members
from supervaize.workspaces.access import Actor
from tests.support.live import PASSWORD
from tests.support.pages import Page, words
from tests.support.tenant import Browser, command

FORGOT = "/admin/login/forgot/"


def is_in(browser):
    return browser.get("/admin/w/acme/").status_code == 200


@pytest.mark.parametrize("typed", ["Ana", " ANA ", "ana@example.com", "Ana@Example.com", "ａｎａ"])
def test_any_spelling_logs_in(tenant, ana, log_in, typed):
    assert is_in(log_in(typed))
    (event,) = tenant.events("login.")
    assert (event.event, event.subject) == ("login.succeeded", "ana")


def test_an_address_that_two_logins_share_names_neither(tenant, ana, log_in):
    members.ensure_user(tenant.operator, "other", email="ANA@example.com", password=PASSWORD)
    assert (is_in(log_in("ana@example.com")), is_in(log_in("Ana"))) == (False, True)


def test_the_lockout_counts_spellings_together_and_gives_no_login_away(tenant, ana, log_in):
    def answers(*spellings):
        return [words(log_in(typed, "wrong").page) for typed in spellings]

    known = answers("ana", "Ana", "ANA", "ana@example.com", "Ana@example.com", "ana")
    assert known == answers("nia", "Nia", "NIA", "nIa", "niA", "nia")
    assert "Too many attempts" in words(log_in().page)
    assert [event.event for event in tenant.events("login.")] == ["login.failed"] * 5


def test_a_forgotten_password(tenant, ana, log_in, mailbox):
    old_session = log_in()
    members.set_email(Actor.member(tenant.manager.membership), ana.membership, "boss@example.com")
    said = [
        words(Browser().post(FORGOT, {"username": typed}, follow=True))
        for typed in ("Ana@example.com", "ana", "nobody", "manager")
    ]
    assert len(set(said)) == 1
    tenant.run_due_work("account_mail")
    (letter,) = mailbox
    assert letter.recipients == ["ana@example.com"]
    link = re.search(r"/admin/login/reset/\S+", letter.get_content())[0]
    assert link.split("/")[-2] not in repr(list(tenant.workspace.work.values()))
    browser = Browser()
    form = Page(browser, link, browser.get(link, follow=True))
    typed = dict.fromkeys(("new_password1", "new_password2"), "another long one")
    assert "Your password is changed" in form.fill(typed).press("Change password")
    assert [is_in(one) for one in (browser, old_session, log_in())] == [False] * 3
    assert is_in(log_in(password="another long one"))
    assert "has been used" in words(Browser().get(link, follow=True))


def test_without_mail_no_reset_is_offered(db):
    assert "Forgot" not in words(Browser().get("/admin/login/"))
    assert "Ask its operator" in words(Browser().get(FORGOT))


def test_a_session_ends_at_its_age_however_it_is_used(ana, log_in, travel, settings):
    settings.SUPERVAIZE_SESSION_HOURS = 12
    browser = log_in()
    travel(hours=11)
    browser.session.save()
    assert is_in(browser)
    travel(hours=2)
    assert not is_in(browser)


def test_with_passwords_off_only_the_operators_link_lets_one_in(tenant, ana, log_in, settings):
    earlier = log_in()
    token = invitations.invite(Actor.member(tenant.manager.membership), "Cy", "viewer", [])
    settings.SUPERVAIZE_PASSWORD_LOGIN = False
    assert (is_in(earlier), is_in(log_in())) == (False, False)
    assert b'name="password"' not in Browser().get("/admin/login/").content
    assert (
        Browser().post(f"/admin/join/{token}/", {"username": "cy"}).url.startswith("/admin/login/")
    )
    link, browser = command("member", "login", "Ana").strip(), Browser()
    assert (browser.get(link).status_code, is_in(browser)) == (200, False)
    browser.post(link)
    assert (is_in(browser), Browser().post(link).status_code) == (True, 404)
    assert tenant.events("login.succeeded")[-1].details["authentication"] == "login_link"


def test_a_reset_reaches_an_address_that_the_member_saved(tenant, ana, log_in, mailbox, travel):
    browser = log_in()
    travel(minutes=6)
    page = Page(browser, "/admin/w/acme/account/").fill({"Email address": "new@example.com"})
    for wrong in ("", "wrong"):
        page = page.fill({"Your password": wrong}).press("Save")
        assert "Give your password" in page
    assert "address is saved" in page.fill({"Your password": PASSWORD}).press("Save")
    for typed in ("New@example.com", "ana"):
        Browser().post(FORGOT, {"username": typed})
        tenant.run_due_work("account_mail")
        travel(minutes=2)
    recipients = [letter.recipients[0] for letter in mailbox]
    assert recipients == ["new@example.com", "ana@example.com", "new@example.com"]
    assert is_in(log_in("new@example.com"))


def test_changing_a_password_is_audited(tenant, ana, log_in):
    page = Page(log_in(), "/admin/w/acme/password_change/")
    typed = dict.fromkeys(("new_password1", "new_password2"), "another long one")
    for old, events in (("wrong", 0), (PASSWORD, 1)):
        done = page.browser.post(page.address, {**typed, "old_password": old}, follow=True)
        assert len(tenant.events("login.password_changed")) == events
    assert (done.request["PATH_INFO"], is_in(page.browser)) == (f"{page.address}done/", True)


def test_a_time_zone_follows_its_person_and_not_the_browser(tenant, ana, log_in):
    members.ensure_user(tenant.operator, tenant.reviewer.username, password=PASSWORD)
    browser = log_in()
    Page(browser, "/admin/w/acme/account/").fill({"Time zone": "Asia/Tokyo"}).press("Save")
    assert "Times are in Asia/Tokyo" in words(log_in().page)
    browser.post("/admin/logout/")
    other = {"username": "reviewer", "password": PASSWORD}
    assert "Times are in UTC" in words(browser.post("/admin/login/", other, follow=True))


def test_a_managers_own_page_sets_no_address_for_a_reset(tenant, manager, open_page, mailbox):
    members.ensure_user(tenant.operator, "manager", password=PASSWORD)
    manager.membership.user.refresh_from_db()
    page = open_page("workspaces_membership_change", manager.membership.pk)
    assert "Saved" in page.fill({"email": "thief@example.org"}).press("Save")
    for typed in ("thief@example.org", "manager"):
        Browser().post(FORGOT, {"username": typed})
    tenant.run_due_work("account_mail")
    assert [letter.recipients for letter in mailbox] == [["manager@example.com"]]
