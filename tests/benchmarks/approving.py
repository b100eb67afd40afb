"""Whole approvals: how many a second, what they cost, and what that cost depends on."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import psutil
import psycopg

from tests.benchmarks.measures import line_to
from tests.benchmarks.rounds import answer_of, compare, once_each, sides_of
from tests.support.clients import refund, unique
from tests.support.live import Installation, all_at_once, kill_tree


def _approve_for(tenant, clients, seconds=3):
    def approve_until(end):
        bot, reviewer, done = line_to(tenant), line_to(tenant, tenant.manager), 0
        while time.perf_counter() < end:
            name, action = unique("refund"), refund()
            path = f"/v1/approvals/{name}"
            bot.call("POST", "/v1/approvals", {"approval_request_id": name, "action": action})
            reviewer.call("POST", f"{path}/decision", {"decision": "approved"})
            bot.call("POST", f"{path}/redeem", {"attempt": "a", "action": action})
            bot.call("POST", f"{path}/outcome", {"attempt": "a", "status": "succeeded"})
            done += 1
        for line in (bot, reviewer):
            line.socket.close()
        return done

    began = time.perf_counter()
    done = sum(all_at_once(*[partial(approve_until, began + seconds)] * clients))
    return done, time.perf_counter() - began


def _per_second(tenant, clients):
    done, seconds = _approve_for(tenant, clients)
    return done / seconds


def approvals(tenant):
    rates = {"alone": partial(_per_second, clients=1), "approvals": partial(_per_second, clients=8)}
    figures = compare(tenant, "approvals", **rates)
    figures["approvals_scaling"] = figures["approvals"] / figures["alone"]
    return figures | _cpu(tenant) | (_audit_lock(tenant) if tenant.postgres else {})


@once_each
def _cpu(tenant):
    parts = {"web_cpu": tenant.site.children("web")}
    if tenant.postgres:
        parts["database_cpu"] = psutil.Process(tenant.postgres.pid).children()
    before = {name: _cpu_seconds(processes) for name, processes in parts.items()}
    done, _ = _approve_for(tenant, 8, seconds=10)
    spent = {name: _cpu_seconds(processes) - before[name] for name, processes in parts.items()}
    return {name: seconds / done * 1000 for name, seconds in spent.items()}


def _cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def _audit_lock(tenant):
    """How long one approval holds the audit head, from the share of samples that find it held."""
    is_held = (
        "SELECT EXISTS (SELECT FROM workspaces_audithead head "
        "JOIN pg_locks ON transactionid = head.xmax AND granted AND mode = 'ExclusiveLock')"
    )
    figures, jitter = {}, random.Random(1)
    url = tenant.site.environment["DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as link, ThreadPoolExecutor(1) as pool:
        for name, clients in (("lock_alone", 1), ("lock_busy", 8)):
            load, samples = pool.submit(_approve_for, tenant, clients, seconds=15), []
            while not load.done():
                samples.append(link.execute(is_held).fetchone()[0])
                time.sleep(jitter.random() / 50)
            done, seconds = load.result()
            figures[name] = mean(samples) * seconds / done * 1000
    return figures


def guarded(tenant):
    """Calls of a function that a policy approves, one after the other."""
    callers = {side: _caller(side.site.workspace()) for side in sides_of(tenant)}
    figures = compare(tenant, guarded=lambda side: 100 / answer_of(callers[side], 100))
    for caller in callers.values():
        kill_tree(caller)
    return figures


def guarded_growth(tenant):
    """The same calls in a large database, and in one of ten times its size."""
    with ExitStack() as stack:
        callers = []
        for scale in (1, 10):
            site = Installation(stack.enter_context(TemporaryDirectory()), tenant.postgres)
            stack.callback(site.close)
            site.command("migrate")
            site.serve("--no-workers")
            large = site.workspace()
            large.bot.new_job()
            assert site.spawn("-m", "tests.benchmarks.seed_rules", large.slug, scale).wait() == 0
            callers.append(_caller(large))
        pairs = [[answer_of(caller, 1) for caller in callers] for _ in range(300)]
    large, tenfold = (median(times) for times in zip(*pairs, strict=True))
    return {"guarded_large": large * 1000, "guarded_growth": tenfold / large}


def _caller(tenant):
    small = {"argument": "amount", "operator": "lte", "value": 100}
    rule = {"effect": "approve", "action": "refund", "conditions": [small]}
    assert tenant.manager.put("/v1/policies/Small", rule).ok
    program = Path(__file__).with_name("guarded_side.py")
    return tenant.site.spawn(program, stdin=-1, stdout=-1, variables=tenant.bot.variables)
