"""A payment service that drops a repeat by its idempotency key, and an action that calls it."""

import json
import threading
from collections import deque

from tests.support.receiver import Receiver

KEY = "sk_live_4eC39HqLyjWDarjtT1zdp7dc"
KEY_HEADER = "Idempotency-Key"
SCHEMA = {
    "type": "object",
    "properties": {
        "order": {"type": ["string", "integer"], "title": "Order"},
        "amount": {
            "type": "integer",
            "title": "Amount",
            "x-money": {"currency": "EUR", "minor_units": True},
        },
        "rate": {"type": ["number", "null"]},
        "lines": {"type": "array", "items": {"properties": {"sku": {}, "gift": {}}}},
        "metadata": {"type": "object", "additionalProperties": {"type": "string"}},
    },
    "required": ["order", "amount"],
}
LOSE_THE_REPLY = "pay, and hang up"


class Bank(Receiver):
    """`script` has its next answers: statuses, replies, or functions that run once it has paid."""

    def __init__(self, port=0):
        super().__init__(port)
        self.paid, self.script, self._keys, self._lock = [], deque(), set(), threading.Lock()
        # In place of `script`, for single orders.
        self.scripts = {}
        self.reply = self._answer

    def _answer(self, handler):
        order = handler.path.split("/")[2]
        script = self.scripts.get(order, self.script)
        planned = script.popleft() if script else None
        if isinstance(planned, int | tuple):
            return (planned, {}, b'{"error": "no"}') if isinstance(planned, int) else planned
        if handler.headers["Authorization"] != f"Bearer {KEY}":
            return 401, {}, b""
        with self._lock:
            if (key := handler.headers[KEY_HEADER]) not in self._keys:
                self.paid.append(order)
                self._keys |= {key} - {None}
        if planned == LOSE_THE_REPLY:
            return None
        if planned:
            planned(handler)
        return 200, {"Content-Type": "application/json"}, json.dumps({"id": "re_1"}).encode()


def declaration(url, **run):
    secret = {"Authorization": f"Bearer {KEY}"}
    run = {
        "agents": ["bot"],
        "url": f"{url}/orders/{{order}}/refunds",
        "secret_headers": secret,
    } | run
    return {"arguments_schema": SCHEMA, "editable": ["amount", "order", "metadata"], "run": run}


def declare(tenant, url, name="refund", **run):
    assert tenant.bot
    return tenant.manager.put(f"/v1/actions/{name}", declaration(url, **run))


def refund_run(name="refund", **arguments):
    """The keys of a request for that action."""
    arguments = {"order": "A1", "amount": 5000, **arguments}
    return {"action": {"name": name, "arguments": arguments}, "run": True}


def approved(tenant, case=None, **arguments):
    request = tenant.bot.ask(case, **refund_run(**arguments))
    assert tenant.manager.decide(request, "approved").ok
    return request


def ending(record):
    if record["outcome"]:
        return record["outcome"]["status"]
    return "unknown" if record["given_up"] else record["redemption"]
