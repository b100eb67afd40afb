"""The Reviews page, against a count by hand."""

import csv
import io
import random
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import figures
from supervaize.workspaces.audit.periods import Period
from tests.support.customers import payment_for
from tests.support.pages import Page, url
from tests.support.policies import refund_of, rule
from tests.support.tenant import browser_of, command


@pytest.fixture
def decided(tenant, bot, manager, reviewer, review, travel):
    tenant.policy("Small", **rule("approve", ("amount", "lte", {"EUR": "10"})))
    tenant.policy("Writes", effect="review", action="write", allow_grants=True)
    for amount in (999, 1):
        bot.ask(**payment_for("a", amount))
    on_page, edited, refused, *in_bulk = (
        bot.ask(**payment_for("b"), editable=["amount"]) for _ in range(5)
    )
    yen, case = bot.ask(**refund_of(700, "JPY")), bot.new_case()
    write = bot.ask(case, action={"name": "write"})
    travel(minutes=10)
    review(on_page).approve()
    assert reviewer.decide(edited, "approved", arguments={"amount": 2550}).ok
    travel(minutes=20)
    assert reviewer.decide(refused, "rejected").ok
    browser, ticked = browser_of(reviewer), [f"{tenant.request_row(one).pk}:1" for one in in_bulk]
    address = "/admin/w/acme/bulk/"
    confirming = Page(
        browser, address, browser.post(address, {"selected": ticked, "decision": "approved"})
    )
    confirming.press(next(name for name in confirming._inputs.buttons if "Approve" in name))
    assert manager.decide(yen, "approved").ok
    assert manager.decide(write, "approved", grant={"count": 5, "hours": 1}).ok
    bot.ask(case, action={"name": "write"})
    bot.ask(title="Still pending")
    return on_page, edited, *in_bulk


def test_each_vote_says_how_it_was_given(decided, tenant, bot, review):
    assert [bot.get(one)["votes"][0]["via"] for one in decided] == ["page", "api", "bulk", "bulk"]
    assert [one.details["via"] for one in tenant.events("request.voted")][:4] == [
        "page",
        "api",
        "api",
        "bulk",
    ]
    assert "In bulk" in review(decided[-1])


def test_the_figures_match_a_count_by_hand_even_after_erasing(decided, tenant, open_page):
    viewer = tenant.member("auditor", "viewer")
    for _ in range(2):
        page = open_page("reviews", member=viewer)
        for row in (
            "refund People 5 1 175.50 EUR amount 700 JPY amount",
            "refund Policies 2 0 10.00 EUR amount",
            "write People 1 0 write Grants 1 0",
            "manager 2 30 min 0% 0% 0%",
            "reviewer 5 30 min 20% 20% 40%",
            "Small 2 1 Writes 2 0",
        ):
            assert row in page
        assert "Erased" in command("erase", "acme", "--older-than", 0, "--reason", "Old")
    assert tenant.workspace.summaries.filter(removal="erased").exists()
    text = b"".join(
        page.browser.get(url("workspaces_auditevent_reviews")).streaming_content
    ).decode()
    rows = {
        (one["table"], one["name"], one["currency"]): one
        for one in csv.DictReader(io.StringIO(text[1:]))
        if one["decided_by"] != "policy"
    }
    counted = rows["reviewer", "reviewer", ""]
    assert [
        counted[key] for key in ("decisions", "edited", "refused", "bulk", "page", "slack")
    ] == ["5", "1", "1", "2", "1", "0"]
    assert (
        rows["total", "refund", "EUR"]["total"],
        rows["policy", "Small", ""]["could_not_be_checked"],
    ) == ("175.50", "1")


def test_a_period_with_nothing_or_a_bad_date_says_so(decided, open_page):
    assert "No member voted" in open_page("reviews", query="?until=2020-01-01")
    assert "ends before it begins" in open_page(
        "reviews", query="?since=2021-01-01&until=2020-01-01"
    )


def test_subtotals_change_no_figure_for_any_period(
    tenant, bot, reviewer, travel, monkeypatch, open_page
):
    chance, start = random.Random(1), timezone.now()
    for _ in range(14):
        request = bot.ask(**payment_for("a", chance.randrange(10**20)))
        travel(hours=1)
        assert reviewer.decide(request, chance.choice(["approved", "rejected"])).ok
    times = [None, *(start + timedelta(hours=hours + 0.5) for hours in range(0, 16, 2))]
    periods = [Period(since, until) for since in times for until in times]

    def read():
        found = (figures.figures_of(tenant.workspace, one) for one in periods)
        return [(one.counts, one.totals, sorted(one.waits["reviewer"])) for one in found]

    singly = read()
    monkeypatch.setattr(figures, "IN_A_SUBTOTAL", 5)
    open_page("reviews")
    tenant.run_due_work("add_up")
    assert (tenant.workspace.subtotals.count(), read(), len(singly[0][2])) == (2, singly, 14)
