"""Clients that give up, and gateways and servers that die. Nothing runs twice, or for nobody."""

import os
import signal
import time
from pathlib import Path

import pytest

from supervaize.sdk.mcp import gateway
from tests.frameworks import bank
from tests.frameworks.gateways import BANK, RawClient
from tests.support.live import eventually, kill_tree
from tests.support.postgres import free_port
from tests.support.receiver import proxy_to

pytestmark = pytest.mark.frameworks
PLAIN = (*BANK[:-1], "tests.frameworks.plain_server")


@pytest.fixture
def connect(office):
    clients = []

    def connect(*flags, server=BANK, **variables):
        clients.append(RawClient(office, *flags, *server, **variables))
        return clients[-1]

    yield connect
    for client in clients:
        kill_tree(client.process)


@pytest.fixture
def held(office):
    """A policy approves every call, and the bank does not return until this file is removed."""
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    path = Path(os.environ["BANK"] + "-held")
    path.touch()
    yield path
    path.unlink(missing_ok=True)


def requests_of(office):
    return office.manager.get("/v1/approvals")["results"]


@pytest.mark.parametrize("leaving", ["cancel", "close", signal.SIGTERM, signal.SIGKILL])
def test_an_approval_waits_for_a_call_that_is_in_flight(office, connect, leaving):
    client = connect()
    client.refund(1)
    (request,) = office.pending()
    if leaving == "cancel":
        client.cancel(1)
    else:
        client.process.stdin.close() if leaving == "close" else client.process.send_signal(leaving)
        assert client.process.wait(30) == (-leaving if leaving == signal.SIGKILL else 0)
    assert office.manager.decide(request, "approved").ok
    later = connect()
    assert (office.manager.get(request)["redemption"], bank.paid()) == ("available", [])
    later.refund(2)
    assert (later.text(2), bank.paid(), len(requests_of(office))) == ("Paid 1042 5", ["1042 5"], 1)


def test_identical_calls_in_two_gateways_run_once(office, connect):
    both = [connect(), connect()]
    for client in both:
        client.refund(1)
        # Its answer shows that the call before it has been asked too.
        client.send("tools/call", {"name": "refund", "arguments": {}}, id=2)
        assert "did not run" in client.text(2)
    (request,) = office.pending()
    assert office.manager.decide(request, "approved").ok
    ran, joined = sorted(client.text(1) for client in both)
    assert (ran, "has not run again" in joined, bank.paid()) == ("Paid 1042 5", True, ["1042 5"])


def test_an_approval_in_one_folder_runs_nothing_in_another(office, connect, tmp_path):
    here = connect("--wait", 0)
    here.refund(1)
    here.text(1)
    assert office.manager.decide(office.pending()[0], "approved")["payload"][
        "Its working directory"
    ]
    there = connect("--wait", 0, cwd=tmp_path)
    there.refund(1)
    assert ("waits for a person" in there.text(1), bank.paid()) == (True, [])


@pytest.mark.parametrize("leaving", ["cancel", "kill"])
def test_a_run_that_was_cut_off_is_not_repeated(office, connect, held, leaving):
    client = connect("--wait", 1)
    client.refund(1)
    eventually(bank.paid)
    if leaving == "cancel":
        client.cancel(1)
    else:
        kill_tree(client.process)
        client = connect("--wait", 1)
    client.refund(2)
    assert "Do not call it again" in client.text(2)
    assert ([one["outcome"] for one in requests_of(office)], bank.paid()) == ([None], ["1042 5"])


def test_an_approval_is_not_spent_on_a_server_with_another_environment(office, connect):
    trial, live = connect("--wait", 0, ACCOUNT="test"), connect("--wait", 0, ACCOUNT="live")
    trial.refund(1)
    assert "waits for a person" in trial.text(1)
    assert office.manager.decide(office.pending()[0], "approved").ok
    live.refund(2)
    assert ("waits for a person" in live.text(2), bank.paid()) == (True, [])
    trial.refund(3)
    assert trial.text(3) == "Paid 1042 5"


def test_a_new_token_does_not_repeat_a_run_that_was_cut_off(office, connect, held):
    client = connect(TOKEN="old")
    client.refund(1)
    eventually(bank.paid)
    kill_tree(client.process)
    client = connect(TOKEN="new")
    client.refund(2)
    assert "Do not call it again" in client.text(2)
    assert (len(requests_of(office)), bank.paid()) == (1, ["1042 5"])


def test_a_result_that_its_client_missed_answers_the_repeat(office, connect, held):
    client = connect(IGNORES_CANCELLATION="yes")
    client.refund("first")
    eventually(bank.paid)
    client.cancel("first")
    held.unlink()
    client.refund(2)
    assert client.text(2).startswith("Paid 1042 5 This is the result of an identical call")
    assert bank.paid() == ["1042 5"]


def test_a_server_that_dies_leaves_the_outcome_unknown(office, connect, held):
    client = connect()
    client.refund(1, order="crash")
    assert client.process.wait(30) == 1
    client = connect()
    client.refund(1, order="crash")
    assert ("Do not call it again" in client.text(1), bank.paid()) == (True, ["crash 5"])


def test_nothing_runs_without_supervaize_or_as_a_notification(connect):
    client = connect(SUPERVAIZE_URL=f"http://127.0.0.1:{free_port()}")
    client.send("tools/call", {"name": "refund", "arguments": {"order": "1", "amount": 5}})
    client.refund(1)
    assert ("cannot be reached" in client.text(1), bank.paid()) == (True, [])


def test_a_call_that_joins_a_slow_one_waits_for_its_result(office, connect):
    held = Path(os.environ["BANK"] + "-held")
    held.touch()
    client = connect()
    client.refund(1)
    client.refund(2)
    client.send("tools/call", {"name": "refund", "arguments": {}}, id=3)
    assert "did not run" in client.text(3)
    assert office.manager.decide(office.pending()[0], "approved").ok
    eventually(bank.paid)
    time.sleep(gateway._REACH_SECONDS + 1)
    held.unlink()
    texts = [str(client.receive()["result"]["content"]) for _ in range(2)]
    assert sorted(("Paid" in text, "not run again" in text) for text in texts) == [
        (True, False),
        (True, True),
    ]
    assert bank.paid() == ["1042 5"]


def test_a_client_that_leaves_while_the_ask_redeems_can_call_again(approving, connect):
    def leave(handler):
        if (handler.command, handler.path) == ("POST", "/v1/approvals"):
            first.process.stdin.close()
            time.sleep(1)

    with proxy_to(approving.site, leave) as proxy:
        first = connect(SUPERVAIZE_URL=proxy.url)
        first.refund(1)
        first.process.wait(30)
    assert [one["outcome"]["status"] for one in requests_of(approving)] == ["failed"]
    assert bank.paid() == []
    second = connect()
    second.refund(2)
    assert (bool(second.text(2)), bank.paid()) == (True, ["1042 5"])


def test_an_approved_call_is_redeemed_as_it_is_asked(approving, connect):
    with proxy_to(approving.site) as proxy:
        client = connect(SUPERVAIZE_URL=proxy.url)
        client.refund(1)
        assert client.text(1)
    posted = [one.path.rpartition("/")[2] for one in proxy.received if one.method == "POST"]
    assert (posted, bank.paid()) == (["approvals", "outcome"], ["1042 5"])


def test_a_repeat_that_comes_while_the_tool_runs_gets_its_result(office, connect, held):
    client = connect(server=PLAIN)
    client.refund(1)
    eventually(bank.paid)
    client.refund(2)
    # The gateway refuses this by itself, so it has read the call before it.
    client.send("tools/call", {}, id=3)
    assert client.receive()["id"] == 3
    held.unlink()
    ran, joined = sorted(str(client.receive()) for _ in "12")
    assert ("has not run again" in ran, "has not run again" in joined) == (False, True)
    assert (bank.paid(), len(requests_of(office))) == (["1042"], 1)


def test_invalid_params_may_follow_a_payment(office, connect, held):
    held.unlink()
    client = connect("--wait", 0, server=PLAIN)
    client.refund(1, "sloppy")
    assert client.receive()["error"]["code"] == -32602
    client.refund(2, "sloppy")
    assert ("waits for a person" in client.text(2), bank.paid()) == (True, ["sloppy"])


@pytest.mark.parametrize(
    ("ending", "outcome"), [("completed", "succeeded"), ("failed", "failed"), ("cancelled", None)]
)
def test_a_tasks_outcome_is_how_it_ended(office, connect, held, ending, outcome):
    client = connect(server=PLAIN)
    client.send("tools/call", {"name": "refund", "arguments": {"order": ending}, "task": {}}, id=1)
    assert client.receive()["result"]["task"]["taskId"] == ending
    assert requests_of(office)[0]["outcome"] is None
    held.unlink()
    eventually(lambda: (one := requests_of(office)[0])["outcome"] or one["given_up"])
    (request,) = requests_of(office)
    assert (request["outcome"] or {}).get("status") == outcome
    assert request["tool_error"] == (ending == "failed")


def test_another_terminal_gets_no_policys_approval_of_what_was_just_rejected(office, connect):
    first = connect("--wait", 0, TERM_SESSION_ID="1")
    first.refund(1)
    first.text(1)
    assert office.manager.decide(office.pending()[0], "rejected").ok
    assert office.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    second = connect("--wait", 0, TERM_SESSION_ID="2")
    second.refund(2)
    assert ("waits for a person" in second.text(2), bank.paid()) == (True, [])
    assert "is rejected" in requests_of(office)[-1]["needs_person"]
