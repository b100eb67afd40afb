"""Guarded tools inside a hosted method, which is replayed after each decision."""

from contextlib import suppress
from contextvars import copy_context

import pydantic_ai
import pytest
from pydantic_ai import messages
from pydantic_ai.models.function import FunctionModel

from supervaize.protocol.agents import Call
from supervaize.sdk.client.link import Link
from supervaize.sdk.pydantic_ai import guarded_tool
from supervaize.sdk.runtime.running import RunningCall, running_call
from tests.frameworks import bank
from tests.support.tenant import ALL_METHODS

pytestmark = pytest.mark.frameworks


def refund(amount: int):
    """Pay cash back."""
    return bank.pay(f"cash {amount}")


def voucher(amount: int):
    """Give a voucher."""
    return bank.pay(f"voucher {amount}")


def model(history, _):
    said = [part for one in history for part in one.parts if part.part_kind == "tool-return"]
    if said and said[-1].outcome == "success":
        return messages.ModelResponse([messages.TextPart("Done")])
    name, amount = ("voucher", 80) if said else ("refund", 50)
    return messages.ModelResponse([messages.ToolCallPart(name, {"amount": amount})])


def test_a_call_that_was_sent_back_does_not_get_the_next_rounds_approval(office):
    tools = [guarded_tool(function, wait=True, id="order") for function in (refund, voucher)]
    assert office.bot.put("/v1/agents/bot", ALL_METHODS).ok
    office.start("bot")
    call = Call.model_validate(office.bot.post("/v1/calls/claim")["call"])

    def is_suspended():
        running_call.set(running := RunningCall(call, Link().connection, suspends=True))
        with suppress(BaseException):
            pydantic_ai.Agent(FunctionModel(model), tools=tools).run_sync("Settle it.")
        return running.suspension is not None

    assert copy_context().run(is_suspended)
    assert office.manager.decide("/v1/approvals/order", "request_changes", feedback="No cash").ok
    assert copy_context().run(is_suspended)
    assert office.manager.decide("/v1/approvals/order", "approved", revision=2).ok
    assert not copy_context().run(is_suspended)
    assert bank.paid() == ["voucher 80"]


def test_a_tool_with_no_id_is_refused_since_a_replay_would_pay_again(office):
    assert office.manager.put("/v1/policies/all", {"effect": "approve"}).ok
    assert office.bot.put("/v1/agents/bot", ALL_METHODS).ok
    office.start("bot")
    call = Call.model_validate(office.bot.post("/v1/calls/claim")["call"])
    context = copy_context()
    context.run(running_call.set, RunningCall(call, Link().connection))
    agent = pydantic_ai.Agent(FunctionModel(model), tools=[guarded_tool(refund)])
    with pytest.raises(TypeError, match="give guarded_tool an id"):
        context.run(agent.run_sync, "Settle it.")
    assert bank.paid() == []
