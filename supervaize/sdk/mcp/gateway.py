"""Passing a client's messages on, and holding each tool call until it is approved."""

import asyncio
import logging
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Any

from mcp import types
from mcp.shared.message import SessionMessage

from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Conflict, Invalid, JobStopped, SupervaizeError, Unavailable
from supervaize.protocol.statuses import RequestStatus
from supervaize.sdk.client.results import (
    ActionFailed,
    ApprovalHeld,
    ApprovalPending,
    OutcomeUnknown,
    ToolErrored,
)
from supervaize.sdk.client.wire import write_json
from supervaize.sdk.guard import acting
from supervaize.sdk.guard.call import GuardedCall
from supervaize.sdk.guard.tools import note_on_arguments, refusal_in_words
from supervaize.sdk.mcp import joining
from supervaize.sdk.mcp.exchange import Exchange
from supervaize.sdk.mcp.notes import Notes
from supervaize.sdk.mcp.options import Options
from supervaize.sdk.mcp.timeline import Timeline
from supervaize.sdk.mcp.tool_run import ToolRun, either
from supervaize.sdk.mcp.upstream import (
    Reply,
    ServerRefused,
    Upstream,
    error_reply,
    meta_of,
    task_id_in,
)

logger = logging.getLogger(__name__)

# With the default wait, these keep a call within the minute after which most clients give up.
_REACH_SECONDS = 10
_RECORD_SECONDS = 2
_CLOSE_SECONDS = 6
_UNHEARD_SECONDS = 600
_RAN_EARLIER = "This is the result of an identical call. The tool has not run again."
_UNREACHABLE = "Supervaize cannot be reached, so it cannot be approved. Try again later."


class Gateway:
    def __init__(self, options: Options, upstream: Upstream, notes: Notes, to_client: Any) -> None:
        self._options, self._upstream, self._to_client = options, upstream, to_client
        self._notes, self._timeline = notes, Timeline(options, upstream)
        self._client: Any = None
        self._runs: dict[ToolRun, asyncio.Task[None]] = {}
        # Results that came after their client had given up. Its next identical call gets them.
        self._unheard: dict[str, Reply] = {}

    async def serve(self, messages: AsyncIterable[SessionMessage | Exception]) -> None:
        async for received in messages:
            # The transport has answered what it could not read.
            if isinstance(received, SessionMessage):
                await self._handle(received.message)

    async def close(self) -> None:
        """Start nothing more, and give the tools that are running a moment to be recorded."""
        for run in list(self._runs):
            run.exchange.given_up.set()
            run.stop_waiting_for_input()
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=_CLOSE_SECONDS)
        await self._timeline.end()

    async def _handle(self, message: types.JSONRPCMessage) -> None:
        method, params = getattr(message, "method", None), getattr(message, "params", None) or {}
        if method == "tools/call":
            # As a notification, nobody would be waiting for it.
            if isinstance(message, types.JSONRPCRequest):
                await self._take_call(message, params)
            return
        if method == "initialize":
            self._client = params.get("clientInfo")
        elif method == "notifications/cancelled":
            for run in self._runs:
                if str(run.exchange.request.id) == str(params.get("requestId")):
                    run.exchange.given_up.set()
        await self._upstream.send(message)

    async def _take_call(self, request: types.JSONRPCRequest, params: dict[str, Any]) -> None:
        if fault := _fault_in(params):
            refusal = error_reply(request.id, types.INVALID_PARAMS, fault)
            await self._to_client.send(SessionMessage(refusal))
            return
        exchange = Exchange(request, self._client, self._to_client)
        if self._options.allows(exchange.tool):
            await self._pass_on(exchange)
            return
        key = exchange.fingerprint
        earlier = {run: task for run, task in self._runs.items() if run.exchange.fingerprint == key}
        if not any(run.offer(exchange) for run in earlier):
            ending = [task for run, task in earlier.items() if not run.exchange.is_in_flight]
            twins = [run.request_id for run in earlier if run.exchange.is_in_flight]
            run = ToolRun(exchange, self._upstream, twins)
            self._runs[run] = asyncio.create_task(self._guard(run, ending))
            self._runs[run].add_done_callback(lambda _: self._drop(run))

    def _drop(self, run: ToolRun) -> None:
        del self._runs[run]
        if not run.request_id.done():
            run.request_id.set_result(None)

    async def _pass_on(self, exchange: Exchange) -> None:
        try:
            await self._timeline.note(exchange, "It needs no approval.")
        except JobStopped as error:
            await exchange.fail(refusal_in_words(error))
        else:
            await self._upstream.send(exchange.with_arguments(exchange.arguments, goes_on=True))

    async def _guard(self, run: ToolRun, ending: list[asyncio.Task[None]]) -> None:
        if ending:
            # What they record decides whether this call is a new one.
            await asyncio.wait(ending, timeout=_CLOSE_SECONDS)
        if unheard := self._unheard.pop(run.exchange.fingerprint, None):
            await self._deliver(run, self._notes.added(unheard, _RAN_EARLIER))
            return
        deciding = asyncio.create_task(self._decided(run))
        await either(deciding, run.exchange.given_up, None)
        try:
            if deciding.cancel():
                # Its ask may have redeemed. A close, and an identical call, wait for that record.
                await asyncio.wait([deciding])
                await asyncio.to_thread(acting.wait_for_disowned)
            elif decided := deciding.result():
                await self._carry_out(run, *decided)
        except ApprovalHeld:
            await run.exchange.fail(
                "The tool has not run. It is approved, but a manager has frozen this agent. "
                "Call it again later, with exactly the same arguments."
            )
        except ApprovalPending as pending:
            await run.exchange.fail(
                f"The tool has not run. It waits for a person's approval at {pending.review_url} "
                "Call it again with exactly the same arguments to get its result."
            )
        except ServerRefused as refusal:
            await run.exchange.answer(
                types.JSONRPCError(jsonrpc="2.0", id=None, error=refusal.error)
            )
        except SupervaizeError as error:
            self._timeline.hear_of(error)
            await run.exchange.fail(refusal_in_words(error))
        except Exception:
            logger.exception("A call of %r failed.", run.exchange.tool)
            await run.exchange.answer(
                error_reply(None, types.INTERNAL_ERROR, "The gateway failed.")
            )

    async def _decided(self, run: ToolRun) -> tuple[GuardedCall, RequestRecord] | None:
        exchange, clock = run.exchange, asyncio.get_running_loop().time
        deadline = clock() + self._options.wait
        tool = await self._upstream.find_tool(exchange.tool, meta_of(exchange.params))
        if tool is None:
            unknown = f"The server lists no tool {exchange.tool!r}."
            await exchange.answer(error_reply(None, types.INVALID_PARAMS, unknown))
            return None
        run.tool = tool
        call, request = await self._join_or_ask(run)
        decided = await call.wait(request, max(deadline - clock(), 0))
        if request.status == RequestStatus.PENDING and decided.status == RequestStatus.APPROVED:
            # The server may have gone or changed meanwhile, and the approval is not yet spent.
            listed = await self._upstream.find_tool(exchange.tool, meta_of(exchange.params))
            if listed != tool:
                raise Conflict("Its server changed it while it waited. Call it again.")
        return call, decided

    async def _join_or_ask(self, run: ToolRun) -> tuple[GuardedCall, RequestRecord]:
        exchange, job = run.exchange, self._timeline.keys(run.exchange)
        try:
            async with asyncio.timeout(_REACH_SECONDS):
                call, request = await joining.join_or_ask(
                    self._options, run, self._upstream.info, job
                )
        except TimeoutError:
            raise Unavailable(_UNREACHABLE) from None
        except Invalid as misfit:
            await self._timeline.note(exchange, f"It did not run. {misfit.message}")
            raise
        run.request_id.set_result(request.approval_request_id)
        if request.job_id != self._timeline.job_id:
            joins = f"It joins the request {request.approval_request_id}."
            try:
                await self._timeline.note(exchange, joins)
            except BaseException:
                call.give_up()
                raise
        return call, request

    async def _carry_out(self, run: ToolRun, call: GuardedCall, request: RequestRecord) -> None:
        """Run the tool and record its outcome. An outage does not hold its result back."""
        running = asyncio.create_task(call.run(request, self._options.wait, waits=False))
        note = note_on_arguments(request, run.shown)
        if not (await either(running, run.began, _REACH_SECONDS) or call.has_joined):
            await run.exchange.fail(
                "The tool has not run for this call, since Supervaize cannot be reached. "
                "Unless an identical call has run it, try again later."
            )
        await either(running, run.ended, None)
        if not task_id_in(run.reply):
            await asyncio.wait([running], timeout=_RECORD_SECONDS if run.reply else None)
        if run.reply is None:
            said = " ".join(filter(None, (note, _RAN_EARLIER)))
            await run.exchange.answer(self._notes.added(run.exchange.reply_of(await running), said))
            return
        await self._deliver(run, self._notes.added(run.reply, note))
        with suppress(ActionFailed, ToolErrored, OutcomeUnknown):
            await running

    async def _deliver(self, run: ToolRun, reply: Reply) -> None:
        if not run.exchange.is_in_flight:
            self._unheard[key := run.exchange.fingerprint] = reply
            asyncio.get_running_loop().call_later(_UNHEARD_SECONDS, self._forget, key, reply)
        await run.exchange.answer(reply)

    def _forget(self, key: str, reply: Reply) -> None:
        if self._unheard.get(key) is reply:
            del self._unheard[key]


def _fault_in(params: dict[str, Any]) -> str | None:
    if not isinstance(params.get("name"), str) or not isinstance(
        params.get("arguments"), dict | None
    ):
        return "Give the tool's name, and its arguments as an object."
    try:
        write_json(params.get("arguments"))
    except Invalid as error:
        return error.message
    return None
