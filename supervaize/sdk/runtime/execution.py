"""Running one agent method for one call, hosted or pulled."""

import asyncio
import contextvars
import inspect
import os
import threading
import traceback
from collections.abc import Awaitable
from functools import cache
from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.errors import SupervaizeError
from supervaize.protocol.jobs import JobResponse
from supervaize.protocol.statuses import MethodRole
from supervaize.protocol.values import abridged
from supervaize.sdk.client import sync
from supervaize.sdk.client.wire import plain, storable_text, write_json
from supervaize.sdk.guard.signatures import signature_of
from supervaize.sdk.runtime.declaration import Declaration, Function
from supervaize.sdk.runtime.running import RunningCall, running_call


def execute(agent: Declaration, running: RunningCall) -> CallResult:
    return contextvars.Context().run(_execute, agent, running)


def _execute(agent: Declaration, running: RunningCall) -> CallResult:
    call = running.call
    unstarted: dict[object, Any] = {}
    running_call.set(running)
    sync.unstarted.set(unstarted)
    try:
        function = agent.function_for(call.method, call.target)
        returned = function(**_arguments_for(function, call))
        if inspect.isawaitable(returned):
            returned = _await_in_background(returned)
        result = _result_of(returned, call)
    except BaseException as error:  # noqa: BLE001 - even sys.exit() is the method's failure
        result = _failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    running.finished = True
    for _, coroutine in unstarted.values():
        coroutine.close()
    # Also when a bare `except:` swallowed the interruption and the method carried on.
    if running.suspension:
        running.siblings.cancel()
        return CallResult(suspended=running.suspension)
    if running.released:
        return CallResult(released=True)
    if unstarted:
        name, _ = next(iter(unstarted.values()))
        advice = f"{name}() was called but never awaited, so it did nothing. "
        return _failure(f"{advice}Await it, or call {name}_sync().", result.traceback or "")
    return result


def _arguments_for(function: Function, call: Call) -> dict[str, Any]:
    if call.method == MethodRole.SCHEDULED:
        return call.arguments
    offered = {**call.arguments, "agent_parameters": call.agent_parameters}
    parameters = signature_of(function).parameters
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return offered
    return {name: value for name, value in offered.items() if name in parameters}


def _result_of(returned: Any, call: Call) -> CallResult:
    scheduled = call.method == MethodRole.SCHEDULED
    if isinstance(returned, dict) and "status" in returned and not scheduled:
        returned = JobResponse.read(returned)
    if isinstance(returned, JobResponse):
        exact_json.check_item_size(exact_json.parse(write_json(returned).decode()), "The response")
        return CallResult(response=returned)
    try:
        exact_json.check_item_size(exact_json.parse(write_json([returned]).decode()), "The result")
    except SupervaizeError:
        # The work is done, so a result that cannot be stored must not make it look failed.
        returned = storable_text(repr(returned))
    return CallResult(result=plain(returned))


def _failure(error: str, trace: str) -> CallResult:
    return CallResult(
        error=storable_text(error),
        traceback=exact_json.escape_unstorable(abridged(trace[::-1], 100_000)[::-1]),
    )


def _await_in_background(awaitable: Awaitable[Any]) -> Any:
    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except BaseException as error:  # noqa: BLE001 - SystemExit would end the shared loop
            return None, error

    returned, error = asyncio.run_coroutine_threadsafe(outcome(), _loop()).result()
    if error:
        raise error
    return returned


_starting_loop = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    with _starting_loop:
        return _loop_of_process(os.getpid())


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(coroutine, loop=loop, **options)
    if running := running_call.get():
        running.siblings.adopt(task)
    return task


@cache
def _loop_of_process(pid: int) -> asyncio.AbstractEventLoop:
    """The event loop that all calls share, since agents' async clients are tied to one."""
    loop = asyncio.new_event_loop()
    loop.set_task_factory(_new_task)
    threading.Thread(target=loop.run_forever, name=f"agent-loop-{pid}", daemon=True).start()
    return loop
