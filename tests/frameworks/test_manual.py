"""The examples in the pages for the frameworks, MCP and TypeScript."""

import asyncio
import json
import subprocess
from importlib.metadata import version

import pytest

from tests.frameworks.gateways import FILESYSTEM, NODE, client_of
from tests.support.live import ROOT
from tests.support.manual import PROGRAMS, blocks

pytestmark = pytest.mark.frameworks

MODELS = {
    "with_langgraph.py": "ChatModel()",
    "with_pydantic_ai.py": "FunctionModel(pydantic_model)",
    "with_openai_agents.py": "openai_model()",
}


@pytest.mark.parametrize("name", MODELS)
def test_a_framework(office, tmp_path, name):
    (tmp_path / name).write_text(PROGRAMS[name])
    app = f"from tests.frameworks.conversations import *\nmodel = {MODELS[name]}"
    (tmp_path / "my_app.py").write_text(app)
    script = office.site.spawn(name, variables=office.variables, cwd=tmp_path, stdout=-1)
    assert office.manager.decide(office.pending()[0], "approved", arguments={"amount": "60"}).ok
    paid, answer = script.stdout.read().decode().splitlines()
    assert (paid, "Its result: Refunded" in answer, script.wait()) == ("Paying 60", True, 0)


def test_the_mcp_configuration(office, tmp_path):
    (configuration,) = map(json.loads, blocks("docs/how-to/guard-an-mcp-server.md", "json"))
    given, letter = configuration["mcpServers"]["files"]["args"], tmp_path / "letter.txt"

    def edit():
        assert office.manager.decide(office.pending()[0], "approved", arguments={"content": "B"}).ok

    async def write():
        async with client_of(office, *given[: given.index("npx")], FILESYSTEM, tmp_path) as client:
            call = client.call_tool("write_file", {"path": str(letter), "content": "A"})
            await asyncio.gather(call, asyncio.to_thread(edit))

    asyncio.run(write())
    assert letter.read_text() == "B"


def test_typescript(office, tmp_path):
    (tmp_path / "node_modules").symlink_to(NODE / "node_modules")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "refund.ts").write_text(PROGRAMS["refund.ts"])
    (tmp_path / "decide.ts").write_text(
        'import type { components } from "./supervaize.js";\n'
        'type Decision = components["schemas"]["Decision"];\n'
        'export const yes: Decision = { decision: "approved" };\n'
        "// @ts-expect-error\n"
        'export const typo: Decision = { decision: "aproved" };\n'
    )
    generate = blocks("docs/how-to/ask-from-typescript.md", "sh")[0].splitlines()[-1]
    compile = "npx tsc --strict --module nodenext --target es2022 refund.ts decide.ts"
    subprocess.run(["sh", "-ec", f"{generate}\n{compile}"], cwd=tmp_path, check=True)
    options = {"program": "node", "variables": office.variables, "cwd": tmp_path, "stdout": -1}
    script = office.site.spawn("refund.js", **options)
    (request,) = office.pending()
    assert office.manager.decide(request, "approved", arguments={"amount": "60"}).ok
    assert script.stdout.read() == b"Paying 60\n"
    assert office.manager.get(request)["outcome"]["status"] == "succeeded"
    assert office.site.spawn("refund.js", **options).stdout.read() == b"Not paying: redeemed\n"


def test_the_manual_names_the_versions_that_are_tested():
    page = (ROOT / "docs/how-to/install-the-sdk.md").read_text()
    for name in ("langgraph", "langchain", "pydantic-ai-slim", "openai-agents", "mcp"):
        assert f"{name} {version(name)}" in page
