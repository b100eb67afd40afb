"""`account.run`, against real workers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe

from supervaize.sdk import (
    Account,
    ActionFailed,
    Agent,
    AgentMethod,
    AgentMethods,
    ApprovalHeld,
    ApprovalPending,
    ApprovalRejected,
    Conflict,
    JobResponse,
    OutcomeUnknown,
    StillSending,
)
from supervaize.sdk.testing import Sandbox, approve
from tests.databases import new_database
from tests.support.bank import KEY, SCHEMA, approved, declaration, declare, ending, refund_run
from tests.support.live import eventually, kill_tree, listens, traced
from tests.support.postgres import free_port

ARGUMENTS = {"order": "A1", "amount": 5000}
PAID = {"status_code": 200, "body": {"id": "re_1"}}
STRIPE_AGENT = """
import json, os, sys
from supervaize.sdk import Account
assert not any("sk_test" in value for value in (*os.environ.values(), *sys.argv[1:]))
arguments = {"charge": sys.argv[1], "amount": 2500, "metadata": {"order": "1042"}}
print(json.dumps(Account().run_sync("refund", arguments, id="refund-1042")))
"""


def test_a_refund_is_edited_in_cents_and_read_back_with_stripes_client(site, live):
    port, key = free_port(), "sk_test_kept4on5the6server"
    url, process = f"http://127.0.0.1:{port}", site.spawn("-m", "tests.support.localstripe", port)
    eventually(lambda: listens(process, f"{url}/js.stripe.com/v3/"))
    client = stripe.StripeClient(key, base_addresses={"api": url}).v1
    card = {"number": "4242424242424242", "exp_month": 12, "exp_year": 2040, "cvc": "123"}
    token = client.tokens.create({"card": card})
    customer = client.customers.create({"source": token.id})
    charge = client.charges.create({"amount": 9000, "currency": "eur", "customer": customer.id})
    properties = {name: SCHEMA["properties"][name] for name in ("amount", "metadata")}
    run = {"agents": ["bot"], "url": f"{url}/v1/refunds", "encoding": "form"}
    run |= {"secret_headers": {"Authorization": f"Bearer {key}"}}
    agent_key, manager = live.bot.variables, live.manager.account
    schema = {"properties": {"charge": {"type": "string"}, **properties}}
    manager.declare_action_sync("refund", arguments_schema=schema, editable=["amount"], run=run)
    agent = site.spawn("-c", STRIPE_AGENT, charge.id, variables=agent_key, stdout=-1)
    assert live.manager.decide(live.pending()[0], "approved", arguments={"amount": 1999}).ok
    reply = json.loads(agent.stdout.read())
    (refund,) = client.refunds.list({"charge": charge.id}).data
    assert (refund.id, refund.amount, refund.metadata["order"]) == (
        reply["body"]["id"],
        1999,
        "1042",
    )
    assert client.charges.retrieve(charge.id).amount_refunded == 1999
    assert [one.name for one in manager.list_actions_sync()] == ["refund"]
    manager.delete_action_sync("refund")
    assert manager.list_actions_sync() == []
    kill_tree(process)


def test_it_returns_or_raises_as_the_guard_does(live, bank):
    def run(id, **keys):
        return live.bot.account.run_sync("refund", keys.pop("arguments", ARGUMENTS), id=id, **keys)

    assert declare(live, bank.url).ok
    with pytest.raises(ApprovalPending):
        run("no", timeout=0)
    assert live.manager.decide("/v1/approvals/no", "rejected").ok
    with pytest.raises(ApprovalRejected):
        run("no")
    live.manager.account.apply_policies_sync({"All": {"effect": "approve"}})
    assert (run("yes"), run("yes"), bank.paid) == (PAID, PAID, ["A1"])
    with pytest.raises(Conflict):
        run("yes", arguments={**ARGUMENTS, "amount": 1})
    bank.script += [402, 500, (429, {"Retry-After": "600"}, b"")]
    with pytest.raises(ActionFailed) as failed:
        run("declined")
    assert failed.value.result == {"status_code": 402, "body": {"error": "no"}}
    with pytest.raises(OutcomeUnknown):
        run("lost")
    with pytest.raises(StillSending):
        run("slow", timeout=1)


def test_it_waits_out_a_freeze_and_asks_again_after_a_withdrawal(live, bank):
    def run(**keys):
        return live.bot.account.run_sync("refund", ARGUMENTS, id="r", **keys)

    assert declare(live, bank.url).ok
    assert live.manager.post("/v1/freeze", {"reason": "Wait"}).ok
    assert live.manager.decide(live.bot.ask(approval_request_id="r", **refund_run()), "approved").ok
    with pytest.raises(ApprovalHeld):
        run(timeout=1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run)
        assert live.manager.post("/v1/unfreeze", {"revoke": True}).ok
        assert live.manager.decide(live.pending()[0], "approved", revision=2).ok
        assert (waiting.result(60), bank.paid) == (PAID, ["A1"])


def test_a_hosted_agent_gives_its_only_worker_back(own_site, bank):
    site, tenant = own_site, own_site.workspace("hosting")
    site.environment |= {
        "SUPERVAIZE_AGENTS": "hosting=tests.support.agents:agent",
        "SUPERVAIZE_WORKERS": "1",
    }
    site.serve()
    eventually(lambda: tenant.manager.get("/v1/agents/actor").status == 200)
    assert declare(tenant, bank.url, agents=["actor"]).ok
    bank.script += [429, 429]
    job = tenant.start("actor", script="have_the_server_run", arguments=ARGUMENTS)
    assert tenant.manager.decide(tenant.pending(job)[0], "approved").ok
    assert tenant.ended(job)["payload"] == {"reply": PAID}
    assert len(traced(site, job)) <= 3


def test_a_slow_service_holds_up_no_other_workspace(site, bank):
    slow, quick, release = site.workspace(), site.workspace(), threading.Event()
    bank.script += [lambda _: release.wait()] * 3
    for name in ("refund", "other"):
        assert declare(slow, bank.url, name).ok
    held = [approved(slow, name=name) for name in ("refund", "other") * 6]
    eventually(lambda: len(bank.received) >= 3)
    try:
        assert declare(quick, bank.url).ok
        assert ending(quick.bot.get(f"{approved(quick)}?wait=20&for=outcome")) == "succeeded"
    finally:
        release.set()
    assert {ending(slow.bot.get(f"{one}?wait=60&for=outcome")) for one in held} == {"succeeded"}


def test_a_backup_keeps_the_secret_and_sends_nothing_twice(own_site, bank, tmp_path_factory):
    site, tenant = own_site, own_site.workspace()
    site.environment["SUPERVAIZE_SECRET_KEY"] = "k" * 50
    site.serve("--no-workers")
    assert declare(tenant, bank.url).ok
    request, backup = approved(tenant), site.home / "backup"
    assert site.run("backup", backup)[1] == 0
    assert KEY.encode() not in backup.read_bytes()
    kill_tree(site.server)
    site.environment |= new_database(tmp_path_factory.mktemp("restored"), migrated=False)
    assert site.run("restore", backup)[1] == 0
    site.serve()
    assert tenant.manager.post("/v1/unfreeze").ok
    later = approved(tenant, order="A2")
    assert ending(tenant.bot.get(f"{later}?wait=60&for=outcome")) == "succeeded"
    assert (ending(tenant.bot.get(request)), bank.paid) == ("unknown", ["A2"])


def test_the_sandbox_runs_it_against_a_stand_in(bank):
    def start(job_id):
        Account().request_approval_sync(job_id, **refund_run())
        return JobResponse(status="completed")

    agent = Agent("Refunds", methods=AgentMethods(job_start=AgentMethod(method=start)))
    said = declaration(bank.url)
    del said["run"]["agents"]
    with Sandbox(agent, answers=[approve(arguments={"amount": 100})]) as sandbox:
        sandbox.declare_action("refund", **said)
        assert sandbox.start().status == "completed"
    assert bank.received[0].json() == {"amount": 100}
