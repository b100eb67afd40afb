import pytest

from supervaize.workspaces import members
from tests.support.clients import form_of, refund
from tests.support.pages import url, words
from tests.support.tenant import browser_of


@pytest.fixture
def browser(reviewer):
    return browser_of(reviewer)


@pytest.fixture
def page_of(tenant):
    return lambda request: (
        tenant.request_row(request).get_absolute_url().replace("/admin/", "/admin/w/acme/")
    )


def press(browser, address, decision, **inputs):
    return browser.post(address, {"decision": decision, "revision": 1, **inputs})


def tick(tenant, *requests):
    return [f"{tenant.request_row(request).pk}:1" for request in requests]


def test_the_inbox_holds_what_i_can_decide_soonest_first(tenant, bot, reviewer, browser):
    tenant.member("ana", teams=["finance"])
    tenant.member("ben")
    bot.ask(title="Later one", expires_in_hours=5, quorum=2)
    bot.ask(title="Sooner one", expires_in_hours=1, options=["a"])
    bot.ask(title="For finance", reviewers={"teams": ["finance"]})
    bot.ask(title="Mine barred", four_eyes=True, requested_by="reviewer")
    bot.ask(title="For a customer", owner={"user_id": "u"})
    assert reviewer.decide(bot.ask(title="Voted on", quorum=2), "approved").ok
    inbox = browser.get("/admin/")
    assert [row.request.title for row in inbox.context["rows"]] == ["Sooner one", "Later one"]
    assert words(inbox).startswith("(2) Inbox")
    assert "0 of 2 approvals" in words(inbox)
    for query, count in (("everyone=1", 6), ("q=SOONER", 1), ("kind=approval", 1), ("agent=x", 0)):
        assert len(browser.get(f"/admin/?{query}").context["rows"]) == count


def test_a_field_error_keeps_the_question_open_and_what_was_typed(bot, browser, page_of):
    form = form_of({"name": "Refund amount", "type": "Decimal"}, {"name": "decision"})
    request = bot.ask(form=form)
    page = press(browser, page_of(request), "answered", field_0="abc", field_1="Keep me")
    assert "Enter a number" in words(page)
    assert 'value="Keep me"' in page.content.decode()
    assert bot.status(request) == "pending"
    press(browser, page_of(request), "answered", field_0="1,234.50", field_1="Keep me")
    assert bot.get(request)["fields"] == {"Refund amount": "1234.50", "decision": "Keep me"}


def test_deciding_goes_on_to_the_next_request(bot, browser, page_of):
    first, second = bot.ask(), bot.ask()
    assert press(browser, page_of(first), "approved").url == page_of(second)
    assert "Say what should change" in words(press(browser, page_of(second), "request_changes"))
    assert press(browser, page_of(second), "rejected").url == "/admin/w/acme/"


def test_the_slower_reviewer_is_told_who_decided_what(bot, manager, browser, page_of):
    request = bot.ask()
    assert manager.decide(request, "rejected").ok
    page = words(press(browser, page_of(request), "approved", feedback="Looks fine"))
    assert "already rejected by manager" in page
    assert "Looks fine" in page


def test_a_stale_page_shows_the_edit_and_cannot_undo_it(bot, manager, browser, page_of):
    request = bot.ask(action=refund("100"), editable=["amount"], quorum=2)
    assert manager.decide(request, "approved", arguments={"amount": "60"}).ok
    page = press(browser, page_of(request), "approved", argument_0="100", drawn_argument_0="100")
    assert "This request has changed" in words(page)
    assert "Before After amount 100 60" in words(page)
    assert 'name="argument_0" value="60"' in page.content.decode()


def test_untouched_inputs_are_no_edit(bot, browser, page_of):
    action = {"name": "send", "arguments": {"text": "a\r\nb", "empty": "", "to": None}}
    request = bot.ask(action=action, editable=["text", "empty", "to"])
    press(browser, page_of(request), "approved", argument_0="a\r\nb", argument_1="", argument_2="")
    assert (bot.get(request)["revision"], bot.status(request)) == (1, "approved")


def test_an_old_rounds_page_cannot_decide_the_new_round(bot, reviewer, browser, page_of):
    request = bot.ask(approval_request_id="r", action=refund("100"))
    old = page_of(request)
    assert reviewer.decide(request, "request_changes", feedback="Halve it").ok
    bot.ask(approval_request_id="r", round=2, action=refund("50"))
    press(browser, old, "approved")
    assert bot.status(request) == "pending"
    page = words(browser.get(page_of(request)))
    assert "Halve it What the agent changed What Before After amount 100 50" in page


def test_a_rejection_of_the_same_action_is_shown(bot, reviewer, browser, page_of):
    assert reviewer.decide(bot.ask(action=refund()), "rejected", feedback="Fraud").ok
    assert "Fraud" in words(browser.get(page_of(bot.ask(action=refund()))))
    assert "Fraud" not in words(browser.get(page_of(bot.ask(action=refund("1")))))


def test_a_long_transcript_is_shown_whole(bot, browser, page_of):
    transcript = "Caller: hello there\n" * 10_000 + "THE END"
    page = browser.get(page_of(bot.ask(payload={"transcript": transcript}, description=transcript)))
    assert page.content.decode().count(transcript) == 2


def test_a_hidden_character_is_marked_and_stored_unchanged(bot, browser, page_of):
    request = bot.ask(action=refund(payee="Ada\u202e"), editable=["payee"])
    assert "Ada ⟦U+202E⟧" in words(browser.get(page_of(request)))
    press(browser, page_of(request), "approved", argument_0="Ada\u202e")
    assert bot.get(request)["action"] == refund(payee="Ada\u202e")


def test_bulk_decides_what_it_can_and_names_the_rest(tenant, bot, browser, travel):
    requests = [bot.ask(title=f"Number {hours}", expires_in_hours=hours) for hours in (1, 5, 6)]
    ticked = {"selected": tick(tenant, *requests), "decision": "approved"}
    assert "Approve these 3 requests" in words(browser.post(url("bulk"), ticked))
    assert bot.status(requests[1]) == "pending"
    travel(hours=2)
    done = words(browser.post(url("bulk"), {**ticked, "confirmed": ""}))
    assert "Skipped Number 1 This request has expired." in done
    assert [bot.status(request) for request in requests] == ["expired", "approved", "approved"]


def test_bulk_skips_an_edited_request_and_one_with_a_form(tenant, bot, manager, browser):
    edited = bot.ask(action=refund("1"), editable=["amount"], quorum=2)
    with_form = bot.ask(kind="approval", form=form_of({"name": "n", "default": "unseen"}))
    assert manager.decide(edited, "approved", arguments={"amount": "999"}).ok
    ticked = {"selected": tick(tenant, edited, with_form), "decision": "approved", "confirmed": ""}
    assert "changed after you ticked it" in words(browser.post(url("bulk"), ticked))
    assert bot.status(edited) == bot.status(with_form) == "pending"


def test_four_eyes_holds_on_the_page_and_in_bulk_for_a_superuser(
    tenant, puller, manager, reviewer, page_of
):
    manager.membership.user.is_superuser = True
    manager.membership.user.save()
    job = "/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"]
    request, browser = puller.ask(puller.new_case(job), four_eyes=True), browser_of(manager)
    assert 'value="approved"' not in browser.get(page_of(request)).content.decode()
    assert press(browser, page_of(request), "approved").status_code == 403
    ticked = {"selected": tick(tenant, request), "decision": "approved", "confirmed": ""}
    assert "four-eyes" in words(browser.post(url("bulk"), ticked))
    assert manager.decide(request, "approved").status == 403
    assert puller.status(request) == "pending"


def test_a_member_removed_after_opening_the_page_is_refused(
    tenant, bot, reviewer, browser, page_of
):
    request = bot.ask()
    assert browser.get(page_of(request)).status_code == 200
    members.remove_member(tenant.operator, reviewer.membership)
    refused = press(browser, page_of(request), "approved")
    assert (refused.status_code, b"not a member" in refused.content) == (404, True)
    assert bot.status(request) == "pending"
