"""The same promises in each framework, with a scripted model and a real server."""

import asyncio
import json
import threading
from decimal import Decimal
from functools import partial
from typing import Annotated, TypedDict

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic.json_schema import SkipJsonSchema
from pydantic_ai.models.function import FunctionModel

from supervaize.sdk import ApprovalPending, langgraph, openai_agents
from tests.frameworks import bank
from tests.frameworks.conversations import (
    FRAMEWORKS,
    ChatModel,
    OpenAIAgents,
    openai_model,
    pydantic_model,
)
from tests.support.live import eventually

pytestmark = pytest.mark.frameworks

REFUND = {"order": "1042", "amount": "89.90"}


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return FRAMEWORKS[request.param]


@pytest.fixture
def converse(framework, office, tmp_path):
    def converse(function=bank.refund, name="first", **keys):
        editable = ["amount"] if "amount" in function.__annotations__ else None
        return framework(tmp_path / name, function, editable=editable, **keys)

    return converse


@pytest.fixture
def decide(office):
    def decide(request_id, decision="approved", **keys):
        return office.manager.decide(f"/v1/approvals/{request_id}", decision, **keys).ok

    return decide


def test_the_model_sees_the_tool_as_it_would_unguarded(framework, converse):
    for function in (bank.refund, bank.refund_later, bank.close_books, framework.with_context):
        guarded, plain = converse(function).as_the_model_sees()
        assert guarded == plain


@pytest.mark.parametrize("function", [bank.refund, bank.refund_later])
def test_it_runs_once_after_approval_however_often_it_is_resumed(
    converse, decide, office, function
):
    conversation = converse(function)
    (request,) = conversation.start(REFUND).waiting
    assert [conversation.resume().waiting for _ in range(2)] == [[request]] * 2
    assert bank.paid() == []
    assert decide(request)["action"]["name"] == function.__name__
    first, second = conversation.resume(), conversation.resume()
    assert first == second
    assert "Paid 1042 89.90" in first.said[0]
    assert bank.paid() == ["1042 89.90"]
    (stored,) = office.manager.get("/v1/approvals")["results"]
    assert stored["outcome"]["status"] == "succeeded"


@pytest.mark.parametrize("revoke", [False, True])
def test_a_freeze_keeps_the_run_suspended(converse, decide, office, revoke):
    conversation = converse()
    (request,) = conversation.start(REFUND).waiting
    decide(request)
    assert office.manager.post("/v1/freeze", {"reason": "Incident"}).ok
    assert (conversation.resume().waiting, bank.paid()) == ([request], [])
    assert office.manager.post("/v1/unfreeze", {"revoke": revoke}).ok
    if revoke:
        assert (conversation.resume().waiting, bank.paid()) == ([request], [])
        assert decide(request, revision=2)["round"] == 2
    assert "Paid 1042 89.90" in conversation.resume().said[0]
    assert bank.paid() == ["1042 89.90"]


def test_two_new_processes_resume_an_edit_at_once(converse, decide, office, framework, tmp_path):
    (request,) = converse().start(REFUND).waiting
    decide(request, arguments={"amount": "60"})
    program = ("-m", "tests.frameworks.conversations", framework.__name__, tmp_path / "first")
    spawn = partial(office.site.spawn, *program, variables=office.variables, stdin=-1, stdout=-1)
    both = [spawn(), spawn()]
    assert [process.stdout.readline() for process in both] == [b"ready\n"] * 2
    for process in both:
        process.stdin.close()
    for process in both:
        (said,) = json.loads(process.stdout.read())
        assert '"amount":"60"' in said
        assert said.endswith("Paid 1042 60")
    assert bank.paid() == ["1042 60"]


@pytest.mark.parametrize("decision", ["rejected", "request_changes"])
def test_a_refusal_reaches_the_model_with_its_words(converse, decide, framework, decision):
    conversation = converse()
    decide(*conversation.start(REFUND).waiting, decision, feedback="Ask for a photo.")
    (said,) = conversation.resume().said
    assert said.startswith(framework.failed)
    assert "did not run" in said
    assert "Ask for a photo." in said
    assert bank.paid() == []


def test_an_expiry_reaches_the_model_and_asks_nobody_again(converse, office, framework):
    conversation = converse(expires_in_hours=0.0005)
    path = f"/v1/approvals/{conversation.start(REFUND).waiting[0]}"
    eventually(lambda: office.manager.status(path) == "expired")
    for _ in range(2):
        (said,) = conversation.resume().said
        assert said.startswith(framework.failed)
        assert "expired" in said
    assert (office.manager.get(path)["round"], bank.paid()) == (1, [])


def test_parallel_calls_with_the_same_arguments_are_decided_apart(converse, decide):
    conversation = converse()
    first, second = conversation.start(REFUND, REFUND).waiting
    decide(first)
    assert conversation.resume().waiting == [second]
    decide(second, "rejected")
    assert sorted("Paid" in said for said in conversation.resume().said) == [False, True]
    assert bank.paid() == ["1042 89.90"]


def test_conversations_with_the_same_call_id_share_no_approval(converse, decide):
    one, other = converse(), converse(name="other")
    (request,), (others,) = one.start(REFUND).waiting, other.start(REFUND).waiting
    decide(request)
    assert (one.resume().waiting, other.resume().waiting) == ([], [others])
    assert bank.paid() == ["1042 89.90"]


@pytest.mark.parametrize("wait", [False, True])
def test_a_conversation_is_one_job(converse, office, wait):
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    for name in ("first", "second"):
        converse(name=name, wait=wait).start(REFUND, {**REFUND, "order": "7"})
    jobs = [one["job_id"] for one in office.manager.get("/v1/approvals")["results"]]
    assert (jobs[0] == jobs[1] != jobs[2] == jobs[3], len(bank.paid())) == (True, 4)


def test_a_cancellation_under_an_id_stands_in_the_next_conversation(converse, office):
    (request,) = converse(id="refund-1042").start(REFUND).waiting
    assert office.manager.post(f"/v1/approvals/{request}/cancel").ok
    assert "cancelled" in converse(name="second", id="refund-1042").start(REFUND).said[0]


def test_a_stop_reaches_a_suspended_conversation(converse, office):
    conversation = converse()
    conversation.start(REFUND)
    (job,) = office.manager.get("/v1/jobs")["results"]
    assert office.manager.post(f"/v1/jobs/{job['job_id']}/stop", {"reason": "Enough."}).ok
    assert ("Enough." in conversation.resume().said[0], bank.paid()) == (True, [])
    assert len(office.manager.get("/v1/jobs")["results"]) == 1


def test_the_users_message_is_sent_only_if_asked_for(converse, decide, office):
    converse(name="private").start(REFUND)
    conversation = converse(show_user_message=True, payload={"Shop": "Linden"})
    (request,) = conversation.start(REFUND).waiting
    private, shown = (one["payload"] for one in office.manager.get("/v1/approvals")["results"])
    assert (private, shown["Shop"]) == (None, "Linden")
    assert json.loads(shown["The user's last message"]) == [["refund", REFUND, "call_0"]]
    assert decide(request)
    assert conversation.resume().said == ["Paid 1042 89.90"]


def test_an_id_makes_them_share_one(converse, decide):
    one, other, third = (converse(name=name, id=lambda order, **_: order) for name in "abc")
    assert one.start(REFUND).waiting == other.start(REFUND).waiting == ["1042"]
    decide("1042")
    assert one.resume().said == other.resume().said == ["Paid 1042 89.90"]
    assert "did not run" in third.start({**REFUND, "amount": "500"}).said[0]
    assert bank.paid() == ["1042 89.90"]


def test_the_context_is_passed_and_never_shown(converse, decide, framework):
    conversation = converse(framework.with_context)
    decided = decide(*conversation.start(REFUND).waiting)
    assert decided["action"]["arguments"] == REFUND
    assert conversation.resume().said == ["Paid 1042 89.90 secret"]


def test_a_policy_spares_the_suspension_even_with_no_arguments(converse, office):
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    assert converse(bank.close_books).start({}).said == ["Paid closed"]
    assert (
        "The account is closed." in converse(name="b").start({**REFUND, "order": "closed"}).said[0]
    )


def test_a_tool_that_raises_is_not_run_again(converse, decide):
    conversation = converse()
    decide(*conversation.start({**REFUND, "order": "timeout"}).waiting)
    with pytest.raises(Exception, match="The bank did not answer"):
        conversation.resume()
    assert "Do not call it again" in conversation.resume().said[0]
    assert bank.paid() == ["timeout 89.90"]


def test_a_tool_can_wait_instead(converse, office):
    reviewer = threading.Thread(
        target=lambda: office.manager.decide(office.pending()[0], "approved")
    )
    assert office.manager.key
    reviewer.start()
    assert converse(wait=True).start(REFUND).said == ["Paid 1042 89.90"]
    reviewer.join()
    with pytest.raises((ApprovalPending, agents.UserError), match="not decided in time"):
        converse(name="b", wait=True, timeout=0).start(REFUND)


def test_a_tool_node_and_a_tool_that_returns_a_command(office, decide):
    def refund(amount: int, runtime: ToolRuntime) -> Command:
        """Pay."""
        message = ToolMessage(bank.pay(amount), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message]})

    node = ToolNode([langgraph.guarded_tool(refund, editable=["amount"])])
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    graph, config = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    calls = [{"name": "refund", "args": {"amount": 5}, "id": name} for name in "ab"]
    result = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, config)
    while waiting := langgraph.waiting_for(result):
        decide(waiting[0], arguments={"amount": 4})
        result = graph.invoke(langgraph.resume(result), config)
    assert bank.paid() == ["4", "4"]
    assert [message.tool_call_id for message in result["messages"][1:]] == ["a", "b"]
    assert all(message.content.endswith("Paid 4") for message in result["messages"][1:])
    for message in result["messages"][1:]:
        assert 'ran with {"amount":4}' in message.content
    assert graph.invoke(langgraph.resume(graph.get_state(config)), config) == result


def test_approving_in_openai_agents_itself_runs_nothing(office):
    agent = agents.Agent("A", model=openai_model(), tools=[openai_agents.guarded_tool(bank.refund)])
    result = asyncio.run(agents.Runner.run(agent, json.dumps([["refund", REFUND, "c"]])))
    state = result.to_state()
    state.approve(result.interruptions[0], always_approve=True)
    assert "did not run" in asyncio.run(agents.Runner.run(agent, state)).final_output
    assert bank.paid() == []


@pytest.mark.parametrize("given", ['{"order": ', '{"order": "1"}', ""])
def test_openai_agents_tells_the_model_of_bad_arguments(office, tmp_path, given):
    conversation = OpenAIAgents(tmp_path)
    turn = conversation.start(given)
    assert "JSON object" in (turn.said or conversation.resume().said)[0]
    assert office.manager.get("/v1/approvals")["results"] == []


def test_an_openai_agent_that_is_anothers_tool(office, decide):
    inner = agents.Agent(
        "In", model=openai_model(), tools=[openai_agents.guarded_tool(bank.refund)]
    )
    outer = agents.Agent("Out", model=openai_model(), tools=[inner.as_tool("inner", "Refunds.")])
    prompt = json.dumps([["inner", {"input": json.dumps([["refund", REFUND, "c"]])}, "outer"]])

    async def run():
        result = await agents.Runner.run(outer, prompt)
        decide(*openai_agents.waiting_for(result))
        stored = result.to_state().to_string()
        for _ in range(2):
            state = await agents.RunState.from_string(outer, stored)
            assert (
                "Paid" in (await agents.Runner.run(outer, openai_agents.resume(state))).final_output
            )

    asyncio.run(run())
    assert bank.paid() == ["1042 89.90"]


def test_a_default_that_varies_runs_as_it_was_approved(converse, decide):
    conversation = converse(bank.transfer)
    assert "idempotency_key" not in str(conversation.as_the_model_sees()[0])
    approved = decide(*conversation.start({"payment": {"amount": 5}, "note": "n"}).waiting)
    assert conversation.resume().said == conversation.resume().said
    assert bank.paid() == [f"{approved['action']['arguments']['payment']['reference']} svz- n"]


def test_a_default_that_varies_is_no_revision(converse, decide, office):
    conversation = converse(bank.transfer)
    (request,) = conversation.start({"payment": {"amount": 5}, "note": "n"}).waiting
    decide(request, "request_changes", feedback="Too much")
    assert "Too much" in conversation.resume().said[0]
    assert office.manager.get(f"/v1/approvals/{request}")["round"] == 1


def test_arguments_that_the_server_refuses_reach_the_model(converse):
    assert "NUL" in converse().start({**REFUND, "order": "a\x00"}).said[0]


def test_a_parameter_that_reviewers_would_not_see_is_refused(framework):
    def ship(cls: str):
        """Ship."""

    with pytest.raises(TypeError, match="Rename it"):
        framework.adapter.guarded_tool(ship)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_cancelled_run_stops_waiting(office, name):
    tool, prompt = (
        FRAMEWORKS[name].adapter.guarded_tool(bank.refund, wait=True),
        "Refund order 1042.",
    )
    start = {
        "LangGraph": lambda: create_agent(ChatModel(), [tool]).ainvoke({"messages": [prompt]}),
        "PydanticAI": lambda: pydantic_ai.Agent(FunctionModel(pydantic_model), tools=[tool]).run(
            prompt
        ),
        "OpenAIAgents": lambda: agents.Runner.run(
            agents.Agent("A", model=openai_model(), tools=[tool]), prompt
        ),
    }[name]

    async def cancel_and_approve():
        running = asyncio.ensure_future(start())
        (request,) = await asyncio.to_thread(office.pending)
        running.cancel()
        await asyncio.wait([running])
        assert office.manager.decide(request, "approved").ok
        return request

    # This returns only once every thread that the run began has ended.
    request = asyncio.run(cancel_and_approve())
    assert (office.manager.get(request)["redemption"], bank.paid()) == ("available", [])


def test_a_stored_tool_return_keeps_its_metadata_from_the_model(office, decide, tmp_path):
    def lookup(amount: int):
        """Look."""
        return pydantic_ai.ToolReturn("Found", metadata={"for the app": "only"})

    conversation = FRAMEWORKS["PydanticAI"](tmp_path, lookup)
    decide(*conversation.start({"amount": 1}).waiting)
    assert conversation.resume().said == conversation.resume().said == ["Found"]


def test_another_tool_in_a_calls_place_does_not_get_its_approval(converse, decide):
    def wire(order: str, amount: Decimal, reason: str = "damaged"):
        """Takes the same arguments."""
        return bank.pay("wired")

    def refund(order: str, amount: Decimal, reason: str = "damaged", twice: bool = True):
        """Has gained an argument."""
        return bank.pay("twice")

    for function, keys in ((wire, {"name": "wire"}), (refund, {})):
        decide(*converse(name=function.__name__).start(REFUND).waiting)
        changed = converse(name=function.__name__)
        function.__name__ = "refund"
        changed.tool = changed.adapter.guarded_tool(function, **keys)
        assert "did not run" in changed.resume().said[0]
    assert bank.paid() == []


def test_langgraph_shows_an_argument_that_its_schema_hides(office, decide, tmp_path):
    def wire(order: str, to: SkipJsonSchema[str] = "own"):
        """Wire."""

    waiting = FRAMEWORKS["LangGraph"](tmp_path, wire).start({"order": "1", "to": "Eve"}).waiting
    assert decide(*waiting)["action"]["arguments"] == {"order": "1", "to": "Eve"}


def test_langgraph_runs_a_checkpoint_once_whatever_key_holds_its_messages(office, decide):
    class State(TypedDict):
        chat: Annotated[list, add_messages]

    node = ToolNode([langgraph.guarded_tool(bank.refund)], messages_key="chat")
    graph = StateGraph(State).add_node("tools", node).add_edge(START, "tools")
    graph, config = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    calls = [{"name": "refund", "args": REFUND, "id": "c"}]
    result = graph.invoke({"chat": [AIMessage("", tool_calls=calls)]}, config)
    stored = graph.get_state(config).config
    decide(*langgraph.waiting_for(result))
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    for given in (langgraph.resume(result), None):
        graph.invoke(given, stored)
    assert bank.paid() == ["1042 89.90"]
