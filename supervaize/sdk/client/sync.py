"""The `_sync` versions of network methods.

Each method is written once, as a coroutine, which its `_sync` version runs with no event loop.
"""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from types import MethodType
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")
_Async = TypeVar("_Async", bound=Callable[..., Coroutine[Any, Any, Any]])

_blocking = ContextVar("blocking", default=False)
# Inside an agent's method: the coroutines that it has made and not yet started, with their names.
unstarted: ContextVar[dict[object, tuple[str, Coroutine[Any, Any, Any]]] | None] = ContextVar(
    "unstarted", default=None
)


def is_blocking() -> bool:
    return _blocking.get()


def run_blocking(coroutine: Coroutine[Any, Any, R]) -> R:
    token = _blocking.set(True)
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(R, finished.value)
    finally:
        _blocking.reset(token)
        coroutine.close()
    raise RuntimeError("A _sync method cannot run async code. Await its async version instead.")


def call_back(function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
    """Run the agent's own code, which may start an event loop and use the async methods there."""
    token = _blocking.set(False)
    try:
        return function(*args, **kwargs)
    finally:
        _blocking.reset(token)


def sync_version(method: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, R]:
    original = getattr(method, "__wrapped__", method)

    @functools.wraps(original)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> R:
        return run_blocking(original(*args, **kwargs))

    blocking.__name__ += "_sync"
    blocking.__qualname__ += "_sync"
    return blocking


def must_be_awaited(method: _Async) -> _Async:
    return cast(_Async, _Watched(method))


async def sleep(seconds: float) -> None:
    if is_blocking():
        time.sleep(seconds)
    else:
        await asyncio.sleep(seconds)


class _Watched:
    """An async method that notes each call until it is awaited."""

    def __init__(self, method: Any) -> None:
        functools.update_wrapper(self, method)
        self._method = method
        # With these, `inspect.iscoroutinefunction` and mocks still see an async function.
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(self, name, getattr(method, name))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        noted = unstarted.get()
        if noted is None:
            return self._method(*args, **kwargs)
        mark = object()

        async def started() -> Any:
            noted.pop(mark, None)
            return await self._method(*args, **kwargs)

        coroutine = started()
        noted[mark] = (self._method.__qualname__, coroutine)
        return coroutine
