"""Declaring an action on its page."""

import re

from tests.support.bank import KEY, SCHEMA, approved, declare, ending, refund_run
from tests.support.pages import Page

SECRET = {"secrets-0-name": "Authorization", "secrets-0-value": f"Bearer {KEY}"}


def change_page(tenant, open_page):
    return open_page("approvals_declaration_change", tenant.workspace.declarations.first().pk)


def test_it_starts_from_a_recent_request(tenant, bot, manager, bank, open_page):
    bot.ask(action=refund_run()["action"], arguments_schema=SCHEMA, editable=["amount"])
    listed = open_page("approvals_declaration_changelist")
    page = Page(listed.browser, re.search(r'href="([^"]+\?request=\d+)"', listed.markup)[1])
    assert (page["Name"], page["What a reviewer may change"]) == ("refund", "amount")
    page = page.fill({"Address": f"{bank.url}/orders/{{order}}", **SECRET}).press("Save")
    assert ("Tick each agent" in page, "type the secret value again" in page) == (True, True)
    assert KEY not in page.markup
    page = page.fill({"agents": "bot", **SECRET}).press("Save")
    assert f"The server runs it at 127.0.0.1:{bank.port}, for bot." in page
    assert "amount Money, in minor units (such as cents) of EUR · a reviewer may change it" in page
    request = approved(tenant)
    tenant.run_due_work("action")
    assert (ending(bot.get(request)), bank.paid) == ("succeeded", ["A1"])
    assert "not declared" not in open_page("approvals_declaration_changelist")


def test_a_request_with_no_schema_suggests_its_types(tenant, bot, open_page):
    request = tenant.request_row(bot.ask(action=refund_run(lines=[{"sku": "a"}])["action"]))
    page = open_page("approvals_declaration_add", query=f"?request={request.pk}").press("Save")
    assert "order string amount integer lines.*.sku string" in page


def test_saving_keeps_the_secret_unless_the_host_changes(tenant, manager, open_page):
    before = declare(tenant, "https://bank.example", headers={"Version": "7"}).ok
    page = change_page(tenant, open_page)
    assert KEY not in page.markup
    assert "revision 1" in page.press("Save")
    assert manager.get("/v1/actions/refund")["run"] == before["run"]
    moved = change_page(tenant, open_page).fill({"Address": "https://other.example/"}).press("Save")
    assert "None is stored for this host" in moved
    stale = change_page(tenant, open_page)
    change_page(tenant, open_page).fill({"secrets-0-name": ""}).press("Save")
    assert manager.get("/v1/actions/refund")["secret_header_names"] == []
    assert "Somebody changed this" in stale.fill({"Title for reviewers": "New"}).press("Save")


def test_a_mistake_is_shown_at_its_field_and_nothing_typed_is_lost(bot, open_page):
    typed = {"Name": "refund", "Its arguments, as a JSON Schema": '{"properties": {"a": {}},}'}
    page = open_page("approvals_declaration_add").fill(typed).press("Save")
    assert ("Not valid JSON" in page, {label: page[label] for label in typed}) == (True, typed)


def test_deleting_withdraws_what_waits(tenant, bot, open_page):
    assert declare(tenant, "https://bank.example").ok
    request = bot.ask(**refund_run())
    assert "is deleted" in change_page(tenant, open_page).press("Yes, I am sure")
    assert bot.status(request) == "cancelled"


def test_a_reviewer_reads_the_arguments_and_not_the_headers(tenant, reviewer, open_page):
    assert declare(tenant, "https://bank.example", headers={"Account": "acct_77"}).ok
    pk = tenant.workspace.declarations.get().pk
    page = open_page("approvals_declaration_version", pk, member=reviewer)
    assert ("bank.example" in page, "acct_77" in page) == (True, False)
    assert (
        open_page("approvals_declaration_change", pk, member=reviewer).response.status_code == 403
    )


def test_the_policy_form_offers_its_arguments_before_any_request(tenant, open_page):
    assert declare(tenant, "https://bank.example").ok
    markup = open_page("approvals_policy_add").markup
    assert {"refund", "amount", "lines.*.sku"} <= set(
        re.findall(r'<option value="([^"]+)"', markup)
    )
