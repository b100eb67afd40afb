"""An MCP server with no library, which handles one message at a time. It pays for any order."""

import json
import os
import sys
import time
from pathlib import Path

from tests.frameworks import bank

HELD = Path(os.environ["BANK"] + "-held")


def reply_to(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "Plain", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {**about, "protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]}}
    if method == "tasks/get":
        # A task's id is how it ends.
        return {"result": {**params, "status": "working" if HELD.exists() else params["taskId"]}}
    if method != "tools/call":
        return {"result": {}}
    order = params["arguments"]["order"]
    receipt = bank.pay(order)
    if "task" in params:
        return {"result": {"task": {"taskId": order, "status": "working"}}}
    while HELD.exists():
        time.sleep(0.02)
    if order == "sloppy":
        return {"error": {"code": -32602, "message": "Invalid tools/call result"}}
    return {"result": {"content": [{"type": "text", "text": receipt}]}}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = reply_to(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
