"""One table of scenarios for the Python guard and the TypeScript guard, so that they stay alike."""

import json

import pytest

from tests.frameworks.bank import paid
from tests.support.live import eventually, kill_tree, signed_in
from tests.support.receiver import Receiver, proxy_to

pytestmark = pytest.mark.frameworks

REQUEST, MOMENT = "/v1/approvals/r", 0.0005


def call(expected, **keys):
    """A call that does not wait for a decision, unless it is given a timeout."""
    return lambda agent: agent.expect(agent.begin(**keys), expected)


def begin(**keys):
    """A call that waits, in a process of its own. `ends` reads it."""
    return lambda agent: agent.waiting.append(agent.begin(agent.start(), timeout=None, **keys))


def ends(expected):
    return lambda agent: agent.expect(agent.waiting.pop(), expected)


def manager(path, **body):
    return lambda agent: agent.office.manager.post(path, body).ok


def decide(decision, **keys):
    return manager(f"{REQUEST}/decision", decision=decision, **keys)


def until(**wanted):
    def wait(agent):
        eventually(lambda: wanted.items() <= agent.office.manager.get(REQUEST).body.items())

    return wait


def settle(agent):
    with signed_in(agent.office.site, agent.office.manager) as browser:
        page = agent.office.manager.get(REQUEST)["review_url"]
        found = {"status": "succeeded", "note": "On the statement"}
        browser.submit(browser.link(page, "Settle the outcome…"), found)


def job(name):
    return lambda agent: agent.office.bot.new_job(job_id=name)


ASK, APPROVE = call("ApprovalPending"), decide("approved")
FREEZE, PENDING = manager("/v1/freeze", reason="Wait"), until(status="pending")
A1 = ["A1 50"]


def approved(order):
    return [call("ApprovalPending", order=order), APPROVE]


# Each has its steps, and what the bank has paid in the end.
SCENARIOS = {
    "approved": ([begin(), PENDING, APPROVE, ends("Paid 50"), call("Paid 50")], A1),
    "still pending": ([ASK, call("ApprovalPending", timeout=0.5), APPROVE, call("Paid 50")], A1),
    "frozen": (
        [
            ASK,
            APPROVE,
            FREEZE,
            call("ApprovalHeld"),
            begin(),
            manager("/v1/unfreeze"),
            ends("Paid 50"),
        ],
        A1,
    ),
    "withdrawn after a freeze": (
        [
            ASK,
            APPROVE,
            FREEZE,
            manager("/v1/unfreeze", revoke=True),
            begin(),
            until(round=2),
            decide("approved", revision=2),
            ends("Paid 50"),
        ],
        A1,
    ),
    "other arguments": ([ASK, APPROVE, call("Conflict", amount=55), call("Paid 50")], A1),
    "other arguments, afterwards": (
        [ASK, APPROVE, call("Paid 50"), call("Conflict", amount=5)],
        A1,
    ),
    "another action": ([ASK, APPROVE, call("Conflict", name="charge")], []),
    "rejected": (
        [
            ASK,
            decide("rejected", feedback="No"),
            call("ApprovalRejected: No"),
            call("ApprovalRejected: No", amount=5),
        ],
        [],
    ),
    "changes requested": (
        [
            ASK,
            decide("request_changes", feedback="Less"),
            call("ChangesRequested: Less"),
            call("ApprovalPending", amount=5),
            decide("approved", revision=2),
            call("Paid 5", amount=5),
        ],
        ["A1 5"],
    ),
    "expired": (
        [
            call("ApprovalExpired", timeout=None, expires_in_hours=MOMENT),
            call("ApprovalExpired", ask_again=False),
            ASK,
            until(round=2, status="pending"),
        ],
        [],
    ),
    "not redeemed in time": (
        [
            call("ApprovalPending", redeem_within_hours=MOMENT),
            APPROVE,
            until(redemption="expired"),
            call("ApprovalExpired", ask_again=False),
            ASK,
            until(round=2, status="pending"),
        ],
        [],
    ),
    "cancelled": (
        [
            job("one"),
            job("two"),
            call("ApprovalPending", job_id="one"),
            manager(f"{REQUEST}/cancel", reason="Late"),
            call("ApprovalCancelled: Late", job_id="one"),
            call("ApprovalPending", job_id="two"),
            until(round=2, status="pending"),
        ],
        [],
    ),
    "revoked": (
        [
            ASK,
            APPROVE,
            manager(f"{REQUEST}/cancel", reason="Fraud"),
            call("ApprovalCancelled: Fraud"),
        ],
        [],
    ),
    "an edit": ([ASK, decide("approved", arguments={"amount": 20}), call("Paid 20")], ["A1 20"]),
    "a refused edit": (
        [
            ASK,
            decide("approved", arguments={"order": "unknown"}),
            call("EditRefused"),
            call("EditRefused"),
            until(redemption="available"),
        ],
        [],
    ),
    "a call past its own bound": ([call("Invalid", amount=10_001)], []),
    "failed": ([*approved("closed"), *[call("ActionFailed", order="closed")] * 2], []),
    "another error": (
        [
            *approved("timeout"),
            call("its own error", order="timeout"),
            call("OutcomeUnknown", order="timeout"),
            settle,
            call(None, order="timeout"),
        ],
        ["timeout 50"],
    ),
    "the process died": (
        [
            *approved("crash"),
            begin(order="crash"),
            ends("nothing"),
            call("OutcomeUnknown", order="crash", timeout=None),
        ],
        ["crash 50"],
    ),
    "heartbeats outlast the silence": (
        [
            *approved("slow"),
            begin(order="slow"),
            until(redemption="redeemed"),
            call("Paid 50", order="slow", timeout=None),
            ends("Paid 50"),
        ],
        ["slow 50"],
    ),
    "three at once": ([begin(), begin(), begin(), PENDING, APPROVE, *[ends("Paid 50")] * 3], A1),
}


class Agent:
    def __init__(self, office, language, app):
        self.office, self.language, self.app = office, language, app
        self.waiting, self.processes = [], []

    def start(self):
        options = {"variables": self.office.variables, "cwd": self.app, "stdin": -1, "stdout": -1}
        if self.language == "python":
            process = self.office.site.spawn("-m", "tests.frameworks.typescript.guarded", **options)
        else:
            process = self.office.site.spawn("guarded.js", program="node", **options)
        self.processes.append(process)
        return process

    def begin(self, process=None, **keys):
        process = process or (self.processes or [self.start()])[0]
        keys = {"order": "A1", "amount": 50, "editable": ["order", "amount"], "timeout": 0} | keys
        given = {name: value for name, value in keys.items() if value is not None}
        process.stdin.write(json.dumps(given).encode() + b"\n")
        process.stdin.flush()
        return process

    def expect(self, process, expected):
        assert json.loads(process.stdout.readline() or '"nothing"') == expected


@pytest.fixture(params=["python", "typescript"])
def agent(request, office, app):
    made = Agent(office, request.param, app)
    yield made
    for process in made.processes:
        kill_tree(process)


@pytest.mark.parametrize("name", SCENARIOS)
def test_both_guards(agent, name):
    steps, payments = SCENARIOS[name]
    for step in steps:
        step(agent)
    assert paid() == payments


def test_both_get_through_a_proxy_that_loses_each_first_answer(agent, approving):
    proxy, seen = Receiver(), set()

    def relay(handler):
        headers = {name: handler.headers[name] for name in ("Authorization", "Content-Type")}
        body = proxy.received[-1].body
        reply = approving.site.send(handler.command, handler.path, body, headers)
        is_repeat = handler.path in seen
        seen.add(handler.path)
        if not is_repeat:
            return None if handler.path.endswith("redeem") else (502, {}, b"<h1>Bad gateway</h1>")
        return reply.status_code, {"Content-Type": "application/json"}, reply.content

    proxy.reply = relay
    approving.variables["SUPERVAIZE_URL"] = proxy.url
    call("Paid 50")(agent)
    proxy.close()
    assert (paid(), approving.bot.get(REQUEST)["outcome"]["result"]) == (A1, "Paid 50")


def test_both_take_two_round_trips_when_a_policy_approves(agent, approving):
    with proxy_to(approving.site) as proxy:
        approving.variables["SUPERVAIZE_URL"] = proxy.url
        call("Paid 50")(agent)
    assert [one.path.rpartition("/")[2] for one in proxy.received] == ["approvals", "outcome"]
