"""A manager writes policies on a phone, before any request exists."""

import pytest
from playwright.sync_api import expect

from tests.support.policies import CENTS, refund_of, verdict

pytestmark = pytest.mark.once


def test_small_refunds_in_two_currencies_and_everything_else_to_finance(live, visit):
    def press(name):
        page.get_by_role("button", name=name).click()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

    def amount(label, number, currency_label, currency):
        page.get_by_label(label, exact=True).last.fill(number)
        page.get_by_label(currency_label).last.select_option(currency)

    live.member("ana", teams=["finance"])
    page = visit(live.manager, viewport={"width": 375, "height": 700})
    page.get_by_role("link", name="Policies").click()
    page.get_by_role("link", name="New policy").click()
    page.get_by_label("Name", exact=True).fill("Small")
    page.get_by_label("Action").fill("refund")
    page.get_by_label("Argument", exact=True).fill("amount")
    page.get_by_label("Comparison").select_option(label="is below")
    amount("Value", "100", "Currency", "EUR")
    press("Or in another currency")
    expect(page.get_by_label("Value", exact=True).nth(1)).to_be_focused()
    amount("Value", "110", "Currency", "USD")
    expect(page.get_by_label("Budget", exact=True)).to_be_hidden()
    page.get_by_label("Approve it at once").check()
    expect(page.get_by_label("finance").first).to_be_hidden()
    amount("Budget", "500", "Counted in", "EUR")
    press("And in another currency")
    expect(page.get_by_label("Budget", exact=True).nth(1)).to_be_focused()
    amount("Budget", "500", "Counted in", "USD")
    page.get_by_label("Adding up the argument").fill("amount")
    page.get_by_label("Within (hours)").fill("24")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing has been saved")).to_be_visible()
    expect(page.get_by_text("amount is below 100.00 EUR or 110.00 USD")).to_be_visible()
    press("Save")

    page.get_by_role("link", name="Choose who decides").first.click()
    page.get_by_label("Name", exact=True).fill("Other refunds")
    page.get_by_label("finance").first.check()
    press("Save")
    expect(page.get_by_text("Sent to 1 of finance, by Other refunds.")).to_be_visible()
    asked = [refund_of(9_999, "EUR", CENTS), refund_of(9_999), refund_of(90_000, "GBP")]
    assert [verdict(live.bot, keys) for keys in asked] == [
        ("approved", "Small"),
        *[("pending", "Other refunds")] * 2,
    ]
