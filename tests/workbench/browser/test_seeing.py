"""What has changed is in sight before anyone approves, in a real browser."""

from playwright.sync_api import expect

from tests.support.clients import form_of, payment

REFERENCE = {"name": "Reference", "required": True}


def test_no_change_or_colleagues_answer_is_hidden(visit, live):
    bot, ana, page = live.bot, live.member("ana"), visit(live.manager)

    def sees(*texts):
        for text in texts:
            expect(page.get_by_text(text).first).to_be_visible()

    context = {"description": "The account changed yesterday", "payload": {"iban": "FR76"}}
    request = bot.ask(title="In bulk", quorum=2, **context, **payment(amount="100.00"))
    assert ana.decide(request, "approved", arguments={"amount": "9000.00"}).ok
    page.goto("/admin/")
    page.get_by_label("Select: In bulk").check()
    page.get_by_role("button", name="Approve ticked").click()
    page.wait_for_url("**/bulk/")
    sees("The account changed yesterday", "FR76", "100.00", "9000.00")

    request = bot.ask(quorum=2, form=form_of(REFERENCE), **payment(payee="Ada"))
    page.goto(bot.get(request)["review_url"])
    edit = {"arguments": {"payee": "Eve"}, "fields": {"Reference": "R-17"}}
    assert ana.decide(request, "approved", **edit).ok
    page.get_by_role("button", name="Approve").click()
    sees("This request has changed since you opened it.", "Eve")
    assert len(bot.get(request)["votes"]) == 1

    page.goto(bot.get(request)["review_url"])
    sees("R-17")
    page.get_by_label("Reference").fill("R-18")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("button", name="Confirm")).to_be_visible()
    assert len(bot.get(request)["votes"]) == 1

    request = bot.ask(approval_request_id="r", payload={"iban": "DE01"})
    assert ana.decide(request, "request_changes", feedback="Why?").ok
    request = bot.ask(approval_request_id="r", payload={"iban": "XX99"}, round=2)
    page.goto(bot.get(request)["review_url"])
    expect(page.locator("del", has_text="DE01")).to_be_visible()
    expect(page.locator("ins", has_text="XX99")).to_be_visible()
