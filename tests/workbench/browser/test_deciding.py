"""In a real browser, nobody approves what they have not seen, and no tick or word is lost."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import log_in
from tests.support.clients import form_of, invoice, payment

PHONE = {"width": 375, "height": 700}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def twice(page, gesture, *, then):
    """Repeats a gesture as soon as the page that the first one leads to is there."""
    box = button(page, "Approve").bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 9, box["y"] + 9) if gesture == "click" else page.keyboard.press(
            gesture
        )
        expect(page.get_by_role("heading", name=then, exact=True)).to_be_visible()


@pytest.mark.parametrize(
    ("gesture", "javascript"), [("click", True), ("click", False), ("Control+Enter", True)]
)
def test_one_gesture_decides_one_request(visit, live, gesture, javascript):
    first, second, third = (
        live.bot.ask(title=f"Pay {n}", **payment(None, [], amount=n)) for n in (1, 2, 9999)
    )
    page = visit(live.manager, java_script_enabled=javascript)
    page.goto(live.bot.get(first)["review_url"])
    # After this one, each page has its notice, so its button is in the same place as the last.
    button(page, "Approve").click()
    expect(page.get_by_role("heading", name="Pay 2")).to_be_visible()
    button(page, "Approve").click(trial=True)
    twice(page, gesture, then="Pay 9999")
    button(page, "Approve").click(trial=True)
    assert [live.bot.status(request) for request in (second, third)] == ["approved", "pending"]


def test_an_invoice_is_edited_on_a_phone_without_javascript(visit, live):
    request = live.bot.ask(**invoice(["lines"]))
    page = visit(live.manager, java_script_enabled=False, viewport=PHONE)
    page.goto(live.bot.get(request)["review_url"])
    page.get_by_label("Remove Lines, row 1").check()
    page.get_by_label("Lines, row 2, Price").fill("12345.00")
    button(page, "Approve").click()
    after = page.locator("ins .number").last.bounding_box()
    assert (after["height"] < 30, after["x"] + after["width"] <= 375) == (True, True)
    assert page.locator("table.rows .number").nth(1).bounding_box()["height"] < 30
    assert live.bot.status(request) == "pending"
    button(page, "Confirm and approve").click()
    expect(page.get_by_text("Approved, with changed values")).to_be_visible()
    assert [line["price"] for line in live.bot.get(request)["action"]["arguments"]["lines"]] == [
        1234500,
        1250,
    ]


def test_a_date_that_does_not_exist_reaches_the_server_and_a_stalled_page_says_so(visit, live):
    request = live.bot.ask(form=form_of({"name": "When", "type": "date"}))
    page = visit(live.manager)
    page.clock.install()
    page.goto(live.bot.get(request)["review_url"])
    page.get_by_label("When").press_sequentially("31/02/2027")
    button(page, "Answer").click()
    expect(page.get_by_text("Enter a real date")).to_be_visible()
    expect(page.get_by_label("When")).to_have_value("31/02/2027")
    page.context.set_offline(True)
    page.clock.fast_forward(3000)
    expect(page.get_by_text("the server does not answer")).to_be_visible()
    page.context.set_offline(False)
    page.context.clear_cookies(name="sessionid")
    page.clock.fast_forward(3000)
    expect(page.get_by_text("no longer logged in")).to_be_visible()


def test_ticks_stay_with_their_person(visit, live, site):
    colleague = live.member("ana")
    live.bot.ask(title="Roof")
    page = visit(live.manager)
    page.get_by_label("Select: Roof").check()
    expect(page.locator("#tick-count")).to_have_text("1 ticked")
    page.context.clear_cookies()
    log_in(page, site.url, colleague.username)
    expect(page.locator("#tick-count")).to_have_text("0 ticked")


def test_ticks_last_through_paging_and_live_updates(visit, live):
    colleague, case = live.member("ana"), live.bot.new_case()
    assert live.manager.key
    edited = live.bot.ask(case, title="Edited", quorum=2, **payment(amount=1))
    for number in range(50):
        live.bot.ask(case, title=f"Number {number}")
    page = visit(live.manager, viewport=PHONE)
    page.clock.install()
    page.reload()
    expect(button(page, "Approve ticked…")).to_be_in_viewport()
    page.get_by_label("Select all").check()
    expect(page.locator("#tick-count")).to_have_text("50 ticked")
    live.bot.ask(case, title="Urgent", expires_in_hours=1)
    assert colleague.decide(edited, "approved", arguments={"amount": 9000}).ok
    page.clock.fast_forward(5000)
    expect(page.locator("#tick-count")).to_have_text("49 ticked, 1 not on this page")
    expect(page.get_by_text("so it is no longer ticked")).to_be_visible()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_label("Select: Number 48")).to_be_checked()
    button(page, "Reject ticked…").click()
    expect(button(page, "Reject these 49 requests")).to_be_visible()
