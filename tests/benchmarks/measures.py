"""Each measure takes a running installation's tenant, and returns named figures."""

import json
import random
import resource
import selectors
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median, quantiles

import psutil

from tests.benchmarks.rounds import compare, once_each, sides_of
from tests.benchmarks.wire import Line
from tests.support.clients import APPROVED, form_step, job_of, unique
from tests.support.live import eventually, signed_in

STEP = {"name": "Looked it up", "cost": "0.01", "payload": {"order": "A-1001", "found": True}}


def line_to(tenant, api=None):
    return Line(tenant.site.port, (api or tenant.bot).key)


def timed(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def in_a_while(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def tick_at(moment, number):
    method = "tests.benchmarks.agent.tick"
    return {
        "scheduled_at": moment,
        "scheduled_method": method,
        "scheduled_params": {"number": number},
    }


def _steps_per_second(tenant, clients, size, seconds=3):
    """Each client writes to a job of its own, with a replay key on each step as the SDK sends."""
    ready, stored = selectors.DefaultSelector(), 0

    def send(line, path):
        steps = [{**STEP, "replay_key": unique("key")} for _ in range(size)]
        line.send("POST", path, steps if size > 1 else steps[0])

    for line in [line_to(tenant) for _ in range(clients)]:
        ready.register(line.socket, selectors.EVENT_READ, (line, f"{tenant.bot.new_case()}/steps"))
    began = time.perf_counter()
    for key in ready.get_map().values():
        send(*key.data)
    while ready.get_map():
        for key, _ in ready.select():
            key.data[0].receive()
            stored += size
            if time.perf_counter() - began < seconds:
                send(*key.data)
            else:
                ready.unregister(key.fileobj).fileobj.close()
    return stored / (time.perf_counter() - began)


def steps(tenant):
    rate = partial(_steps_per_second, clients=8)
    return compare(tenant, "steps", batched=partial(rate, size=100), single=partial(rate, size=1))


def wake(tenant):
    return compare(tenant, "wake", wake=_wake_milliseconds)


def _wake_milliseconds(tenant):
    waiter, decider, times = line_to(tenant), line_to(tenant, tenant.manager), []
    case = tenant.bot.new_case()
    for _ in range(20):
        request = tenant.bot.ask(case)
        waiter.send("GET", f"{request}?wait=30")
        time.sleep(0.06)
        began = time.perf_counter()
        decider.send("POST", f"{request}/decision", {"decision": "approved"})
        assert b'"status":"approved"' in waiter.receive()
        times.append((time.perf_counter() - began) * 1000)
        decider.receive()
    return median(times)


@once_each
def lateness(tenant):
    """A hundred of each, about a tenth of a second apart."""
    bot, case, jitter = tenant.bot, tenant.bot.new_case(), random.Random(1)
    moments = [in_a_while(5 + n / 10 + jitter.random() / 50) for n in range(200)]
    assert bot.post(f"{case}/steps", [tick_at(moment, -1) for moment in moments[::2]]).ok
    requests = [bot.ask(expires_at=moment) for moment in moments[1::2]]
    time.sleep((datetime.fromisoformat(moments[-1]) - datetime.now(UTC)).total_seconds() + 1)
    late = [step["scheduled_lateness_seconds"] for step in bot.steps(case)]
    expired = [
        (
            datetime.fromisoformat(found["decided_at"])
            - datetime.fromisoformat(found["expires_at"])
        ).total_seconds()
        for found in map(bot.get, requests)
    ]
    return {
        name: quantiles(values, n=100, method="inclusive")[98] * 1000
        for name, values in (("step_lateness", late), ("expiry_lateness", expired))
    }


def burst(tenant):
    return compare(tenant, rounds=3, burst=_one_burst)


def expiring(tenant):
    return compare(tenant, rounds=3, expiring=_expired_per_second)


def _expired_per_second(tenant, count=500):
    """Requests of one job that are due together, and that nobody reads until they have ended."""
    case, moment = tenant.bot.new_case(), in_a_while(5)
    assert tenant.bot.post(f"{case}/steps", [form_step(APPROVED, expires_at=moment)] * count).ok
    assert datetime.now(UTC) < datetime.fromisoformat(moment)
    last = eventually(lambda: tenant.bot.get(f"{case}/steps/{2 * count}").body.get("created_at"))
    return count / (datetime.fromisoformat(last) - datetime.fromisoformat(moment)).total_seconds()


def _one_burst(tenant):
    """Twenty jobs of a hundred steps."""
    ticks, moment = tenant.site.home / "ticks", in_a_while(5)
    ticks.write_text("")
    cases = [tenant.bot.new_case() for _ in range(20)]
    for hundred, case in enumerate(cases):
        assert tenant.bot.post(
            f"{case}/steps", [tick_at(moment, hundred * 100 + n) for n in range(100)]
        ).ok
        assert tenant.bot.post(f"{job_of(case)}/respond", {"status": "completed"}).ok
    eventually(lambda: ticks.read_text().count("\n") >= 2000, timeout=200)
    ended = max(datetime.fromisoformat(tenant.ended(job_of(case))["finished_at"]) for case in cases)
    assert sorted(map(int, ticks.read_text().split())) == list(range(2000)), "lost or doubled"
    return 2000 / (ended - datetime.fromisoformat(moment)).total_seconds()


@once_each
def waiters(tenant):
    """5,000 waiters on 500 requests."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    (web,), job = tenant.site.children("web"), tenant.bot.new_job()
    requests = [tenant.bot.ask(job_id=job.split("/")[-1]) for _ in range(500)]
    lines = []
    for request in requests * 10:
        lines.append(line_to(tenant))
        lines[-1].send("GET", f"{request}?wait=60")
    eventually(lambda: web.cpu_percent(0.5) < 10)
    links = [
        link for link in web.net_connections() if link.raddr and link.laddr.port != tenant.site.port
    ]
    files = [file for file in web.open_files() if file.path.endswith(".sqlite3")]
    figures = {
        "threads": web.num_threads(),
        "connections": len(links or files),
        "megabytes": web.memory_info().rss / 1e6,
    }
    assert tenant.manager.post(f"{job}/stop").ok
    for line in lines:
        assert json.loads(line.receive())["status"] in ("cancelled", "pending")
        line.socket.close()
    return figures


@once_each
def appending(tenant):
    line, empty, long = line_to(tenant), tenant.bot.new_case(), tenant.bot.new_case()
    for _ in range(10):
        line.call(
            "POST", f"{long}/steps", [{**STEP, "replay_key": unique("key")} for _ in range(1000)]
        )

    def append(case):
        return timed(
            lambda: line.call("POST", f"{case}/steps", {**STEP, "replay_key": unique("key")})
        )

    pairs = [(append(empty), append(long)) for _ in range(200)]
    return {"appending": median(pair[1] for pair in pairs) / median(pair[0] for pair in pairs)}


@once_each
def idle(tenant):
    def seconds_used():
        parent = psutil.Process(tenant.site.server.pid)
        return sum(sum(one.cpu_times()[:2]) for one in [parent, *parent.children(recursive=True)])

    before = seconds_used()
    time.sleep(15)
    return {"idle": (seconds_used() - before) / 15 * 100}


def _compare_pages(tenant, members, addresses):
    """`members` gives who loads each page on a side. `addresses` finds it with their browser."""
    with ExitStack() as stack:
        loads = {}
        for side in sides_of(tenant):
            for name, member in members(side).items():
                browser = stack.enter_context(signed_in(side.site, member))
                loads[name, side] = partial(browser.get, addresses(browser)[name])

        def milliseconds(name, side):
            return median(timed(lambda: loads[name, side]().raise_for_status()) for _ in range(7))

        return compare(tenant, **{name: partial(milliseconds, name) for name, _ in loads})


def pages(tenant):
    def addresses(browser):
        case = browser.link("/admin/cases/case/", "Seeded")
        home = case.partition("cases/")[0]
        return {"inbox": home, "jobs": f"{home}cases/job/", "case": case}

    def measured_with(start, size):
        for side in sides_of(tenant):
            assert side.site.spawn("-m", "tests.benchmarks.seed", start, size).wait() == 0
        return _compare_pages(tenant, lambda side: dict.fromkeys(names, side.manager), addresses)

    names = ("inbox", "jobs", "case")
    small, large = measured_with(0, 10_000), measured_with(10_000, 100_000)
    return large | {f"{name}_growth": large[name] / small[name] for name in names}


def backlog(tenant):
    """The inbox of a member for whom 2,000 requests wait, and of one for whom none does."""

    def members(side):
        busy = side.site.workspace("backlog")
        found = {"backlog": busy.member("ana", teams=["team-0"]), "backlog_empty": busy.manager}
        busy.bot.new_job()
        assert side.site.spawn("-m", "tests.benchmarks.seed_backlog", "backlog").wait() == 0
        for name, member in found.items():
            with signed_in(side.site, member) as browser:
                assert ("Seeded" in browser.get(inbox).text) == (name == "backlog")
        return found

    inbox = "/admin/w/backlog/"
    return _compare_pages(tenant, members, lambda _: {"backlog": inbox, "backlog_empty": inbox})


def reviews(tenant):
    busy = tenant.site.workspace("reviews")
    request = busy.bot.ask(action={"name": "refund", "arguments": {"amount": "5"}})
    assert busy.manager.decide(request, "approved").ok
    assert tenant.site.spawn("-m", "tests.benchmarks.seed_summaries", "reviews").wait() == 0
    with signed_in(tenant.site, busy.manager) as browser:
        load = partial(browser.get, "/admin/w/reviews/reviews/")
        assert "2500" in load().text.replace(",", "")
        return {"reviews": median(timed(load) for _ in range(31))}
