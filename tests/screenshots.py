"""`make screenshots`: the pictures in the docs, from a running demo."""

import tempfile

from playwright.sync_api import expect, sync_playwright

from tests.support.browsing import find_chromium, log_in
from tests.support.live import ROOT, Installation

IMAGES = ROOT / "docs/images"
INVOICE = "Pay invoice"


def photograph(browser, url, password):
    def open_as(username, height):
        page = browser.new_page(viewport={"width": 1200, "height": height})
        log_in(page, url, username, password)
        return page

    lead = open_as("demo", 1130)
    expect(lead.locator("#rows > li")).to_have_count(7)
    lead.screenshot(path=IMAGES / "inbox.png")
    lead.get_by_role("link", name=INVOICE).click()
    lead.get_by_label("Lines, row 1, Amount").fill("475.00")
    lead.get_by_label("Comment", exact=True).fill("We received 38 trays.")
    lead.get_by_role("button", name="Approve").click()
    lead.get_by_role("button", name="Confirm").click(trial=True)
    lead.locator("#content .card").first.screenshot(path=IMAGES / "confirm.png")
    lead.get_by_role("button", name="Confirm").click()
    expect(lead.get_by_text("Your vote is counted")).to_be_visible()

    finance = open_as("demo-finance", 1105)
    finance.get_by_role("link", name=INVOICE).click()
    finance.get_by_role("button", name="Approve").click(trial=True)
    finance.screenshot(path=IMAGES / "review.png")


with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
    site = Installation(home)
    try:
        password = site.demo()["Password"]
        photograph(playwright.chromium.launch(executable_path=find_chromium()), site.url, password)
    finally:
        site.close()
