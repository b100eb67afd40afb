"""Searching and paging the inbox, and deciding several requests at once."""

import pytest

from tests.support.clients import payment
from tests.support.pages import Page, url, words
from tests.support.tenant import browser_of


@pytest.fixture
def browser(reviewer):
    return browser_of(reviewer)


def test_search_finds_words_in_any_order_place_and_case(bot, browser):
    bot.ask(
        # A random id could spell "ada".
        approval_request_id="first",
        title="Refund Émile",
        payload={"city": "ЭЛЕНА", "note": 'a "b" 100%'},
        **payment(ref="Überweisung"),
    )
    bot.ask(title="Refund Ada")
    for query, count in (
        ("émile refund", 1),
        ("REFUND", 2),
        ("элена ÜBERWEISUNG", 1),
        ("e\u0301mile", 1),
        ('"b"', 1),
        ("100%", 1),
        ("émile ada", 0),
        ("é.*", 0),
        ("[é", 0),
        ("emile uberweisung", 1),
        ("Refúnd (Adà)", 1),
    ):
        assert len(browser.get("/admin/", {"q": query}).context["rows"]) == count, query


def test_an_emptied_last_page_gives_way_to_the_one_before(bot, browser):
    case = bot.new_case()
    for _ in range(52):
        bot.ask(case)
    assert "1 to 50 of 52" in words(browser.get("/admin/"))
    assert "51 to 52 of 52" in words(browser.get("/admin/?page=3"))


def test_the_bulk_confirmation_hides_nothing(tenant, bot, manager, browser):
    keys = {"description": "The bank account changed yesterday", "payload": {"iban": "LT99"}}
    request = bot.ask(**payment(amount="100.00"), **keys, quorum=2)
    assert manager.decide(
        request, "approved", arguments={"amount": "9000.00"}, feedback="Trust me"
    ).ok
    page = words(
        browser.post(
            url("bulk"), {"selected": f"{tenant.request_row(request).pk}:2", "decision": "approved"}
        )
    )
    for shown in ("account changed yesterday", "iban LT99", "amount 100.00 9 000.00", "Trust me"):
        assert shown in page


def test_a_repeated_bulk_decision_is_done_and_leads_back_to_the_search(tenant, bot, browser):
    row = tenant.request_row(bot.ask(title="Émile"))
    inbox = Page(browser, "/admin/?q=%C3%A9mile").fill({"selected": f"{row.pk}:1"})
    inbox.address = url("bulk")
    confirming = inbox.press("Approve ticked…")
    for done in (
        confirming.press("Approve this request"),
        confirming.press("Approve this request"),
    ):
        assert ("Done ✓ Approved" in done, "Skipped" in done) == (True, False)
        assert 'href="/admin/w/acme/?q=%C3%A9mile"' in done.markup


def test_too_many_ticks_are_refused_rather_than_cut_off(browser):
    ticked = {"selected": [f"{pk}:1" for pk in range(101)], "decision": "approved"}
    assert "at most 100" in words(browser.post(url("bulk"), ticked, follow=True))


def test_only_the_demo_says_what_to_try(open_page):
    assert "What to try first" not in open_page("index")
