import re

import pytest
from playwright.sync_api import expect

from tests.support.clients import ALL_FIELD_TYPES, form_of, refund, scheduled
from tests.support.live import traced


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def review_page(visit, live, request, **options):
    page = visit(live.manager, **options)
    page.goto(live.bot.get(request)["review_url"])
    return page


def test_the_whole_flow_without_javascript(site, visit):
    tenant = site.hosting
    job = tenant.start("actor", script="ask_by_form")
    (question,) = tenant.pending(job)
    page = visit(tenant.manager, java_script_enabled=False)
    page.goto(tenant.manager.get(question)["review_url"])
    button(page, "Approve").click()
    expect(page.get_by_role("status").first).to_contain_text("Approved: Send it?")
    assert tenant.ended(job)["total_cost"] == "1.25"
    assert traced(site, job) == ["answered-approved", "tick-1"]


def test_every_field_type_reaches_the_agent_typed(visit, live):
    request = live.bot.ask(form=form_of(*ALL_FIELD_TYPES))
    page = review_page(visit, live, request, timezone_id="Europe/Paris")
    typed = {
        "Char": ("é", "é"),
        "Text": ("a\nb", "a\nb"),
        "Integer": (" 42 ", 42),
        "Float": ("12,5", 12.5),
        "Decimal": ("1,234.50", "1234.50"),
        "Date": ("2027-03-04", "2027-03-04"),
        "Moment": ("2027-07-01T12:00", "2027-07-01T10:00:00Z"),
        "Time": ("9:30", "09:30:00"),
        "Email": ("A@EXAMPLE.COM", "A@example.com"),
        "Link": ("https://example.com", "https://example.com"),
        "Json": ('{"a": [1]}', {"a": [1]}),
    }
    for label, (text, _) in typed.items():
        page.get_by_label(re.compile(rf"^{label}\b")).fill(text)
    page.get_by_label("No", exact=True).check()
    page.get_by_label("Choice").select_option(label="Two")
    page.get_by_label("Blue").check()
    button(page, "Answer").click()
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    picked = {"Required": False, "Optional": False, "Choice": 2, "Several": ["b"]}
    assert live.bot.get(request)["fields"] == {**picked, **{name: typed[name][1] for name in typed}}


def test_no_single_key_approves_but_the_chord_does(visit, live):
    request = live.bot.ask(action=refund("100"), editable=["amount"])
    page = review_page(visit, live, request)
    page.get_by_label("amount").fill("60")
    page.keyboard.press("Enter")
    page.get_by_role("heading", level=1).click()
    for key in ("a", "y", "Enter", "c"):
        page.keyboard.press(key)
    expect(page.get_by_label("Comment")).to_be_focused()
    assert live.bot.status(request) == "pending"
    button(page, "Approve").click(trial=True)
    page.keyboard.press("Control+Enter")
    button(page, "Confirm and approve").click(trial=True)
    page.keyboard.press("Control+Enter")
    expect(page).to_have_title(re.compile("^Inbox"))
    assert live.bot.get(request)["action"] == refund("60")


def test_an_open_page_learns_of_an_edit_and_a_decision_and_keeps_what_was_typed(visit, live):
    assert live.manager.key
    colleague = live.member("ana")
    request = live.bot.ask(action=refund("100"), editable=["amount"], quorum=2)
    page = review_page(visit, live, request)
    page.get_by_label("Comment").fill("Half a thought")
    assert colleague.decide(request, "approved", arguments={"amount": "60"}).ok
    expect(page.locator("#news")).to_contain_text("Someone changed this request")
    button(page, "Show it as it is now").click()
    expect(page.get_by_label("amount")).to_have_value("60")
    assert colleague.decide(request, "rejected", revision=2).ok
    expect(page.locator("#news")).to_contain_text(f"{colleague.username} decided this")
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")


def test_the_inbox_counts_live_and_decides_in_bulk(visit, live):
    first = live.bot.ask(title="First", action=refund())
    page = visit(live.manager)
    page.get_by_label("Select: First").check()
    second = live.bot.ask(title="Second", expires_in_hours=1)
    expect(page).to_have_title("(2) Inbox · Supervaize")
    expect(page.get_by_label("Select: First")).to_be_checked()
    expect(page.get_by_label("Select: Second")).not_to_be_checked()
    button(page, "Approve ticked…").click()
    expect(page.get_by_role("cell", name="50.00")).to_be_visible()
    button(page, "Approve this request").click()
    expect(page.get_by_role("heading", name="Done")).to_be_visible()
    assert [live.bot.status(request) for request in (first, second)] == ["approved", "pending"]


def test_a_dialog_is_a_conversation(visit, live):
    dialog = {
        "objective": "Agree the text",
        "content": "Dear Ada",
        "messages": [{"role": "user", "text": "Shorter"}],
    }
    step = live.bot.post(
        f"{live.bot.new_case()}/steps", {"payload": {"supervaizer_dialog": dialog}}
    )
    request = f"/v1/approvals/{step['approval_request_id']}"
    page = review_page(visit, live, request)
    expect(page.locator(".dialog li.person")).to_contain_text("Shorter")
    page.get_by_label("Send a message").check()
    page.get_by_label("Message", exact=True).fill("Warmer")
    button(page, "Answer").click()
    expect(page).to_have_title(re.compile("^Inbox"))
    assert live.bot.get(request)["fields"] == {"action": "message", "text": "Warmer"}


@pytest.fixture
def workbench(visit, live):
    methods = {"job_poll": {}, "custom": {"resend": {"name": "Resend", "fields": [{"name": "To"}]}}}
    assert live.bot.put(
        "/v1/agents/bot", {"methods": methods, "scheduled_methods": ["bot.follow_up"]}
    ).ok
    case = live.bot.new_case(live.bot.new_job(name="Watched"))
    assert live.bot.post(f"{case}/steps", [{"payload": {"kept": "open"}}, scheduled(hours=1)]).ok
    page = visit(live.manager, viewport={"width": 1000, "height": 300}, timezone_id="Asia/Tokyo")
    page.goto("/admin/cases/job/")
    page.get_by_role("link", name="Watched").click()
    return page, case


def test_live_updates_disturb_nothing(live, workbench):
    page, case = workbench
    page.get_by_text("Payload", exact=True).click()
    field = page.get_by_label("New time, in Asia/Tokyo")
    field.fill("2029-01-01T09:00")
    position = field.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    assert live.bot.post(f"{case}/steps", [{"name": f"News {n}"} for n in range(10)]).ok
    expect(page.get_by_text("News 9")).to_be_attached()
    expect(page.get_by_role("cell", name="open")).to_be_visible()
    expect(field).to_have_value("2029-01-01T09:00")
    expect(field).to_be_focused()
    assert field.bounding_box()["y"] == pytest.approx(position, abs=1)
    button(page, "Reschedule").click()
    expect(page.get_by_text("The step is rescheduled.")).to_be_visible()
    assert live.bot.steps(case)[1]["scheduled_at"] == "2029-01-01T00:00:00Z"


def test_the_workbenchs_controls(live, workbench):
    page, _ = workbench
    expect(page.locator("[data-countdown]")).to_have_text(re.compile(r"00:59:\d\d"))
    button(page, "Execute now").click()
    button(page, "Check for updates").click()
    page.get_by_role("link", name="Resend…").click()
    page.get_by_label("To", exact=True).fill("Ada")
    button(page, "Run").click()
    expect(page.get_by_text("The agent has been asked.")).to_be_visible()
    calls = [live.bot.post("/v1/calls/claim")["call"] for _ in range(3)]
    assert [call["method"] for call in calls] == ["scheduled", "job_poll", "custom"]
    expect(page.locator("li.scheduled .badge")).to_contain_text("Executing")
    page.get_by_role("link", name="Stop…").click()
    button(page, "Stop this job").click()
    expect(page.locator("#stopped")).to_contain_text(live.manager.username)


def test_the_api_docs_load_from_this_host_alone(visit):
    page = visit()
    page.goto("/v1/docs")
    expect(page.get_by_text("/v1/approvals/{request_id}/redeem")).to_be_visible()
