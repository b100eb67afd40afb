"""The TypeScript `Account`, and the values that JavaScript holds."""

import json

import pytest

from tests.frameworks.bank import paid
from tests.support.bank import declare

pytestmark = pytest.mark.frameworks

ADA = {"user_id": "ada", "tenant_id": "shop-1"}
PAID = {"status_code": 200, "body": {"id": "re_1"}}


@pytest.fixture
def shop(office, node, bank):
    assert declare(office, bank.url).ok
    return lambda *arguments: json.load(node("cancellation.js", *arguments).stdout)


def test_a_customer_chooses_and_then_the_order_is_cancelled(office, node, shop, bank):
    asked = shop("ask", ADA)
    office.bot.ask(title="Anything else?", owner=ADA)
    assert sorted(shop("list", ADA)) == [["approval", None], ["clarification", "c7"]]
    assert shop("list", ADA | {"tenant_id": "shop-2"}) == []
    agent = node("cancellation.js", "cancel", asked)
    answer = {"id": asked, "value": "store_credit", **ADA}
    assert shop("answer", answer | {"tenant_id": "shop-2"}) == "NotFound"
    assert shop("answer", answer | {"value": "cash"}) == "Invalid"
    assert shop("answer", answer) == "answered"
    assert shop("answer", answer | {"value": "card_refund"}) == "Conflict"
    (request,) = office.pending("chat-7")
    assert bank.paid == []
    assert office.manager.decide(request, "approved").ok
    assert json.load(agent.stdout) == PAID
    assert [one.json()["metadata"] for one in bank.received] == [{"refund": "store_credit"}]
    job = office.manager.get("/v1/jobs/chat-7")
    assert (job["status"], job["total_cost"]) == ("completed", "0.02")


def test_run_returns_or_throws_as_in_python(office, shop, bank):
    assert shop("run", {"id": "no", "timeout": 0}) == "ApprovalPending"
    assert office.manager.decide("/v1/approvals/no", "rejected").ok
    assert shop("run", {"id": "no"}) == "ApprovalRejected"
    assert shop("pause", {"expires_in_hours": 0.0001}) == "expired"
    office.manager.account.apply_policies_sync({"All": {"effect": "approve"}})
    assert [shop("run", {"id": "yes"}) for _ in range(2)] + bank.paid == [PAID, PAID, "A1"]
    bank.script += [402, 500, (429, {"Retry-After": "600"}, b"")]
    assert shop("run", {"id": "declined"}) == "ActionFailed"
    assert shop("run", {"id": "lost"}) == "OutcomeUnknown"
    assert shop("run", {"id": "slow", "timeout": 1}) == "StillSending"


def test_values_and_signals(office, node):
    assert office.manager.put("/v1/policies/Echo", {"effect": "approve", "action": "echo"}).ok
    tests = node("values.test.js", MANAGER_KEY=office.manager.key)
    report = tests.stdout.read().decode()
    assert (tests.wait(), paid()) == (0, []), report
