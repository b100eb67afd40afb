"""What LangGraph allows and the other frameworks do not: old models, and any state."""

from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from pydantic import v1

from supervaize.protocol.errors import Invalid
from supervaize.sdk import langgraph
from tests.frameworks import bank
from tests.frameworks.conversations import ChatModel

pytestmark = pytest.mark.frameworks
THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    archive: list
    chat: Annotated[list, add_messages]


class Payment(v1.BaseModel):
    to: str


def graph_of(function):
    node = ToolNode([langgraph.guarded_tool(function)], messages_key="chat")
    return (
        StateGraph(State).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())
    )


def calling(name, **arguments):
    return [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "call_0"}])]


@pytest.mark.filterwarnings("ignore:Mixing V1 models")
def test_an_argument_of_pydantic_1_is_refused_rather_than_hidden(office):
    def pay(payment: Payment):
        """Pay."""

    with pytest.raises(Invalid, match="payment"):
        graph_of(pay).invoke({"chat": calling("pay", payment={"to": "Eve"})}, THREAD)


def test_an_archived_call_with_the_same_id_is_another_call(office):
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    graph, state = graph_of(bank.refund), {"chat": []}
    for order in ("1", "2"):
        chat = calling("refund", order=order, amount="5")
        state = graph.invoke({"archive": state["chat"], "chat": chat}, THREAD)
    assert len(bank.paid()) == 2


def test_a_call_that_cannot_be_told_from_another_does_not_run(office):
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    old, new = (calling("refund", order=order, amount="5") for order in ("1", "2"))
    old[0].id = "old"
    state = graph_of(bank.refund).invoke({"archive": old, "chat": new}, THREAD)
    assert ("two lists" in state["chat"][-1].content, bank.paid()) == (True, [])


def test_a_constant_prompt_and_thread_do_not_make_two_conversations_one_job(approving):
    opening = [HumanMessage("Refund order 1042.", id="prompt"), AIMessage("Like so.", id="example")]
    for _customer in range(2):
        tools = [langgraph.guarded_tool(bank.refund)]
        graph = create_agent(ChatModel(), tools, checkpointer=InMemorySaver())
        graph.invoke({"messages": opening}, THREAD)
    assert (len(approving.manager.get("/v1/jobs")["results"]), len(bank.paid())) == (2, 2)
