"""Payments that the server sends itself, and the faults that are aimed at those."""

import itertools
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack, contextmanager, suppress

import psutil
import psycopg

from tests.support.bank import KEY, KEY_HEADER, LOSE_THE_REPLY, Bank, declare, ending, refund_run
from tests.support.live import eventually

KEYED, UNKEYED = "keyed", "unkeyed"


class Served:
    """A workspace with two actions, of which one has an idempotency header."""

    def __init__(self, site):
        self.bank, self.tenant = Bank(), site.workspace("served")
        self.orders, self._numbers = [], itertools.count()

    def start(self):
        assert declare(self.tenant, self.bank.url, KEYED, idempotency_header=KEY_HEADER).ok
        assert declare(self.tenant, self.bank.url, UNKEYED).ok
        assert self.tenant.manager.put("/v1/policies/All", {"effect": "approve"}).ok

    def ask(self, action, *script):
        """The agent asks, and goes away. `script` is how the bank answers this order."""
        order = f"{action}-{next(self._numbers)}"
        self.bank.scripts[order] = deque(script)
        keys = refund_run(action, order=order)
        self.tenant.bot.account.request_approval_sync(order, **keys)
        self.orders.append(order)
        return order

    def ending(self, order):
        def read():
            return self.tenant.bot.account.get_approval_status_sync(order)

        eventually(lambda: read().has_run, timeout=180)
        return ending(read().model_dump())

    def check(self, log):
        endings, paid = {one: self.ending(one) for one in self.orders}, Counter(self.bank.paid)
        for order, how in endings.items():
            is_in_doubt = how == "unknown" and order.startswith(UNKEYED) and paid[order] <= 1
            assert (how, paid[order]) == ("succeeded", 1) or is_in_doubt, (order, how, paid[order])
        assert KEY not in log
        return dict(Counter(f"{order.split('-')[0]} {how}" for order, how in endings.items()))


def kill_a_worker_before_it_sends(plant):
    for action in (KEYED, UNKEYED):
        order = plant.served.ask(action, (429, {"Retry-After": "3"}, b""))
        eventually(lambda order=order: _is_between_tries(plant, order))
        with _job_locked(plant, order) as blocked_worker:
            plant.kill([eventually(blocked_worker)])
        assert plant.served.ending(order) == "succeeded"


def kill_a_worker_while_it_sends(plant):
    for action, expected in ((KEYED, "succeeded"), (UNKEYED, "unknown")):
        with _held_by_the_bank(plant, action) as (order, worker):
            plant.kill([worker])
        assert plant.served.ending(order) == expected


def kill_a_worker_after_it_has_sent(plant):
    """The bank has answered, and the worker waits for the lock under which it would store that."""
    for action, expected in ((KEYED, "succeeded"), (UNKEYED, "unknown")):
        with ExitStack() as stack:
            with _held_by_the_bank(plant, action) as (order, worker):
                blocked_worker = stack.enter_context(_job_locked(plant, order))
            assert eventually(blocked_worker) == worker
            plant.kill([worker])
        assert plant.served.ending(order) == expected


def lose_a_reply(plant):
    orders = [plant.served.ask(action, LOSE_THE_REPLY) for action in (KEYED, UNKEYED)]
    assert [*map(plant.served.ending, orders)] == ["succeeded", "unknown"]


def take_the_service_down(plant, seconds=4):
    with plant.served.bank.away():
        orders = [plant.served.ask(action) for action in (KEYED, UNKEYED)]
        time.sleep(seconds)
    assert [*map(plant.served.ending, orders)] == ["succeeded", "succeeded"]


def _is_between_tries(plant, order):
    return plant.rows(
        "SELECT 1 FROM scheduling_work w JOIN approvals_approvalrequest r "
        "ON r.step_id = w.question_id WHERE r.approval_request_id = %s AND w.error LIKE '%%429%%'",
        order,
    )


@contextmanager
def _held_by_the_bank(plant, action):
    """Gives an order that the bank has paid and not yet answered, and the worker that waits."""
    ports, release = [], threading.Event()

    def hold(handler):
        ports.append(handler.client_address[1])
        release.wait()

    order = plant.served.ask(action, hold)
    try:
        yield order, _worker_at(plant, eventually(lambda: ports))
    finally:
        release.set()


@contextmanager
def _job_locked(plant, order):
    """Gives a function that finds the worker which waits for the lock of an order's job."""
    with psycopg.connect(plant.site.environment["DATABASE_URL"]) as link:
        link.execute(
            "SELECT 1 FROM cases_job j JOIN approvals_approvalrequest r ON r.job_id = j.id "
            "WHERE r.approval_request_id = %s FOR UPDATE OF j",
            [order],
        )
        blocked = "SELECT client_port FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        holder = link.info.backend_pid
        yield lambda: _worker_at(plant, [port for (port,) in plant.rows(blocked, holder)])


def _worker_at(plant, ports):
    for cluster in plant.clusters("slow"):
        for worker in cluster.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if any(one.laddr.port in ports for one in worker.net_connections()):
                    return worker
    return None
