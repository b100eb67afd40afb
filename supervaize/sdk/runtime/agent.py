import os
import signal
import threading

from supervaize.protocol.agents import DRAIN_SECONDS
from supervaize.protocol.errors import Invalid
from supervaize.sdk.client.account import Account, link_of
from supervaize.sdk.runtime.declaration import Declaration
from supervaize.sdk.runtime.runner import Runner


class Agent(Declaration):
    """An agent with methods. Host it through SUPERVAIZE_AGENTS, or run it with `serve()`."""

    def serve(
        self,
        account: Account | None = None,
        *,
        concurrency: int = 4,
        grace: float = 5,
        drain: float | None = None,
    ) -> None:
        """Register, then fetch and run calls until SIGTERM or Ctrl-C.

        Calls that are still running `grace` seconds later are handed back. One that is in a
        guarded function gets `drain` seconds: SUPERVAIZE_DRAIN_SECONDS, or 60.
        """
        if drain is None:
            given = os.environ.get("SUPERVAIZE_DRAIN_SECONDS", "").strip() or DRAIN_SECONDS
            if not str(given).isdecimal():
                raise Invalid("SUPERVAIZE_DRAIN_SECONDS must be a whole number.")
            drain = int(given)
        runner = Runner(self, link_of(account).connection, concurrency)
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                previous[number] = signal.signal(number, lambda *_: runner.stop())
        try:
            runner.run(grace, drain)
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
