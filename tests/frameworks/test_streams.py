"""A streaming app, or one with middleware, learns that its run is suspended."""

import asyncio
import json

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from supervaize.sdk import langgraph
from supervaize.sdk import pydantic_ai as for_pydantic_ai
from tests.frameworks import bank
from tests.frameworks.conversations import ChatModel, pydantic_model

pytestmark = pytest.mark.frameworks
ASKED, THREAD = {"messages": ["Refund order 1042."]}, {"configurable": {"thread_id": "t"}}


def graph_with(**options):
    tools = [langgraph.guarded_tool(bank.refund)]
    return create_agent(ChatModel(), tools, checkpointer=InMemorySaver(), **options)


def pending_ids(office):
    return [path.split("/")[-1] for path in office.pending()]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "how",
    [
        *({"stream_mode": mode} for mode in ("values", "updates", "tasks", "debug")),
        {"stream_mode": ["messages", "custom", "checkpoints", "updates"]},
        {"stream_mode": ["messages", "values"], "subgraphs": True},
    ],
)
def test_a_langgraph_stream_names_its_request(office, version, how):
    graph = graph_with()
    chunks = list(graph.stream(ASKED, THREAD, version=version, **how))
    waiting = [chunk for chunk in chunks if langgraph.waiting_for(chunk)]
    assert (
        langgraph.waiting_for(waiting[-1]) == langgraph.waiting_for(chunks) == pending_ids(office)
    )
    assert office.manager.decide(office.pending()[0], "approved").ok
    after = list(graph.stream(langgraph.resume(waiting[-1]), THREAD, version=version, **how))
    assert (langgraph.waiting_for(after[-1]), bank.paid()) == ([], ["1042 89.90"])


@pytest.mark.parametrize(
    "given",
    [
        None,
        "text",
        iter([]),
        {"type": "new", "ns": (), "data": {}},
        {"event": "x", "run_id": 1, "data": {}},
    ],
)
def test_langgraph_raises_on_what_it_does_not_understand(given):
    with pytest.raises(TypeError, match="Give a graph's result"):
        langgraph.waiting_for(given)


class ReportsErrors(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        try:
            return handler(request)
        except Exception:  # noqa: BLE001 - as applications do
            return ToolMessage("It failed.", tool_call_id=request.tool_call["id"])

    async def awrap_tool_call(self, request, handler):
        try:
            return await handler(request)
        except Exception:  # noqa: BLE001
            return ToolMessage("It failed.", tool_call_id=request.tool_call["id"])


@pytest.mark.parametrize("is_async", [False, True])
def test_middleware_that_catches_everything_cannot_swallow_the_interrupt(office, is_async):
    graph = graph_with(middleware=[ReportsErrors()])

    def run(given):
        return (
            asyncio.run(graph.ainvoke(given, THREAD)) if is_async else graph.invoke(given, THREAD)
        )

    result = run(langgraph.resume(run(ASKED)))
    assert (langgraph.waiting_for(result), len(graph.get_state(THREAD).values["messages"])) == (
        pending_ids(office),
        2,
    )
    assert office.manager.decide(office.pending()[0], "approved").ok
    assert json.loads(run(langgraph.resume(result))["messages"][-1].content) == ["Paid 1042 89.90"]


def test_a_pydantic_ai_stream_names_its_request(office):
    async def call_the_tool(messages, _):
        yield {0: DeltaToolCall("refund", '{"order": "1042", "amount": "5"}')}

    agent = pydantic_ai.Agent(
        FunctionModel(stream_function=call_the_tool),
        tools=[for_pydantic_ai.guarded_tool(bank.refund)],
        output_type=[str, pydantic_ai.DeferredToolRequests],
    )

    async def events():
        async with agent.run_stream_events("Refund") as stream:
            with pytest.raises(TypeError, match="one of its events"):
                for_pydantic_ai.waiting_for(stream)
            return [event async for event in stream]

    first, *_, last = asyncio.run(events())
    assert [*map(for_pydantic_ai.waiting_for, (first, last))] == [[], pending_ids(office)]


def test_the_last_node_of_a_pydantic_ai_run_names_its_request(office):
    tools, outputs = (
        [for_pydantic_ai.guarded_tool(bank.refund)],
        [str, pydantic_ai.DeferredToolRequests],
    )
    agent = pydantic_ai.Agent(FunctionModel(pydantic_model), tools=tools, output_type=outputs)

    async def nodes():
        async with agent.iter(*ASKED["messages"]) as run:
            return [node async for node in run]

    assert for_pydantic_ai.waiting_for(asyncio.run(nodes())[-1]) == pending_ids(office)
