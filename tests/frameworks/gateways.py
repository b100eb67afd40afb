"""Starting `supervaize-mcp`, for the official client or for one that sends raw messages."""

import json
import socket
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.support.live import ROOT, eventually, kill_tree

GATEWAY = str(Path(sys.executable).with_name("supervaize-mcp"))
NODE = ROOT / ".cache/node"
BANK = ("--", sys.executable, "-m", "tests.frameworks.bank_server")
EVERYTHING = str(NODE / "node_modules/.bin/mcp-server-everything")
FILESYSTEM = str(NODE / "node_modules/.bin/mcp-server-filesystem")


def client_of(office, *arguments, **options):
    variables = {**office.variables, "PYTHONPATH": str(ROOT)}
    gateway = StdioServerParameters(command=GATEWAY, args=[*map(str, arguments)], env=variables)
    return Client(gateway, **options)


@contextmanager
def listening(process, port):
    def is_open():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        eventually(is_open)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        kill_tree(process)


def text_of(result):
    return " ".join(block.text for block in result.content)


class RawClient:
    def __init__(self, office, *arguments, cwd=ROOT, program=GATEWAY, **variables):
        pipes = {"stdin": -1, "stdout": -1, "variables": office.variables | variables}
        self.process = office.site.spawn(*arguments, program=program, cwd=cwd, **pipes)
        about = {"protocolVersion": "2025-11-25", "capabilities": {}}
        self.send(
            "initialize", {**about, "clientInfo": {"name": "Raw", "version": "1"}}, id="hello"
        )
        assert "result" in self.receive()
        self.send("notifications/initialized", {})

    def send(self, method, params, **id):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def refund(self, id, order="1042"):
        self.send(
            "tools/call", {"name": "refund", "arguments": {"order": order, "amount": 5}}, id=id
        )

    def text(self, id):
        reply = self.receive()
        assert reply["id"] == id
        return " ".join(block["text"] for block in reply["result"]["content"])

    def cancel(self, id):
        self.send("notifications/cancelled", {"requestId": id})
        self.send("ping", {}, id="ping")
        assert self.receive()["id"] == "ping"
