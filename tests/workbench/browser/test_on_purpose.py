"""In a real browser, only a deliberate gesture decides, and a phone hides nothing."""

import pytest
from playwright.sync_api import expect

from tests.support.clients import CENTS, payment
from tests.support.live import eventually

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def ready(page, live, request):
    page.goto(live.bot.get(request)["review_url"])
    button(page, "Approve").click(trial=True)


def is_in_sight(locator):
    boxes = [item.bounding_box() for item in locator.all()]
    return bool(boxes) and all(0 <= box["x"] <= 375 - box["width"] for box in boxes)


def test_the_chord_in_a_remark_sends_the_remark(visit, live):
    request, page = live.bot.ask(**payment(amount=5)), visit(live.manager)
    ready(page, live, request)
    page.get_by_text("Talk it over").click()
    page.keyboard.press("Control+Enter")
    page.locator("#comments").evaluate("details => details.open = true")
    page.get_by_label("A question or a remark").fill("Is this right?")
    page.get_by_text("It decides nothing").click()
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Your comment is added")).to_be_visible()
    button(page, "Approve").click(trial=True)
    page.get_by_label("A question or a remark").fill("And this?")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#comments blockquote")).to_have_text(["Is this right?", "And this?"])
    assert live.bot.status(request) == "pending"
    button(page, "Approve").click(trial=True)
    page.get_by_label("Comment", exact=True).press("Control+Enter")
    expect(page.get_by_text("Approved:")).to_be_visible()


def test_a_page_that_has_just_arrived_takes_no_tap(visit, live):
    request, page = live.bot.ask(title="Pay"), visit(live.manager, **PHONE)
    # With its animations stopped, a page stays as it is at the moment of arriving.
    browser = page.context.new_cdp_session(page)
    browser.send("Animation.enable")
    browser.send("Animation.setPlaybackRate", {"playbackRate": 0})
    page.get_by_role("link", name="Pay").tap()
    for name in ("Approve", "Reject"):
        button(page, name).tap(force=True)
    page.keyboard.press("Control+Enter")
    browser.send("Animation.setPlaybackRate", {"playbackRate": 1})
    button(page, "Approve").click(trial=True)
    assert live.bot.status(request) == "pending"
    button(page, "Approve").tap()
    expect(page.get_by_text("Approved: Pay")).to_be_visible()


def test_a_warning_appears_on_an_open_page_and_is_confirmed(visit, live):
    request, page = live.bot.ask(), visit(live.manager)
    ready(page, live, request)
    assert live.member("ana").post(f"{request}/comments", {"text": "DO NOT PAY"}).ok
    expect(page.locator("#news")).to_contain_text("DO NOT PAY")
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("DO NOT PAY")
    assert live.bot.status(request) == "pending"


def test_an_edit_keeps_the_line_endings_that_the_browser_changes(visit, live):
    text = "\nfirst\r\n\tsecond\nthird\r\n"
    request = live.bot.ask(**payment(body=text, file={"body": text, "other": text}))
    page = visit(live.manager)
    ready(page, live, request)
    for name in ("body", "file, body"):
        box = page.get_by_label(name, exact=True)
        assert "mono" in box.evaluate("box => getComputedStyle(box).fontFamily").lower()
        box.fill(box.input_value().replace("third", "3rd"))
    button(page, "Approve").click()
    expect(page.locator("pre.diff ins")).to_have_text(["3rd␍"] * 2)
    button(page, "Confirm and approve").click()
    expect(page.get_by_text("Approved, with changed values")).to_be_visible()
    edited = text.replace("third", "3rd")
    approved = live.bot.get(request)["action"]["arguments"]
    assert approved == {"body": edited, "file": {"body": edited, "other": text}}


@pytest.mark.parametrize("editable", [[], ["orders"]])
def test_on_a_phone_nested_lines_show_every_amount(visit, live, editable):
    lines = [{"item": "A tray of some length", "sku": "TR-0001", "price": 123456789}] * 2
    orders = [{"customer": "Linden Packaging", "lines": lines, "fee": 98765432}] * 2
    line = {"properties": {"price": CENTS}}
    schema = {"orders": {"items": {"properties": {"fee": CENTS, "lines": {"items": line}}}}}
    page = visit(live.manager, **PHONE)
    ready(page, live, live.bot.ask(**payment(schema, editable, orders=orders, currency="EUR")))
    assert is_in_sight(page.locator(".action .number"))
    is_scrolling = "boxes => boxes.some(box => box.scrollWidth > box.clientWidth + 1)"
    assert not page.locator("html, .action .scroll").evaluate_all(is_scrolling)


def test_on_a_phone_lists_show_their_buttons_and_causes(visit, live):
    declared = {"webhook_url": "http://127.0.0.1:9/hook", "methods": {"job_start": {}}}
    assert live.bot.put("/v1/agents/bot", declared).ok
    assert live.manager.post("/v1/agents/bot/jobs", {}).ok
    page = visit(live.manager, **PHONE)
    page.goto("/admin/cases/agent/")
    assert is_in_sight(page.get_by_role("link", name="Start a job"))
    cause = page.locator(".field-problem")
    eventually(lambda: page.goto("/admin/scheduling/work/") and cause.text_content())
    assert is_in_sight(cause)


def test_a_pasted_key_reaches_the_agent_whole(visit, live):
    key = "-----BEGIN KEY-----\nTUlJRXZ3\nSUJBREFO\n-----END KEY-----\n"
    declared = {"parameters": [{"name": "KEY", "is_secret": True}], "methods": {"job_start": {}}}
    assert live.bot.put("/v1/agents/bot", declared).ok
    page = visit(live.manager)
    page.goto("/admin/cases/agent/")
    page.get_by_role("link", name="bot").click()
    page.get_by_label("KEY").fill(key)
    button(page, "Save").click()
    expect(page.get_by_text("The parameters are saved")).to_be_visible()
    assert live.manager.post("/v1/agents/bot/jobs", {}).ok
    assert live.bot.post("/v1/calls/claim")["call"]["agent_parameters"] == {"KEY": key}
