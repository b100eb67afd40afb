"""Nobody sees or reaches a page of another workspace, or one above their role."""

from django.contrib.auth.models import User
from django.test import Client

from tests.support.pages import LISTS, populate, url, words
from tests.support.tenant import Tenant, browser_of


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
    assert "Inbox Requests Jobs Cases Agents Reviews Audit This page has" in words(
        browser.get("/admin/")
    )
    managed = (
        "overview",
        "policy",
        "declar",
        "channel",
        "work/",
        "apikey",
        "member",
        "group",
        "erase",
    )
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
