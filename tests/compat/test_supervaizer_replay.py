"""The Supervaizer protocol without its SDK: events as it sends them, and a mock controller."""

from tests.compat.stand_ins import Controller
from tests.support.clients import APPROVED, form_of, refund

JOB, CASE = "/v1/jobs/j", "/v1/jobs/j/cases/c"


def test_the_handshake_lists_each_agent_under_a_stable_id(tenant):
    controller = Controller(tenant.agent_key("refunds", "calls"), "http://127.0.0.1:1")
    first, second = (controller.register("refunds", "calls", api_key=key).ok for key in "ab")
    listed = first["supervaizer_handshake"]["workspace_authorization"]["agents"]
    assert (first, [agent["slug"] for agent in listed]) == (second, ["refunds", "calls"])
    for path in (listed[0]["id"], "by-slug/refunds"):
        assert controller.api.get(f"/w/acme/api/v1/agents/{path}")["id"] == listed[0]["id"]


def test_a_key_cannot_take_over_another_agent_or_its_jobs(tenant, controller):
    assert controller.update(1, name="Mine").ok == {}
    intruder = Controller(tenant.agent_key("other"), "http://127.0.0.1:1")
    assert intruder.register("other", "bot").status == 403
    assert intruder.update(2, name="Theirs").status == 409
    assert intruder.event("agent.ping", {}, workspace="elsewhere").status == 404
    assert Controller(tenant.manager, "http://127.0.0.1:1").register("bot").status == 403
    assert tenant.workspace.agents.get(slug="bot").remote.url == controller.url
    assert [step["name"] for step in tenant.bot.steps(CASE)] == ["Mine"]


def test_colliding_indexes_and_identical_updates_are_all_kept(controller, bot):
    for index, name in ((1, "a"), (2, "b"), (2, "c"), (2, "c"), (4, "d")):
        assert controller.update(index, name=name, cost=1).ok == {}
    assert controller.update(4, name="patched", cost=2, upsert=True).ok == {}
    assert controller.update(9, name="created", upsert=True).ok == {}
    assert [step["name"] for step in bot.steps(CASE)] == ["a", "b", "c", "c", "patched", "created"]
    assert bot.get(JOB)["total_cost"] == "6"


def test_loosely_typed_values_are_kept(controller, bot):
    assert controller.update(1, name=7, cost="lots", payload=[1, 2], error={"code": 5}).ok == {}
    (step,) = bot.steps(CASE)
    assert (step["name"], step["payload"], step["error"]) == ("7", {"value": [1, 2]}, '{"code":5}')
    assert (step["cost"], "lots" in step["message"]) == ("0", True)
    for case in ("a/b", "a/b", "a_b"):
        assert controller.update(1, case=case, name="x").ok == {}
    assert bot.get(JOB)["case_count"] == 3
    assert controller.event("agent.wakeup", {})["ignored"] == "agent.wakeup"


def test_only_a_nameless_final_step_closes_and_more_work_reopens_the_job(controller, bot):
    assert controller.update(1, name="Last", is_final=True).ok == {}
    assert bot.status(JOB) == "in_progress"
    assert controller.update(2, is_final=True, payload={"ok": True}).ok == {}
    assert (bot.get(CASE)["case_result"], bot.status(JOB)) == ({"ok": True}, "completed")
    assert controller.update(2, name="After").ok == {}
    assert bot.steps(CASE)[-1]["late"]
    assert controller.event("agent.case.start", {"job_id": "j", "case_id": "d"}).ok == {}
    assert bot.status(JOB) == "in_progress"


def test_a_job_event_says_whose_job_it_was(tenant):
    controller = Controller(tenant.agent_key("refunds", "calls"), "http://127.0.0.1:1")
    assert controller.register("refunds", "calls").ok
    assert controller.update(1, name="Early").ok == {}
    said = {"status": "failed", "message": "No line", "error_message": "Busy"}
    details = {"id": "j", "agent_name": "Calls", "status": "failed", "responses": [said]}
    assert controller.event("agent.job.error", details, job="j").ok == {}
    job = tenant.manager.get(JOB)
    assert (job["agent"], job["status"], job["error_message"]) == ("calls", "failed", "Busy")


def test_a_flat_form_is_rendered_and_an_unknown_one_refused(controller, bot):
    flat = {"size": {"type": "select", "label": "Size", "options": ["S", "M"], "required": True}}
    assert controller.update(1, payload={"supervaizer_form": flat}).ok == {}
    (request,) = bot.get("/v1/approvals")["results"]
    assert request["form"]["answer"]["fields"][0]["choices"] == ["S", "M"]
    unknown = form_of({"name": "scan", "field_type": "FileField"})
    refused = controller.update(2, payload={"supervaizer_form": unknown})
    assert (refused.status, "scan" in refused.body["message"]) == (400, True)


def test_a_step_that_the_controller_schedules_is_shown_and_not_run(tenant, controller):
    plan = {"scheduled_at": "2020-01-01T00:00:00", "scheduled_method": "a.b"}
    assert controller.update(1, name="Later", scheduled_status="pending", **plan).ok == {}
    assert "The controller runs it." in tenant.bot.steps(CASE)[0]["message"]
    assert tenant.run_due_work("call") == 0


def test_a_repeated_delivery_cannot_answer_the_next_question(tenant, controller, receiver, travel):
    assert tenant.reviewer.decide(controller.ask(1, "First?"), "approved").ok
    receiver.reply = lambda handler: None
    assert tenant.run_due_work("call") == 1
    delivered = receiver.received[0].json()
    assert delivered["answer"] == {"Approved": True}
    assert controller.echo(2, delivered).ok == {}
    assert controller.echo(3, delivered).status == 409
    second = controller.ask(3, "Second?")
    travel(minutes=1)
    assert (tenant.run_due_work("call"), len(receiver.received)) == (1, 1)
    assert tenant.bot.status(second) == "pending"
    assert [step["name"] for step in tenant.bot.steps(CASE)] == ["First?", "Approved", "Second?"]


def test_an_expiry_does_not_read_as_an_approval(tenant, controller, receiver, travel):
    controller.ask(1)
    travel(days=4)
    assert (tenant.run_due_work("expire"), tenant.run_due_work("call")) == (1, 1)
    assert receiver.received[0].json() == {"answer": {"Approved": False}, "message": "expired"}


def test_a_start_whose_answer_was_lost_is_not_sent_again(tenant, controller, receiver, travel):
    assert tenant.manager.post("/v1/agents/bot/jobs", {"job_id": "j", "fields": {"count": 2}}).ok
    receiver.reply = lambda handler: None
    assert tenant.run_due_work("call") == 1
    receiver.answer_json({"detail": "unknown"}, 404)
    assert controller.register("bot", api_key="second").ok
    assert tenant.run_due_work("call") == 1
    start, look = receiver.received
    assert (start.json()["job_fields"], look.path) == ({"count": 2}, "/api/supervaizer/jobs/j")
    assert [got.headers["X-API-Key"] for got in (start, look)] == ["first", "second"]
    assert "does not know this job" in tenant.manager.get(JOB)["error_message"]


def test_a_guessed_agent_earns_no_approval_and_escapes_no_review(tenant):
    controller = Controller(tenant.agent_key("calls", "refunds"), "http://127.0.0.1:1")
    assert controller.register("calls", "refunds").ok
    tenant.policy("Calls", effect="approve", agent="calls")
    assert controller.api.get(controller.ask(1))["policies"] == []
    tenant.policy("Refunds", effect="review", agent="refunds")
    assert controller.api.get(controller.ask(2, "Again?"))["policies"][0]["name"] == "Refunds"


def test_what_may_be_a_rejected_agents_question_goes_to_the_managers(tenant, reviewer, manager):
    controller = Controller(tenant.agent_key("calls", "refunds"), "http://127.0.0.1:1")
    assert controller.register("calls", "refunds").ok
    tenant.policy("Anything", effect="approve")
    tenant.policy("No refunds", effect="reject", agent="refunds")
    asked = controller.ask(1)
    assert (controller.api.get(asked)["agent"], controller.api.status(asked)) == (
        "calls",
        "pending",
    )
    assert reviewer.decide(asked, "approved").status == 403
    assert manager.decide(asked, "approved")["status"] == "approved"


def test_a_question_that_comes_again_after_its_answer_is_asked_again(tenant, controller):
    first = controller.ask(1)
    assert tenant.reviewer.decide(first, "approved").ok
    assert controller.ask(1) != first


def test_an_edit_that_could_not_be_delivered_is_not_offered(controller):
    form = form_of(APPROVED, action=refund(), editable=["amount"])
    refused = controller.update(1, payload={"supervaizer_form": form})
    assert (refused.status, "must be both a field" in refused.body["message"]) == (400, True)
