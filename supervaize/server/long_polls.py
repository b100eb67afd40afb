"""Where long polls wait, as futures on the event loop."""

import asyncio
import threading
from collections import OrderedDict, defaultdict

from scheduling import wakeups

_REMEMBERED_TOPICS = 20_000


class LongPolls:
    def __init__(self) -> None:
        self.is_closed = False
        # Counts wakeups. A waiter notes it before its check, so none after the check is lost.
        self.clock = 0
        self._woken_at: OrderedDict[str, int] = OrderedDict()
        self._forgotten_up_to = 0
        self._waiters: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)
        self._listening = False

    def listen(self) -> None:
        if not self._listening:
            self._listening = True
            loop = asyncio.get_running_loop()
            threading.Thread(target=self._relay, args=[loop], name="wakeups", daemon=True).start()

    def close(self) -> None:
        self.is_closed = True
        self._wake({wakeups.EVERYTHING})

    async def wait(
        self, topic: str, since: int, seconds: float, gone: asyncio.Task[object]
    ) -> None:
        """Wait until the topic is woken after `since`, the time is up, or the client has gone."""
        if max(self._woken_at.get(topic, 0), self._forgotten_up_to) > since:
            return
        woken = asyncio.get_running_loop().create_future()
        self._waiters[topic].add(woken)
        try:
            await asyncio.wait([woken, gone], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiters[topic].discard(woken)
            if not self._waiters[topic]:
                del self._waiters[topic]

    def _relay(self, loop: asyncio.AbstractEventLoop) -> None:
        feed = wakeups.Feed()
        while not self.is_closed:
            if (topics := feed.wait(1)) and not self.is_closed:
                loop.call_soon_threadsafe(self._wake, topics)
        feed.close()

    def _wake(self, topics: set[str]) -> None:
        self.clock += 1
        if wakeups.EVERYTHING in topics:
            self._forgotten_up_to, topics = self.clock, set(self._waiters)
        for topic in topics:
            self._woken_at[topic] = self.clock
            self._woken_at.move_to_end(topic)
            for waiter in self._waiters.get(topic, ()):
                if not waiter.done():
                    waiter.set_result(None)
        while len(self._woken_at) > _REMEMBERED_TOPICS:
            self._forgotten_up_to = max(self._forgotten_up_to, self._woken_at.popitem(False)[1])
