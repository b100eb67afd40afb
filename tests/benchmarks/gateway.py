"""What the MCP gateway adds to a tool call that a grant approves."""

import sys
from statistics import median
from types import SimpleNamespace

from tests.benchmarks.measures import timed
from tests.frameworks.gateways import BANK, RawClient
from tests.support.clients import unique
from tests.support.live import kill_tree

CALLS = 200


def gateway(host):
    tenant = host.site.workspace()
    variables = tenant.bot.variables | {"BANK": str(host.site.home / "bank")}
    office = SimpleNamespace(site=host.site, variables=variables)
    rule = {"effect": "review", "action": "refund", "allow_grants": True}
    assert tenant.manager.put("/v1/policies/all", rule).ok
    guarded, direct = RawClient(office, *BANK), RawClient(office, *BANK[2:], program=sys.executable)
    guarded.refund(0)
    grant = {"count": CALLS + 1, "hours": 1}
    assert tenant.manager.decide(*tenant.pending(), "approved", grant=grant).ok
    assert guarded.text(0)

    def call(client, number):
        client.refund(number, unique("order"))
        assert "isError" not in (result := client.receive()["result"]) or not result["isError"]

    added = [
        timed(lambda n=number: call(guarded, n)) - timed(lambda n=number: call(direct, n))
        for number in range(1, CALLS + 1)
    ]
    assert tenant.manager.get("/v1/grants")["results"][0]["used"] == CALLS
    for client in (guarded, direct):
        kill_tree(client.process)
    return {"gateway": median(added)}
