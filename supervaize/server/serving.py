"""Starting web and workers together."""

import logging
import socket
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence

from django.conf import settings
from django.db import connections

from cases import agents
from supervaize import environment
from supervaize.operations.jobs import registration
from supervaize.protocol.errors import Invalid
from supervaize.server import supervisor

logger = logging.getLogger(__name__)

_BACKLOG = 4096


def add_address_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=_port, default=8000, help="0 picks a free one")


def listen(host: str, port: int, web_processes: int = 1) -> list[socket.socket]:
    """A socket for each web process. Their address is the public one unless another is set."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise Invalid(f"Cannot listen on {host}:{port}: {cause}. Try another --port.") from None
    if not environment.text("SUPERVAIZE_BASE_URL"):
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        shown = f"[{shown}]" if ":" in shown else shown
        settings.SUPERVAIZE_BASE_URL = f"http://{shown}:{listener.getsockname()[1]}"
    if web_processes == 1 or sys.platform != "linux":
        return [listener] * web_processes
    # On one socket, whichever process is awake takes a whole burst of connections and keeps them.
    # The plain bind came first because these would join another server's port without complaint.
    with listener:
        address = listener.getsockname()
    return [
        socket.create_server(address, family=family, backlog=_BACKLOG, reuse_port=True)
        for _ in range(web_processes)
    ]


def prepare() -> list[int]:
    """Bring what is stored in line with the settings. Returns the hosted agents' keys."""
    # Here as well as in the workers, so that a wrong entry is one line, before anything starts.
    hosted = [agent.pk for agent in registration.register_hosted()]
    agents.mask_all_secrets()
    return hosted


def run(
    listeners: Sequence[socket.socket], on_ready: Callable[[], None], *, workers: bool = True
) -> None:
    mail = settings.SUPERVAIZE_SMTP
    if mail and mail["password"] and not (mail["use_tls"] or mail["use_ssl"]):
        logger.warning("SUPERVAIZE_EMAIL_URL sends its password in clear. Use smtp+tls or smtps.")
    hosted = prepare()
    connections.close_all()
    shared = {
        "SUPERVAIZE_HOME": str(settings.SUPERVAIZE_HOME),
        "SUPERVAIZE_BASE_URL": settings.SUPERVAIZE_BASE_URL,
        "SUPERVAIZE_AGENTS": ",".join(settings.SUPERVAIZE_AGENTS),
    }

    def start() -> list[supervisor.Child]:
        web = [supervisor.Child("web", shared, listener) for listener in listeners]
        return web + (supervisor.clusters(shared) if workers else [])

    supervisor.supervise(start, on_ready)
    if workers and hosted:
        agents.mark_stopped(hosted, "hosted")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError("a port is a number from 0 to 65535")
    return int(text)
