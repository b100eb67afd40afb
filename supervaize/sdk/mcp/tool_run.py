"""An MCP tool as the callee of a guarded call."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types

from supervaize.protocol import exact_json
from supervaize.sdk.client.results import ActionFailed, EditRefused, OutcomeUnknown, ToolErrored
from supervaize.sdk.client.wire import storable_text, write_json
from supervaize.sdk.mcp.exchange import FURTHER_INPUT, Exchange, text_block
from supervaize.sdk.mcp.upstream import NotCarriedOut, Reply, Upstream, meta_of, task_id_in

# With one of these, the server has refused the call. After any other error it may have run.
_REFUSED = (
    types.METHOD_NOT_FOUND,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.URL_ELICITATION_REQUIRED,
)
# A server may finish what its client has cancelled.
_LATE_REPLY_SECONDS = 600
_INPUT_SECONDS = 600
_TASK_POLL_SECONDS = 1


class ToolRun:
    """One run of a tool. `exchange`, the call to answer, changes if the tool needs input."""

    def __init__(
        self, exchange: Exchange, upstream: Upstream, twins: list[asyncio.Future[str | None]]
    ) -> None:
        """`twins` has the `request_id` of each identical call that was in flight when this came."""
        self.exchange, self._upstream, self.twins = exchange, upstream, twins
        self.shown = exchange.arguments
        # The tool's definition, as the server listed it for this call.
        self.tool: dict[str, Any] = {}
        self.began, self.ended = asyncio.Event(), asyncio.Event()
        # The id of its request, or None if it came to nothing.
        self.request_id = asyncio.Future[str | None]()
        self.reply: Reply | None = None
        self._request_state: Any = None
        self._next: asyncio.Future[Exchange | None] | None = None

    def schema(self) -> dict[str, Any]:
        return {}

    def recorded(self, result: Any) -> dict[str, Any]:
        if isinstance(result, dict):
            return result
        # It was too large to store whole, or a manager has settled it.
        said = {"content": [text_block(f"The tool has run. {result or ''}".strip())]}
        # Only an error may lack what the tool's output schema promises.
        return {**said, "isError": True} if "outputSchema" in self.tool else said

    def approved(self, arguments: dict[str, Any]) -> Callable[[str], Awaitable[Any]]:
        request = self.exchange.with_arguments(arguments, goes_on=False)
        sent = exact_json.loads(request.model_dump_json())["params"]["arguments"]
        for name in arguments:
            if not exact_json.same(sent[name], arguments[name]):
                raise EditRefused.at(name, "A number has more digits than MCP can carry.")
        return lambda _: self._run(arguments)

    def offer(self, exchange: Exchange) -> bool:
        """Take an identical call if it brings the input that the tool waits for.

        One that does not has started afresh, which ends the wait.
        """
        if self._next is None or self._next.done():
            return False
        goes_on = any(key in exchange.params for key in FURTHER_INPUT)
        if goes_on and exchange.params.get("requestState") != self._request_state:
            return False
        self._next.set_result(exchange if goes_on else None)
        return goes_on

    def stop_waiting_for_input(self) -> None:
        if self._next and not self._next.done():
            self._next.set_result(None)

    async def _run(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not self.exchange.is_in_flight:
            raise ActionFailed("It was not run, since its client had stopped waiting.")
        self.began.set()
        try:
            reply = await self._call(arguments, goes_on=False)
            while _needs_input(reply):
                await self._wait_for_input(reply)
                reply = await self._call(arguments, goes_on=True)
            self.reply = reply
        finally:
            self.ended.set()
        if isinstance(reply, types.JSONRPCResponse):
            if reply.result.get("isError"):
                raise ToolErrored(storable_text(_text_of(reply.result)))
            if task_id := task_id_in(reply):
                await self._follow(task_id)
            return reply.result
        if isinstance(reply, NotCarriedOut) or reply.error.code in _REFUSED:
            raise ActionFailed(storable_text(reply.error.message))
        if reply.error.code == types.INVALID_PARAMS:
            # Some servers also say that of a result, after the tool has run.
            raise ToolErrored(storable_text(reply.error.message))
        self.reply = None
        raise OutcomeUnknown(reply.error.message)

    async def _follow(self, task_id: str) -> None:
        """Wait for the end of a call that runs as a task. Raises unless it succeeded."""
        while True:
            reply = await self._upstream.ask(
                "tasks/get", meta_of(self.exchange.params), taskId=task_id
            )
            task = reply.result if isinstance(reply, types.JSONRPCResponse) else {}
            status, result = task.get("status"), task.get("result")
            if isinstance(result, dict) and result.get("isError"):
                raise ToolErrored(storable_text(_text_of(result)))
            if status == "failed":
                raise ToolErrored(
                    storable_text(str(task.get("statusMessage") or "Its task failed."))
                )
            if status == "completed":
                return
            if status not in ("working", "input_required"):
                raise OutcomeUnknown("Its task was cancelled or lost.")
            await asyncio.sleep(_TASK_POLL_SECONDS)

    async def _call(self, arguments: dict[str, Any], *, goes_on: bool) -> Reply:
        request = self.exchange.with_arguments(arguments, goes_on=goes_on)
        reply = asyncio.create_task(self._upstream.call(request))
        await either(reply, self.exchange.given_up, None)
        await asyncio.wait([reply], timeout=_LATE_REPLY_SECONDS)
        # A server may answer a cancellation with an error, whatever the tool had done by then.
        if reply.done() and (self.exchange.is_in_flight or _is_certain(reply.result())):
            return reply.result()
        reply.cancel()
        raise OutcomeUnknown("The client gave up while the tool ran.")

    async def _wait_for_input(self, question: Reply) -> None:
        self._request_state = getattr(question, "result", {}).get("requestState")
        self._next = asyncio.get_running_loop().create_future()
        await self.exchange.answer(question)
        await asyncio.wait([self._next], timeout=_INPUT_SECONDS)
        self.stop_waiting_for_input()
        if (exchange := self._next.result()) is None:
            raise ToolErrored("The tool asked its client for input, and got none.")
        self.exchange = exchange


async def either(task: asyncio.Task[Any], event: asyncio.Event, timeout: float | None) -> bool:
    """Wait until the task is done or the event is set. Returns whether that came in time."""
    waiting = asyncio.create_task(event.wait())
    done, _ = await asyncio.wait(
        [task, waiting], timeout=timeout, return_when=asyncio.FIRST_COMPLETED
    )
    waiting.cancel()
    return bool(done)


def _needs_input(reply: Reply) -> bool:
    return (
        isinstance(reply, types.JSONRPCResponse)
        and reply.result.get("resultType") == "input_required"
    )


def _is_certain(reply: Reply) -> bool:
    is_success = isinstance(reply, types.JSONRPCResponse) and not reply.result.get("isError")
    return is_success or isinstance(reply, NotCarriedOut)


def _text_of(result: dict[str, Any]) -> str:
    content = result.get("content")
    blocks = content if isinstance(content, list) else []
    texts = (str(block.get("text", "")) for block in blocks if isinstance(block, dict))
    return "\n".join(filter(None, texts)) or write_json(result).decode()
