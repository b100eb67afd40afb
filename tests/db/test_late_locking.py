"""Others write while a large batch is worked out, and it ends as if none had."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest
from django.db import connections
from django.utils import timezone

from cases.models import Agent
from supervaize.operations.jobs import steps
from tests.databases import is_postgresql, new_database
from tests.support.clients import APPROVED, form_step, job_of, refund, scheduled
from tests.support.tenant import Tenant, command

on_sqlite = pytest.mark.skipif(is_postgresql(), reason="PostgreSQL locks the job, and no more.")
COUNT = 150
KEY = {"Idempotency-Key": "one"}


def questions(**keys):
    return [form_step(APPROVED, approval_request_id=f"q{n}", **keys) for n in range(COUNT)]


@pytest.fixture
def tenant(django_db_blocker, tmp_path, monkeypatch):
    """A workspace in a database of its own, where transactions really commit."""
    url = new_database(tmp_path).get("DATABASE_URL")
    name = urlsplit(url).path[1:] if url else str(tmp_path / "supervaize.sqlite3")
    with django_db_blocker.unblock(), closing(link := connections["default"]):
        link.close()
        monkeypatch.setitem(link.settings_dict, "NAME", name)
        if not url:
            monkeypatch.setitem(link.settings_dict["OPTIONS"], "timeout", 5)
        yield Tenant("acme")


@pytest.fixture
def meanwhile(monkeypatch):
    """Has another thread make a call once a batch's last question is built, and waits for it."""

    def apart(call):
        with closing(connections["default"]):
            return call()

    def plan(*calls):
        built, left = [], [*calls]

        def pause():
            built.append(True)
            if left and len(built) % COUNT == 0:
                with ThreadPoolExecutor(1) as pool:
                    assert pool.submit(apart, left.pop(0)).result()

        monkeypatch.setattr(steps, "_let_other_threads_run", pause)
        return built

    return plan


@pytest.mark.parametrize("effect", ["review", "approve"])
@pytest.mark.parametrize("headers", [{}, KEY])
def test_a_neighbour_writes_meanwhile(tenant, bot, meanwhile, tmp_path, effect, headers):
    tenant.policy("All", effect=effect)
    case, other = bot.new_case(), Tenant("other").bot
    built = meanwhile(other.ask)
    assert bot.post(f"{case}/steps", questions(action=refund()), headers=headers).status == 201
    assert len(built) == tenant.workspace.requests.count() == COUNT
    going_on = "awaiting" if effect == "review" else "in_progress"
    assert (bot.status(case), bot.status(job_of(case))) == (going_on, going_on)
    (trail := tmp_path / "trail").write_text(command("audit", "export", "acme"))
    assert command("audit", "verify", trail).startswith("Intact")


def test_nor_does_a_scheduled_step_a_repeat_or_a_possible_grant_take_the_lock(
    tenant, puller, meanwhile
):
    tenant.policy("Reads", effect="review", action="read", allow_grants=True)
    case, read = puller.new_case(), {"name": "read", "arguments": {}}
    repeat = form_step(APPROVED, approval_request_id="earlier")
    first, *others = questions(action=read)
    assert puller.post(f"{case}/steps", repeat).ok
    built = meanwhile(Tenant("other").bot.ask)
    stored = puller.post(f"{case}/steps", [scheduled(hours=1), first, repeat, *others]).ok
    assert (len(built), [one["index"] for one in stored[:4]]) == (COUNT, [2, 3, 1, 4])
    assert stored[0]["scheduled_status"] == "pending"


@on_sqlite
def test_its_agents_heartbeat_does_not_make_it_take_the_lock(puller, meanwhile):
    case = puller.new_case()
    built = meanwhile(
        lambda: Agent.objects.update(last_seen_at=timezone.now()), Tenant("b").bot.ask
    )
    assert puller.post(f"{case}/steps", questions()).ok
    assert len(built) == 2 * COUNT


@on_sqlite
def test_a_step_that_comes_meanwhile_keeps_its_place_and_its_cost(bot, meanwhile):
    case = bot.new_case()
    meanwhile(lambda: bot.post(f"{case}/steps", {"name": "First", "cost": "5"}).ok)
    stored = bot.post(f"{case}/steps", [one | {"cost": "1"} for one in questions()]).ok
    assert [one["index"] for one in stored] == [*range(2, COUNT + 2)]
    assert int(bot.get(job_of(case))["total_cost"]) == COUNT + 5


@on_sqlite
def test_a_stop_that_comes_meanwhile_holds(tenant, bot, manager, meanwhile):
    case = bot.new_case()
    meanwhile(lambda: manager.post(f"{job_of(case)}/stop").ok)
    assert bot.post(f"{case}/steps", questions()).refusal == (409, "job_stopped")
    assert not tenant.workspace.requests.exists()


def test_a_policy_that_is_deleted_meanwhile_approves_nothing(tenant, bot, manager, meanwhile):
    tenant.policy("All", effect="approve")
    case = bot.new_case()
    meanwhile(lambda: manager.request("DELETE", "/v1/policies/All").status < 300)
    assert bot.post(f"{case}/steps", questions(action=refund())).ok
    assert tenant.workspace.requests.pending().count() == COUNT


def test_an_id_that_is_taken_meanwhile_is_refused(tenant, bot, meanwhile):
    case = bot.new_case()
    meanwhile(partial(bot.ask, approval_request_id="q7"))
    assert "'q7' was asked with other content" in bot.post(f"{case}/steps", questions()).message
    assert tenant.workspace.requests.count() == 1


def test_so_is_one_that_is_redeemed_and_pruned_meanwhile(tenant, bot, manager, meanwhile):
    def spend():
        asked = bot.ask(approval_request_id="q149", action=refund())
        assert manager.decide(asked, "approved").ok
        assert bot.redeem(asked, refund()).ok
        assert bot.post(f"{asked}/outcome", {"attempt": "first", "status": "succeeded"}).ok
        return command("prune", "--older-than", 0)

    case = bot.new_case()
    meanwhile(spend)
    assert bot.post(f"{case}/steps", questions()).refusal == (409, "already_redeemed")
    assert not tenant.workspace.requests.exists()


@on_sqlite
def test_a_duplicate_that_overtakes_it_is_the_only_one_stored(tenant, bot, meanwhile):
    batch = [form_step(APPROVED) | {"message": "word " * 20}] * COUNT
    send = partial(bot.post, f"{bot.new_case()}/steps", batch, headers=KEY)
    meanwhile(lambda: send().status == 201)
    assert send().status == 200
    assert tenant.workspace.requests.count() == COUNT


@on_sqlite
def test_a_refusal_that_rests_on_an_outdated_read_is_not_given(bot, manager, meanwhile):
    case = bot.new_case()
    meanwhile(lambda: manager.post(f"{job_of(case)}/stop").ok)
    refused = bot.post(f"{case}/steps", [*questions(), {"upsert": True}])
    assert refused.refusal == (409, "job_stopped")


def test_a_fault_in_its_last_step_stores_nothing(tenant, bot):
    case = bot.new_case()
    twice = form_step(APPROVED, approval_request_id="q0", title="Another")
    assert bot.post(f"{case}/steps", [*questions(), twice], headers=KEY).status == 409
    assert (bot.steps(case), tenant.events("request.")) == ([], [])
    assert bot.post(f"{case}/steps", questions(), headers=KEY).status == 201
