"""Amounts on pages: shown and typed in major units, and never read in a second way."""

from decimal import Decimal

import pytest

from tests.support.clients import CENTS, form_of, payment
from tests.support.pages import url, words
from tests.support.tenant import browser_of


def money(kind="integer", **keys):
    return {"type": kind, "x-money": keys}


@pytest.mark.parametrize(
    ("schema", "currency", "stored", "shown", "typed", "approved"),
    [
        (CENTS, "EUR", 8990, "89.90 EUR (8990)", "45.00", 4500),
        (CENTS, "EUR", 8990, "89.90 EUR (8990)", "€45", 4500),
        (CENTS, "EUR", 123456789, "1 234 567.89 EUR", "1\u202f045,50 €", 104550),
        (CENTS, "eur", 8990, "89.90 EUR (8990)", "45", 4500),
        (CENTS, "EUR", 8990, "89.90 EUR (8990)", "1.234,5 eur", 123450),
        (CENTS, "JPY", 8990, "8 990 JPY", "¥1,500", 1500),
        (CENTS, "KWD", 8990, "8.990 KWD (8990)", "50.000", 50000),
        (CENTS, "HUF", 8990, "89.90 HUF (8990)", "45", 4500),
        (CENTS, "XYZ", 8990, "8990 (as stored; unknown currency XYZ)", "45", 45),
        (CENTS, None, 8990, "8990 (as stored; unknown currency ?)", "45", 45),
        (money(currency="JPY", minor_units=2), "", 8990, "89.90 JPY (8990)", "45", 4500),
        (money(currency="EUR"), "", 90, "90.00 EUR", "45.00", 45),
        (money("string", currency="EUR"), "", "89.9", "89.90 EUR", "45,50", "45.50"),
        (money("string", currency="EUR", minor_units=True), "", "8990", "89.90 EUR", "45", "4500"),
        (
            money("number", currency="USD"),
            "",
            Decimal("1E+3"),
            "1 000.00 USD",
            "$0.1",
            Decimal("0.1"),
        ),
    ],
)
def test_money_is_shown_and_taken_in_major_units(
    bot, review, schema, currency, stored, shown, typed, approved
):
    request = bot.ask(**payment({"amount": schema}, ["amount"], amount=stored, currency=currency))
    page = review(request)
    assert shown in page
    page.approve({"amount": typed})
    assert repr(bot.get(request)["action"]["arguments"]["amount"]) == repr(approved)


@pytest.mark.parametrize(
    ("schema", "currency", "proposed", "typed", "cause"),
    [
        (None, "EUR", 8990, "45.00", "whole number, with no decimal places"),
        (None, "EUR", 8990, "45,00", "whole number, with no decimal places"),
        (None, "EUR", "89.90", "50.000", "Write 50000 or 50."),
        (None, "EUR", None, "50.000", "Write 50000 or 50."),
        (None, "EUR", "89.90", "050.000", "could mean two things"),
        (None, "EUR", "100", "50.000", "Write 50000 or 50."),
        (None, "EUR", Decimal("89.9"), "1.234", "Write 1234 or 1.2340."),
        (CENTS, "EUR", 8990, "50.000", "Write 50000 or 50."),
        (CENTS, "KWD", 8990, "50,000", "Write 50000 or 50."),
        (CENTS, "EUR", 8990, "45.0051", "at most 2 decimal places"),
        (CENTS, "JPY", 8990, "45.00", "whole number"),
        (CENTS, "XYZ", 8990, "45.00", "whole number"),
        (CENTS, "EUR", 8990, "45 USD", "not in USD"),
        (CENTS, "EUR", 8990, "$45", "not in $"),
        (CENTS, "USD", 8990, "€45", "not in EUR"),
        ({**CENTS, "maximum": 10000}, "EUR", 8990, "101", "100.00 EUR (10000) or below"),
    ],
)
def test_a_doubtful_amount_is_refused_and_kept(
    bot, review, schema, currency, proposed, typed, cause
):
    request = bot.ask(**payment(schema and {"amount": schema}, amount=proposed, currency=currency))
    page = review(request).approve({"amount": typed})
    assert cause in page
    assert (page["amount"], bot.status(request)) == (typed, "pending")


def test_the_api_refuses_decimal_places_typed_over_an_integer_and_takes_a_decimal_string(
    bot, reviewer
):
    request = bot.ask(**payment(cents=8990, weight="2.5"))
    assert reviewer.decide(request, "approved", arguments={"cents": "45.00"}).status == 400
    decided = reviewer.decide(request, "approved", arguments={"weight": "1.250"})
    assert decided["action"]["arguments"]["weight"] == "1.250"


def test_a_field_with_three_places_settles_the_reading(bot, review):
    fields = [
        {"name": "a", "type": "Decimal", "decimal_places": 3},
        {"name": "b", "type": "Decimal", "default": "1.234"},
    ]
    request = bot.ask(form=form_of(*fields))
    review(request).fill({"a": "50.000"}).press("Answer")
    assert bot.get(request)["fields"] == {"a": "50.000", "b": "1.234"}


def test_an_amount_is_read_in_the_currency_that_it_is_edited_to(bot, review):
    request = bot.ask(**payment({"amount": CENTS}, amount=8990, currency="EUR"))
    page = review(request).fill({"currency": "JPY"}).press("Approve")
    assert "whole number" in page
    page = page.fill({"amount": "8990"}).press("Approve")
    assert "amount 89.90 EUR (8990) 8 990 JPY" in page
    page.press("Go back and change it").approve({"currency": "KWD", "amount": "89.90"})
    assert bot.get(request)["action"]["arguments"] == {"amount": 89900, "currency": "KWD"}


def test_a_sibling_names_the_currency_before_a_top_level_argument(bot, review):
    lines = [{"amount": 100, "currency": "JPY"}, {"amount": 100}]
    keys = payment(
        {"lines": {"items": {"properties": {"amount": CENTS}}}}, [], lines=lines, currency="EUR"
    )
    page = review(bot.ask(**keys))
    assert ("100 JPY" in page, "1.00 EUR (100)" in page) == (True, True)


def test_the_amount_is_money_wherever_it_appears(tenant, bot, reviewer, manager, mailbox):
    filler = dict.fromkeys("abcde", "x")
    request = bot.ask(**payment({"amount": CENTS}, **filler, amount=8990, currency="EUR"), quorum=2)
    tenant.run_due_work("notify")
    assert "amount: 89.90 EUR (8990)" in mailbox[0].get_content()
    assert manager.decide(request, "approved", arguments={"amount": 4500}).ok
    browser, row = browser_of(reviewer), tenant.request_row(request)
    assert "amount: 45.00 EUR (4500) · and 3 more Edited" in words(browser.get("/admin/?q=45.00"))
    ticked = {"selected": f"{row.pk}:2", "decision": "approved"}
    for page in (browser.get(row.get_absolute_url()), browser.post(url("bulk"), ticked)):
        assert "amount 89.90 EUR (8990) 45.00 EUR (4500)" in words(page)
    assert tenant.events("request.edited")[0].details["after"]["amount"] == 4500
