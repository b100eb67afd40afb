"""Our interrupts in LangGraph: finding them in what a graph gives, and keeping them alive."""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from supervaize.sdk.guard.tools import REQUEST_KEY

_WITHOUT_INTERRUPTS = ("messages", "custom", "tools")


def held_by(given: Any) -> dict[str, str]:
    """The request of each of our interrupts, by the interrupt's id."""
    # In some chunks an interrupt is a plain dictionary.
    pairs = (
        (item.id, item.value) if isinstance(item, Interrupt) else (item["id"], item["value"])
        for item in _interrupts_in(given)
    )
    return {
        key: value[REQUEST_KEY]
        for key, value in pairs
        if isinstance(value, Mapping) and REQUEST_KEY in value
    }


def _interrupts_in(given: Any) -> Iterator[Any]:
    if hasattr(given, "interrupts") and isinstance(given.interrupts, tuple):
        yield from given.interrupts
    elif isinstance(given, Mapping):
        yield from _in_mapping(given)
    elif isinstance(given, list):
        yield from (item for chunk in given for item in _interrupts_in(chunk))
    elif isinstance(given, tuple) and len(given) in (2, 3):
        # A chunk of version 1, after its namespace or its mode, or else a message's token.
        if isinstance(given[-2], str):
            yield from _in_chunk(given[-2], given[-1])
        elif not isinstance(given[0], BaseMessage):
            yield from _interrupts_in(given[-1])
    else:
        raise _not_understood(type(given).__name__)


def _in_mapping(given: Mapping[str, Any]) -> Iterator[Any]:
    keys = given.keys()
    if keys >= {"type", "ns", "data"}:
        is_state = given["type"] == "values"
        yield from given["interrupts"] if is_state else _in_chunk(given["type"], given["data"])
    elif keys >= {"event", "run_id", "data"} or keys >= {"type", "method", "params"}:
        raise _not_understood("an event")
    elif keys >= {"type", "step", "payload"}:
        yield from _in_mapping(given["payload"])
    elif keys >= {"config", "next", "tasks"}:
        yield from (item for task in given["tasks"] for item in task.get("interrupts", ()))
    else:
        is_task = keys >= {"id", "name", "interrupts"}
        yield from given.get("interrupts" if is_task else "__interrupt__", ())


def _in_chunk(mode: str, data: Any) -> Iterator[Any]:
    if mode in ("values", "updates", "tasks", "checkpoints", "debug"):
        yield from _in_mapping(data)
    elif mode not in _WITHOUT_INTERRUPTS:
        raise _not_understood(f"a chunk of {mode!r}")


def _not_understood(what: str) -> TypeError:
    return TypeError(f"Give a graph's result, its state or a chunk of `stream`, not {what}.")


class _Keeper(BaseCallbackHandler):
    """Raises our interrupt again if its node ends without it.

    An interrupt is an Exception, so middleware that reports a tool's errors swallows it. The graph
    would then go on, and leave a request that nothing waits for.
    """

    raise_error = run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._raised_in: dict[UUID, GraphInterrupt] = {}

    def on_tool_error(
        self, error: BaseException, *, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        if (
            isinstance(error, GraphInterrupt)
            and parent_run_id
            and held_by({"__interrupt__": error.args[0]})
        ):
            self._raised_in[parent_run_id] = error

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._raised_in.pop(run_id, None)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if swallowed := self._raised_in.pop(run_id, None):
            raise swallowed


# A tool cannot add a handler to its node, so this one listens to every run.
_KEEPER = _Keeper()
register_configure_hook(ContextVar("supervaize_interrupts", default=_KEEPER), inheritable=True)
