import pytest

from tests.support.clients import APPROVED, form_of, form_step, job_of, refund


def test_asking_again_returns_the_one_question_and_its_answer(tenant, bot, reviewer, settings):
    settings.SUPERVAIZE_SMTP = {"host": "unused"}
    ask = {"approval_request_id": "refund-A", "action": refund()}
    assert bot.try_to_ask(**ask, expires_in_hours=1).status == 201
    assert bot.try_to_ask(**ask, expires_in_hours=2).status == 200
    assert reviewer.decide("/v1/approvals/refund-A", "approved").ok
    assert bot.try_to_ask(**ask)["status"] == "approved"
    assert bot.try_to_ask(**{**ask, "action": refund("51.00")}).refusal == (409, "conflict")
    assert tenant.workspace.work.filter(kind="notify").count() == 1
    assert tenant.workspace.requests.count() == tenant.workspace.jobs.count() == 1


def test_from_another_case_only_an_action_may_be_asked_again(bot):
    first, second = bot.new_case(), bot.new_case()
    bot.ask(first, approval_request_id="plain")
    refused = bot.try_to_ask(second, approval_request_id="plain")
    assert (refused.status, "wait_for_resume" in refused.message) == (409, True)
    bot.ask(first, approval_request_id="act", action=refund())
    assert bot.try_to_ask(second, approval_request_id="act", action=refund()).status == 200


def test_each_answer_reaches_only_its_own_question(bot, reviewer):
    case = bot.new_case()
    a, b = bot.ask(case, title="A"), bot.ask(case, title="B")
    assert reviewer.decide(b, "rejected").ok
    assert (bot.status(a), bot.status(case)) == ("pending", "awaiting")
    assert reviewer.decide(a, "approved").ok
    assert [bot.status(path) for path in (a, b, case)] == ["approved", "rejected", "in_progress"]
    decisions = [(s["approval_request_id"], s["payload"]["decision"]) for s in bot.steps(case)[2:]]
    assert decisions == [(b.split("/")[-1], "rejected"), (a.split("/")[-1], "approved")]


@pytest.mark.parametrize(
    ("keys", "kind", "title"),
    [
        ({}, "approval", "A case"),
        ({"action": refund()}, "approval", "refund"),
        ({"options": ["a", "b"]}, "clarification", "A case"),
        ({"form": form_of({"name": "n"})}, "clarification", "Well?"),
        ({"form": form_of({"name": "n"}), "kind": "approval"}, "approval", "Well?"),
        ({"form": form_of({"name": "n"}), "action": refund()}, "approval", "Well?"),
        ({"form": form_of({"name": "REJECTED", "type": "bool"}), "title": "T"}, "approval", "T"),
    ],
)
def test_kind_and_title_defaults(bot, keys, kind, title):
    asked = bot.try_to_ask(bot.new_case(), **keys)
    assert (asked["kind"], asked["title"]) == (kind, title)


def test_a_job_made_for_a_request_ends_with_it(bot, reviewer):
    request = bot.ask()
    job = "/v1/jobs/" + bot.get(request)["job_id"]
    assert bot.status(job) == "awaiting"
    assert reviewer.decide(request, "rejected").ok
    assert (bot.status(job), bot.get(job)["case_counts"]["completed"]) == ("completed", 1)


def test_the_first_decision_stands(tenant, bot, reviewer):
    request = bot.ask()
    assert reviewer.decide(request, "request_changes", feedback=" ").faulty_fields == ["feedback"]
    assert reviewer.decide(request).faulty_fields == ["decision"]
    assert reviewer.decide(request, "Approved")["decided_by"] == ["reviewer"]
    late = tenant.manager.decide(request, "rejected")
    assert (late.refusal, "approved by reviewer" in late.message) == (
        (409, "already_decided"),
        True,
    )


def test_expiry_needs_no_worker_and_never_approves(bot, reviewer, travel):
    approval = bot.ask(expires_in_hours=0.5)
    question = bot.ask(options=["a", "b"], default_fields={"value": "b"})
    assert bot.try_to_ask(default_fields={"a": 1}).faulty_fields == ["default_fields"]
    assert bot.try_to_ask(options=["a"], default_fields={"value": "z"}).status == 400
    travel(minutes=31)
    assert reviewer.decide(approval, "approved").refusal == (409, "expired")
    assert bot.status(question) == "pending"
    travel(hours=72)
    assert bot.get("/v1/approvals?status=pending")["results"] == []
    assert (bot.status(question), bot.get(question)["fields"]) == ("expired", {"value": "b"})


def test_rounds(bot, reviewer, travel):
    def ask(round, amount):
        return bot.try_to_ask(approval_request_id="r", round=round, action=refund(amount))

    request = "/v1/approvals/r"
    assert ask(2, "9").refusal == (409, "wrong_round")
    assert ask(1, "9").ok
    assert ask(2, "8").refusal == (409, "round_not_over")
    assert reviewer.decide(request, "request_changes", feedback="Less").ok
    assert ask(3, "8").refusal == (409, "wrong_round")
    assert ask(2, "8")["revision"] == 2
    assert ask(1, "9")["status"] == "request_changes"
    assert reviewer.decide(request, "approved").refusal == (409, "stale")
    assert reviewer.decide(request, "approved", revision=2).ok
    assert ask(3, "7").refusal == (409, "round_not_over")
    travel(hours=25)
    assert ask(3, "7")["status"] == "pending"
    assert reviewer.decide(request, "approved", revision=3).ok
    assert bot.redeem(request, refund("7")).ok
    assert ask(4, "7").refusal == (409, "already_redeemed")
    assert len(bot.get("/v1/approvals")["results"]) == 1


def test_an_overdue_round_counts_as_over(bot, travel):
    bot.ask(approval_request_id="r", expires_in_hours=1)
    travel(hours=2)
    assert bot.try_to_ask(approval_request_id="r", round=2)["status"] == "pending"


def test_cancelling_tells_the_agent_unless_it_cancelled(tenant, puller, manager):
    case = puller.new_case()
    for canceller, is_told in ((puller, False), (manager, True)):
        request_id = puller.post(f"{case}/steps", form_step(APPROVED))["approval_request_id"]
        for _ in range(2):
            assert canceller.post(f"/v1/approvals/{request_id}/cancel")["status"] == "cancelled"
        assert bool(tenant.claim()) == is_told
    assert puller.status(job_of(case)) == "in_progress"


def test_an_end_users_question_is_theirs_alone(tenant, bot):
    owner = {"user_id": "u1", "tenant_id": "t1"}
    request = bot.ask(options=["credit", "card"], owner=owner, conversation_id="chat")
    bot.ask(options=["x"], owner={"user_id": "u1", "tenant_id": "t2"})
    query = "user_id=u1&tenant_id=t1&conversation_id=chat&kind=clarification&status=pending"
    assert [found["owner"] for found in bot.get(f"/v1/approvals?{query}")["results"]] == [owner]
    answer = {"fields": {"value": "card"}}
    for wrong in ({"user_id": "u1"}, {**owner, "user_id": "u2"}, {**owner, "tenant_id": "t2"}):
        assert bot.post(f"{request}/resolve", {**wrong, **answer}).status == 404
    assert tenant.agent_key("bot").post(f"{request}/resolve", {**owner, **answer}).status == 403
    assert bot.post(f"{request}/resolve", {**owner, **answer})["status"] == "answered"
    assert bot.post(f"{request}/resolve", {**owner, **answer}).refusal == (409, "already_decided")
    assert bot.try_to_ask(owner=owner, quorum=2).status == 400


def test_resolve_never_touches_staff_requests(tenant, bot, reviewer):
    large = [{"argument": "amount", "operator": "gte", "value": 100}]
    tenant.policy("Large", effect="review", conditions=large)
    owner, approval = {"user_id": "u"}, {"user_id": "u", "decision": "approved"}
    for request in (bot.ask(), bot.ask(owner=owner, action=refund("100"))):
        assert bot.post(f"{request}/resolve", approval).status == 404
    small = bot.ask(owner=owner, action=refund("5"), editable=["amount"])
    assert bot.post(f"{small}/resolve", {**approval, "arguments": {"amount": "500"}}).status == 409
    assert (bot.status(small), bot.get(small)["action"]) == ("pending", refund("5"))


def test_a_form_step_asks_the_next_round_while_workers_are_down(bot, travel):
    steps, keys = f"{bot.new_case()}/steps", {"approval_request_id": "q", "expires_in_hours": 1}
    assert bot.post(steps, form_step(APPROVED, **keys)).ok
    travel(hours=2)
    assert bot.post(steps, form_step(APPROVED, **keys, round=2)).status == 201


def test_a_request_is_not_put_down_to_another_agent_than_it_names(tenant):
    both = tenant.agent_key("first", "second")
    job_id = both.new_job(agent="first").split("/")[-1]
    assert both.try_to_ask(job_id=job_id, agent="second").faulty_fields == ["agent"]
    assert both.try_to_ask(job_id=job_id, agent="first")["agent"] == "first"
