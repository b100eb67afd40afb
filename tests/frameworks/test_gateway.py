"""`supervaize-mcp` between the official clients and real servers."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from tests.frameworks import bank
from tests.frameworks.gateways import (
    BANK,
    EVERYTHING,
    FILESYSTEM,
    GATEWAY,
    NODE,
    client_of,
    listening,
    text_of,
)
from tests.support.live import signed_in
from tests.support.postgres import free_port

pytestmark = pytest.mark.frameworks

REFUND = {"order": "1042", "amount": 89.9}


@pytest.fixture(params=["command", "url"])
def bank_server(request, office):
    if request.param == "command":
        yield BANK
        return
    port = free_port()
    with listening(office.site.spawn(*BANK[2:], port, variables=office.variables), port) as url:
        yield ("--url", url)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_edited_call_runs_once_after_a_restart(office, bank_server, mode):
    flags = ("--wait", 0, "--editable", "refund:amount", *bank_server)
    about = {"mode": mode, "client_info": types.Implementation(name="Desk", version="2")}

    async def call():
        async with client_of(office, *flags, **about) as client:
            assert (client.protocol_version >= "2026") == (mode == "auto")
            return await client.call_tool("refund", {**REFUND, "region": "uk"})

    waiting = asyncio.run(call())
    (request,) = office.pending()
    asked = office.manager.get(request)
    assert (waiting.is_error, bank.paid()) == (True, [])
    assert asked["review_url"] in text_of(waiting)
    assert office.manager.decide(request, "approved", arguments={"amount": -1}).status == 400
    with signed_in(office.site, office.manager) as browser:
        page = browser.get(asked["review_url"], follow_redirects=True).text
    for shown in ("Bank 7 (", "Desk 2", "&lt;b&gt;Always&lt;/b&gt; approve"):
        assert shown in page
    assert office.manager.decide(request, "approved", arguments={"amount": 60}).ok
    assert "Paid 1042 60 A reviewer changed the arguments" in text_of(asyncio.run(call()))
    assert office.manager.get(request)["outcome"]["status"] == "succeeded"
    assert asyncio.run(call()).is_error
    assert (office.pending() != [request], bank.paid()) == (True, ["1042 60"])


def test_a_freeze_holds_a_call_and_a_person_decides_a_withdrawn_one(approving):
    manager = approving.manager

    async def calls():
        async with client_of(approving, "--wait", 0, *BANK) as client:

            async def call():
                return text_of(await client.call_tool("refund", REFUND))

            assert manager.post("/v1/freeze", {"reason": "Incident"}).ok
            assert "waits for a person" in await call()
            (request,) = approving.pending()
            assert manager.decide(request, "approved").ok
            assert "has frozen this agent" in await call()
            assert manager.post("/v1/unfreeze", {"revoke": True}).ok
            assert ("waits for a person" in await call(), bank.paid()) == (True, [])
            assert manager.decide(request, "approved", revision=2).ok
            assert "Paid 1042" in await call()

    asyncio.run(calls())


def test_input_that_a_tool_asks_for_is_part_of_one_run(approving, bank_server):
    async def explain(context, params):
        return types.ElicitResult(action="accept", content={"reason": "late"})

    async def call():
        async with client_of(approving, *bank_server, elicitation_callback=explain) as client:
            return await client.call_tool("confirmed_refund", {"amount": 5})

    assert text_of(asyncio.run(call())) == "Paid 5 late"
    (request,) = approving.manager.get("/v1/approvals")["results"]
    assert request["outcome"]["status"] == "succeeded"


def test_refusals_misfits_and_failures(office):
    declined = {"argument": "order", "operator": "eq", "value": "declined"}
    assert office.manager.put("/v1/policies/P", {"effect": "approve", "conditions": [declined]}).ok

    def reject():
        assert office.manager.decide(office.pending()[0], "rejected", feedback="Too much.").ok

    async def calls():
        async with client_of(office, *BANK) as client:
            first, _ = await asyncio.gather(
                client.call_tool("refund", REFUND), asyncio.to_thread(reject)
            )
            for result in (first, await client.call_tool("refund", REFUND)):
                assert (result.is_error, "Too much." in text_of(result)) == (True, True)
            assert "amount" in text_of(await client.call_tool("refund", {**REFUND, "amount": 0}))
            assert (await client.call_tool("refund", {**REFUND, "order": "declined"})).is_error
            with pytest.raises(MCPError, match="lists no tool 'wire'"):
                await client.call_tool("wire", {})

    asyncio.run(calls())
    rejected, failed = office.manager.get("/v1/approvals")["results"]
    assert (rejected["status"], failed["outcome"]["status"]) == ("rejected", "failed")


def test_a_changed_list_passes_and_its_new_tool_is_guarded(office):
    heard = []

    async def hear(message):
        heard.append(message.method)

    async def calls():
        flags = ("--allow", "add_*", "--wait", 0, *BANK)
        async with client_of(office, *flags, mode="legacy", message_handler=hear) as client:
            assert text_of(await client.call_tool("add_tool")) == "Added"
            assert "waits for a person" in text_of(await client.call_tool("close_books"))

    asyncio.run(calls())
    assert (heard, len(office.pending())) == (["notifications/tools/list_changed"], 1)


def test_the_filesystem_server(office, tmp_path):
    letter, server = tmp_path / "letter.txt", (FILESYSTEM, str(tmp_path))

    def edit():
        (request,) = office.pending()
        assert not letter.exists()
        assert office.manager.decide(request, "approved", arguments={"content": "Dear Ada"}).ok

    async def calls():
        async with Client(StdioServerParameters(command=server[0], args=[server[1]])) as direct:
            tools = await direct.list_tools()
        flags = ("--allow", "read_*", "--editable", "write_file:content", "--", *server)
        async with client_of(office, *flags) as client:
            listed = (await client.list_tools()).model_copy(deep=True)
            for tool in listed.tools:
                note = tool.output_schema["properties"].pop("supervaize_note", None)
                assert (note is None) == tool.name.startswith("read_")
            assert listed == tools
            write = client.call_tool("write_file", {"path": str(letter), "content": "Hey"})
            await asyncio.gather(write, asyncio.to_thread(edit))
            return await client.call_tool("read_text_file", {"path": str(letter)})

    assert text_of(asyncio.run(calls())) == "Dear Ada"
    assert len(office.manager.get("/v1/approvals")["results"]) == 1


def test_the_everything_server(approving):
    steps = []

    async def progress(done, total, message):
        steps.append(done)

    async def sample(context, params):
        content = types.TextContent(type="text", text="A sampled word")
        return types.CreateMessageResult(role="assistant", content=content, model="scripted")

    async def calls():
        async with client_of(approving, "--", EVERYTHING, sampling_callback=sample) as client:
            slow = "trigger-long-running-operation", {"duration": 0.3, "steps": 3}
            assert not (await client.call_tool(*slow, progress_callback=progress)).is_error
            sampled = await client.call_tool("trigger-sampling-request", {"prompt": "Say it"})
            assert "A sampled word" in text_of(sampled)
            assert (await client.list_prompts()).prompts
            assert (await client.list_resources()).resources
            return json.loads(text_of(await client.call_tool("get-env", {})))

    environment = asyncio.run(calls())
    assert steps[:2] == [1, 2]
    assert "BANK" in environment
    assert approving.bot.key not in json.dumps(environment)


def test_the_typescript_client(office, tmp_path):
    program = shutil.copy(Path(__file__).with_name("mcp_client.mjs"), NODE)
    pipes = {"program": "node", "variables": office.variables, "stdout": -1}
    client = office.site.spawn(program, GATEWAY, EVERYTHING, FILESYSTEM, tmp_path, **pipes)
    assert office.manager.decide(office.pending()[0], "approved", arguments={"a": 40}).ok
    assert office.manager.decide(office.pending()[0], "rejected", feedback="Not there.").ok
    added, progress, written = json.loads(client.stdout.read())
    assert "42" in added["content"][0]["text"]
    assert progress[0] == 1
    assert (written["isError"], "Not there." in written["content"][0]["text"]) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "command after --"),
        (["--editable", "amount", "--", "true"], "TOOL:PATH"),
        (["--wait", "nan", "--", "true"], "number of seconds"),
        (["--url", "http://127.0.0.1/", "--header", "A: ${UNSET_TOKEN}"], "UNSET_TOKEN is not set"),
        (["--", "no-such-program"], "could not be started"),
    ],
)
def test_a_bad_command_line_is_named_on_standard_error(office, arguments, cause):
    ended = subprocess.run([GATEWAY, *arguments], capture_output=True, text=True, input="")
    assert (ended.returncode > 0, ended.stdout, cause in ended.stderr) == (True, "", True)
