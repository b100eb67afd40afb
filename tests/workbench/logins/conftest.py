import httpx
import pytest

from supervaize.workspaces import members
from tests.support.live import PASSWORD
from tests.support.provider import describe, running_provider
from tests.support.tenant import Browser, command


@pytest.fixture
def ana(tenant):
    member = tenant.member("ana")
    members.ensure_user(tenant.operator, "ana", password=PASSWORD)
    return member


@pytest.fixture
def log_in():
    """A new browser that has sent the login form. Its `page` is where that led."""

    def log_in(username="ana", password=PASSWORD, **more):
        browser = Browser()
        typed = {"username": username, "password": password, **more}
        browser.page = browser.post("/admin/login/", typed, follow=True)
        return browser

    return log_in


@pytest.fixture(autouse=True)
def _commits_at_once(monkeypatch):
    """A test's transaction never commits, and allauth sends its signals after a commit."""
    monkeypatch.setattr("django.db.transaction.on_commit", lambda callback: callback())


@pytest.fixture(scope="module")
def issuer():
    with running_provider() as address:
        yield address


@pytest.fixture
def sign_on(issuer, settings, tenant):
    settings.SUPERVAIZE_OIDC = {"client_id": "supervaize", "client_secret": "the client's secret"}
    settings.SUPERVAIZE_OIDC_ISSUER = issuer
    command("sso", "map", "acme", "payments", "--role", "reviewer", "--team", "finance")

    def sign_on(subject="s1", next="", browser=None, **claims):
        describe(settings.SUPERVAIZE_OIDC_ISSUER, subject, **claims)
        browser, pressed = browser or Browser(), {"link": ""} if browser else {}
        there = browser.post("/admin/login/sso/", {"next": next, **pressed}).url
        assert "code_challenge=" in there
        browser.callback = httpx.post(there, data={"sub": subject}).headers["Location"]
        browser.page = browser.get(browser.callback, follow=True)
        return browser

    return sign_on
