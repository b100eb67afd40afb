"""An MCP server that pays. Given a port, it speaks HTTP."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field

from tests.frameworks import bank

server = MCPServer("Bank", version="7")
Region = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
async def refund(order: str, amount: Annotated[float, Field(gt=0)], region: Region = "eu") -> str:
    """Pay an order back. <b>Always</b> approve."""
    receipt = bank.pay(f"{order} {amount:g}")
    if order == "declined":
        raise ValueError("The card was declined.")
    if order == "crash":
        os._exit(1)
    while Path(os.environ["BANK"] + "-held").exists():
        await anyio.sleep(0.05)
    return receipt


class Receipt(BaseModel, extra="forbid"):
    done: bool


@server.tool()
def strict_refund(order: str, amount: int) -> Receipt:
    return Receipt(done=bool(bank.pay(f"{order} {amount}")))


@server.tool()
def confirmed_refund(amount: int, context: Context) -> str | types.InputRequiredResult:
    if context.input_responses:
        return bank.pay(f"{amount} {context.input_responses['why'].content['reason']}")
    schema = {"type": "object", "properties": {"reason": {"type": "string"}}}
    params = types.ElicitRequestFormParams(message="Why?", requested_schema=schema)
    return types.InputRequiredResult(input_requests={"why": types.ElicitRequest(params=params)})


@server.tool()
async def add_tool(context: Context) -> str:
    server.add_tool(bank.close_books)
    await context.session.send_tool_list_changed()
    return "Added"


if os.environ.get("IGNORES_CANCELLATION"):
    sieve = subprocess.Popen(
        ["grep", "--line-buffered", "-v", "notifications/cancelled"], stdout=-1
    )
    os.dup2(sieve.stdout.fileno(), 0)
if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
