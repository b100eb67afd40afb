"""A guard waits out a freeze, and carries on by itself."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    ApprovalCancelled,
    ApprovalHeld,
    ApprovalPending,
    JobResponse,
    requires_approval,
)
from supervaize.sdk.client import asking
from supervaize.sdk.testing import Sandbox, approve
from tests.support.live import eventually

pytestmark = [pytest.mark.once, pytest.mark.xdist_group("sandbox")]


@pytest.fixture(autouse=True)
def _checks_often(monkeypatch):
    monkeypatch.setattr(asking, "_FREEZE_CHECK_SECONDS", 0.1)


@pytest.mark.parametrize("revoke", [False, True])
def test_a_waiting_guard_goes_on_afterwards(revoke):
    paid = []
    with Sandbox() as box, ThreadPoolExecutor() as pool:
        pay = requires_approval(id="r", account=box.account, ask_again=False, timeout=30)(
            lambda: paid.append(1) or "paid"
        )
        box.add_policy("All", effect="approve")
        box.freeze()
        waiting = pool.submit(pay)
        eventually(box.pending)
        box.reply(approve())
        with pytest.raises(ApprovalHeld, match="frozen") as raised:
            requires_approval(id="r", timeout=0.3)(lambda: paid.append(2))()
        assert isinstance(pickle.loads(pickle.dumps(raised.value)), ApprovalPending)
        assert (paid, waiting.done()) == ([], False)
        box.unfreeze(revoke=revoke)
        if revoke:
            assert (eventually(box.pending)[0].round, paid) == (2, [])
            box.reply(approve())
        assert (waiting.result(), paid) == ("paid", [1])


@pytest.mark.parametrize("revoke", [False, True])
def test_an_agents_job_is_held_and_then_pays_once(revoke):
    paid = []

    @requires_approval(id="r")
    def pay():
        paid.append(1)

    def start():
        pay()
        return JobResponse(status="completed")

    with Sandbox(Agent("Payer", methods=AgentMethods(job_start=AgentMethod(method=start)))) as box:
        job = box.start()
        box.freeze()
        box.reply(approve())
        assert (box.start().status, paid) == ("queued", [])
        box.unfreeze(revoke=revoke)
        if revoke:
            eventually(box.pending)
            box.reply(approve())
        eventually(lambda: box.job(job.job_id).status == "completed")
    assert paid == [1]


def test_a_revoked_approval_does_not_read_as_approved():
    with Sandbox() as box:
        pay = requires_approval(id="r", account=box.account, timeout=0.1)(lambda: "paid")
        with pytest.raises(ApprovalPending):
            pay()
        box.reply(approve())
        asyncio.run(box.account.cancel_approval("r"))
        with pytest.raises(ApprovalCancelled) as raised:
            pay()
        assert (raised.value.result.decision, raised.value.result.approved) == ("cancelled", False)
