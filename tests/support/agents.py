"""An agent whose `job_start` plays the part that its `script` field names.

The same object is hosted by the tests' server, and runs as a pull agent when this is a program.
"""

import asyncio
import os
import signal
import sys
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from supervaize.sdk import (
    Account,
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    JobContext,
    JobResponse,
    NotApproved,
    current_call,
    requires_approval,
)


def trace(event, job_id=None):
    """Appends to a file that outlives any process, and returns how often it has happened."""
    path = Path(os.environ["SCRATCH"]) / f"{job_id or current_call().job_id}.trace"
    with path.open("a") as file:
        file.write(f"{event}\n")
    return path.read_text().split().count(event)


def done(**payload):
    return JobResponse(status="completed", payload=payload)


def work_and_ask(fields):
    def passing(point):
        if trace(point) == 1 and fields.get("die_at") == point:
            os.kill(os.getpid(), signal.SIGKILL)

    case = Case.start_sync(name="Only case", description=f"Made at {time.time()}")
    case.update_sync(CaseNodeUpdate(name="Before", cost="0.10", payload={"at": time.time()}))
    draft = case.once_sync("draft", lambda: f"draft {trace('drafted')}")
    passing("before-asking")
    try:
        result = case.pause_sync(title="Go on?")
        passing("after-answer")
        case.update_sync(CaseNodeUpdate(name="After", cost="0.20"))
    except Exception:
        trace("swallowed")
        raise
    finally:
        case.close_sync({"draft": draft})
    passing("before-reporting")
    return done(decision=result.decision, draft=draft)


def change_the_question(fields):
    Case.start_sync(name="Fickle").pause_sync(title=f"Question {trace('asked')}")


def change_the_question_in_a_batch(fields):
    case = Case.start_sync(name="Fickle")
    form = {"question": f"Pay {trace('asked')}?", "answer": {"fields": []}}
    case.update_many_sync([{"index": 1, "upsert": True}, {"payload": {"supervaizer_form": form}}])
    case.pause_sync(title="Go on?")


def swallow_everything(fields):
    try:
        result = Case.start_sync(name="Greedy").pause_sync(title="Go on?")
    except BaseException:  # noqa: BLE001
        return done(decision="swallowed")
    return done(decision=result.decision)


def wait_briefly(fields):
    try:
        Case.start_sync(name="Impatient").pause_sync(title="Quick!", timeout=0.3)
    except TimeoutError:
        return JobResponse(status="in_progress", message="gave up waiting")


@requires_approval(id=lambda order, **_: f"pay-{order}", editable=["amount"])
async def pay(order: str, amount: Decimal) -> Decimal:
    await asyncio.sleep(0.05)
    trace(f"paid-{order[-1]}-{amount}")
    return amount


async def pay_several(fields):
    async def one(order):
        await asyncio.sleep(0.2 * (order == "b"))
        try:
            return await pay(f"{current_call().job_id}-{order}", Decimal(100))
        except NotApproved as refusal:
            return refusal.result.decision

    return done(paid=await asyncio.gather(one("a"), one("b")))


def have_the_server_run(fields):
    trace("asked")
    return done(reply=Account().run_sync("refund", fields["arguments"], id=current_call().job_id))


def ask_by_form(fields):
    case = Case.start_sync(case_id="c", name="Form")
    form = {"question": "Send it?", "answer": {"fields": [{"name": "Approved", "type": bool}]}}
    case.request_human_input_sync(CaseNodeUpdate(payload={"supervaizer_form": form}), "Please")
    return done()


def schedule_many(fields):
    at = datetime.now(UTC) + timedelta(seconds=fields.get("delay", 0))
    Case.start_sync(case_id="c", name="Batch").update_many_sync(
        CaseNodeUpdate(
            scheduled_at=at,
            scheduled_method="tests.support.agents.tick",
            scheduled_params={"number": number},
        )
        for number in range(fields["count"])
    )
    return done()


def forget_to_await(fields):
    Case.start_sync(name="Careless").pause(title="Never asked")
    return done()


def run_until_stopped(fields):
    case = Case.start_sync(name="Long")
    trace("running")
    while not current_call().is_stopped_sync():
        time.sleep(0.05)
    try:
        case.pause_sync(title="Too late")
    except Exception as error:
        trace(type(error).__name__)
        raise


def hold(fields):
    """Runs until the test makes a file, without pausing."""
    trace(f"held-by-{os.getpid()}")
    while not (Path(os.environ["SCRATCH"]) / f"{current_call().job_id}.go").exists():
        time.sleep(0.05)
    return done(pid=os.getpid())


def fail_at_first(fields):
    if trace("tried") == 1:
        raise ValueError("The bank said no.")
    return done(call_id=current_call().call_id)


def pay_on_retry(fields):
    is_retry = trace("tried") > 1
    early = Case.start_sync(case_id="early", name="Early")
    early.close_sync({"retry": is_retry})
    case = Case.start_sync(case_id="c", name="Pay")
    case.update_sync(CaseNodeUpdate(name="Calling"))
    case.patch_step_sync(1, CaseNodeUpdate(name="Paid" if is_retry else "Down", cost=int(is_retry)))
    case.update_sync(CaseNodeUpdate(name="Logging"))
    case.patch_step_sync(2, CaseNodeUpdate(name=f"Logging at {time.time()}"))
    case.update_sync(CaseNodeUpdate(name="Logged", index=2, upsert=True))
    case.close_sync({"status": "paid" if is_retry else "failed"})
    if not is_retry:
        raise ValueError("The bank is down.")
    return done()


async def pay_order(fields):
    trace("paying")
    await pay(fields["order"], Decimal(100))
    return done()


def start(fields, context, **_):
    assert JobContext(**context).job_id == current_call().job_id
    return globals()[fields["script"]](fields)


def human_answer(job_id, case_id, decision, fields):
    trace(f"answered-{decision}")
    Case.get_sync(job_id, case_id).update_sync(
        CaseNodeUpdate(
            name="Follow up",
            scheduled_at=datetime.now(UTC) + timedelta(seconds=0.3),
            scheduled_method="tests.support.agents.tick",
            scheduled_params={"number": 1},
            cost="1.25",
        )
    )


def tick(number):
    trace(f"tick-{number}")
    return {"ticked": number}


def hang():
    time.sleep(600)


agent = Agent(
    name="Actor",
    methods=AgentMethods(
        start=AgentMethod(method=start),
        stop=AgentMethod(method=lambda: trace("told-to-stop")),
        human_answer=AgentMethod(method=human_answer),
        custom={"hang": AgentMethod(method=hang, timeout=1)},
    ),
    scheduled_methods=["tests.support.agents.tick"],
)
bystander = Agent(
    name="Bystander", methods=AgentMethods(job_start=AgentMethod(method=lambda: done()))
)

if __name__ == "__main__":
    agent.serve(concurrency=int(sys.argv[1]), grace=0.2)
