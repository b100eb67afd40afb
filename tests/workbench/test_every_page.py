import html
import re
from urllib.parse import urljoin

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from supervaize.workbench import markdown
from supervaize.workspaces import members, written
from supervaize.workspaces.audit import trail
from tests.support.clients import APPROVED, form_step, refund, scheduled
from tests.support.pages import LISTS, populate, url, words
from tests.support.tenant import Tenant, browser_of

MARKUP = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>{{7*7}}"


def test_agents_markup_stays_text_everywhere(tenant, manager):
    browser = browser_of(manager)
    for address in populate(tenant, MARKUP) + LISTS:
        response = browser.get(address)
        page = response.content.decode()
        assert response.status_code == 200, address
        for live in ("<script>", "<img src=x", 'href="javascript', 'src="https://images'):
            assert live not in page, (address, live)
        assert "default-src 'self'" in response["Content-Security-Policy"]


def test_lists_refuse_filters_that_they_do_not_offer(manager):
    assert (
        browser_of(manager).get("/admin/workspaces/apikey/?digest__startswith=a").status_code == 400
    )


def test_a_link_opens_in_whichever_of_my_workspaces_it_is(tenant, bot, reviewer):
    first = Tenant("aaa")
    members.set_member(first.operator, reviewer.membership.user, "viewer")
    row = tenant.request_row(bot.ask(title="Elsewhere"))
    browser = browser_of(reviewer)
    assert "Elsewhere" not in words(browser.get("/admin/"))
    assert "Your decision" in words(browser.get(row.get_absolute_url()))
    assert "Elsewhere" in words(browser.get("/admin/w/acme/"))


@pytest.mark.usefixtures("travel")  # Or the database's clock is read again now and then.
def test_query_counts_do_not_grow_with_rows(tenant, bot, manager):
    browser, addresses = browser_of(manager), populate(tenant, "Text") + LISTS
    # It is made once, by whichever page needs it first.
    trail.signing_key()

    def counts():
        # A change of the rules costs one recount, and one reading of them in each process.
        tenant.run_due_work("recount")
        pending = tenant.workspace.requests.pending().latest("pk")
        browser.get(f"/admin/w/acme/approvals/approvalrequest/{pending.pk}/change/")
        found = {}
        for address in addresses:
            in_workspace = address.replace("/admin/", "/admin/w/acme/")
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(in_workspace).status_code == 200
            found[address] = len(queries)
        return found

    few, job = counts(), tenant.workspace.jobs.get()
    first_case = f"/v1/jobs/{job.job_id}/cases/{job.cases.get().case_id}"
    for number in range(4):
        populate(tenant, "Text")
        tenant.member(f"member{number}", teams=[f"team{number}"])
        tenant.agent_key(f"agent{number}")
        for case in (first_case, bot.new_case(f"/v1/jobs/{job.job_id}")):
            assert bot.post(f"{case}/steps", [{}, scheduled(hours=1), form_step(APPROVED)]).ok
    assert counts() == few
    assert max(few.values()) <= 20


def test_a_long_case_is_paged(tenant, bot, manager):
    case = bot.new_case()
    for thousand in range(10):
        assert bot.post(
            f"{case}/steps", [{"name": f"s{thousand * 1000 + n}."} for n in range(1, 1001)]
        ).ok
    address, browser = (
        url("cases_case_change", tenant.workspace.cases.get().pk),
        browser_of(manager),
    )
    for query, first, last in (
        ("", 9951, 10_000),
        ("?after=0", 1, 50),
        ("?before=9951", 9901, 9950),
    ):
        page = browser.get(address + query).content.decode()
        assert (page.count('id="step-'), f"s{first}." in page, f"s{last}." in page) == (
            50,
            True,
            True,
        )


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("Pay\u202eevil", "Pay⟦U+202E⟧evil"),
        ("a\u200bb", "a⟦U+200B⟧b"),
        ("a\u200db", "a⟦U+200D⟧b"),
        ("a\U000e0041\x1b", "a⟦U+E0041⟧⟦U+001B⟧"),
        ("José 山田 👩‍👩‍👧 ❤️‍🔥 1️⃣ می‌خواهم", "José 山田 👩‍👩‍👧 ❤️‍🔥 1️⃣ می‌خواهم"),
    ],
)
def test_invisible_characters_get_a_marker(no_secrets, given, shown):
    assert written.revealed(given) == shown


def test_markdown_cannot_smuggle_one_as_an_entity(no_secrets):
    assert "pay &amp;#x202E; now" in markdown.render("pay &#x202E; now")


def test_every_link_leads_to_a_page(tenant, manager):
    browser = browser_of(manager)
    request = tenant.bot.ask(action=refund())
    assert manager.decide(request, "approved").ok
    assert tenant.bot.redeem(request, refund()).ok
    linked = {
        urljoin(address, html.unescape(link))
        for address in populate(tenant, "Text") + LISTS
        for link in re.findall(r'<a [^>]*href="([/?][^"]*)"', browser.get(address).content.decode())
    }
    assert any("outcome=unknown" in address for address in linked)
    for address in linked:
        assert browser.get(address).status_code == 200, address


def test_requests_are_found_by_amount_decider_agent_and_month(tenant, bot, reviewer, travel):
    assert reviewer.decide(bot.ask(title="Earlier", action=refund("60000.50")), "approved").ok
    travel(days=32 - timezone.now().day)
    tenant.agent_key("other").ask(title="Later", action=refund("7"))
    browser = browser_of(reviewer)
    for query, expected in (
        ("q=60000.50", ["Earlier"]),
        ("q=reviewer", ["Earlier"]),
        ("agent=other", ["Later"]),
        ("period=month", ["Later"]),
        ("period=last-month", ["Earlier"]),
    ):
        page = words(browser.get(f"/admin/approvals/approvalrequest/?{query}"))
        assert re.findall("Earlier|Later", page) == expected, query


def test_no_page_has_a_browsers_own_date_input(tenant, manager):
    """A browser posts nothing for a date that is unfinished or does not exist."""
    browser = browser_of(manager)
    pages = [browser.get(address) for address in populate(tenant, "Text") + LISTS]
    markup = "".join(page.content.decode() for page in pages)
    assert markup.count('placeholder="YYYY-MM-DD') >= 7
    assert re.findall(r"type=.?(?:date|time|month|week)", markup) == []
