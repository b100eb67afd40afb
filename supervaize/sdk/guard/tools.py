"""What the frameworks' guarded tools share: a request for each call, and words for the model."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, replace
from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Conflict, Invalid, JobStopped, SupervaizeError, TooLarge
from supervaize.protocol.statuses import RequestStatus
from supervaize.sdk.client import sync
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.results import (
    ActionFailed,
    ApprovalPending,
    EditRefused,
    NotApproved,
    OutcomeUnknown,
    ToolErrored,
)
from supervaize.sdk.client.wire import plain, storable_text, write_json
from supervaize.sdk.guard.arguments import KEY_PARAMETER, Invocation
from supervaize.sdk.guard.call import GuardedCall
from supervaize.sdk.guard.decorator import Guard
from supervaize.sdk.guard.function import Function
from supervaize.sdk.guard.signatures import signature_of

# The key under which a suspended run holds its request's id.
REQUEST_KEY = "supervaize_request_id"
REFUSALS = (NotApproved, EditRefused, ActionFailed, OutcomeUnknown, ToolErrored)


class ToolRefused(Exception):
    """The tool gave no result. The message tells the model why."""


@dataclass(frozen=True)
class ToolResult:
    value: Any
    # What the model must be told beside it, if the arguments were edited.
    note: str | None

    def with_note(self, value: Any) -> Any:
        if self.note is None:
            return value
        text = value if isinstance(value, str) else _as_text(value)
        return f"{self.note} Its result: {text}"


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool, and where it stands in its conversation."""

    request_id: str
    # What tells its conversation from every other, if the framework has that.
    conversation: tuple[object, ...] | None
    # What to call that conversation.
    name: str
    user_message: str | None


class GuardedTool:
    """A function as a model's tool. `context` names the parameters that its framework fills."""

    def __init__(
        self,
        function: Callable[..., Any],
        context: Collection[str],
        *,
        wait: bool,
        keys: dict[str, Any],
    ) -> None:
        self._function, self._wait = Function(function), wait
        if unseen := {"self", "cls"} & self._function.signature.parameters.keys():
            raise TypeError(
                f"Reviewers would not see {unseen.pop()!r}. Rename it, or bind the method."
            )
        self._shows_user_message = keys.pop("show_user_message", False)
        # Or resuming would open another round, and the model would never hear of the expiry.
        self._guard = Guard.of(**{"ask_again": False, **keys})
        self._unseen = [*self._guard.exclude, *context]
        self.may_be_async = self._function.may_be_async
        self.account = self._guard.account or Account()

    async def ask(
        self, made: ToolCall, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> RequestRecord:
        """Ask under the call's request id, unless the tool was given an `id` of its own."""
        return (await self._ask(made, self._invocation(args, kwargs), acts=False))[1]

    async def run(
        self, made: ToolCall, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> ToolResult:
        """Ask, then run the tool. Raises ApprovalPending to suspend, ToolRefused for the model."""
        call, request = await self._ask(
            made, invocation := self._invocation(args, kwargs), acts=True
        )
        if self._wait:
            request = await call.wait(request, self._guard.timeout)
        if request.status == RequestStatus.PENDING:
            raise ApprovalPending(request.approval_request_id, request.review_url)
        running = invocation.see_through(call.run(request, self._guard.timeout, waits=self._wait))
        try:
            return ToolResult(
                await running, note_on_arguments(call.approval or request, invocation.shown)
            )
        except REFUSALS as error:
            raise ToolRefused(refusal_in_words(error)) from error
        except ApprovalPending as error:
            if not call.has_redeemed:
                raise
            # From the tool's own code. Its approval is spent, so no suspension could go on.
            raise RuntimeError(f"The tool raised while it ran: {error}") from error
        finally:
            call.give_up()

    def _invocation(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_OffTheLoop":
        whole = self._function.signature
        if KEY_PARAMETER in whole.parameters:
            # The framework placed these by the signature that lacks the key.
            given: Any = _signature_for_model(whole).bind(*args, **kwargs).arguments
            bound = inspect.BoundArguments(whole, given | {KEY_PARAMETER: None})
            args, kwargs = bound.args, bound.kwargs
        return _OffTheLoop(self._function, args, kwargs, self._unseen)

    async def _ask(
        self, made: ToolCall, invocation: Invocation, *, acts: bool
    ) -> tuple[GuardedCall, RequestRecord]:
        guard = self._guard
        # One tool call revises nothing, even if a default of its comes out otherwise on resuming.
        call = GuardedCall(
            self.account,
            invocation,
            self._keys(made, invocation),
            ask_again=guard.ask_again,
            revises=bool(guard.id),
            acts=acts,
        )
        try:
            request = await call.ask()
        except JobStopped:
            raise
        except (Conflict, Invalid, TooLarge) as error:
            if isinstance(error, Invalid) and not any(
                path.startswith("action") for path in error.fields
            ):
                raise
            if error.code == Conflict.code and (
                own := await self._own_request(made.request_id, invocation)
            ):
                return call, own
            raise ToolRefused(f"The tool did not run. {error.message}") from error
        return call, await call.as_it_stands(request)

    def _keys(self, made: ToolCall, invocation: Invocation) -> dict[str, Any]:
        link = self.account.link
        if link.running and not self._guard.id:
            raise TypeError(
                "Inside an agent's method, give guarded_tool an id, such as the order's number. "
                "A replay starts a new conversation, and would otherwise run the tool again."
            )
        keys = replace(self._guard, id=self._guard.id or made.request_id).keys(invocation)
        if made.conversation and not (keys.get("job_id") or link.running):
            # A job is one agent's, and the tools of one conversation may be several agents'.
            whose = (link.connection.key_digest, keys.get("agent"))
            digest = exact_json.fingerprint([*map(str, (*whose, *made.conversation))])
            keys |= {"job_id": f"run_{digest[:32]}", "job_name": storable_text(made.name, 200)}
        if self._shows_user_message and made.user_message:
            said = storable_text(made.user_message)
            keys["payload"] = {"The user's last message": said, **plain(keys.get("payload") or {})}
        return keys

    async def _own_request(self, request_id: str, invocation: Invocation) -> RequestRecord | None:
        """What this very call asked before, when a default such as a new id came out otherwise."""
        if self._guard.id:
            return None
        request = await self.account.get_approval_status(request_id)
        ours = self._guard.name or self._function.body.__name__, invocation.shown.keys()
        is_same = request.action and (request.action.name, request.action.arguments.keys()) == ours
        return request if is_same else None


class _OffTheLoop(Invocation):
    """Runs a sync function in a thread. Its wait stays on the loop, where it can be cancelled."""

    _is_in_thread = False

    @property
    def _needs_thread(self) -> bool:
        return not (sync.is_blocking() or self.function.is_async)

    async def see_through(self, run: Coroutine[Any, Any, Any]) -> Any:
        """A thread cannot be cancelled, so once it has begun, its outcome is still recorded."""
        if not self._needs_thread:
            return await run
        task = asyncio.create_task(run)
        try:
            return await asyncio.shield(task)
        finally:
            if not self._is_in_thread:
                task.cancel()

    def approved(self, arguments: dict[str, Any]) -> Callable[[str], Any]:
        call = super().approved(arguments)

        async def in_thread(key: str) -> Any:
            self._is_in_thread = True
            result = await asyncio.to_thread(call, key)
            return await result if inspect.isawaitable(result) else result

        return in_thread if self._needs_thread else call


def as_tool(function: Callable[..., Any], body: Callable[..., Any]) -> Callable[..., Any]:
    """Give `body` the function's name and docstring, and the signature for its framework."""
    wrapper: Any = functools.wraps(function)(body)
    signature = signature_of(function)
    if KEY_PARAMETER in signature.parameters:
        wrapper.__signature__ = _signature_for_model(signature)
        hints = wrapper.__annotations__
        wrapper.__annotations__ = {name: hints[name] for name in hints if name != KEY_PARAMETER}
    return wrapper  # type: ignore[no-any-return]


def _signature_for_model(signature: inspect.Signature) -> inspect.Signature:
    kept = [item for item in signature.parameters.values() if item.name != KEY_PARAMETER]
    return signature.replace(parameters=kept)


def request_id_at(*place: object) -> str:
    """The id of the request for the tool call at this place in a conversation."""
    return f"tool-{exact_json.fingerprint([str(part) for part in place])[:40]}"


def note_on_arguments(request: RequestRecord, given: dict[str, Any]) -> str | None:
    """What to tell the model, if the tool ran with other arguments than it gave."""
    ran, proposed = request.action, request.proposed_action
    if not ran or not proposed or exact_json.same(ran.arguments, given):
        return None
    is_edited = not exact_json.same(ran.arguments, proposed.arguments)
    cause = "A reviewer changed the arguments" if is_edited else "The first arguments were approved"
    return f"{cause}, so the tool ran with {_as_text(ran.arguments)}."


def refusal_in_words(error: SupervaizeError) -> str:
    if isinstance(error, OutcomeUnknown):
        return (
            f"The tool has begun, and may still be running. Do not call it again. {error.message}"
        )
    if isinstance(error, ToolErrored):
        return f"The tool reported an error, and may have taken effect. {error.message}"
    if isinstance(error, ActionFailed):
        return f"The tool failed. {error.message}"
    return f"The tool did not run. {error.message}"


def _as_text(value: Any) -> str:
    try:
        return write_json(value).decode()
    except SupervaizeError:
        # The tool has run, so a result that is no JSON must not make it look failed.
        return str(value)
