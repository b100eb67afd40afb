"""Each measure takes a running installation's tenant, and returns named figures."""

import json
import random
import resource
import selectors
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median, quantiles

import psutil

from tests.benchmarks.rounds import compare
from tests.benchmarks.wire import Line
from tests.support.clients import job_of, unique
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
    rate = partial(_steps_per_second, tenant, 8)
    figures = compare(tenant.dbos, "steps", batched=partial(rate, 100), single=partial(rate, 1))
    if tenant.dbos:
        figures["parallel_dbos"] = median(tenant.dbos.measure("parallel") for _ in range(3))
    return figures


def wake(tenant):
    return compare(tenant.dbos, "wake", wake=partial(_wake_milliseconds, tenant))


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
    return {"burst": median(_one_burst(tenant) for _ in range(3))}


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


def idle(tenant):
    def seconds_used():
        parent = psutil.Process(tenant.site.server.pid)
        return sum(sum(one.cpu_times()[:2]) for one in [parent, *parent.children(recursive=True)])

    before = seconds_used()
    time.sleep(15)
    return {"idle": (seconds_used() - before) / 15 * 100}


def pages(tenant):
    figures = {}
    for start, size in ((0, 10_000), (10_000, 100_000)):
        assert tenant.site.spawn("-m", "tests.benchmarks.seed", start, size).wait() == 0
        with signed_in(tenant.site, tenant.manager) as browser:
            case = browser.link("/admin/cases/case/", "Seeded")
            home = case.partition("cases/")[0]
            for name, address in (
                ("inbox", home),
                ("jobs", f"{home}cases/job/"),
                ("case", case),
            ):
                took = median(
                    timed(lambda at=address: browser.get(at).raise_for_status()) for _ in range(31)
                )
                figures[f"{name}_growth"] = took / figures.get(name, took)
                figures[name] = took
    return figures


def backlog(tenant):
    """The inbox of a member for whom 2,000 requests wait, and of one for whom none does."""
    busy = tenant.site.workspace("backlog")
    members = {"backlog": busy.member("ana", teams=["team-0"]), "backlog_empty": busy.manager}
    busy.bot.new_job()
    assert tenant.site.spawn("-m", "tests.benchmarks.seed_backlog", "backlog").wait() == 0
    figures = {}
    for name, member in members.items():
        with signed_in(tenant.site, member) as browser:
            load = partial(browser.get, "/admin/w/backlog/")
            assert ("Seeded" in load().text) == (name == "backlog")
            figures[name] = median(timed(load) for _ in range(31))
    return figures


def reviews(tenant):
    busy = tenant.site.workspace("reviews")
    request = busy.bot.ask(action={"name": "refund", "arguments": {"amount": "5"}})
    assert busy.manager.decide(request, "approved").ok
    assert tenant.site.spawn("-m", "tests.benchmarks.seed_summaries", "reviews").wait() == 0
    with signed_in(tenant.site, busy.manager) as browser:
        load = partial(browser.get, "/admin/w/reviews/reviews/")
        assert "2500" in load().text.replace(",", "")
        return {"reviews": median(timed(load) for _ in range(31))}
