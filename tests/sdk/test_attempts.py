"""An attempt that is still running is waited for, and its outcome always stands."""

import asyncio
import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import psycopg
import pydantic
import pytest

from supervaize.operations.approvals import redeeming
from supervaize.sdk import OutcomeUnknown, requires_approval
from supervaize.sdk.client.connection import Connection
from supervaize.sdk.client.sync import run_blocking
from supervaize.sdk.guard import acting
from supervaize.sdk.runtime.running import Interrupted, RunningCall
from supervaize.workspaces.access import Actor
from tests.support.clients import refund, unique
from tests.support.live import eventually


@pytest.fixture
def approving(live, monkeypatch):
    monkeypatch.setattr(acting, "SILENCE_SECONDS", 1.5)
    monkeypatch.setattr(acting, "_HEARTBEAT_SECONDS", 0.3)
    assert live.manager.put("/v1/policies/all", {"effect": "approve"}).ok
    return live.bot


def test_a_later_attempt_waits_for_one_that_is_running(approving):
    runs, go = [], threading.Event()

    @requires_approval(id="pay", account=approving.account)
    def pay():
        runs.append(1)
        go.wait(60)
        return "paid"

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(pay)
        eventually(lambda: runs)
        second = pool.submit(pay)
        time.sleep(2 * acting.SILENCE_SECONDS)
        go.set()
        assert (first.result(), second.result(), runs) == ("paid", "paid", [1])


def test_an_attempt_that_is_silent_or_has_raised_is_unknown(approving):
    @requires_approval(id=lambda order: order, account=approving.account)
    def pay(order):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        pay("raised")
    assert approving.get("/v1/approvals/raised")["given_up"]
    action = {"name": "pay", "arguments": {"order": "silent"}}
    assert approving.redeem(approving.ask(approval_request_id="silent", action=action), action).ok
    for order in ("raised", "silent"):
        with pytest.raises(OutcomeUnknown):
            pay(order)


def test_the_attempts_outcome_replaces_a_settlement(tenant, bot, manager, review, open_page):
    request = bot.ask(approval_request_id="r", action=refund())
    assert manager.decide(request, "approved").ok
    assert bot.redeem(request, refund()).ok
    assert bot.post(f"{request}/heartbeat", {"attempt": "other"}).status == 409
    assert bot.post(f"{request}/heartbeat", {"attempt": "first"}).ok
    assert "Being carried out" in review(request)
    assert "never reported" not in open_page("overview")
    redeeming.settle_outcome(Actor.member(manager.membership), "r", "failed", "Not in the ledger.")
    outcome = bot.post(f"{request}/outcome", {"attempt": "first", "status": "succeeded"})["outcome"]
    assert (outcome["status"], outcome["settled_by"]) == ("succeeded", None)
    assert "This replaces failed, as settled by manager." in review(request)
    assert [event.details["status"] for event in tenant.events("redemption.outcome")] == [
        "failed",
        "succeeded",
    ]


def through(replies, running=None):
    """An attempt whose server gives these replies in turn, and the bodies that it sent."""
    sent, replies = [], iter(replies)

    def reply(request):
        sent.append(json.loads(request.content))
        return next(replies)

    connection = Connection("http://proxy", "key", transport=httpx.MockTransport(reply))
    return acting.Attempt(SimpleNamespace(connection=connection, running=running), "r"), sent


@pytest.mark.once
def test_a_result_that_a_proxy_refuses_is_sent_as_text():
    attempt, sent = through([httpx.Response(413, text="<html>"), httpx.Response(200, json={})])
    run_blocking(attempt.close("succeeded", "x" * 20_000))
    assert [len(body["result"]) for body in sent] == [20_000, 10_000]


@pytest.mark.once
def test_a_redemption_that_waits_for_the_server_ends_with_the_drain(monkeypatch):
    monkeypatch.setattr(acting, "_HEARTBEAT_SECONDS", 0)
    closing = threading.Event()
    attempt, sent = through([httpx.Response(503)], RunningCall(None, None, closing=closing))
    closing.set()
    with pytest.raises(Interrupted):
        run_blocking(attempt.redeem(refund(), None))
    assert len(sent) == 1


@pytest.mark.postgresql
def test_heartbeats_that_wait_for_a_lock_are_not_silence(site, approving):
    go, name = threading.Event(), unique("pay")

    @requires_approval(id=name, account=approving.account)
    def pay():
        go.wait(60)
        return "paid"

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(pay)
        eventually(lambda: approving.get(f"/v1/approvals/{name}").body.get("heartbeat_at"))
        second = pool.submit(pay)
        with psycopg.connect(site.environment["DATABASE_URL"]) as link:
            query = (
                "SELECT 1 FROM approvals_approvalrequest WHERE approval_request_id = %s FOR UPDATE"
            )
            link.execute(query, [name])
            time.sleep(2 * acting.SILENCE_SECONDS)
        go.set()
        assert (first.result(), second.result()) == ("paid", "paid")


class Unprintable(pydantic.BaseModel):
    @pydantic.computed_field
    def first_line(self) -> int:
        raise IndexError


@pytest.mark.once
def test_recording_a_result_neither_raises_nor_uses_it_up():
    stream, lines = io.BytesIO(b"Receipt"), iter([1, 2])
    cycle = {}
    cycle.update({key: {"all": cycle} for key in range(130)})
    for result in (stream, {"lines": [lines]}, Unprintable(), cycle):
        attempt, sent = through([httpx.Response(200, json={})])
        run_blocking(attempt.close("succeeded", result))
        assert [(body["status"], type(body["result"])) for body in sent] == [("succeeded", str)]
    assert (stream.read(), list(lines)) == (b"Receipt", [1, 2])


def losing_answers(monkeypatch, lose):
    """Calls `lose` after each ask has reached the server, and before its answer is read."""
    send = httpx.Client.send

    def sending(client, request, **options):
        response = send(client, request, **options)
        if request.method == "POST" and request.url.path == "/v1/approvals":
            lose()
        return response

    monkeypatch.setattr(httpx.Client, "send", sending)


def test_an_ask_that_redeemed_and_lost_its_answer_runs_once(approving, monkeypatch):
    runs, losses = [], [httpx.ReadError("Lost.")]

    def lose():
        if losses:
            raise losses.pop()

    losing_answers(monkeypatch, lose)
    pay = requires_approval(id="pay", name="pay", account=approving.account)(lambda: runs.append(1))
    pay()
    assert (runs, losses) == ([1], [])
    assert approving.get("/v1/approvals/pay")["outcome"]["status"] == "succeeded"


def test_a_caller_that_leaves_while_its_ask_redeems_is_recorded_as_not_run(approving, monkeypatch):
    runs, has_arrived, has_left = [], threading.Event(), threading.Event()
    losing_answers(monkeypatch, lambda: has_arrived.set() or has_left.wait(30))

    @requires_approval(id="pay", account=approving.account)
    async def pay():
        runs.append(1)

    async def leave():
        call = asyncio.create_task(pay())
        await asyncio.to_thread(has_arrived.wait, 30)
        call.cancel()
        await asyncio.wait([call])
        has_left.set()

    asyncio.run(leave())
    outcome = eventually(lambda: approving.get("/v1/approvals/pay")["outcome"])
    assert (outcome["status"], outcome["result"], runs) == ("failed", acting.NOT_RUN, [])


def test_an_argument_that_changes_while_it_asks_runs_as_it_was_approved(approving, monkeypatch):
    order = {"amount": 5}
    losing_answers(monkeypatch, lambda: order.update(amount=5000))

    @requires_approval(id="pay", account=approving.account)
    def pay(order: dict[str, int]):
        return order["amount"]

    assert (pay(order), order) == (5, {"amount": 5000})


def test_a_timeout_that_interrupts_the_ask_is_recorded_as_not_run(approving, monkeypatch):
    def interrupt():
        raise TimeoutError

    losing_answers(monkeypatch, interrupt)
    with pytest.raises(TimeoutError):
        requires_approval(id="pay", name="pay", account=approving.account)(lambda: 1 / 0)()
    acting.wait_for_disowned()
    assert approving.get("/v1/approvals/pay")["outcome"]["result"] == acting.NOT_RUN
