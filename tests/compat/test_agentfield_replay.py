"""The AgentField protocol without its SDK: requests as it sends them, and a mock node."""

import pytest

from cases import agents
from tests.compat.stand_ins import Node


def test_an_execution_is_a_job_and_notes_are_steps(node, bot, receiver):
    execution = node.execute(order=7)
    (dispatch,) = receiver.received
    assert (dispatch.path, dispatch.json()) == ("/reasoners/review", {"order": 7})
    assert (dispatch.headers["X-Execution-ID"], node.status(execution)) == (execution, "running")
    for _ in range(2):
        assert node.report(execution, "succeeded", result=[1]).ok == {}
    assert node.report(execution, "failed", error="No").status == 409
    late = node.post("executions/note", {"message": "Late"}, **{"X-Execution-ID": execution})
    assert late.ok == {}
    assert bot.get(f"/api/v1/executions/{execution}")["result"] == [1]
    assert bot.steps(f"/v1/jobs/{execution}/cases/execution")[0]["message"] == "Late"


def test_a_key_serves_only_its_own_node(tenant, node, receiver):
    execution = node.execute()
    other = Node(tenant, receiver)
    other.api = tenant.agent_key("other")
    assert other.register().status == 403
    assert other.report(execution, "succeeded").status == 404
    assert other.pause(execution).status == 404
    assert other.post("execute/async/bot.review", {}).status == 404
    assert node.status(execution) == "running"


def test_workflow_events_do_not_change_a_dispatched_execution(node):
    execution = node.execute()
    event = {"execution_id": execution, "agent_node_id": "bot", "status": "failed"}
    assert node.post("workflow/executions/events", event).ok == {}
    assert node.status(execution) == "running"


def test_a_callback_is_repeated_until_it_is_resolved(tenant, node, receiver, travel):
    execution = node.execute(order=7)
    assert node.approval(execution).body["error"] == "no_approval_request"
    assert node.pause(execution)["status"] == "pending"
    assert (node.status(execution), tenant.bot.get("/v1/approvals/r")["payload"]) == (
        "waiting",
        {"order": 7},
    )
    assert tenant.reviewer.decide("/v1/approvals/r", "rejected", feedback="Too much").ok
    assert node.approval(execution)["response"]["feedback"] == "Too much"
    for resolved in (False, True):
        receiver.answer_json({"resolved": resolved})
        assert tenant.run_due_work("call") == 1
        travel(minutes=1)
    assert tenant.run_due_work("call") == 0
    assert [(told["decision"], told["feedback"]) for told in node.callbacks()] == [
        ("rejected", "Too much")
    ] * 2


def test_an_earlier_decision_never_answers_a_later_round(tenant, node, receiver, travel):
    execution = node.execute()
    assert node.pause(execution).ok
    assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
    receiver.reply = lambda handler: None
    assert tenant.run_due_work("call") == 1
    assert node.pause(execution).ok
    travel(minutes=1)
    assert (tenant.run_due_work("call"), len(node.callbacks())) == (1, 1)
    assert node.approval(execution)["status"] == "pending"


def test_a_pause_that_a_repeated_approval_may_have_answered_is_refused(
    tenant, node, receiver, travel
):
    execution = node.execute()
    assert node.pause(execution).ok
    assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
    receiver.reply = lambda handler: None
    assert tenant.run_due_work("call") == 1
    travel(minutes=1)
    receiver.answer_json({"resolved": True})
    assert (tenant.run_due_work("call"), len(node.callbacks())) == (1, 2)
    assert "could answer this pause" in node.pause(execution).body["message"]
    travel(seconds=61)
    assert node.pause(execution)["status"] == "pending"


@pytest.mark.parametrize(
    ("again", "status"), [(["Pay 50"], "approved"), (["Pay 5000"], "pending"), ([], "pending")]
)
def test_a_new_run_inherits_only_with_the_notes_that_were_read(tenant, node, again, status):
    def run(notes):
        for note in notes:
            said = node.post("executions/note", {"message": note}, **{"X-Execution-ID": execution})
            assert said.ok == {}
        assert node.pause(execution).ok

    execution = node.execute()
    run(["Pay 50"])
    for instance, notes in [("second", ["Pay 50"]), ("third", again)]:
        node.comes_back(resolved=False, instance=instance)
        if instance == "third":
            assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
        node.dispatch_again(execution)
        run(notes)
    assert node.approval(execution)["status"] == status


def test_an_id_is_a_new_question_in_a_later_execution_but_never_two_at_once(tenant, node):
    first, second = node.execute(), node.execute()
    assert node.pause(first).ok
    assert node.pause(second).body["error"] == "approval_already_requested"
    assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
    assert node.pause(second).body["error"] == "approval_already_requested"
    assert tenant.run_due_work("call") == 1
    assert node.pause(second).ok
    assert [node.approval(one)["status"] for one in (first, second)] == ["approved", "pending"]


def test_a_result_after_a_local_timeout_closes_the_request(node, bot):
    execution = node.execute()
    assert node.pause(execution).ok
    assert node.report(execution, "succeeded").ok == {}
    assert (node.status(execution), bot.status("/v1/approvals/r")) == ("succeeded", "cancelled")


def test_a_restart_keeps_a_pending_approval_and_reruns_nothing_by_itself(tenant, node):
    waiting, working = node.execute(), node.execute()
    assert node.pause(waiting).ok
    assert node.report(waiting, "cancelled", error_details={"reason": "shutdown"}).ok == {}
    assert node.register("second").ok
    assert (node.status(waiting), node.status(working)) == ("waiting", "failed")
    assert tenant.run_due_work("call") == 0


@pytest.mark.parametrize(("taken", "dispatches"), [(False, 2), (True, 1)])
def test_a_run_that_took_an_approval_is_not_repeated_by_itself(tenant, node, taken, dispatches):
    agent = tenant.workspace.agents.get()
    agents.set_parameters(tenant.operator, agent, {"redispatch_after_restart": "yes"})
    assert node.pause(node.execute()).ok
    assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
    node.receiver.answer_json({"resolved": taken})
    tenant.run_due_work("call")
    node.comes_back(resolved=False)
    tenant.run_due_work("call")
    assert len(node.dispatches()) == dispatches


@pytest.mark.parametrize(("again", "status"), [("Pay 50?", "approved"), ("Pay 5000?", "pending")])
def test_a_new_run_inherits_only_the_same_questions_decision(tenant, node, travel, again, status):
    execution = node.execute()
    assert node.pause(execution, question="Pay 50?").ok
    node.comes_back(resolved=False)
    assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
    for _ in range(43):
        tenant.run_due_work("call")
        travel(minutes=61)
    assert node.status(execution) == "failed"
    node.dispatch_again(execution)
    assert node.pause(execution, question=again).ok
    assert node.approval(execution)["status"] == status


def test_a_new_run_asks_afresh_if_the_reviewer_was_given_a_link(tenant, node):
    execution, link = node.execute(), {"approval_request_url": "https://shop.example/refunds/7"}
    assert node.pause(execution, **link).ok
    node.comes_back(resolved=False)
    assert tenant.reviewer.decide("/v1/approvals/r", "approved").ok
    node.dispatch_again(execution)
    assert node.pause(execution, **link).ok
    assert node.approval(execution)["status"] == "pending"


def test_a_new_run_asks_afresh_if_another_has_used_its_id(tenant, node):
    first = node.execute()
    assert node.pause(first).ok
    node.comes_back(resolved=True)
    second = node.execute()
    assert node.pause(second).ok
    assert node.report(second, "succeeded").ok == {}
    tenant.run_due_work("call")
    node.comes_back(resolved=True)
    node.dispatch_again(first)
    assert node.pause(first).ok
    assert (node.approval(first)["status"], tenant.bot.get("/v1/approvals/r")["round"]) == (
        "pending",
        3,
    )


def test_a_doubtful_dispatch_fails_until_its_result_comes(tenant, node, receiver, travel):
    execution = node.execute()
    assert node.pause(execution).ok
    node.comes_back(resolved=False)
    receiver.reply = (503, {}, b"")
    node.dispatch_again(execution)
    travel(minutes=1)
    tenant.run_due_work("call")
    assert tenant.manager.get("/v1/calls?status=failed")["results"]
    assert node.report(execution, "succeeded", result="paid").ok == {}
    assert node.status(execution) == "succeeded"
    assert tenant.manager.get("/v1/calls?status=failed")["results"] == []


def test_a_note_finds_a_job_whose_id_was_escaped(tenant, node):
    node.comes_back(resolved=True)
    start = {"job_id": "order:7", "fields": {"reasoner": "review"}}
    assert tenant.manager.post("/v1/agents/bot/jobs", start).ok
    tenant.run_due_work("call")
    told = {"X-Execution-ID": node.dispatches()[0].headers["X-Execution-ID"]}
    assert node.post("executions/note", {"message": "Hi", "agent_node_id": "bot"}, **told).ok == {}
    assert tenant.bot.steps("/v1/jobs/order:7/cases/execution")[0]["message"] == "Hi"


@pytest.mark.parametrize(
    ("result", "kept"),
    [("a\x00b", "a\\u0000b"), ("\\u0000", "\\u0000"), ("x" * 2**20, None)],
    ids=["NUL", "backslash", "large"],
)
def test_a_result_that_cannot_be_stored_still_ends_the_execution(node, bot, result, kept):
    execution = node.execute()
    assert node.report(execution, "succeeded", result=result).ok == {}
    record = bot.get(f"/api/v1/executions/{execution}")
    assert (record["status"], record["result"]) == ("succeeded", kept)
