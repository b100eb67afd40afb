"""Guarded tools for Pydantic AI."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import (
    AgentRunResultEvent,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
    ToolReturn,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    BinaryContent,
    DeferredToolRequestsEvent,
    FileUrl,
    ModelResponse,
    UserPromptPart,
)
from pydantic_graph import End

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

# Any other value may be a finished run's output.
_UNFINISHED = (AsyncIterable, Iterator, Awaitable, AbstractAsyncContextManager)


def guarded_tool(function: Callable[..., Any], *, wait: bool = False, **keys: Any) -> Tool[Any]:
    """A tool that runs only as approved, and once. `keys` are those of `requires_approval`.

    A pending request ends the run with `DeferredToolRequests`, unless `wait` is set.
    """

    async def guarded(run: RunContext[Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = await tool.run(_tool_call(run), (run, *args) if context else args, kwargs)
        except ToolRefused as refusal:
            raise ToolFailed(str(refusal)) from refusal
        except ApprovalPending as pending:
            if wait:
                raise
            about = {REQUEST_KEY: pending.approval_request_id, "review_url": pending.review_url}
            raise ApprovalRequired(about) from None
        return _with_note(result)

    schema = Tool(wrapper := as_tool(function, guarded)).function_schema
    context = list(signature_of(function).parameters)[: schema.takes_ctx]
    tool = GuardedTool(function, context, wait=wait, keys=keys)
    return Tool(wrapper, function_schema=replace(schema, takes_ctx=True, is_async=True))


def waiting_for(result: Any) -> list[str]:
    """The ids of the requests that a run waits for.

    Takes its result, that result's `output`, or an event of its stream.
    """
    return list(dict.fromkeys(about[REQUEST_KEY] for about in _suspended(result).values()))


def resume(result: Any) -> DeferredToolResults:
    """The `deferred_tool_results` with which the run goes on. Each tool then asks the server."""
    suspended = _suspended(result)
    return DeferredToolResults(approvals=dict.fromkeys(suspended, True), metadata=suspended)


def _with_note(result: ToolResult) -> Any:
    value = result.value
    if isinstance(value, dict) and value.get("kind") == ToolReturn.kind:
        # A stored one comes back as JSON, in which the model would see its metadata.
        value = TypeAdapter(ToolReturn).validate_python(value)
    if isinstance(value, ToolReturn):
        return replace(value, return_value=result.with_note(value.return_value))
    is_file = isinstance(value, BinaryContent | FileUrl)
    return [result.note, value] if result.note and is_file else result.with_note(value)


def _tool_call(run: RunContext[Any]) -> ToolCall:
    parts = (part for message in reversed(run.messages) for part in reversed(message.parts))
    said = next((part.content for part in parts if isinstance(part, UserPromptPart)), "")
    texts = [said] if isinstance(said, str) else [part for part in said if isinstance(part, str)]
    conversation = (run.conversation_id,) if run.conversation_id else None
    name = f"Conversation with {(run.agent and run.agent.name) or 'a Pydantic AI agent'}"
    return ToolCall(_request_id(run), conversation, name, "\n".join(texts))


def _request_id(run: RunContext[Any]) -> str:
    if isinstance(run.tool_call_metadata, dict) and REQUEST_KEY in run.tool_call_metadata:
        return str(run.tool_call_metadata[REQUEST_KEY])
    for message in reversed(run.messages):
        calls = message.tool_calls if isinstance(message, ModelResponse) else ()
        if any(call.tool_call_id == run.tool_call_id for call in calls):
            return request_id_at(message.run_id, message.timestamp, run.tool_call_id)
    return request_id_at(run.run_id, run.run_step, run.tool_call_id)


def _suspended(result: Any) -> dict[str, dict[str, Any]]:
    if hasattr(result, "get_output"):
        raise TypeError("For a streamed run, give `await result.get_output()`.")
    if isinstance(result, _UNFINISHED):
        raise TypeError(f"Give a run's result or one of its events, not {type(result).__name__}.")
    if isinstance(result, list | tuple):
        return {call: about for item in result for call, about in _suspended(item).items()}
    if isinstance(result, End):
        return _suspended(result.data)
    if isinstance(result, AgentRunResultEvent):
        return _suspended(result.result)
    if isinstance(result, DeferredToolRequestsEvent):
        return _suspended(result.requests)
    deferred = getattr(result, "output", result)
    if not isinstance(deferred, DeferredToolRequests):
        return {}
    return {call: about for call, about in deferred.metadata.items() if REQUEST_KEY in about}
