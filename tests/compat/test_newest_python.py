"""Our SDK on Python 3.14, which evaluates an annotation only when it is asked for."""

import pytest

from tests.support.live import ROOT, eventually, kill_tree

pytestmark = pytest.mark.compat


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_a_type_that_only_a_checker_imports(live, tmp_path, future):
    source = (ROOT / "tests/compat/agents/deferred_annotations.py").read_text()
    script, python = tmp_path / "agent.py", ROOT / ".cache/newest/bin/python"
    script.write_text(source.replace("from __future__ import annotations", future))
    process = live.site.spawn(script, program=python, variables=live.bot.variables)
    try:
        eventually(lambda: live.manager.get("/v1/agents/bot")["transport"] == "pull")
        job = live.start("bot")
        (request,) = live.pending(job)
        assert live.manager.decide(request, "approved", arguments={"amount": "0"}).status == 400
        assert live.manager.decide(request, "approved", arguments={"amount": "4.50"}).ok
        assert live.ended(job)["message"] == "Decimal('4.50')"
    finally:
        kill_tree(process)
