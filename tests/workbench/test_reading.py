"""What a reviewer reads is what the action holds: its names, its texts and its sums."""

import random
import re

import pytest

from approvals.actions import alignment
from cases import agents
from tests.support.clients import CENTS, payment
from tests.support.pages import url, words
from tests.support.tenant import browser_of

EUROS = {"type": "integer", "x-money": {"currency": "EUR", "minor_units": True}}
LINES = {"lines": {"items": {"properties": {"amount": CENTS}}}}


def diff_in(page):
    return re.findall(
        r"<(del|ins|small)>([^<]*)<", page.markup.split('<pre class="diff">')[1].split("</pre>")[0]
    )


def test_swapped_titles_disguise_nothing(tenant, bot, reviewer, review, mailbox):
    titles = {
        "amount": {"title": "Order number"},
        "order": {**EUROS, "title": "Amount"},
        "to_iban": {"title": "Reference of the customer, " * 20},
    }
    request = bot.ask(**payment(titles, ["amount"], amount=980000, order=1200, to_iban="LT99"))
    browser, ticked = browser_of(reviewer), f"{tenant.request_row(request).pk}:1"
    bulk = browser.post(url("bulk"), {"selected": ticked, "decision": "approved"})
    edited = review(request).fill({"Order number": "7"}).press("Approve")
    for page in (words(browser.get("/admin/")), words(bulk), review(request), edited):
        assert all(
            name in page for name in ("Order number (amount)", "Amount (order)", "(to_iban)")
        )
    tenant.run_due_work("notify")
    assert "Amount (order): 12.00 EUR" in mailbox[0].get_content()


def test_a_title_that_respells_the_name_stands_alone_unless_a_sibling_is_spelt_so(bot, review):
    titles = {"to_iban": {"title": "To IBAN"}, "fee": {"title": "Fee"}, "Fee": {"title": "fee"}}
    page = review(bot.ask(**payment(titles, [], to_iban="LT99", fee=1, Fee=2)))
    assert "To IBAN LT99 Fee (fee) 1 fee (Fee) 2" in page


def test_a_choices_title_hides_no_value(bot, review):
    swapped = {"enum": ["refund", "delete"], "enumNames": ["Delete", "Refund"]}
    page = review(bot.ask(**payment({"how": swapped}, how="delete")))
    assert "Delete (refund) Refund (delete)" in page


@pytest.mark.parametrize(
    ("old", "new"), [("old_string", "new_string"), ("oldText", "newText"), ("before", "after")]
)
def test_an_old_and_a_new_text_are_shown_as_a_line_diff(bot, review, old, new):
    text = "".join(f"line {number}\n" for number in range(20))
    edit = {old: text, new: text.replace("line 10", "<ten>")}
    for arguments in (edit, {"edits": [edit, edit]}):
        assert diff_in(review(bot.ask(**payment(None, [], **arguments)))) == [
            ("small", "7 unchanged lines"),
            ("del", "line 10"),
            ("ins", "&lt;ten&gt;"),
            ("small", "7 unchanged lines"),
        ]


def test_a_new_round_and_an_edit_show_the_lines_that_changed(bot, manager, review):
    case, keys = bot.new_case(), {"approval_request_id": "r"}
    request = bot.ask(case, **keys, **payment(body="a\nb\nc"))
    assert manager.decide(request, "request_changes", feedback="No").ok
    bot.ask(case, **keys, round=2, **payment(body="a\nb\r\nc"))
    page = review(request)
    assert diff_in(page) == [("del", "b"), ("ins", "b␍")]
    assert diff_in(page.fill({"body": "A\r\nb\r\nc"}).press("Approve")) == [
        ("del", "a"),
        ("ins", "A"),
    ]


@pytest.mark.once
def test_an_alignment_always_leads_from_the_old_to_the_new():
    chance = random.Random(28)
    for size in (*range(12), 300, 3000):
        old, new = (
            chance.choices(range(chance.choice([2, 150])), k=size + more) for more in (0, 3)
        )
        runs = alignment.runs(old, new)
        assert [item for run in runs for item in old[run.old]] == old
        assert [
            item for run in runs for item in (old[run.old] if run.is_same else new[run.new])
        ] == new


def test_a_column_of_money_is_summed_in_each_currency(bot, reviewer, review):
    lines = [{"amount": 100050}, {"amount": 250}, {"amount": 7, "currency": "JPY"}]
    request = bot.ask(**payment(LINES, ["lines"], lines=lines, currency="EUR"))
    assert "Sum 1 003.00 EUR + 7 JPY" in review(request)
    inbox = browser_of(reviewer).get("/admin/").content.decode()
    assert "3 items, 1\u202f003.00 EUR + 7 JPY in all" in inbox


def test_a_secret_is_neither_regrouped_nor_summed(tenant, bot, reviewer, review):
    card = 4111222233334444
    assert bot.put("/v1/agents/bot", {"parameters": [{"name": "CARD", "is_secret": True}]}).ok
    agents.set_parameters(tenant.operator, tenant.workspace.agents.get(), {"CARD": str(card)})
    browser, schema = browser_of(reviewer), {**LINES, "total": CENTS}
    request = bot.ask(**payment(schema, [], total=card, lines=[{"amount": card}], currency="EUR"))
    agent = url("cases_agent_change", tenant.workspace.agents.get().pk)
    for page in (review(request).words, *(words(browser.get(at)) for at in ("/admin/", agent))):
        assert ("[CARD]" in page, "1122" in page.replace(" ", "")) == (True, False)
    assert tenant.request_row(request).amounts == ""


@pytest.mark.parametrize("quantity", [40, "40"])
def test_unit_prices_are_not_passed_off_as_a_total(bot, reviewer, review, quantity):
    lines = [{"amount": 100, "quantity": quantity}]
    assert "multiplies nothing" in review(bot.ask(**payment(LINES, lines=lines, currency="EUR")))
    assert "lines: 1 item ·" in words(browser_of(reviewer).get("/admin/"))


def test_an_edit_that_parts_a_total_from_its_lines_says_so(bot, review):
    lines = [{"amount": 500}, {"amount": 250}]
    request = bot.ask(**payment({**LINES, "total": CENTS}, lines=lines, total=750, currency="EUR"))
    page = review(request).fill({"lines, row 1, amount": "4"}).press("Approve")
    assert "It is 7.50 EUR, and they add up to 6.50 EUR." in page
    page = page.press("Go back and change it").fill({"total": "6.50"}).press("Approve")
    assert ("until you confirm" in page, "no longer is" in page) == (True, False)
