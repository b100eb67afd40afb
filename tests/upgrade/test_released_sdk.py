"""Each release's own SDK, as a real client of this server."""

import zipfile
from pathlib import Path

import pytest

from tests.support.live import ROOT, eventually, kill_tree, stop

pytestmark = [pytest.mark.once, pytest.mark.slow]

CLIENT = Path(__file__).with_name("released_client.py")
# Made by `git archive --format=zip COMMIT` of supervaize/__init__.py, protocol and sdk.
SDKS = sorted(Path(__file__).with_name("released_sdks").glob("*.zip"))


@pytest.fixture(params=SDKS, ids=lambda path: path.stem)
def run(request, live):
    """Starts one part of the client, with the released SDK ahead of ours on its path."""
    started = []

    def start(part, sdk=request.param):
        variables = {**live.bot.variables, "PYTHONPATH": str(sdk)}
        started.append(live.site.spawn(CLIENT, part, variables=variables, stdout=-1, text=True))
        assert started[-1].stdout.readline().startswith(str(sdk))
        return started[-1]

    yield start
    for process in started:
        kill_tree(process)


@pytest.fixture
def approve_an_edit(live):
    ana, ben = (live.member(name, teams=["finance"]) for name in ("ana", "ben"))

    def approve(revision=1):
        (request,) = live.pending()
        edit = {"arguments": {"amount": "60.50"}, "revision": revision}
        assert ana.decide(request, "approved", **edit)["status"] == "pending"
        assert ben.decide(request, "approved", revision=revision + 1)["status"] == "approved"

    return approve


def test_the_first_release_is_the_commit_that_was_released():
    with zipfile.ZipFile(SDKS[0]) as archive:
        assert (SDKS[0].stem, archive.comment[:7]) == ("0.1.0", b"143e08b")


def test_a_script(live, run):
    script = run("script")
    assert live.manager.decide(live.pending()[0], fields={"value": "credit"}).ok
    assert script.stdout.read() == "credit completed 0.25 report report question decision\n"


def test_a_guarded_function_with_an_edit_a_quorum_and_a_replay(run, approve_an_edit):
    first = run("guarded")
    approve_an_edit()
    assert first.stdout.read() == "paid Decimal('60.50')\nreturned Decimal('60.50')\n"
    assert run("guarded").stdout.read() == "returned Decimal('60.50')\n"
    assert run("listing").stdout.read() == "approved\n"


def test_an_agent_that_is_upgraded_while_it_waits_finds_its_request(live, run, approve_an_edit):
    waiting = run("guarded")
    live.pending()
    kill_tree(waiting)
    upgraded = run("guarded", sdk=ROOT)
    approve_an_edit()
    assert upgraded.stdout.read() == "paid Decimal('60.50')\nreturned Decimal('60.50')\n"


@pytest.mark.parametrize("run", SDKS[2:], indirect=True, ids=lambda path: path.stem)
def test_it_waits_out_a_freeze_and_asks_again_after_a_withdrawal(live, run, approve_an_edit):
    assert live.manager.post("/v1/freeze", {"reason": "Incident"}).ok
    frozen = run("guarded")
    approve_an_edit()
    assert live.manager.post("/v1/unfreeze", {"revoke": True}).ok
    assert live.manager.get(live.pending()[0])["round"] == 2
    approve_an_edit(revision=3)
    assert frozen.stdout.read() == "paid Decimal('60.50')\nreturned Decimal('60.50')\n"


@pytest.mark.parametrize("run", SDKS[:2], indirect=True, ids=lambda path: path.stem)
def test_it_runs_nothing_while_frozen_and_asks_again_after_a_withdrawal(live, run, approve_an_edit):
    assert live.manager.post("/v1/freeze", {"reason": "Incident"}).ok
    frozen = run("guarded")
    approve_an_edit()
    assert (frozen.stdout.read(), frozen.wait()) == ("", 1)
    assert live.manager.post("/v1/unfreeze", {"revoke": True}).ok
    run("guarded")
    assert live.manager.get(live.pending()[0])["round"] == 2


def test_a_pull_agent_that_is_retried_pays_once(live, run, approve_an_edit):
    agent = run("pull")
    eventually(lambda: live.manager.get("/v1/agents/bot")["transport"] == "pull")
    job = live.start("bot", order="7")
    approve_an_edit()
    ended = live.ended(job)
    assert (ended["message"], ended["total_cost"]) == ("Paid 60.50", "1")
    assert (stop(agent), agent.stdout.read()) == (0, "paid Decimal('60.50')\n")
