"""The things that the demo's inbox says to try."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import log_in
from tests.support.live import stop

pytestmark = pytest.mark.once

INVOICE = "Pay invoice INV/2027/0042 from Linden Packaging?"


def test_what_the_inbox_says_to_try(own_site, visit):
    def open_as(username):
        page = visit(url=own_site.url)
        log_in(page, own_site.url, username, password)
        return page

    password = own_site.demo()["Password"]
    lead = open_as("demo")
    expect(lead.get_by_text("What to try first")).to_be_visible()
    lead.get_by_role("link", name=INVOICE).click()
    pdf = lead.get_by_role("link", name="INV-2027-0042.pdf").first.get_attribute("href")
    assert lead.request.get(pdf).body().startswith(b"%PDF")
    lead.get_by_label("Lines, row 1, Amount").fill("€475")
    lead.get_by_role("button", name="Approve").click()
    lead.get_by_role("button", name="Confirm").click()
    expect(lead.get_by_text("Your vote is counted")).to_be_visible()

    finance = open_as("demo-finance")
    finance.get_by_role("link", name=INVOICE).click()
    finance.get_by_role("button", name="Approve").click()

    lead.goto("/admin/")
    lead.get_by_role("link", name="Refund Corner Bakery?").click()
    expect(lead.get_by_text("budget of 100.00 EUR")).to_be_visible()

    lead.goto("/admin/")
    lead.get_by_role("link", name="Pay Nordlicht Keramik their balance?").click()
    expect(lead.get_by_text("Other payouts").first).to_be_visible()
    lead.get_by_role("button", name="Approve").click()

    lead.goto("/admin/")
    lead.get_by_role("link", name="Unfreeze").click()
    lead.get_by_role("button", name="Unfreeze").click()
    lead.goto("/admin/")
    lead.get_by_role("link", name="Close ticket T-311?").click()
    lead.get_by_label("And the next ones").check()
    lead.get_by_role("button", name="Approve").click()
    for job, message in (("Stale tickets", "Closed 4 of 4."), ("Weekly payouts", "Paid 3 of 3.")):
        lead.goto("/admin/cases/job/")
        lead.get_by_role("link", name=job).click()
        expect(lead.locator("#message")).to_have_text(message)

    lead.goto("/admin/")
    lead.locator(".demo").get_by_role("link", name="Jobs").click()
    lead.get_by_role("link", name="Invoices due this week").click()
    expect(lead.locator("#message")).to_have_text("Paid 612.30 EUR.")
    assert "every-minute" in own_site.command("schedule", "recurrences")

    assert stop(own_site.server) == 0
    password = own_site.demo()["Password"]
    again = open_as("demo")
    expect(again.get_by_role("link", name=INVOICE)).to_have_count(1)
    expect(again.get_by_role("link", name="Refund Corner Bakery?")).to_have_count(1)
