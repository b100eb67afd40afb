import html
import re
from urllib.parse import urljoin

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from supervaize.workbench import markdown
from supervaize.workspaces import members, written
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


def test_another_workspace_finds_nothing(tenant):
    addresses = populate(tenant, "Zanzibar")
    outsider = Tenant("other").member("outsider", "manager")
    User.objects.filter(username="outsider").update(is_superuser=True)
    browser = browser_of(outsider)
    for address in addresses:
        assert [send(address).status_code for send in (browser.get, browser.post)] == [404] * 2, (
            address
        )
        for stock in ("history", "delete"):
            assert browser.get(address.replace("change", stock)).status_code == 404
    for address in LISTS:
        for query in ("", "?q=Zanz", "?agent=bot"):
            assert "Zanzibar" not in browser.get(address + query, follow=True).content.decode()
    for export in ("export", "decisions"):
        lines = browser.get(url(f"workspaces_auditevent_{export}")).streaming_content
        assert b"Zanzibar" not in b"".join(lines)
    for internal in ("autocomplete/", "auth/user/", "django_q/ormq/", "r/1/1/"):
        assert browser.get(f"/admin/{internal}").status_code == 404
    pending = tenant.workspace.requests.pending().first()
    ticked = {"selected": f"{pending.pk}:1", "decision": "rejected", "confirmed": ""}
    browser.post(url("bulk"), ticked)
    assert browser.post("/admin/w/acme/bulk/", ticked).status_code == 404
    pending.refresh_from_db()
    assert pending.is_pending


def test_a_reviewer_sees_and_reaches_no_management(tenant, reviewer):
    populate(tenant, "Text")
    browser = browser_of(reviewer)
    assert "Inbox Requests Jobs Cases Agents Audit This page has" in words(browser.get("/admin/"))
    managed = ("overview", "policy", "channel", "work/", "apikey", "membership", "group")
    for address in LISTS:
        expected = 403 if any(part in address for part in managed) else 200
        assert browser.get(address).status_code == expected, address
    job, agent = tenant.workspace.jobs.get(), tenant.workspace.agents.get()
    for address in (
        url("cases_job_stop", job.pk),
        url("cases_job_poll", job.pk),
        url("cases_agent_change", agent.pk),
        url("cases_agent_secret", agent.pk),
        url("scheduling_work_pause"),
    ):
        assert browser.post(address).status_code == 403, address


def test_a_superuser_who_is_no_member_is_not_let_in(tenant):
    root = User.objects.create_superuser("root", password="a long password")
    browser = Client()
    refused = browser.post("/admin/login/", {"username": "root", "password": "a long password"})
    assert "in no workspace" in words(refused)
    browser.force_login(root, "django.contrib.auth.backends.ModelBackend")
    assert browser.get("/admin/").status_code == 302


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

    def counts():
        # A change of members costs one recount, and one reading of them in each process.
        tenant.run_due_work("recount")
        browser.get("/admin/w/acme/")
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
def test_invisible_characters_get_a_marker(given, shown):
    assert written.revealed(given) == shown


def test_markdown_cannot_smuggle_one_as_an_entity():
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
