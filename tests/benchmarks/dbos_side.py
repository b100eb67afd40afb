"""DBOS on the given PostgreSQL, in process, with its default settings.

For each measure named on standard input, it takes one round and prints the figure.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

STEPS, WAKES = 1500, 20
DBOS(config={"name": "bench", "system_database_url": sys.argv[1], "log_level": "ERROR"})
resumed_at = []


@DBOS.step()
def step(number):
    return {"n": number}


@DBOS.workflow()
def many_steps(count):
    for number in range(count):
        step(number)


@DBOS.workflow()
def waiter():
    DBOS.recv(timeout_seconds=60)
    resumed_at.append(time.perf_counter())


@DBOS.workflow()
def approval():
    DBOS.set_event("question", {"amount": "50.00"})
    assert DBOS.recv(timeout_seconds=60) == "approved"
    return step(1)


def approvals_per_second(clients=8, seconds=3):
    def approve_until(end):
        done = 0
        while time.perf_counter() < end:
            handle = DBOS.start_workflow(approval)
            DBOS.get_event(handle.workflow_id, "question")
            DBOS.send(handle.workflow_id, "approved")
            handle.get_result()
            done += 1
        return done

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        done = sum(pool.map(approve_until, [began + seconds] * clients))
    return done / (time.perf_counter() - began)


def steps_per_second():
    began = time.perf_counter()
    many_steps(STEPS)
    return STEPS / (time.perf_counter() - began)


def wake_milliseconds():
    handle = DBOS.start_workflow(waiter)
    time.sleep(0.06)
    began, seen = time.perf_counter(), len(resumed_at)
    DBOS.send(handle.workflow_id, "approved")
    while len(resumed_at) == seen:
        time.sleep(0.02)
    return (resumed_at[-1] - began) * 1000


DBOS.launch()
many_steps(100)
MEASURES = {
    "steps": steps_per_second,
    "wake": lambda: statistics.median(wake_milliseconds() for _ in range(WAKES)),
    "approvals": approvals_per_second,
}
for name in sys.stdin:
    print(MEASURES[name.strip()](), flush=True)
DBOS.destroy()
