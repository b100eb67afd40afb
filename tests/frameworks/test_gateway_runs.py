"""A gateway's connection is one job, and what the gateway says of a call is true."""

import asyncio
import json
from pathlib import Path

import agents.mcp
import pytest
from mcp import types

from supervaize.sdk.mcp.notes import Notes
from tests.frameworks import bank
from tests.frameworks.gateways import (
    BANK,
    FILESYSTEM,
    GATEWAY,
    RawClient,
    client_of,
    listening,
    text_of,
)
from tests.support.live import ROOT, kill_tree
from tests.support.postgres import free_port
from tests.support.receiver import Receiver

pytestmark = pytest.mark.frameworks
REFUND = {"order": "1042", "amount": 500}


def requests_of(office):
    return office.manager.get("/v1/approvals")["results"]


def test_forty_writes_take_one_decision_in_one_job_that_can_be_stopped(office, tmp_path):
    manager, desk = office.manager, types.Implementation(name="Desk", version="2")
    rule = {"effect": "review", "action": "write_file", "allow_grants": True}
    assert manager.put("/v1/policies/Writes", rule).ok

    def grant():
        assert manager.decide(office.pending()[0], "approved", grant={"count": 50, "hours": 1}).ok

    async def calls():
        flags = ("--allow", "list_*", "--", FILESYSTEM, tmp_path)
        async with client_of(office, *flags, client_info=desk) as client:

            def write(number):
                path = str(tmp_path / f"{number}.txt")
                return client.call_tool("write_file", {"path": path, "content": "Hi"})

            await client.call_tool("list_allowed_directories")
            await asyncio.gather(write(0), asyncio.to_thread(grant))
            for number in range(1, 40):
                await write(number)
            (job,) = manager.get("/v1/jobs")["results"]
            assert manager.post(f"/v1/jobs/{job['job_id']}/stop").ok
            for refused in (client.call_tool("list_directory", {"path": "a\0b"}), write(40)):
                assert "was stopped" in text_of(await refused)
            return job

    job = asyncio.run(calls())
    assert (job["name"], len([*tmp_path.glob("*.txt")])) == (
        "Desk with secure-filesystem-server",
        40,
    )
    names = [step["name"] for step in manager.steps(f"/v1/jobs/{job['job_id']}/cases/calls")]
    assert names[:4] == [
        "list_allowed_directories",
        "write_file",
        "Approved",
        "write_file succeeded",
    ]
    assert manager.get(f"/v1/jobs/{job['job_id']}")["status"] == "cancelled"


def test_a_connection_that_ends_cancels_nothing_and_the_next_one_joins(office):
    async def call():
        async with client_of(office, "--wait", 0, *BANK) as client:
            return text_of(await client.call_tool("refund", REFUND))

    asyncio.run(call())
    assert office.manager.decide(office.pending()[0], "approved").ok
    assert asyncio.run(call()) == "Paid 1042 500"
    second, first = office.manager.get("/v1/jobs")["results"]
    assert (first["status"], second["status"]) == ("completed", "completed")
    (joined,) = office.manager.steps(f"/v1/jobs/{second['job_id']}/cases/calls")
    assert requests_of(office)[0]["approval_request_id"] in joined["message"]


def test_after_a_tools_error_a_person_decides_the_retry(approving):
    async def calls():
        async with client_of(approving, "--wait", 0, *BANK) as client:
            return [
                await client.call_tool("refund", {**REFUND, "order": "declined"}) for _ in range(3)
            ]

    assert "waits for a person" in text_of(asyncio.run(calls())[2])
    first, retry = requests_of(approving)
    assert (first["tool_error"], retry["status"], bank.paid()) == (
        True,
        "pending",
        ["declined 500"],
    )
    assert "reported an error: Error executing tool refund" in retry["needs_person"]


def test_a_retry_that_takes_up_an_edit_goes_to_a_person_too(office):
    small = {"argument": "amount", "operator": "lte", "value": "50"}
    assert office.manager.put("/v1/policies/P", {"effect": "approve", "conditions": [small]}).ok

    async def calls():
        async with client_of(office, "--wait", 0, "--editable", "refund:amount", *BANK) as client:
            await client.call_tool("refund", {"order": "declined", "amount": 500})
            assert office.manager.decide(
                office.pending()[0], "approved", arguments={"amount": 50}
            ).ok
            await client.call_tool("refund", {"order": "declined", "amount": 500})
        async with client_of(office, "--wait", 0, *BANK) as client:
            await client.call_tool("refund", {"order": "declined", "amount": 50})

    asyncio.run(calls())
    assert (bank.paid(), len(office.pending())) == (["declined 50"], 1)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_edit_reaches_a_client_that_reads_only_structured_content(office, mode):
    def edit():
        assert office.manager.decide(office.pending()[0], "approved", arguments={"amount": 50}).ok

    async def call():
        # This client holds each result to the schema that was listed.
        async with client_of(
            office, "--editable", "strict_refund:amount", *BANK, mode=mode
        ) as client:
            return (
                await asyncio.gather(
                    client.call_tool("strict_refund", REFUND), asyncio.to_thread(edit)
                )
            )[0]

    seen = asyncio.run(call()).structured_content
    assert (seen["done"], '"amount":50' in seen["supervaize_note"]) == (True, True)


@pytest.mark.parametrize(
    "loose", [{"amount": "500"}, {"region": None}, {"order": 1042}, {"tip": 1}]
)
def test_a_loosely_spelt_call_goes_to_a_person_and_is_sent_as_it_is(approving, stand_in, loose):
    client, arguments = stand_in.connect(), {**REFUND, **loose}
    client.send("tools/call", {"name": "refund", "arguments": arguments}, id=1)
    (request,) = approving.pending()
    ((name, value),) = loose.items()
    assert (
        f"{name} will be sent as {json.dumps(value)}"
        in approving.manager.get(request)["needs_person"]
    )
    assert approving.manager.decide(request, "approved").ok
    assert (client.text(1), stand_in.calls) == ("Done", [arguments])


class StandIn:
    """An MCP server on HTTP, whose answer to a call can be set."""

    SCHEMA = {
        "properties": {
            "order": {"type": "string"},
            "amount": {"type": "number"},
            "region": {"type": "string"},
        },
        "additionalProperties": False,
    }

    def __init__(self, office):
        self.office, self.http, self.calls, self.refusal = office, Receiver(), [], None
        self.http.reply = self._answer

    def connect(self):
        self.client = RawClient(self.office, "--url", self.http.url)
        return self.client

    def _answer(self, handler):
        sent = json.loads(self.http.received[-1].body or "{}")
        if "id" not in sent:
            return 202, {}, b""
        body = {
            "protocolVersion": "2025-11-25",
            "tools": [
                {
                    "name": "refund",
                    "inputSchema": self.SCHEMA,
                    "outputSchema": {"type": "object", "properties": None},
                }
            ],
        }
        said = {"result": body}
        if sent["method"] == "tools/call":
            self.calls.append(sent["params"]["arguments"])
            if isinstance(self.refusal, tuple):
                return (*self.refusal, b"")[:3]
            done = {"result": {"content": [{"type": "text", "text": "Done"}]}}
            said = {"error": self.refusal} if self.refusal else done
        answer = json.dumps({"jsonrpc": "2.0", "id": sent["id"], **said})
        return 200, {"Content-Type": "application/json", "Mcp-Session-Id": "s"}, answer.encode()


@pytest.fixture
def stand_in(office):
    yield (server := StandIn(office))
    kill_tree(server.client.process)
    server.http.close()


@pytest.mark.parametrize(
    ("refusal", "told"),
    [
        ((401, {"WWW-Authenticate": 'Bearer resource_metadata="x"'}), "wants OAuth"),
        ((429, {"Retry-After": "7"}), "Try again in 7 seconds"),
        (
            {"code": -32042, "message": "Log in", "data": {"elicitations": [{"url": "u"}]}},
            '"url": "u"',
        ),
        ({"code": -32021, "message": "Needs sampling"}, "Needs sampling"),
        ({"code": -32022, "message": "Too old"}, "Too old"),
    ],
)
def test_a_plain_refusal_reaches_the_client_and_blocks_nothing(approving, stand_in, refusal, told):
    client, stand_in.refusal = stand_in.connect(), refusal
    client.refund(1)
    assert told in json.dumps(client.receive()["error"])
    stand_in.refusal = None
    client.refund(2)
    assert client.text(2) == "Done"
    refused = requests_of(approving)[0]
    assert (refused["outcome"]["status"], refused["tool_error"]) == ("failed", False)


def test_an_output_schema_with_no_room_for_a_note_is_not_listed(office, stand_in):
    client = stand_in.connect()
    client.send("tools/list", {}, id=1)
    assert client.receive()["result"]["tools"] == [
        {"name": "refund", "inputSchema": StandIn.SCHEMA}
    ]


@pytest.mark.parametrize("failure", [(502, {}), (400, {}, b"Paid, but the session did not close")])
def test_a_failure_of_the_server_is_still_an_unknown_outcome(approving, stand_in, failure):
    client, stand_in.refusal = stand_in.connect(), failure
    client.refund(1)
    assert ("Do not call it again" in client.text(1), requests_of(approving)[0]["outcome"]) == (
        True,
        None,
    )
    assert len(stand_in.calls) == 1


def test_a_restarted_server_gets_a_new_session_and_no_approval_is_wasted(office):
    port = free_port()

    def serving():
        return listening(office.site.spawn(*BANK[2:], port, variables=office.variables), port)

    with serving() as url:
        client = RawClient(office, "--url", url)
        client.refund(1, order="while down")
        client.refund(2, order="after")
        requests = office.pending(count=2)
        requests.sort(key=lambda one: office.manager.get(one)["action"]["arguments"]["order"])
    assert office.manager.decide(requests[1], "approved").ok
    assert "cannot be reached" in client.receive()["error"]["message"]
    assert office.manager.get(requests[1])["redemption"] == "available"
    with serving():
        assert office.manager.decide(requests[0], "approved").ok
        assert client.text(2) == "Paid after 5"
    with serving():
        client.send("tools/list", {}, id=3)
        assert client.receive()["result"]["tools"]
        client.refund(4, order="while down")
        assert client.text(4) == "Paid while down 5"
    kill_tree(client.process)
    assert len(requests_of(office)) == 2


def test_an_allowed_tool_runs_while_supervaize_is_away(office):
    away = {"SUPERVAIZE_URL": f"http://127.0.0.1:{free_port()}"}
    client = RawClient(office, "--allow", "refund", *BANK, **away)
    client.refund(1)
    assert client.text(1) == "Paid 1042 5"
    kill_tree(client.process)


def test_openai_agents_hears_the_gateway_with_the_manuals_timeout(office):
    manual = Path(ROOT, "docs/how-to/guard-an-mcp-server.md").read_text()
    seconds = int(manual.partition("client_session_timeout_seconds=")[2][:2])
    variables = {**office.variables, "PYTHONPATH": str(ROOT)}
    command = {"command": GATEWAY, "args": ["--wait", "6", *BANK], "env": variables}

    async def call():
        async with agents.mcp.MCPServerStdio(
            command, client_session_timeout_seconds=seconds
        ) as server:
            return await server.call_tool("refund", REFUND)

    assert (seconds > 45 + 10, "waits for a person" in text_of(asyncio.run(call()))) == (True, True)


@pytest.mark.parametrize("method", ["tasks/result", "tasks/get"])
def test_a_note_waits_for_its_tasks_result(method):
    notes, done = Notes(None), {"content": [], "structuredContent": {"paid": 50}}
    begun = types.JSONRPCResponse(jsonrpc="2.0", id=1, result={"task": {"taskId": "t"}})
    assert notes.added(begun, "Edited.") == begun

    def fetched(task):
        asked = types.JSONRPCRequest(jsonrpc="2.0", id=2, method=method, params={"taskId": task})
        if method == "tasks/get":
            return notes.adapt(asked, {"result": done})["result"]
        return notes.adapt(asked, done)

    assert fetched("t")["structuredContent"] == {"paid": 50, "supervaize_note": "Edited."}
    assert (fetched("t")["content"][-1]["text"], fetched("another")) == ("Edited.", done)
