"""The asyncio tasks of one hosted call, so that one's pause does not cut the others short."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from supervaize.protocol.agents import AwaitedRequest, Suspension

_Task = asyncio.Task[Any]
# For a task that never ends or pauses, such as a library's keep-alive.
_PATIENCE_SECONDS = 5


class Siblings:
    def __init__(self) -> None:
        self._parents: dict[_Task, _Task | None] = {}
        self._paused: dict[_Task, Suspension] = {}
        self._unrepeatable: Counter[_Task | None] = Counter()

    def adopt(self, task: _Task) -> None:
        self._parents[task] = _current_task()
        task.add_done_callback(self._parents.pop)

    def cancel(self) -> None:
        for task in list(self._parents):
            task.get_loop().call_soon_threadsafe(task.cancel)

    @contextmanager
    def doing_unrepeatable_work(self) -> Iterator[None]:
        task = _current_task()
        self._unrepeatable[task] += 1
        try:
            yield
        finally:
            self._unrepeatable -= Counter([task])

    async def pause_together(self, own: Suspension) -> Suspension:
        """Wait until each task has ended or paused. Returns what any of them waits for."""
        task = _current_task()
        if task is None or task not in self._parents:
            return own
        self._paused[task] = own
        patient_until = time.monotonic() + _PATIENCE_SECONDS
        try:
            while self._must_finish() or (self._is_working() and time.monotonic() < patient_until):
                await asyncio.sleep(0.01)
            return _merged(list(self._paused.values()))
        finally:
            del self._paused[task]

    def _is_working(self) -> bool:
        """Whether any task is still busy. One with children is taken to be waiting for them."""
        return bool(self._parents.keys() - self._paused.keys() - set(self._parents.values()))

    def _must_finish(self) -> bool:
        stalled: set[_Task | None] = {None}
        task: _Task | None
        for task in self._paused:
            while task not in stalled:
                stalled.add(task)
                task = self._parents.get(task) if task else None
        return bool(self._unrepeatable.keys() - stalled)


def _merged(suspensions: list[Suspension]) -> Suspension:
    first, *others = (item.as_json(omit=("others", "until", "memo")) for item in suspensions)
    return Suspension(
        **first,
        until=min((item.until for item in suspensions if item.until), default=None),
        memo={key: value for item in suspensions for key, value in item.memo.items()},
        others=[AwaitedRequest(**item) for item in others],
    )


def _current_task() -> _Task | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
