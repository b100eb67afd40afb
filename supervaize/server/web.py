"""One web process, on a socket that the supervisor holds open."""

import resource
import socket
import threading
from contextlib import suppress

import uvicorn
from django.urls import get_resolver

from supervaize.server.gateway import Gateway
from supervaize.server.supervisor_link import SupervisorLink

# Uvicorn ticks ten times a second.
_TICKS_A_HEARTBEAT = 20


class _Server(uvicorn.Server):
    def __init__(self, link: SupervisorLink) -> None:
        self._link, self._gateway = link, Gateway()
        config = uvicorn.Config(
            self._gateway,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=4,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._gateway.long_polls.listen()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_HEARTBEAT == 0:
            self._link.send_heartbeat()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Waiters get their answer now, and ask again of whoever serves next.
        self._gateway.long_polls.close()
        await super().shutdown(sockets)


def run(link: SupervisorLink, listener: int) -> None:
    _allow_many_sockets()
    get_resolver().reverse_dict  # noqa: B018 - imports every view before the first request
    threading.Thread(target=link.hold, name="supervisor-link", daemon=True).start()
    _Server(link).run([socket.socket(fileno=listener)])


def _allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS refuses its own "unlimited"; the usual limit then stays.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
