"""The examples in the pages for the frameworks and MCP."""

import asyncio
import json
from importlib.metadata import version

import pytest

from tests.frameworks.gateways import FILESYSTEM, client_of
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


def test_the_manual_names_the_versions_that_are_tested():
    page = (ROOT / "docs/how-to/install-the-sdk.md").read_text()
    for name in ("langgraph", "langchain", "pydantic-ai-slim", "openai-agents", "mcp"):
        assert f"{name} {version(name)}" in page
