"""A colleague's comment is seen before an approval, and is stored once."""

import re

from tests.support.clients import payment, refund
from tests.support.pages import Page, url, words
from tests.support.tenant import browser_of


def warn(member, request, text="DO NOT PAY"):
    assert member.post(f"{request}/comments", {"text": text}).ok


def in_bulk(tenant, member, *requests, decision="approved"):
    browser = browser_of(member)
    ticked = [f"{tenant.request_row(request).pk}:1" for request in requests]
    shown = browser.post(url("bulk"), {"selected": ticked, "decision": decision})
    return Page(browser, url("bulk"), shown)


def test_an_open_page_is_told_and_its_approval_is_asked_again(bot, manager, review):
    request = bot.ask(action=refund())
    page = review(request)
    poll = re.search('hx-get="([^"]*)"', page.markup)[1].replace("&amp;", "&")
    assert page.browser.get(poll, headers={"HX-Request": "true"}).status_code == 204
    warn(manager, request)
    assert "DO NOT PAY" in words(page.browser.get(poll, headers={"HX-Request": "true"}))
    page = page.fill({"Comment": "Checked"}).press("Approve")
    assert ("Nothing was decided. Read it" in page, "DO NOT PAY" in page) == (True, True)
    assert (page["Comment"], bot.status(request)) == ("Checked", "pending")
    page.press("Approve")
    assert bot.status(request) == "approved"


def test_a_comment_while_an_edit_is_being_confirmed_stops_it(bot, manager, review):
    request = bot.ask(**payment(amount=5))
    page = review(request).fill({"amount": "4"}).press("Approve")
    warn(manager, request)
    page = page.press("Confirm and approve")
    assert ("DO NOT PAY" in page, page["amount"], bot.status(request)) == (True, "4", "pending")


def test_neither_my_own_comment_nor_a_rejection_is_held_up(bot, reviewer, manager, review):
    mine, theirs = bot.ask(), bot.ask()
    pages = review(mine), review(theirs)
    warn(reviewer, mine), warn(manager, theirs)
    pages[0].press("Approve"), pages[1].press("Reject")
    assert (bot.status(mine), bot.status(theirs)) == ("approved", "rejected")


def test_the_bulk_confirmation_shows_comments_and_waits_for_new_ones(
    tenant, bot, reviewer, manager
):
    first, second = bot.ask(), bot.ask()
    warn(manager, first)
    page = in_bulk(tenant, reviewer, first, second)
    assert "DO NOT PAY" in page
    warn(manager, second, "Nor this")
    page = page.press("Approve these 2 requests")
    assert ("Nor this" in page, bot.status(first), bot.status(second)) == (True, *["pending"] * 2)
    page.press("Approve these 2 requests")
    assert (bot.status(first), bot.status(second)) == ("approved", "approved")


def test_the_bulk_confirmation_promises_only_what_it_will_do(tenant, bot, reviewer, manager):
    plain, strict = bot.ask(), bot.ask(require_comment=["approved"])
    banned = bot.ask(title="Banned", action=refund())
    tenant.policy("No refunds", effect="reject", action="refund")
    page = in_bulk(tenant, reviewer, plain, strict, banned)
    assert ("needs a comment" in page, "will be skipped Banned" in page) == (True, True)
    page = page.press("Approve these 2 requests")
    assert ("Nothing was decided" in page, bot.status(plain)) == (True, "pending")
    page.fill({"feedback": "Seen"}).press("Approve these 2 requests")
    assert (bot.status(plain), bot.status(strict)) == ("approved", "approved")


def test_a_comment_on_an_earlier_round_stays_in_sight_and_is_stored_once(
    tenant, bot, reviewer, manager, review
):
    case = bot.new_case()
    request = bot.ask(case, approval_request_id="r")
    earlier = tenant.request_row(request).get_absolute_url()
    assert manager.decide(request, "request_changes", feedback="Again").ok
    assert bot.try_to_ask(case, approval_request_id="r", round=2).ok
    page = Page(browser_of(reviewer), earlier).fill({"remark": "For the record"})
    sent = page.press("Send to colleagues")
    assert ("For the record" in sent, "not recorded" in sent) == (True, False)
    warn(manager, request, "Noted")
    page.press("Send to colleagues")
    said = [one["text"] for one in manager.get(f"{request}/comments")["results"]]
    assert said == ["For the record", "Noted"]


def test_an_editor_at_a_later_stage_is_told_to_approve_again(tenant, bot, reviewer, review):
    lead = tenant.member("lead")
    in_turn = [{"reviewers": {"users": [name]}} for name in ("lead", "reviewer")]
    request = bot.ask(**payment(amount=5), stages=in_turn)
    assert lead.decide(request, "approved").ok
    page = review(request).fill({"amount": "4"}).press("Approve")
    assert "you will have to approve it again" in page
    page = page.press("Confirm and approve")
    assert ("you must approve it again" in page, "vote is counted" in page) == (True, False)
    assert lead.decide(request, "approved", revision=2)["status"] == "pending"
