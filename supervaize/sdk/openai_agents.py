"""Guarded tools for the OpenAI Agents SDK."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    RunContextWrapper,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    function_tool,
    get_current_trace,
)
from agents.function_schema import function_schema
from agents.tool_context import ToolContext

from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import NotFound
from supervaize.protocol.statuses import RequestStatus
from supervaize.sdk.client import asking
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.results import ApprovalHeld, ApprovalPending
from supervaize.sdk.client.sync import run_blocking
from supervaize.sdk.guard.signatures import signature_of
from supervaize.sdk.guard.tools import (
    REQUEST_KEY,
    GuardedTool,
    ToolCall,
    ToolRefused,
    as_tool,
    request_id_at,
)

__all__ = ["guarded_tool", "resume", "waiting_for"]

_Suspended = RunResult | RunResultStreaming | RunState[Any]
_NOBODY = Agent[Any](name="Supervaize")
# In a call's place, this notes the run's own id.
_CONVERSATION = "the conversation"


@dataclass
class _GuardedFunctionTool(FunctionTool):
    """Tells our tools from those whose approval is the application's to give."""

    account: Account = field(kw_only=True, repr=False)


def guarded_tool(function: Callable[..., Any], *, wait: bool = False, **keys: Any) -> FunctionTool:
    """A tool that runs only as approved, and once. `keys` are those of `requires_approval`.

    A pending request interrupts the run, unless `wait` is set.
    """
    if isinstance(function, FunctionTool):
        raise TypeError("Give guarded_tool() the plain function, without @function_tool.")

    async def as_given(*args: Any, **kwargs: Any) -> Any:
        return args, kwargs

    # The framework's own tool for this signature. It only reads the model's arguments.
    reader = function_tool(as_tool(function, as_given), failure_error_function=None)
    context = list(signature_of(function).parameters)[: function_schema(function).takes_context]
    tool = GuardedTool(function, context, wait=wait, keys=keys)

    async def is_pending(run: RunContextWrapper[Any], given: dict[str, Any], call_id: str) -> bool:
        text = json.dumps(given)
        call = ToolContext.from_agent_context(
            run, call_id, tool_name=reader.name, tool_arguments=text
        )
        try:
            args, kwargs = await reader.on_invoke_tool(call, text)
            request = await tool.ask(_tool_call(run, call_id), args, kwargs)
        except (ModelBehaviorError, ToolRefused):
            # `invoke` meets the same, and tells the model.
            return False
        _note_request(run, call_id, request.approval_request_id)
        return await _must_wait(tool.account, request)

    async def invoke(call: ToolContext[Any], text: str) -> Any:
        try:
            args, kwargs = await reader.on_invoke_tool(call, text if wait else text or "?")
        except ModelBehaviorError as error:
            return f"The tool did not run. {error}. Give its arguments as a JSON object."
        try:
            result = await tool.run(_tool_call(call, call.tool_call_id), args, kwargs)
        except ToolRefused as refusal:
            return str(refusal)
        except ApprovalPending as pending:
            if wait:
                raise
            if isinstance(pending, ApprovalHeld):
                return "The tool did not run: its agent is frozen."
            # Only after `state.approve()`, when the framework can no longer suspend.
            return "The tool did not run: no reviewer has approved it."
        parts = result.value if isinstance(result.value, list) else [result.value]
        if result.note and any(
            isinstance(part, ToolOutputImage | ToolOutputFileContent) for part in parts
        ):
            return [ToolOutputText(text=result.note), *parts]
        return result.with_note(result.value)

    return _GuardedFunctionTool(
        name=reader.name,
        description=reader.description,
        params_json_schema=reader.params_json_schema,
        on_invoke_tool=invoke,
        needs_approval=False if wait else is_pending,
        account=tool.account,
    )


def waiting_for(result: _Suspended) -> list[str]:
    """The ids of the requests that a run waits for. Takes its result, or its restored state."""
    state = _state_of(result)
    noted = _noted_requests(state)
    found = (noted.get(_note_id(item.call_id)) for item in state.get_interruptions())
    return list(dict.fromkeys(filter(None, found)))


def resume(result: _Suspended) -> RunState[Any]:
    """The state with which the run goes on. Calls whose requests are pending stay interrupted.

    The framework cannot suspend a tool that has begun, so this asks the server which are over.
    Each of those tools then learns the decision for itself.
    """
    state = _state_of(result)
    noted = _noted_requests(state)
    for item in state.get_interruptions():
        tool = next((tool for tool in item.agent.tools if tool.name == item.name), None)
        # A call with no request had arguments that are no JSON, which its tool will say.
        request_id = noted.get(_note_id(item.call_id))
        if isinstance(tool, _GuardedFunctionTool) and not _stays(tool, item, request_id, result):
            state.approve(item)
    return state


def _stays(
    tool: _GuardedFunctionTool, item: ToolApprovalItem, request_id: str | None, result: _Suspended
) -> bool:
    """Whether a call stays interrupted. One whose approval was withdrawn asks again first."""
    try:
        request = tool.account.get_approval_status_sync(request_id) if request_id else None
    except NotFound:
        # It has been pruned.
        return False
    if request and request.withdrawn and item.call_id and callable(tool.needs_approval):
        # The framework itself asks a tool only once. A restored state does not give its context.
        run = RunContextWrapper(getattr(getattr(result, "context_wrapper", None), "context", None))
        _note_request(run, item.call_id, request.approval_request_id)
        if conversation := _noted_requests(_state_of(result)).get(_note_id(_CONVERSATION)):
            _note_request(run, _CONVERSATION, conversation)
        asks: Any = tool.needs_approval(run, json.loads(item.arguments or "{}"), item.call_id)
        return bool(run_blocking(asks))
    return request is not None and run_blocking(_must_wait(tool.account, request))


async def _must_wait(account: Account, request: RequestRecord) -> bool:
    return request.status == RequestStatus.PENDING or await asking.is_held(account.link, request)


def _state_of(result: _Suspended) -> RunState[Any]:
    if not isinstance(result, RunState | RunResult | RunResultStreaming):
        raise TypeError(f"Give a run's result or its state, not {type(result).__name__}.")
    if isinstance(result, RunResultStreaming) and not result.is_complete:
        raise TypeError("Read a streamed run's events to their end first.")
    return result if isinstance(result, RunState) else result.to_state()


def _tool_call(run: RunContextWrapper[Any], call_id: str) -> ToolCall:
    request_id = run.get_rejection_message(REQUEST_KEY, _note_id(call_id))
    trace = get_current_trace()
    conversation = run.get_rejection_message(REQUEST_KEY, _note_id(_CONVERSATION))
    if conversation is None:
        conversation = getattr(trace, "group_id", None) or uuid.uuid4().hex
        _note_request(run, _CONVERSATION, conversation)
    name = f"Run of {trace.name if trace and trace.name != 'no-op' else 'an OpenAI agent'}"
    said = _last_user_message(run.turn_input)
    return ToolCall(request_id or request_id_at(uuid.uuid4()), (conversation,), name, said)


def _last_user_message(items: Sequence[Any]) -> str:
    said = next((item["content"] for item in reversed(items) if item.get("role") == "user"), "")
    return said if isinstance(said, str) else "\n".join(part.get("text", "") for part in said)


def _note_request(run: RunContextWrapper[Any], call_id: str, request_id: str) -> None:
    """Keep a call's request in the run's state, as the rejection of a call that nobody made.

    A run has no id, and nothing else that a tool may write is stored with its state.
    """
    made_up = {"type": "custom_tool_call", "name": REQUEST_KEY, "input": ""}
    item = ToolApprovalItem(_NOBODY, {**made_up, "call_id": _note_id(call_id)})
    run.reject_tool(item, rejection_message=request_id)


def _note_id(call_id: str | None) -> str:
    return f"{REQUEST_KEY}:{call_id}"


def _noted_requests(state: RunState[Any]) -> dict[str, str]:
    return dict(_notes_in(state.to_json(context_serializer=lambda _: {})))


def _notes_in(value: Any) -> Iterator[tuple[str, str]]:
    """The notes in a run's state, with those of agents that run as other agents' tools."""
    if isinstance(value, dict) and isinstance(notes := value.get(REQUEST_KEY), dict):
        yield from notes.get("rejection_messages", {}).items()
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _notes_in(inner)
