"""How much one workspace's heavy work slows another's requests."""

import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from statistics import quantiles
from tempfile import TemporaryDirectory

from tests.benchmarks.measures import line_to, timed
from tests.benchmarks.rounds import once_each
from tests.support.clients import APPROVED, form_step, job_of, unique
from tests.support.live import Installation, signed_in

QUESTIONS = 20_000
_CALLS = ("ask", "decide", "healthz")


def _ask(loud, case):
    for _ in range(QUESTIONS // 1000):
        assert loud.bot.post(f"{case}/steps", [form_step(APPROVED)] * 1000).ok


def _slowdown(idle, busy):
    """The worst of three p99s (ask, decide, /healthz), against its idle one."""
    print(idle, busy, file=sys.stderr)
    return max(busy[name] / idle[name] for name in _CALLS)


@once_each
def questions(quiet):
    loud = quiet.site.workspace()
    idle = _while(quiet, lambda: time.sleep(15))
    busy = _while(quiet, partial(_ask, loud, loud.bot.new_case()))
    return {"beside_ask": _slowdown(idle, busy), "held_up": busy["longest"]}


@once_each
def neighbours(quiet):
    loud = quiet.site.workspace()
    case, manager = loud.bot.new_case(), loud.manager
    _ask(loud, case)
    idle = _while(quiet, lambda: time.sleep(15))

    def stop():
        assert manager.post(f"{job_of(case)}/stop").ok
        last = f"{case}/steps/{2 * QUESTIONS}"
        while loud.bot.get(last).status != 200:
            time.sleep(0.5)

    def download():
        with signed_in(loud.site, manager) as browser, ExitStack() as stack:
            export = browser.get("/admin/workspaces/auditevent/export/").headers["Location"]
            cookie = f"Cookie: sessionid={browser.cookies['sessionid']}"
            for _ in range(6):
                line = stack.enter_context(socket.create_connection(("127.0.0.1", loud.site.port)))
                line.sendall(
                    f"GET {export} HTTP/1.1\r\nHost: localhost\r\n{cookie}\r\n\r\n".encode()
                )
            time.sleep(10)

    def prune():
        assert loud.site.run("prune", "--older-than", 0)[1] == 0
        assert loud.bot.get(case).status == 404

    return {
        f"beside_{load.__name__}": _slowdown(idle, _while(quiet, load))
        for load in (stop, download, prune)
    }


def erasing(tenant):
    """One customer is erased from an installation of its own, which holds 100 MB of steps."""
    with TemporaryDirectory() as home, closing(Installation(home, tenant.postgres)) as site:
        site.command("migrate")
        site.serve()
        quiet, loud = site.workspace(), site.workspace()
        for _ in range(50):
            assert loud.bot.post(
                f"{loud.bot.new_case()}/steps", [{"message": "word " * 400}] * 1000
            ).ok
        assert loud.manager.decide(loud.bot.ask(title="Refund ann@x.example?"), "rejected").ok

        def erase():
            printed, _ = site.run(
                "erase", loud.slug, "--matching", "ann@x.example", "--reason", "1"
            )
            assert "Erased 1 request(s)" in printed, printed

        return {"beside_erase": _while(quiet, erase)["longest"]}


def _while(tenant, load):
    asker, decider = line_to(tenant), line_to(tenant, tenant.manager)
    times = {name: [] for name in _CALLS}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load)
        while not running.done():
            name = unique("r")
            calls = {
                "ask": (asker, "POST", "/v1/approvals", {"approval_request_id": name}),
                "decide": (
                    decider,
                    "POST",
                    f"/v1/approvals/{name}/decision",
                    {"decision": "approved"},
                ),
                "healthz": (asker, "GET", "/healthz"),
            }
            for key, (line, *request) in calls.items():
                times[key].append(timed(partial(line.call, *request)))
                time.sleep(0.01)
        running.result()
    p99s = {key: round(quantiles(times[key], n=100, method="inclusive")[98], 1) for key in times}
    return p99s | {"longest": max(map(max, times.values()))}
