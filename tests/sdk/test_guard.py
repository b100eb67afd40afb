import asyncio
import contextvars
import inspect
import pickle
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest

from supervaize.protocol.agents import Call
from supervaize.sdk import (
    ActionFailed,
    ApprovalCancelled,
    ApprovalExpired,
    ApprovalPending,
    ApprovalRejected,
    ChangesRequested,
    Conflict,
    Money,
    OutcomeUnknown,
    idempotency_key,
    requires_approval,
)
from supervaize.sdk.client.connection import Connection
from supervaize.sdk.client.link import Link
from supervaize.sdk.runtime.running import Interrupted, RunningCall, running_call
from supervaize.sdk.testing import Sandbox, approve, expire, reject, request_changes
from tests.support.policies import rule

pytestmark = [pytest.mark.once, pytest.mark.xdist_group("sandbox")]


@pytest.fixture
def runs():
    return []


@pytest.fixture
def refund(runs):
    @requires_approval(id=lambda order_id, **_: f"refund-{order_id}", editable=["amount", "on"])
    def refund(order_id: str, amount: Decimal, on: date = date(2027, 1, 1)) -> Decimal:
        """Pays it back."""
        runs.append((amount, on, idempotency_key()))
        if order_id == "timeout":
            raise TimeoutError
        if order_id == "declined":
            raise ActionFailed("Declined.")
        return amount

    return refund


def test_it_keeps_the_signature_and_the_docstring(refund):
    assert (refund.__name__, refund.__doc__) == ("refund", "Pays it back.")
    assert list(inspect.signature(refund).parameters) == ["order_id", "amount", "on"]


def test_it_runs_once_with_the_approved_arguments_in_their_types(refund, runs):
    with Sandbox(answers=[approve(arguments={"amount": "60.50", "on": "2027-02-02"})]) as box:
        assert refund("A", 100) == Decimal("60.50")
        assert repr(refund(order_id="A", amount=Decimal(100))) == "Decimal('60.50')"
        with pytest.raises(Conflict):
            refund("A", Decimal(999))
        stored = box.account.get_approval_status_sync("refund-A")
    ((amount, on, key),) = runs
    assert (repr(amount), on, key[:4]) == ("Decimal('60.50')", date(2027, 2, 2), "svz-")
    assert stored.proposed_action.arguments == {
        "order_id": "A",
        "amount": "100",
        "on": "2027-01-01",
    }
    assert stored.outcome.status == "succeeded"


@pytest.mark.parametrize(
    ("order", "first", "second"),
    [("timeout", TimeoutError, OutcomeUnknown), ("declined", ActionFailed, ActionFailed)],
)
def test_after_an_exception_it_never_runs_again(refund, runs, order, first, second):
    with Sandbox(answers=[approve()]):
        for error in (first, second):
            with pytest.raises(error):
                refund(order, Decimal(5))
    assert len(runs) == 1


def test_a_rejection_carries_its_feedback_and_stands(refund, runs):
    with Sandbox(answers=[reject("Fraud")]):
        for amount in (5, 5, 4):
            with pytest.raises(ApprovalRejected) as raised:
                refund("A", Decimal(amount))
            assert raised.value.feedback == "Fraud"
    assert runs == []


def test_an_expiry_or_new_arguments_open_the_next_round(refund):
    with Sandbox(answers=[expire(), request_changes("Halve it"), approve()]) as box:
        for error in (ApprovalExpired, ChangesRequested, ChangesRequested):
            with pytest.raises(error):
                refund("A", Decimal(100))
        assert refund("A", Decimal(50)) == 50
        assert box.account.get_approval_status_sync("refund-A").round == 3


def test_concurrent_calls_of_an_async_method_pay_once():
    class Bank:
        paid = []

        @requires_approval(id="pay", exclude=["session"])
        async def pay(self, session: object, *amounts: int, idempotency_key: str, **notes: str):
            self.paid.append((amounts, notes, idempotency_key[:4]))
            await asyncio.sleep(0.1)
            return "paid"

    async def race():
        calls = [Bank().pay(object(), 1, 2, memo="x") for _ in range(5)]
        return await asyncio.gather(*calls, return_exceptions=True)

    with Sandbox(answers=[approve()]):
        results = asyncio.run(race())
    assert Bank.paid == [((1, 2), {"memo": "x"}, "svz-")]
    assert results == ["paid"] * 5


def test_an_object_with_an_async_call_is_awaited():
    class Transfer:
        async def __call__(self, amount: int):
            await asyncio.sleep(0)
            return amount

    with Sandbox(answers=[approve()]):
        assert asyncio.run(requires_approval(id="r", name="pay")(Transfer())(5)) == 5


def test_a_wait_that_ends_names_its_request(connected, bot):
    with pytest.raises(ApprovalPending) as raised:
        requires_approval(id="r", timeout=0)(lambda: None)()
    pending = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(pending, TimeoutError)
    assert (pending.approval_request_id, pending.review_url) == (
        "r",
        bot.get("/v1/approvals/r")["review_url"],
    )


def test_without_ask_again_an_expiry_stands(connected, bot, travel):
    guarded = requires_approval(id="r", timeout=0, ask_again=False)(lambda: None)
    with pytest.raises(ApprovalPending):
        guarded()
    travel(days=4)
    for _ in range(2):
        with pytest.raises(ApprovalExpired):
            guarded()
    assert bot.get("/v1/approvals/r")["round"] == 1


def test_a_call_that_a_policy_approves_takes_two_round_trips(connected, tenant, monkeypatch):
    tenant.policy("All", effect="approve")
    sent, call = [], Connection.call

    def recording(connection, method, path, *body, **options):
        sent.append(path.rpartition("/")[2])
        return call(connection, method, path, *body, **options)

    monkeypatch.setattr(Connection, "call", recording)
    assert requires_approval(id="r")(lambda: "paid")() == "paid"
    assert sent == ["approvals", "outcome"]


def test_a_later_round_has_the_attachments_of_an_iterator(connected, bot, travel, tmp_path):
    (tmp_path / "invoice.pdf").write_text("%PDF")
    guarded = requires_approval(id="r", timeout=0, attachments=lambda: tmp_path.glob("*.pdf"))(
        lambda: None
    )
    for round in (1, 2):
        with pytest.raises(ApprovalPending):
            guarded()
        asked = bot.get("/v1/approvals/r")
        assert (asked["round"], len(asked["attachments"])) == (round, 1)
        travel(days=4)


def test_a_replay_does_not_try_to_redeem_again(connected, tenant, puller, manager):
    tenant.policy("All", effect="approve")
    assert manager.post("/v1/agents/bot/jobs").ok
    call, guarded = Call.model_validate(tenant.claim()), requires_approval(id="r")(lambda: "paid")

    def attempt():
        running_call.set(RunningCall(call, Link().connection))
        return guarded()

    assert [contextvars.copy_context().run(attempt) for _ in range(2)] == ["paid"] * 2
    assert tenant.events("redemption.refused") == []


def test_a_hosted_call_that_meets_a_freeze_is_handed_back(connected, tenant, puller, manager):
    guarded = requires_approval(id="r", name="pay")(lambda: "paid")
    assert manager.post("/v1/agents/bot/jobs").ok
    running = RunningCall(Call.model_validate(tenant.claim()), Link().connection, suspends=True)
    assert manager.decide(
        puller.ask(approval_request_id="r", action={"name": "pay"}), "approved"
    ).ok
    assert manager.post("/v1/freeze", {"reason": "Incident"}).ok
    context = contextvars.copy_context()
    context.run(running_call.set, running)
    with pytest.raises(Interrupted):
        context.run(guarded)
    assert puller.get("/v1/approvals/r")["redemption"] == "available"
    call = running.call.model_dump()
    assert tenant.finish(call, suspended=running.suspension.as_json())["status"] == "pending"
    assert tenant.claim() is None
    assert manager.post("/v1/unfreeze").ok
    assert tenant.claim()["call_id"] == call["call_id"]


def test_policies_judge_money_and_a_later_rejection_runs_nothing(runs):
    @requires_approval(id=lambda amount: f"pay-{amount}", timeout=0)
    def pay(amount: Annotated[int, Money("ISK", minor_units=True, exponents={"isk": 2})] | None):
        runs.append(amount)

    small = rule("approve", ("amount", "lte", {"ISK": 100}), action="pay")
    with Sandbox() as box:
        assert box.apply_policies({"Small": small}).added == ["Small"]
        assert list(box.member().export_policies_sync()) == ["Small"]
        assert box.try_policies({"name": "pay", "arguments": {"amount": 1}}).effect == "review"
        pay(10_000)
        with pytest.raises(ApprovalPending):
            pay(10_100)
        box.reply(approve())
        box.add_policy("Stop", effect="reject")
        with pytest.raises(ApprovalCancelled, match="Policy 'Stop' rejects this"):
            pay(10_100)
    assert runs == [10_000]
