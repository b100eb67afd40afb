import signal
import threading

from supervaize.sdk.account import Account, link_of
from supervaize.sdk.declaration import Declaration
from supervaize.sdk.runner import Runner


class Agent(Declaration):
    """An agent with methods. Host it through SUPERVAIZE_AGENTS, or run it with `serve()`."""

    def serve(
        self, account: Account | None = None, *, concurrency: int = 4, grace: float = 5
    ) -> None:
        """Register, then fetch and run calls until SIGTERM or Ctrl-C.

        Calls that are still running `grace` seconds later are handed back.
        """
        runner = Runner(self, link_of(account).connection, concurrency)
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                previous[number] = signal.signal(number, lambda *_: runner.stop())
        try:
            runner.run(grace)
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
