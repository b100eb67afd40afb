"""Finding requests, jobs, steps and events, and exporting the days that are shown."""

import re

import pytest
from django.utils import timezone

from tests.support.clients import payment
from tests.support.pages import url, words
from tests.support.tenant import browser_of

REQUESTS, AUDIT = (
    url("approvals_approvalrequest_changelist"),
    url("workspaces_auditevent_changelist"),
)


@pytest.fixture
def browser(manager):
    return browser_of(manager)


def listed(browser, address, **query):
    return browser.get(address, query).context["cl"].result_count


@pytest.mark.parametrize(
    ("stored", "minor_units"), [(184100, True), (1841, False), ("1841.0", False)]
)
def test_an_amount_is_found_as_it_is_shown(bot, manager, browser, stored, minor_units):
    money = {"amount": {"x-money": {"currency": "EUR", "minor_units": minor_units}}}
    request = bot.ask(**payment(money, amount=stored), quorum=1)
    bot.ask(**payment(money, amount=5))
    for query in ("1841.00 EUR", "amount: 1\u202f841.00 eur", "€1,841.00", "1.841,00"):
        assert len(browser.get("/admin/", {"q": query}).context["rows"]) == 1, query
    assert manager.decide(request, "approved", arguments={"amount": 700}).ok
    edited = "7.00 EUR" if minor_units else "700.00 EUR"
    assert [listed(browser, REQUESTS, q=query) for query in (edited, "1841.00")] == [1, 0]


def test_accents_make_no_difference(bot, browser):
    for title in ("Société Générale", "Societe anonyme", "Socie\u0301te\u0301", "Łódź", "Society"):
        bot.ask(title=title)
    assert [listed(browser, REQUESTS, q=query) for query in ("societe", "SOCIÉTÉ", "lodz")] == [
        3,
        3,
        1,
    ]


def test_a_job_is_found_by_its_input(puller, manager, browser):
    for order in ("A-1042", "A-7"):
        assert manager.post("/v1/agents/bot/jobs", {"fields": {"order": order}}).ok
    assert listed(browser, url("cases_job_changelist"), q="a-1042") == 1


def test_a_range_of_days_filters_a_list_and_its_exports(tenant, bot, manager, time_machine):
    for day in (1, 2, 3):
        time_machine.move_to(f"{timezone.now().year + (day == 1)}-03-0{day} 12:00Z")
        assert manager.decide(bot.ask(title=f"Day {day}"), "approved").ok
    browser, year = browser_of(manager), timezone.now().year
    days = {"since": f"2 March {year}", "until": f"{year}-03-02"}
    assert (listed(browser, REQUESTS, **days), listed(browser, REQUESTS, period="month")) == (1, 3)
    for query, day in ((days, 2), ({"period": "today"}, 3)):
        markup = browser.get(AUDIT, query).content.decode()
        signed, csv = (
            browser.get(address.replace("&amp;", "&"))
            for address in re.findall('href="([^"]*/(?:export|decisions)/[^"]*)"', markup)
        )
        span = f"from-{year}-03-0{day}-to-{year}-03-0{day}"
        assert f'"acme-audit-{span}.jsonl"' in signed["Content-Disposition"]
        assert re.findall(rb"Day \d", csv.getvalue()) == [b"Day %d" % day]
    for since, cause in (("31/02/2027", "Enter a real date"), ("2099-01-01", "ends before")):
        page = browser.get(REQUESTS, {**days, "since": since})
        assert (cause in words(page), page.context["cl"].result_count) == (True, 0)


def test_a_long_case_shows_its_errors_alone(tenant, bot, browser):
    steps = [{"name": f"S{n}.", **({"error": "Lost"} if n % 2 else {})} for n in range(1, 121)]
    assert bot.post(f"{bot.new_case()}/steps", steps).ok
    address = url("cases_case_change", tenant.workspace.cases.get().pk)
    assert "Errors only" in words(browser.get(address))
    page = browser.get(address, {"errors": 1})
    (earlier,) = re.findall('href="([^"]*)">Earlier steps', page.content.decode())
    shown = words(browser.get(address + earlier.replace("&amp;", "&"))) + words(page)
    assert re.findall(r"S(\d+)\.", shown) == [str(n) for n in range(1, 121, 2)]


def test_an_audit_event_links_to_its_round_or_its_job(tenant, bot, manager, browser):
    case = bot.new_case()
    request = bot.ask(case, approval_request_id="r")
    first = tenant.request_row(request)
    assert manager.decide(request, "request_changes", feedback="No").ok
    bot.ask(case, approval_request_id="r", round=2)
    assert manager.post(f"/v1/jobs/{first.job.job_id}/stop").ok
    for event, address in (
        ("request.request_changes", first.get_absolute_url()),
        ("job.stopped", url("cases_job_change", first.job_id)),
    ):
        page = browser.get(url("workspaces_auditevent_change", tenant.events(event)[0].pk))
        assert address.removeprefix("/admin/") in page.content.decode()
