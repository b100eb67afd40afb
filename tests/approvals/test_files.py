"""Files: who may read them, what a browser may do with them, and how long they stay."""

import hashlib
import re

import pytest
from django.test import Client

from tests.support.tenant import Tenant, browser_of, command

PDF = b"%PDF-1.4 \x00\xff an invoice"
SCRIPT = b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>"


def upload(api, name="invoice.pdf", content=PDF, kind="application/octet-stream"):
    return api.post(f"/v1/files?name={name}", content, headers={"Content-Type": kind})


def download(api, file):
    return Client().get(
        f"/v1/files/{file['file_id']}", headers={"Authorization": f"Bearer {api.key}"}
    )


def test_a_file_is_stored_once_attached_and_audited(tenant, bot, reviewer):
    first, again = upload(bot), upload(bot)
    sha256 = hashlib.sha256(PDF).hexdigest()
    described = {
        "name": "invoice.pdf",
        "content_type": "application/pdf",
        "size": len(PDF),
        "sha256": sha256,
    }
    assert first.body == again.body == {"file_id": first["file_id"], **described}
    assert (first.status, again.status) == (201, 200)
    assert bot.try_to_ask(attachments=[first["file_id"]])["attachments"] == [first.body]
    assert download(bot, first).content == download(reviewer, first).content == PDF
    assert [event.event for event in tenant.events() if sha256 in str(event.details)] == [
        "file.uploaded",
        "request.asked",
    ]


def test_no_other_workspace_or_agent_reads_or_attaches_it(tenant, bot, review):
    file, other = upload(bot), Tenant("other")
    (address,) = re.findall(
        r'href="([^"?]+/files/[^"?]+)"', review(bot.ask(attachments=[file["file_id"]])).markup
    )
    for stranger in (tenant.agent_key("rival"), other.bot):
        assert download(stranger, file).status_code == 404
        assert stranger.try_to_ask(attachments=[file["file_id"]]).faulty_fields == ["attachments"]
    assert download(other.manager, file).status_code == 404
    assert browser_of(other.manager).get(address).status_code == 404
    assert Client().get(address).status_code == 302
    assert browser_of(tenant.member("viewer", "viewer")).get(address).content == PDF


@pytest.mark.parametrize(
    ("name", "content", "stated", "served", "disposition"),
    [
        ("a.pdf", PDF, "text/html", "application/pdf", "inline"),
        ("a.html", b"\x89PNG\r\n\x1a\n" + SCRIPT, "text/html", "image/png", "inline"),
        ("a.svg", SCRIPT, "image/svg+xml", "application/octet-stream", "attachment"),
        ("a.pdf", SCRIPT, "application/pdf", "application/octet-stream", "attachment"),
        ("a%22;.js", b"alert(1)", "text/javascript", "application/octet-stream", "attachment"),
    ],
)
def test_only_images_and_pdfs_are_shown(bot, review, name, content, stated, served, disposition):
    page = review(bot.ask(attachments=[upload(bot, name, content, stated)["file_id"]]))
    sent = page.browser.get(re.search(r'href="([^"?]+/files/[^"?]+)', page.markup)[1])
    assert (sent["Content-Type"], sent["Content-Disposition"].split(";")[0]) == (
        served,
        disposition,
    )
    assert sent["X-Content-Type-Options"] == "nosniff"
    assert sent["Content-Security-Policy"].startswith("default-src 'none'")


def test_bad_uploads_are_refused(bot, reviewer):
    assert upload(reviewer).status == 403
    assert upload(bot, content=b"x" * (8 * 2**20)).ok
    assert upload(bot, content=b"x" * (8 * 2**20 + 1)).status == 413
    assert upload(bot, kind="multipart/form-data; boundary=x").refusal == (
        400,
        "wrong_content_type",
    )
    for refused in (
        upload(bot, content=b""),
        upload(bot, ""),
        upload(bot, "../a"),
        upload(bot, "a%0Ab"),
    ):
        assert refused.status == 400
    assert bot.try_to_ask(attachments=[upload(bot)["file_id"]] * 21).faulty_fields == [
        "attachments"
    ]


def test_a_file_is_pruned_with_the_last_request_that_names_it(bot, reviewer, travel):
    shared, done, unused = (upload(bot, f"{name}.pdf") for name in ("shared", "done", "unused"))
    assert reviewer.decide(bot.ask(attachments=[shared["file_id"], done["file_id"]]), "rejected").ok
    bot.ask(attachments=[shared["file_id"]], expires_in_hours=24 * 60)
    travel(days=31)
    recent = upload(bot, "recent.pdf")
    command("prune", "--older-than", 0)
    statuses = [download(bot, file).status_code for file in (shared, done, unused, recent)]
    assert statuses == [200, 404, 404, 200]
