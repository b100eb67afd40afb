"""Ids that hold a slash."""

from urllib.parse import quote

import pytest

from supervaize.compat import lenient_json
from tests.support.clients import refund, scheduled
from tests.support.pages import words
from tests.support.tenant import browser_of, command


@pytest.mark.parametrize("name", ["INV/2027/0042", "a/cancel", "/", "é/%2F 100%/", "a%2Fb"])
def test_every_route_page_and_command_takes_one(tenant, puller, manager, name):
    bot, part = puller, quote(name, safe="")
    job, request = f"/v1/jobs/{part}", f"/v1/approvals/{part}"
    case = f"{job}/cases/{part}"
    assert bot.post("/v1/jobs", {"job_id": name}).ok
    assert bot.post(f"{job}/cases", {"case_id": name, "name": "A case"}).ok
    assert bot.post(f"{case}/steps", [{"step_id": name}, scheduled(hours=1), scheduled(hours=1)]).ok
    assert bot.post(f"/agents/bot/workbench/jobs/{part}/steps/{part}/2/execute").ok
    assert "cancelled" in command("schedule", "cancel", "acme", name, name, 3)
    asked = bot.try_to_ask(approval_request_id=name, job_id=name, case_id=name, action=refund())
    assert f"Id {name} ·" in words(browser_of(manager).get(asked["review_url"]))
    assert manager.decide(request, "approved").ok
    assert bot.redeem(request, refund())["first"]
    assert bot.post(f"{request}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    assert (bot.get(f"{case}/")["case_id"], bot.get(request)["job_id"]) == (name, name)
    assert name in bot.get(f"{case}/steps?limit=1").body["results"][0].values()
    assert part in bot.get(f"{case}/steps?limit=1")["next"]


def test_a_slash_and_its_escape_are_different_ids(bot):
    bot.ask(approval_request_id="a/b", title="Slash")
    bot.ask(approval_request_id="a%2Fb", title="Escape")
    assert [bot.get(f"/v1/approvals/{part}")["title"] for part in ("a%2fb", "a%252Fb")] == [
        "Slash",
        "Escape",
    ]
    assert "%2F" in bot.get("/v1/approvals/a/b").message


def test_another_sdks_id_keeps_its_slash():
    assert lenient_json.id_of("INV/1", "id") == "INV/1"
    assert lenient_json.id_of("INV/1\n", "id").startswith("INV_1_~")
