"""The system's Chromium, against the shared installation."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.live import PASSWORD, skip_without

expect.set_options(timeout=20_000)


def find_chromium():
    # The headless shell is the same engine, at a third of the CPU time.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def log_in(page, url, username, password=PASSWORD):
    page.goto(f"{url}/admin/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_visible()


# Not for the session: Playwright's event loop would get in the way of tests that run their own.
@pytest.fixture(scope="module")
def chromium():
    path = find_chromium() or skip_without("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(chromium, site):
    """Opens a page as a member. A script error, a policy violation or a foreign request fails."""
    contexts, faults = [], []

    def open_as(member=None, url=site.url, **options):
        contexts.append(chromium.new_context(base_url=url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on(
            "console",
            lambda line: "Security Policy" in line.text and faults.append(page.url + line.text),
        )
        page.on(
            "request", lambda sent: sent.url.startswith((url, "data:")) or faults.append(sent.url)
        )
        if member:
            log_in(page, url, member.username)
        return page

    yield open_as
    for context in contexts:
        context.close()
    assert faults == []
