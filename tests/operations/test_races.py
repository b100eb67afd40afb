"""Real concurrency, over real HTTP."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from tests.support.clients import APPROVED, form_step, job_of, refund
from tests.support.live import all_at_once, eventually

REDEEMER = """
import json, sys, http.client
link = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
link.connect()
print("ready", flush=True)
body = sys.stdin.readline()
link.request("POST", sys.argv[2], body, {"Authorization": "Bearer " + sys.argv[3]})
print(link.getresponse().status)
"""


def statuses(replies):
    return sorted(reply.status for reply in replies)


def test_of_opposite_decisions_one_stands_and_the_handler_is_queued_once(live):
    assert live.bot.put("/v1/agents/bot", {"methods": {"human_answer": {}}}).ok
    people, case = [live.member(name) for name in ("ana", "ben")], live.bot.new_case()
    for _ in range(10):
        request = (
            "/v1/approvals/"
            + live.bot.post(f"{case}/steps", form_step(APPROVED))["approval_request_id"]
        )
        replies = all_at_once(
            partial(people[0].decide, request, "approved"),
            partial(people[1].decide, request, "rejected"),
        )
        won, lost = sorted(replies, key=lambda reply: reply.status)
        assert lost.refusal == (409, "already_decided")
        assert f"{won['status']} by {won['decided_by'][0]}" in lost.message
    assert len(live.bot.get("/v1/calls")["results"]) == 10


def test_of_twenty_processes_one_redeems(site, live):
    request = live.bot.ask(action=refund())
    assert live.manager.decide(request, "approved").ok
    arguments = ("-S", "-c", REDEEMER, site.port, f"{request}/redeem", live.bot.key)
    rivals = [site.spawn(*arguments, stdin=-1, stdout=-1, text=True) for _ in range(20)]
    assert {rival.stdout.readline() for rival in rivals} == {"ready\n"}
    for number, rival in enumerate(rivals):
        print(json.dumps({"attempt": number, "action": refund()}), file=rival.stdin, flush=True)
    assert sorted(int(rival.stdout.read()) for rival in rivals) == [200] + [409] * 19


def test_concurrent_steps_get_their_own_indexes_and_costs_add_up(live):
    case = live.bot.new_case()
    replies = all_at_once(*[partial(live.bot.post, f"{case}/steps", {"cost": "0.1"})] * 24)
    assert sorted(reply["index"] for reply in replies) == list(range(1, 25))
    assert live.bot.get(job_of(case))["total_cost"] == "2.4"


def test_concurrent_repeats_store_one(live):
    bot, case = live.bot, live.bot.new_case()
    for write in (
        partial(bot.post, "/v1/jobs", {"job_id": "same"}),
        partial(bot.try_to_ask, approval_request_id="same", action=refund()),
        partial(bot.post, f"{case}/steps", {}, headers={"Idempotency-Key": "same"}),
    ):
        assert statuses(all_at_once(*[write] * 8)) == [200] * 7 + [201]
    assert len(bot.get("/v1/jobs")["results"]) == 3


def test_simultaneous_votes_complete_a_quorum_and_simultaneous_edits_do_not(live):
    people = [live.member(name) for name in ("ana", "ben", "cy")]
    for _ in range(5):
        request = live.bot.ask(quorum=2)
        replies = all_at_once(*(partial(person.decide, request, "approved") for person in people))
        assert (statuses(replies), len(live.bot.get(request)["decided_by"])) == ([200, 200, 409], 2)
        request = live.bot.ask(quorum=2, action=refund(1), editable=["amount"])
        edits = [
            partial(person.decide, request, "approved", arguments={"amount": amount})
            for amount, person in enumerate(people, 2)
        ]
        assert (statuses(all_at_once(*edits)), live.bot.status(request)) == (
            [200, 409, 409],
            "pending",
        )


def test_a_stop_and_a_redemption_never_both_win(live):
    for _ in range(10):
        case = live.bot.new_case()
        request = live.bot.ask(case, action=refund())
        assert live.manager.decide(request, "approved").ok
        redeemed, stopped = all_at_once(
            partial(live.bot.redeem, request, refund()),
            partial(live.manager.post, f"{job_of(case)}/stop"),
        )
        assert stopped.ok
        assert live.bot.get(request)["redemption"] == (
            "redeemed" if redeemed.status == 200 else "revoked"
        )


def test_many_more_waiters_than_threads_are_all_woken(site, live):
    case = live.bot.new_case()
    request = live.bot.ask(case)
    head = f"GET {request}?wait=60 HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {live.bot.key}\r\n"
    waiters = [socket.create_connection(("127.0.0.1", site.port), 30) for _ in range(100)]
    for waiter in waiters:
        waiter.sendall(f"{head}Connection: close\r\n\r\n".encode())
    assert live.bot.get(f"{request}?wait=0.3")["status"] == "pending"
    assert live.manager.post(f"{job_of(case)}/stop").ok
    for waiter in waiters:
        with waiter, waiter.makefile("rb") as answer:
            assert b'"status":"cancelled"' in answer.read()


@pytest.mark.slow
@pytest.mark.postgresql
def test_unlinking_a_voter_waits_for_a_decision_without_a_deadlock(site, live):
    ana, _ = live.member("ana"), live.member("ben")
    assert ana.decide(live.bot.ask(quorum=2), "approved").ok
    url, own = site.environment["DATABASE_URL"], [live.slug]
    in_workspace = "workspace_id = (SELECT id FROM workspaces_workspace WHERE slug = %s)"
    blocked = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as decision:
        decision.execute(
            "INSERT INTO workspaces_identity "
            "(issuer, subject, earlier_keys, addresses, email, created_at, user_id) "
            "SELECT 'idp', username, '[]', '[]', '', now(), id "
            "FROM auth_user WHERE username = %s",
            [ana.username],
        )
        decision.commit()
        decision.execute(f"SELECT 1 FROM cases_job WHERE {in_workspace} FOR UPDATE", own)
        decision.execute(
            "SELECT 1 FROM approvals_vote WHERE username = %s FOR UPDATE", [ana.username]
        )
        unlinking = pool.submit(site.run, "sso", "unlink", ana.username)
        eventually(lambda: decision.execute(blocked).fetchone())
        decision.execute(
            f"SELECT 1 FROM workspaces_audithead WHERE {in_workspace} FOR UPDATE NOWAIT", own
        )
    assert unlinking.result()[1] == 0


@pytest.mark.postgresql
def test_reencrypting_does_not_wait_for_requests_in_flight(own_site):
    own_site.serve("--no-workers")
    bot = own_site.workspace().bot
    assert bot.put("/v1/agents/bot", {"webhook_url": "http://127.0.0.1:9/hook"}).ok
    assert bot.get("/v1/agents/bot/webhook-secret").ok
    url = own_site.environment["DATABASE_URL"]
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as asking:
        # The locks that a new request's foreign keys take, in either order.
        asking.execute("SELECT FROM cases_agent, workspaces_workspace FOR KEY SHARE")
        printed, status = pool.submit(own_site.run, "reencrypt").result(timeout=60)
    assert (printed, status) == ("Encrypted 1 secret(s) under the current key.\n", 0)
