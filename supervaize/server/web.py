"""One web process, on a socket that the supervisor holds open."""

import gc
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import uvicorn
from django.urls import get_resolver

from scheduling.liveness import Stopwatch
from supervaize.server.gateway import Gateway
from supervaize.server.supervisor_link import SupervisorLink

# Uvicorn ticks ten times a second.
_TICKS_A_HEARTBEAT = 20


_KEEP_ALIVE_SECONDS = 75
_UNREAD_SECONDS = 30
# After each statement, a request waits this long for the GIL behind each busy thread.
_SWITCH_SECONDS = 0.0005


class _StalledClients:
    """Drops clients that stop reading, or never finish their headers. Uvicorn would not."""

    def __init__(self) -> None:
        self._clock = Stopwatch(longest_gap=3)
        self._unchanged_since: dict[tuple[Any, Any, int], float] = {}

    def drop(self, connections: Iterable[Any]) -> None:
        now, earlier, self._unchanged_since = self._clock.read(), self._unchanged_since, {}
        for client in list(connections):
            unread, exchange = client.transport.get_write_buffer_size(), client.cycle
            if unread or exchange is None or exchange.response_complete:
                state = (client, exchange, unread)
                since = self._unchanged_since[state] = earlier.get(state, now)
                if now - since > (_UNREAD_SECONDS if unread else _KEEP_ALIVE_SECONDS + 5):
                    client.transport.abort()


class _Server(uvicorn.Server):
    def __init__(self, link: SupervisorLink) -> None:
        self._link, self._gateway, self._stalled = link, Gateway(), _StalledClients()
        config = uvicorn.Config(
            self._gateway,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=4,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._gateway.long_polls.listen()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_HEARTBEAT == 0:
            self._link.send()
            self._stalled.drop(self.server_state.connections)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Waiters get their answer now, and ask again of whoever serves next.
        self._gateway.long_polls.close()
        await super().shutdown(sockets)


def run(link: SupervisorLink, listener: int) -> None:
    _allow_many_sockets()
    get_resolver().reverse_dict  # noqa: B018 - imports every view before the first request
    gc.freeze()
    sys.setswitchinterval(_SWITCH_SECONDS)
    threading.Thread(target=_end_with, args=[link], name="supervisor-link", daemon=True).start()
    _Server(link).run([socket.socket(fileno=listener)])


def _end_with(link: SupervisorLink) -> None:
    link.hold()
    os.killpg(0, signal.SIGKILL)


def _allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS refuses its own "unlimited"; the usual limit then stays.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
