import pytest

from tests.support.clients import ALL_FIELD_TYPES, form_of, invoice, refund, scheduled
from tests.support.live import ROOT, skip_without

pytestmark = [pytest.mark.once, pytest.mark.slow]

AXE = ROOT / ".cache/node_modules/axe-core/axe.min.js"
PAGES = (
    "",
    "overview/",
    "account/",
    "password_change/",
    "approvals/approvalrequest/",
    "approvals/policy/add/",
    "cases/agent/",
    "workspaces/membership/",
    "workspaces/membership/invite/",
    "workspaces/auditevent/",
)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_pages_pass_axe_and_fit_the_screen(visit, live, scheme, width):
    if not AXE.exists():
        skip_without("axe-core")
    bot, colleague = live.bot, live.member("ana")
    assert bot.put(
        "/v1/agents/bot", {"methods": {"job_start": {}}, "scheduled_methods": ["bot.follow_up"]}
    ).ok
    case = bot.new_case(bot.new_job(name="Watched " + "x" * 80))
    assert bot.post(
        f"{case}/steps", [{"error": "No", "payload": {"a": 1}, "cost": 1}, scheduled(hours=1)]
    ).ok
    assert live.manager.key
    keys = {
        "action": refund(),
        "editable": ["amount"],
        "description": "# Why\n[Read](https://example.com)",
    }
    edited = bot.ask(case, quorum=2, expires_in_hours=0.5, **keys)
    assert colleague.decide(edited, "approved", arguments={"amount": "1"}).ok
    form = bot.ask(case, form=form_of(*ALL_FIELD_TYPES))
    lines = bot.ask(case, **invoice(["lines", "payee.iban"]))
    assert bot.put("/v1/agents/bot/recurrences/daily", {"cron": "@daily", "time_zone": "UTC"}).ok
    page = visit(live.manager, color_scheme=scheme, viewport={"width": width, "height": 800})
    faults = []

    def check():
        page.wait_for_load_state()
        page.evaluate(AXE.read_text())
        for violation in page.evaluate("axe.run({preload: false})")["violations"]:
            faults.append((page.url, violation["id"], violation["nodes"][0]["html"][:120]))
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append((page.url, "wider than the screen"))

    for address in [f"/admin/{name}" for name in PAGES] + [
        bot.get(r)["review_url"] for r in (edited, lines, form)
    ]:
        page.goto(address)
        check()
    page.get_by_role("button", name="Answer").click()
    check()
    page.get_by_role("link", name="Watched").click()
    check()
    page.goto(bot.get(lines)["review_url"])
    page.locator("tbody input[type=text]").first.fill("Another part")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Confirm").wait_for()
    check()
    page.goto("/admin/")
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Approve").click()
    page.wait_for_url("**/bulk/")
    check()
    page.goto("/admin/cases/agent/")
    for link in ("bot", "daily"):
        page.get_by_role("link", name=link, exact=True).first.click()
        check()
    page.context.clear_cookies()
    page.goto("/admin/")
    check()
    assert faults == []
