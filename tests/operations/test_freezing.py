"""A freeze holds everything that could move money, and strands nothing."""

import pytest
from django.test import Client

from approvals.notifications import channels
from scheduling import queue
from scheduling.models import Work
from supervaize.operations.approvals import redeeming
from supervaize.operations.work import attempts
from supervaize.workspaces import keys, members
from supervaize.workspaces.access import Actor
from tests.support.clients import APPROVED, form_step, job_of, later, refund, scheduled
from tests.support.live import all_at_once
from tests.support.policies import CENTS, refund_of
from tests.support.tenant import command, delivered

WHY = {"reason": "It refunds twice"}
SCOPES = pytest.mark.parametrize("scope", ["/v1/agents/bot", "/v1"])


@pytest.fixture
def approved(bot, reviewer):
    def ask(**said):
        request = bot.ask(**{"action": refund(), **said})
        assert reviewer.decide(request, "approved").ok
        return request

    return ask


@SCOPES
def test_an_approval_is_held_and_a_begun_payment_is_recorded(bot, manager, approved, scope):
    held, begun = approved(), approved()
    assert bot.redeem(begun, refund()).ok
    assert manager.post(f"{scope}/freeze", WHY)["frozen_by"] == "manager"
    assert bot.get("/v1/agents/bot")["frozen"] is True
    assert bot.redeem(held, refund()).refusal == (409, "frozen")
    assert bot.redeem(begun, refund())["first"] is False
    assert bot.post(f"{begun}/heartbeat", {"attempt": "first"}).ok
    assert bot.post(f"{begun}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    assert bot.post(f"{bot.new_case()}/steps", {"name": "Still heard"}).ok
    assert manager.post(f"{scope}/unfreeze")["frozen"] is False
    assert bot.redeem(held, refund())["first"]


def test_only_a_manager_freezes_and_must_say_why(tenant, bot, reviewer, manager):
    for route in ("/v1/freeze", "/v1/agents/bot/freeze"):
        assert [one.post(route, WHY).status for one in (bot, reviewer)] == [403, 403]
        assert manager.post(route, {"reason": " "}).faulty_fields == ["reason"]
    assert manager.post("/v1/agents/nobody/freeze", WHY).status == 404
    assert manager.post("/v1/freeze", WHY).ok
    assert [one.post("/v1/unfreeze").status for one in (bot, reviewer)] == [403, 403]


def test_an_agents_freeze_and_its_workspaces_are_independent(tenant, bot, manager):
    other = tenant.agent_key("other")
    assert manager.post("/v1/agents/bot/freeze", WHY).ok
    assert other.get("/v1/agents/other")["frozen"] is False
    assert manager.post("/v1/freeze", WHY).ok
    assert manager.post("/v1/agents/other/unfreeze")["frozen"] is True
    assert manager.post("/v1/unfreeze")["frozen"] is False
    assert [one["frozen"] for one in manager.get("/v1/agents")["results"]] == [True, False]


def test_what_is_asked_meanwhile_stays_for_a_person(tenant, bot, reviewer, manager):
    tenant.policy("All", effect="approve")
    assert manager.post("/v1/freeze", WHY).ok
    action, bare, other = bot.ask(action=refund()), bot.ask(), bot.ask()
    question, owned = bot.ask(options=["a"]), bot.ask(owner={"user_id": "u"})
    assert bot.get(action)["policy_notes"][0]["reason"] == "its agent was frozen"
    assert reviewer.decide(bare, "approved").refusal == (409, "frozen")
    relayed = bot.post(f"{owned}/resolve", {"user_id": "u", "decision": "approved"})
    assert relayed.refusal == (409, "frozen")
    assert reviewer.decide(other, "rejected").ok
    assert reviewer.decide(question, fields={"value": "a"}).ok
    assert reviewer.decide(action, "approved")["redemption"] == "available"
    assert manager.post("/v1/unfreeze").ok
    assert [bot.status(one) for one in (bare, bot.ask())] == ["pending", "approved"]


def test_votes_that_become_enough_wait_for_the_end_of_the_freeze(tenant, bot, manager):
    ana, ben, _ = (tenant.member(name, teams=["finance"]) for name in ("ana", "ben", "cy"))
    request = bot.ask(reviewers={"teams": ["finance"]}, quorum=2)
    assert ana.decide(request, "approved").ok
    members.set_member(tenant.operator, ana.membership.user, "reviewer", [])
    assert ben.decide(request, "approved").ok
    assert manager.post("/v1/freeze", WHY).ok
    members.set_member(tenant.operator, ana.membership.user, "reviewer", ["finance"])
    tenant.run_due_work("recount")
    assert bot.status(request) == "pending"
    assert manager.post("/v1/unfreeze").ok
    tenant.run_due_work("recount")
    assert bot.status(request) == "approved"


@SCOPES
def test_no_call_starts_but_a_stop(tenant, puller, manager, travel, scope):
    started, stopped = (manager.post("/v1/agents/bot/jobs")["job_id"] for _ in range(2))
    case = puller.new_case()
    assert puller.post(f"{case}/steps", scheduled(seconds=1)).ok
    rule = {"cron": "* * * * *", "time_zone": "UTC"}
    assert manager.put("/v1/agents/bot/recurrences/often", rule).ok
    assert manager.post(f"{scope}/freeze", WHY).ok
    assert manager.post(f"/v1/jobs/{stopped}/stop").ok
    travel(minutes=1)
    assert tenant.run_due_work("recur") == 1
    assert manager.get("/v1/agents/bot/recurrences/often")["last_run"]["status"] == "skipped"
    assert [call["method"] for call in iter(tenant.claim, None)] == ["job_stop"]
    assert manager.post(f"{scope}/unfreeze").ok
    calls = {(call["method"], call["job_id"]) for call in iter(tenant.claim, None)}
    assert calls == {("job_start", started), ("scheduled", job_of(case).split("/")[-1])}


def test_a_call_that_was_claimed_just_before_does_not_begin(tenant, puller, manager):
    assert manager.post("/v1/agents/bot/jobs").ok
    (claimed,) = queue.claim(Work.objects.calls(), "worker", 1)
    assert manager.post("/v1/freeze", WHY).ok
    assert attempts.begin(*claimed) is None
    assert manager.post("/v1/unfreeze").ok
    assert tenant.claim()["method"] == "job_start"


def test_a_callback_is_held(tenant, manager, approved, receiver):
    approved(callback_url=receiver.url)
    assert manager.post("/v1/freeze", WHY).ok
    assert not Work.objects.not_held().filter(kind="callback").exists()
    tenant.run_due_work("notify")
    assert manager.post("/v1/unfreeze").ok
    assert (tenant.run_due_work("callback"), len(receiver.received)) == (1, 1)


def test_a_withdrawn_approval_is_asked_again_and_of_a_person(tenant, bot, manager):
    tenant.policy("All", effect="approve")
    request, spent = bot.ask(approval_request_id="r", action=refund()), bot.ask(action=refund())
    other = tenant.agent_key("other").ask(action=refund())
    assert bot.redeem(spent, refund()).ok
    assert manager.post("/v1/agents/bot/unfreeze", {"revoke": True})["withdrawn"] == []
    assert manager.post("/v1/agents/bot/freeze", WHY).ok
    assert manager.post("/v1/agents/bot/unfreeze", {"revoke": True})["withdrawn"] == ["r"]
    assert (bot.get(request)["redemption"], bot.get(request)["withdrawn"]) == ("expired", True)
    assert [manager.get(one)["redemption"] for one in (spent, other)] == ["redeemed", "available"]
    assert bot.redeem(request, refund()).refusal == (409, "redemption_expired")
    again = bot.try_to_ask(approval_request_id="r", action=refund(), round=2)
    assert (again["status"], again["withdrawn"]) == ("pending", False)


def test_managers_and_channels_are_told_and_there_is_a_gauge(
    tenant, bot, manager, reviewer, mailbox
):
    channels.add_channel(tenant.operator, "Ops", "ops@example.com")
    for _ in range(2):
        assert "Agent bot is frozen" in command("agent", "freeze", "acme", "bot", "--reason", "Why")
    assert delivered(tenant, mailbox) == [("manager", "Frozen"), ("ops", "Frozen")]
    scraped = Client().get("/metrics", headers={"Authorization": f"Bearer {manager.key}"})
    assert "supervaize_frozen_agents 1.0" in scraped.text
    assert [event.details for event in tenant.events("agent.frozen")] == [{"reason": "Why"}]


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_a_key_that_has_ended_can_only_report_its_own_outcome(tenant, bot, approved, ending):
    own, others, unspent = approved(), approved(), approved()
    assert bot.redeem(own, refund()).ok
    assert tenant.agent_key("bot").redeem(others, refund()).ok
    key = tenant.workspace.keys.get(digest=keys.digest(bot.key))
    if ending == "revoked":
        keys.revoke_key(tenant.operator, key)
    else:
        tenant.workspace.keys.filter(pk=key.pk).update(expires_at=later(seconds=-1))
    outcome = {"attempt": "first", "status": "succeeded"}
    refused = [bot.get(own), bot.redeem(unspent, refund()), bot.redeem(own, refund())]
    refused += [bot.post(f"{one}/outcome", outcome) for one in (others, unspent)]
    refused += [bot.post(f"{own}/heartbeat", {"attempt": "first"})]
    assert {reply.status for reply in refused} == {401}
    assert bot.post(f"{own}/outcome", outcome)["outcome"]["status"] == "succeeded"


def test_no_redemption_commits_after_the_freeze(live):
    assert live.manager.put("/v1/policies/All", {"effect": "approve"}).ok
    for _ in range(3):
        requests = [live.bot.ask(action=refund()) for _ in range(9)]

        def redeem(some):
            return lambda: [live.bot.redeem(one, refund()).status for one in some]

        def freeze():
            assert live.manager.post("/v1/freeze", WHY).ok
            return [one["redemption"] for one in live.manager.get("/v1/approvals")["results"]]

        *_, at_once = all_at_once(*(redeem(requests[n::3]) for n in range(3)), freeze)
        assert [
            one["redemption"] for one in live.manager.get("/v1/approvals")["results"]
        ] == at_once
        assert live.manager.post("/v1/unfreeze").ok
    is_frozen = False
    for event in (one["event"] for one in live.manager.get("/v1/audit?limit=1000")["results"]):
        is_frozen = {"workspace.frozen": True, "workspace.unfrozen": False}.get(event, is_frozen)
        assert not (is_frozen and event == "redemption.made")


def test_requests_by_period_and_events_by_agent(tenant, puller, reviewer, manager, travel):
    early = puller.ask(approval_request_id="early", **refund_of(1, money=CENTS))
    travel(days=2)
    assert reviewer.decide(early, "approved").ok
    puller.ask(approval_request_id="late")
    case = puller.new_case()
    assert puller.post(f"{case}/steps", scheduled(hours=1)).ok
    assert manager.post(f"{case}/cancel-scheduled").ok
    assert reviewer.decide(tenant.agent_key("other").ask(), "approved").ok
    assert manager.post("/v1/agents/bot/freeze", WHY).ok

    def listed(query):
        found = manager.get(f"/v1/approvals?agent=bot&{query}")["results"]
        return [one["approval_request_id"] for one in found]

    day = later(days=-1)[:10]
    assert (listed(f"since={day}"), listed(f"until={day}")) == (["late"], ["early"])
    assert manager.get("/v1/approvals?since=soon").faulty_fields == ["since"]
    assert [one["event"] for one in manager.get("/v1/audit?agent=bot")["results"]] == [
        *("agent.registered", "request.asked", "request.voted", "request.approved"),
        *("request.asked", "schedule.cancelled", "agent.frozen"),
    ]


def test_an_approval_that_lapsed_meanwhile_is_withdrawn_too(tenant, bot, manager, travel):
    tenant.policy("All", effect="approve")
    bot.ask(approval_request_id="r", action=refund())
    assert manager.post("/v1/freeze", WHY).ok
    travel(hours=25)
    assert manager.post("/v1/unfreeze", {"revoke": True})["withdrawn"] == ["r"]
    assert bot.try_to_ask(approval_request_id="r", action=refund(), round=2)["status"] == "pending"


def test_a_held_answer_says_no_once_withdrawn_or_is_named_as_going_ahead(tenant, puller, manager):
    steps = [form_step(APPROVED, action=refund()), form_step(APPROVED)]
    cases = [puller.new_case(puller.new_job(job_id=name)) for name in ("acting", "bare")]
    for case, step in zip(cases, steps, strict=True):
        asked = puller.post(f"{case}/steps", step)["approval_request_id"]
        assert manager.decide(f"/v1/approvals/{asked}", "approved").ok
    assert manager.post("/v1/freeze", WHY).ok
    printed = command("agent", "unfreeze", "acme", "--revoke")
    assert ("unless job bare is" in printed, "unless job acting" in printed) == (True, False)
    told = [call["arguments"] for call in iter(tenant.claim, None)]
    assert [(one["decision"], one["fields"]) for one in told] == [
        ("expired", {"Approved": False}),
        ("approved", {"Approved": True}),
    ]


def test_a_key_that_has_ended_cannot_overrule_a_settlement(tenant, bot, approved):
    request = approved(approval_request_id="r")
    assert bot.redeem(request, refund()).ok
    keys.revoke_key(tenant.operator, tenant.workspace.keys.get(digest=keys.digest(bot.key)))
    redeeming.settle_outcome(Actor.member(tenant.manager.membership), "r", "succeeded", "Seen")
    assert bot.post(f"{request}/outcome", {"attempt": "first", "status": "failed"}).status == 401
