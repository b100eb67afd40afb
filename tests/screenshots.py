"""`make screenshots`: the pictures in the docs, from a running demo."""

import tempfile

from playwright.sync_api import expect, sync_playwright

from tests.support.browsing import find_chromium, log_in
from tests.support.live import ROOT, Installation

IMAGES = ROOT / "docs/images"
LARGEST_REFUND = "Refund Summit Freight?"


def photograph(browser, url, password):
    def open_as(username, height):
        page = browser.new_page(viewport={"width": 1200, "height": height})
        log_in(page, url, username, password)
        return page

    colleague = open_as("demo-finance", 800)
    expect(colleague.get_by_role("link", name="confirmation text")).to_have_count(2)
    colleague.get_by_role("link", name=LARGEST_REFUND).click()
    colleague.get_by_label("Comment").fill("The invoice and the return both check out.")
    colleague.get_by_role("button", name="Approve").click()
    expect(colleague.get_by_text("Your vote is counted")).to_be_visible()

    page = open_as("demo", 640)
    page.screenshot(path=IMAGES / "inbox.png")
    page.set_viewport_size({"width": 1200, "height": 830})
    page.get_by_role("link", name=LARGEST_REFUND).click()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    page.screenshot(path=IMAGES / "review.png")


with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
    site = Installation(home)
    try:
        password = site.demo()["Password"]
        photograph(playwright.chromium.launch(executable_path=find_chromium()), site.url, password)
    finally:
        site.close()
