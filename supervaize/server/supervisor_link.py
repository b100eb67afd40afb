"""A child's socket to its supervisor. It carries heartbeats, and closes if that dies."""

import os
import signal
import socket
from contextlib import suppress


class SupervisorLink:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)

    def send_heartbeat(self) -> None:
        # If the supervisor is gone or busy, `hold` deals with it.
        with suppress(OSError):
            self._socket.send(b".", socket.MSG_DONTWAIT)

    def hold(self) -> None:
        """Block while the supervisor lives, then end this process and all that it started."""
        with suppress(ConnectionError):
            self._socket.recv(1)
        os.killpg(0, signal.SIGKILL)
