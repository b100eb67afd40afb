"""The review page loses nothing that was typed, and says truly what happened."""

import pytest

from supervaize.workspaces import members
from tests.support.clients import form_of, payment
from tests.support.pages import Page, url, words
from tests.support.tenant import Browser, browser_of

COUNT = {"name": "Count", "type": "int"}


@pytest.mark.parametrize(
    ("kind", "typed"),
    [
        ("date", "2027-02-31"),
        ("date", "2027-02"),
        ("date", "27-03-04"),
        ("date", "0027-03-04"),
        ("datetime", "2027-03-04"),
        ("datetime", "0027-03-04 10:00"),
    ],
)
def test_a_date_that_cannot_be_read_is_refused_and_kept(bot, review, kind, typed):
    request = bot.ask(form=form_of({"name": "When", "type": kind}))
    page = review(request).fill({"When": typed}).press("Answer")
    assert (page["When"], "✕ Enter" in page, bot.status(request)) == (typed, True, "pending")


def test_a_bound_is_worded_in_the_fields_zone(bot, review):
    page = review(
        bot.ask(
            form=form_of({"name": "When", "type": "datetime", "min_value": "2027-07-01T10:00:00Z"})
        )
    )
    page.browser.cookies["zone"] = "Europe%2FParis"
    assert "2027-07-01 12:00 (Europe/Paris) or above" in page.fill(
        {"When": "2027-07-01 11:00"}
    ).press("Answer")


def test_a_comment_added_after_voting_is_kept_once(tenant, bot, manager, review):
    request = bot.ask(quorum=2)
    review(request).approve({"Comment": "Fine"})
    page = review(request).fill({"Comment": "But check the IBAN"})
    for _ in range(2):
        assert "Your vote is counted" in page.press("Approve")
    assert manager.decide(request, "approved")["feedback"] == "Fine\n\nBut check the IBAN"
    assert len(tenant.events("request.vote_commented")) == 1


def test_an_amount_typed_with_request_changes_reaches_the_agent(bot, review):
    request = bot.ask(**payment(amount="100.00"))
    page = review(request).fill({"amount": "60", "Comment": "Less"}).press("Request changes")
    assert "Added to your comment, as a suggestion: amount: 60" in page
    assert bot.get(request)["feedback"] == "Less\nSuggested:\namount: 60"


def test_reject_is_not_blocked_by_an_invalid_field(bot, review):
    request = bot.ask(**payment(amount=5), form=form_of(COUNT))
    page = review(request).fill({"Count": "many", "amount": "x"}).press("Reject")
    assert (bot.status(request), "Not sent with the rejection: amount: x; Count: many" in page) == (
        "rejected",
        True,
    )


@pytest.mark.parametrize(
    ("button", "said"),
    [("Approve", "Approved:"), ("Reject", "Rejected:"), ("Request changes", "Sent back")],
)
def test_a_repeated_submit_says_what_the_first_did(bot, review, button, said):
    request = bot.ask()
    page = review(request).fill({"Comment": "Why"})
    for result in (page.press(button), page.press(button)):
        assert (said in result, "not recorded" in result) == (True, False)
    assert len(bot.get(request)["votes"]) == 1
    assert "not recorded" in page.fill({"Comment": "Something else"}).press(button)


def test_a_repeated_confirmation_edits_once(bot, review, manager):
    request = bot.ask(**payment(amount=5), quorum=2)
    page = review(request).fill({"amount": "6"}).press("Approve")
    assert all("Your vote is counted" in page.press("Confirm and approve") for _ in range(2))
    assert bot.get(request)["revision"] == 2


def test_a_fields_error_does_not_hide_a_colleagues_edit(bot, review, manager):
    request = bot.ask(**payment(payee="Ada"), form=form_of({**COUNT, "required": True}), quorum=2)
    page = review(request)
    assert manager.decide(request, "approved", arguments={"payee": "Eve"}, fields={"Count": 1}).ok
    page = page.press("Approve")
    assert "This request has changed since you opened it. Nothing was decided." in page
    assert "Before After payee Ada Eve" in page


def test_a_second_voter_sees_the_answers_and_confirms_replacing_them(bot, review, manager):
    request = bot.ask(
        kind="approval", form=form_of(COUNT, {"name": "Sure", "type": "bool"}), quorum=2
    )
    early = review(request)
    assert manager.decide(request, "approved", fields={"Count": 7, "Sure": True}).ok
    page = review(request)
    assert (page["Count"], "Count 7 Sure Yes" in page) == ("7", True)
    confirming = early.press("Approve")
    assert "Before After Count 7 none Sure Yes No" in confirming
    assert "Earlier votes will no longer count: manager" in confirming
    confirming.press("Go back and change it").press("Approve")
    assert (bot.status(request), bot.get(request)["fields"]) == (
        "approved",
        {"Count": 7, "Sure": True},
    )


def test_a_new_round_marks_what_changed_outside_an_action(bot, reviewer, review):
    request = bot.ask(approval_request_id="r", title="Pay", payload={"bank": {"iban": "DE01"}})
    assert reviewer.decide(request, "request_changes", feedback="Check").ok
    bot.ask(approval_request_id="r", round=2, title="Pay now", payload={"bank": {"iban": "LT99"}})
    assert (
        "What the agent changed What Before After bank, iban DE01 LT99 Title Pay Pay now"
        in review(request)
    )


def test_only_a_related_rejection_is_shown_and_it_is_named(bot, reviewer, review):
    case = bot.new_case()
    assert reviewer.decide(
        bot.ask(case, title="First try", **payment(payee="Ada Lovelace", amount="9.00")), "rejected"
    ).ok
    assert "for another amount, was rejected just now : First try (payee: Ada Lovelace" in review(
        bot.ask(**payment(payee="Ada Lovelace", amount="8.00"))
    )
    for unrelated in (payment(payee="Grace Hopper", amount="9.00"), payment(amount="8.00")):
        assert "was rejected" not in review(bot.ask(case, **unrelated))


@pytest.fixture
def typed_page(tenant, bot, reviewer):
    members.ensure_user(tenant.operator, "reviewer", password="a long password")
    browser, request = Browser(enforce_csrf_checks=True), bot.ask(**payment(amount="100.00"))
    log_in(Page(browser, "/admin/login/"))
    page = Page(browser, tenant.request_row(request).get_absolute_url())
    return request, page.fill({"amount": "60", "Comment": "A long thought"})


def log_in(page):
    page.fill({"username": "reviewer", "password": "a long password"})
    page.address = "/admin/login/"
    return page.press("Log in")


def test_a_lapsed_session_keeps_what_was_typed(bot, typed_page):
    request, page = typed_page
    page.browser.session.flush()
    login = page.press("Approve")
    assert "Your session has ended" in login
    page = log_in(login)
    assert (page["amount"], page["Comment"], bot.status(request)) == (
        "60",
        "A long thought",
        "pending",
    )
    assert "Approved" in page.approve()


def test_so_does_logging_in_from_another_tab(bot, typed_page):
    request, page = typed_page
    page.browser.session.flush()
    log_in(Page(page.browser, "/admin/login/"))
    page = page.press("Approve")
    assert ("nothing was decided" in page, page["Comment"], bot.status(request)) == (
        True,
        "A long thought",
        "pending",
    )


def test_another_site_cannot_fill_in_the_form(typed_page):
    _, page = typed_page
    refused = page.browser.post(
        page.address, {"argument_0": "9000"}, headers={"Origin": "https://other.example"}
    )
    assert (refused.status_code, "That page is out of date" in words(refused)) == (403, True)
    assert Page(page.browser, page.address)["amount"] == "100.00"


def test_the_logged_out_page_shows_no_workspace(reviewer):
    page = words(browser_of(reviewer).post(url("logout")))
    assert ("Logged out" in page, "acme" in page, "Inbox" in page) == (True, False, False)


def test_a_shared_payment_method_relates_no_rejection(bot, reviewer, review):
    assert reviewer.decide(bot.ask(**payment(amount="9.00", method="sepa")), "rejected").ok
    assert "was rejected" not in review(bot.ask(**payment(amount="777.00", method="sepa")))


def test_a_draft_outlives_a_login_form_that_another_tab_outdated(typed_page):
    _request, page = typed_page
    del page.browser.cookies["sessionid"]
    login = page.press("Approve")
    log_in(Page(page.browser, "/admin/login/"))
    assert log_in(login)["Comment"] == "A long thought"


def test_a_bulk_comment_is_shown_again_if_its_request_is_skipped(tenant, bot, reviewer):
    ticked = {"selected": f"{tenant.request_row(bot.ask()).pk}:9", "decision": "approved"}
    sent = {**ticked, "confirmed": "", "feedback": "A long thought"}
    assert "A long thought" in words(browser_of(reviewer).post(url("bulk"), sent))


def test_a_lapsed_session_keeps_a_remark(typed_page):
    _, page = typed_page
    page.fill({"remark": "Is this IBAN new?"}).browser.session.flush()
    assert log_in(page.press("Send to colleagues"))["A question or a remark"] == "Is this IBAN new?"


@pytest.mark.parametrize("button", ["Approve", "Reject"])
def test_a_remark_that_is_typed_beside_a_decision_is_added(bot, review, manager, button):
    request = bot.ask(quorum=2)
    assert "is added too" in review(request).fill({"remark": "Check the IBAN"}).press(button)
    (comment,) = manager.get(f"{request}/comments")["results"]
    assert comment["text"] == "Check the IBAN"
