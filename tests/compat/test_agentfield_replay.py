"""The AgentField protocol without its SDK: requests as it sends them, and a mock node."""

import pytest


class Node:
    def __init__(self, office, receiver):
        self.office, self.receiver, self.api = office, receiver, office.bot

    def post(self, path, body, **headers):
        headers |= {"X-API-Key": self.api.key, "Authorization": ""}
        return self.api.post(f"/api/v1/{path}", body, headers=headers)

    def register(self, instance="first", node="bot"):
        body = {"id": node, "base_url": self.receiver.url, "instance_id": instance}
        return self.post("nodes/register", {**body, "reasoners": [{"id": "review"}]})

    def execute(self, **given):
        execution = self.post("execute/async/bot.review", {"input": given})["execution_id"]
        self.receiver.answer_json({"status": "processing"}, 202)
        assert self.office.work_off("call") == 1
        self.receiver.answer_json({"resolved": True})
        return execution

    def pause(self, execution, request_id="r", **keys):
        callback = f"{self.receiver.url}/webhooks/approval"
        body = {"approval_request_id": request_id, "callback_url": callback, **keys}
        return self.post(f"agents/bot/executions/{execution}/request-approval", body)

    def approval(self, execution):
        return self.api.get(f"/api/v1/agents/bot/executions/{execution}/approval-status")

    def report(self, execution, status, **keys):
        return self.post(f"executions/{execution}/status", {"status": status, **keys})

    def status(self, execution):
        return self.api.status(f"/api/v1/executions/{execution}")

    def callbacks(self):
        return [got.json() for got in self.receiver.received if got.path == "/webhooks/approval"]


@pytest.fixture
def node(office, receiver):
    node = Node(office, receiver)
    assert node.register().ok
    return node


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


def test_a_key_serves_only_its_own_node(office, node, receiver):
    execution = node.execute()
    other = Node(office, receiver)
    other.api = office.agent_key("other")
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


def test_a_callback_is_repeated_until_it_is_resolved(office, node, receiver, travel):
    execution = node.execute(order=7)
    assert node.approval(execution).body["error"] == "no_approval_request"
    assert node.pause(execution)["status"] == "pending"
    assert (node.status(execution), office.bot.get("/v1/approvals/r")["payload"]) == (
        "waiting",
        {"order": 7},
    )
    assert office.reviewer.decide("/v1/approvals/r", "rejected", feedback="Too much").ok
    assert node.approval(execution)["response"]["feedback"] == "Too much"
    for resolved in (False, True):
        receiver.answer_json({"resolved": resolved})
        assert office.work_off("call") == 1
        travel(minutes=1)
    assert office.work_off("call") == 0
    assert [(told["decision"], told["feedback"]) for told in node.callbacks()] == [
        ("rejected", "Too much")
    ] * 2


def test_an_earlier_decision_never_answers_a_later_round(office, node, receiver, travel):
    execution = node.execute()
    assert node.pause(execution).ok
    assert office.reviewer.decide("/v1/approvals/r", "approved").ok
    receiver.reply = lambda handler: None
    assert office.work_off("call") == 1
    assert node.pause(execution).ok
    travel(minutes=1)
    assert (office.work_off("call"), len(node.callbacks())) == (1, 1)
    assert node.approval(execution)["status"] == "pending"


def test_an_id_is_a_new_question_in_a_later_execution_but_never_two_at_once(office, node):
    first, second = node.execute(), node.execute()
    assert node.pause(first).ok
    assert node.pause(second).body["error"] == "approval_already_requested"
    assert office.reviewer.decide("/v1/approvals/r", "approved").ok
    assert node.pause(second).ok
    assert [node.approval(one)["status"] for one in (first, second)] == ["approved", "pending"]


def test_a_result_after_a_local_timeout_closes_the_request(node, bot):
    execution = node.execute()
    assert node.pause(execution).ok
    assert node.report(execution, "succeeded").ok == {}
    assert (node.status(execution), bot.status("/v1/approvals/r")) == ("succeeded", "cancelled")


def test_a_restart_keeps_a_pending_approval_and_reruns_nothing_by_itself(office, node):
    waiting, working = node.execute(), node.execute()
    assert node.pause(waiting).ok
    assert node.report(waiting, "cancelled", error_details={"reason": "shutdown"}).ok == {}
    assert node.register("second").ok
    assert (node.status(waiting), node.status(working)) == ("waiting", "failed")
    assert office.work_off("call") == 0
