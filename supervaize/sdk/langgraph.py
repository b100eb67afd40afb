"""Guarded tools for LangGraph, and so for LangChain's `create_agent`."""

import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, NamedTuple

from langchain_core.messages import LC_AUTO_PREFIX, AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException
from langchain_core.utils.pydantic import get_fields
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, interrupt

from supervaize.sdk import langgraph_interrupts
from supervaize.sdk.client import sync
from supervaize.sdk.client.results import ApprovalPending
from supervaize.sdk.guard.signatures import signature_of
from supervaize.sdk.guard.tools import (
    REQUEST_KEY,
    GuardedTool,
    ToolCall,
    ToolRefused,
    ToolResult,
    as_tool,
    request_id_at,
)

__all__ = ["guarded_tool", "resume", "waiting_for"]

# The tool takes these beside the function's own parameters. The model sees neither.
_INJECTED = {
    "supervaize_call_id": Annotated[str, InjectedToolCallId],
    "supervaize_state": Annotated[Any, InjectedState],
}


def guarded_tool(function: Callable[..., Any], *, wait: bool = False, **keys: Any) -> BaseTool:
    """A tool that runs only as approved, and once. `keys` are those of `requires_approval`.

    A pending request interrupts the graph, unless `wait` is set.
    """
    if isinstance(function, BaseTool):
        raise TypeError("Give guarded_tool() the plain function, without @tool.")
    schema: Any = StructuredTool.from_function(function).tool_call_schema
    # Not the JSON schema's properties: the model's value is taken for one that it hides, too.
    for_model = get_fields(schema)
    context = [name for name in signature_of(function).parameters if name not in for_model]
    tool = GuardedTool(function, context, wait=wait, keys=keys)

    async def guarded(
        *args: Any, supervaize_call_id: str, supervaize_state: Any = None, **kwargs: Any
    ) -> Any:
        graph = ensure_config()["configurable"]
        made = _tool_call(graph, supervaize_state, supervaize_call_id)
        try:
            return _with_note(await tool.run(made, args, kwargs), supervaize_call_id)
        except ToolRefused as refusal:
            raise ToolException(str(refusal)) from refusal
        except ApprovalPending as pending:
            if wait or "checkpoint_ns" not in graph:
                raise
            # Each earlier resumption makes `interrupt` return once before it raises.
            while True:
                interrupt(
                    {REQUEST_KEY: pending.approval_request_id, "review_url": pending.review_url}
                )

    def blocking(*args: Any, **kwargs: Any) -> Any:
        return sync.run_blocking(guarded(*args, **kwargs))

    func, coroutine = (_with_injected(as_tool(function, body)) for body in (blocking, guarded))
    return StructuredTool.from_function(
        None if tool.may_be_async else func, coroutine, handle_tool_error=True
    )


def waiting_for(result: Any) -> list[str]:
    """The ids of the requests that a run waits for.

    Takes its result, a chunk of its stream, or `graph.get_state()`'s.
    """
    return list(dict.fromkeys(langgraph_interrupts.held_by(result).values()))


def resume(result: Any) -> Command[Any]:
    """The input with which the graph goes on. It approves nothing: each tool asks the server."""
    return Command(resume=dict.fromkeys(langgraph_interrupts.held_by(result), "ask again"))


def _with_injected(wrapper: Any) -> Any:
    signature = signature_of(wrapper)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _INJECTED.items()
    ]
    parameters = sorted([*signature.parameters.values(), *added], key=lambda item: item.kind)
    wrapper.__signature__ = signature.replace(parameters=parameters)
    wrapper.__annotations__ = {**wrapper.__annotations__, **_INJECTED}
    return wrapper


def _tool_call(graph: Mapping[str, Any], state: Any, call_id: str) -> ToolCall:
    """Tie a call to its message, which stays the same when an old checkpoint is resumed."""
    found = [one for messages in _lists_in(state) if (one := _latest_call(messages, call_id))]
    thread = graph.get("thread_id")
    name = "LangGraph conversation" if thread is None else f"LangGraph thread {thread}"
    if not found:
        request_id = request_id_at(graph.get("checkpoint_ns") or uuid.uuid4(), call_id)
        return ToolCall(request_id, None, name, None)
    # Some models number their calls, so an old conversation in the state can hold the same id.
    call, *others = [one for one in found if not one.is_answered] or found
    if any(one.message.id != call.message.id for one in others):
        raise ToolException(
            f"The tool did not run: two lists in the graph's state hold a call {call_id!r} "
            "with no result, so it is not clear which one this is."
        )
    if sum(one["id"] == call_id for one in call.message.tool_calls) > 1:
        raise ToolException("The tool did not run: two calls had one id. Make one at a time.")
    request_id = request_id_at(thread, call.first_id, call.message.id, call_id)
    return ToolCall(request_id, (thread, *call.opening), name, call.user_message)


class _Call(NamedTuple):
    message: AIMessage
    # That of the first message in its list.
    first_id: str | None
    is_answered: bool
    user_message: str | None
    opening: list[str | None]


def _latest_call(messages: Sequence[Any], call_id: str) -> _Call | None:
    is_answered = False
    for message in reversed(messages):
        is_answered |= isinstance(message, ToolMessage) and message.tool_call_id == call_id
        calls = message.tool_calls if isinstance(message, AIMessage) and message.id else ()
        if any(call["id"] == call_id for call in calls):
            said = (one.text for one in reversed(messages) if isinstance(one, HumanMessage))
            opening = _opening_of(messages, message)
            return _Call(message, opening[0], is_answered, next(said, None), opening)
    return None


def _opening_of(messages: Sequence[Any], caller: AIMessage) -> list[str | None]:
    """The ids of a conversation's messages, up to the first that a model made.

    A thread's id may serve many conversations, and so may a constant prompt with its examples.
    """
    ids = []
    for message in messages:
        ids.append(getattr(message, "id", None))
        is_made = isinstance(message, AIMessage) and (
            message.response_metadata or str(message.id).startswith(LC_AUTO_PREFIX)
        )
        if is_made or message is caller:
            break
    return ids


def _lists_in(state: Any) -> list[Sequence[Any]]:
    """Where the messages may be, since a `ToolNode` can be given any key for them."""
    named = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    held = [state, getattr(state, "messages", None), named.get("messages"), *named.values()]
    return [value for value in held if isinstance(value, list | tuple)]


def _with_note(result: ToolResult, call_id: str) -> Any:
    value = _rebuilt(result.value, call_id)
    if not isinstance(value, Command | ToolMessage):
        return _content_with_note(result, value)
    update = getattr(value, "update", None)
    for message in update.get("messages", ()) if isinstance(update, Mapping) else [value]:
        if isinstance(message, ToolMessage):
            message.content = _content_with_note(result, message.content)
    return value


def _content_with_note(result: ToolResult, content: Any) -> Any:
    is_blocks = isinstance(content, list) and all(
        isinstance(one, dict) and "type" in one for one in content
    )
    if result.note and is_blocks:
        return [{"type": "text", "text": result.note}, *content]
    return result.with_note(content)


def _rebuilt(value: Any, call_id: str) -> Any:
    """A stored result comes back as JSON. Make a command or a message of one that was."""
    if isinstance(value, dict) and value.keys() == {field.name for field in fields(Command)}:
        value = Command(**value)
    if isinstance(value, Command) and isinstance(value.update, dict) and "messages" in value.update:
        messages = [_rebuilt(message, call_id) for message in value.update["messages"]]
        return replace(value, update={**value.update, "messages": messages})
    is_message = isinstance(value, dict) and value.get("type") == "tool" and "tool_call_id" in value
    # Under an `id` of the tool's own, it may have answered another call.
    return ToolMessage(**{**value, "tool_call_id": call_id}) if is_message else value
