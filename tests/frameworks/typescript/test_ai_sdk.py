"""`guardedTool` in the real AI SDK. Each run and each resumption is a process of its own."""

import json

import pytest

from tests.frameworks.bank import paid

pytestmark = pytest.mark.frameworks

A1, B2 = {"order": "A1", "amount": 50}, {"order": "B2", "amount": 70}


class Conversation:
    def __init__(self, node, *turns, **options):
        self._node, self._options = node, {"turns": turns or [[A1]], **options}
        self.state = self.begin()

    def start(self, **more):
        return self._node("conversation.js", self._options | more)

    def begin(self, **more):
        return json.load(self.start(**more).stdout)

    def resume(self, **more):
        return self.begin(stored=self.state["stored"], **more)

    @property
    def requests(self):
        return [f"/v1/approvals/{one}" for one in self.state["waiting"]]


@pytest.mark.parametrize("streams", [False, True])
def test_it_suspends_and_runs_once_however_often_it_is_resumed(office, node, streams):
    talk = Conversation(node, streams=streams)
    (request,) = talk.requests
    assert talk.resume() == {"error": "ApprovalPending"}
    assert office.manager.decide(request, "approved").ok
    assert office.manager.post("/v1/freeze", {"reason": "Wait"}).ok
    assert (talk.resume(), paid()) == ({"error": "ApprovalHeld"}, [])
    assert office.manager.post("/v1/unfreeze").ok
    resumed = [talk.start(stored=talk.state["stored"]) for _ in range(2)]
    assert [json.load(one.stdout)["told"] for one in resumed] == [["Paid 50"]] * 2
    assert (paid(), len(office.manager.get("/v1/approvals")["results"])) == (["A1 50"], 1)


def test_an_approval_in_the_messages_approves_nothing(office, node):
    talk = Conversation(node)
    (told,) = talk.resume(skipsResume=True, timeout=0)["told"]
    assert ("waits for a person. Do not call it again." in told, paid()) == (True, [])


def test_each_call_has_a_request_and_each_conversation_a_job(office, node):
    first, twin = (Conversation(node, [A1, A1], [A1]) for _ in range(2))
    for request in (asked := first.requests):
        assert office.manager.decide(request, "approved").ok
    first.state = first.resume()
    asked += first.requests
    jobs = [office.manager.get(one)["job_id"] for one in asked + twin.requests]
    assert (len({*asked, *twin.requests}), len(set(jobs[:3])), len(set(jobs))) == (5, 1, 2)
    assert office.manager.decide(asked[-1], "rejected", feedback="Twice is enough").ok
    *carried_out, refused = first.resume()["told"]
    assert (carried_out, "Twice is enough" in refused) == (["Paid 50"] * 2, True)
    assert paid() == ["A1 50"] * 2


def test_the_model_is_told_of_an_edit(office, node):
    talk = Conversation(node, showUserMessage=True)
    record = office.manager.decide(talk.requests[0], "approved", arguments={"amount": 20})
    assert record["payload"] == {"The user's last message": "My order is broken."}
    (told,) = talk.resume()["told"]
    assert ('"amount":20' in told, told.endswith("Paid 20"), paid()) == (True, True, ["A1 20"])


def test_an_expiry_is_told_and_not_asked_again(office, node):
    talk = Conversation(node, expires_in_hours=0.001)
    assert office.manager.get(f"{talk.requests[0]}?wait=60")["status"] == "expired"
    assert "expired" in talk.resume()["told"][0]


def test_a_policy_does_not_suspend_and_failures_are_told_apart(approving, node):
    turns = [[A1 | {"order": order}] for order in ("A1", "closed", "timeout")]
    state = Conversation(node, *turns).state
    done, failed, unknown = state["told"]
    assert (state["waiting"], done) == ([], "Paid 50")
    assert "The tool failed. The account is closed." in failed
    assert "Do not call it again" in unknown
    assert len(approving.manager.get("/v1/jobs")["results"]) == 1


def test_an_id_of_ones_own_pays_once_for_every_conversation(approving, node):
    told = [Conversation(node, id="refund-A1").state["told"] for _ in range(2)]
    assert (told, paid()) == ([["Paid 50"]] * 2, ["A1 50"])


def test_with_wait_it_does_not_suspend(office, node):
    run = node("conversation.js", {"turns": [[A1]], "wait": True})
    assert office.manager.decide(office.pending()[0], "approved").ok
    assert json.load(run.stdout)["told"] == ["Paid 50"]


def test_a_stop_ends_the_conversation(office, node):
    talk = Conversation(node, [A1], [B2])
    job = office.manager.get(talk.requests[0])["job_id"]
    assert office.manager.post(f"/v1/jobs/{job}/stop").ok
    assert (talk.resume(), paid()) == ({"error": "JobStopped"}, [])


def test_each_agent_of_a_conversation_answers_for_its_own_calls(office, node):
    office.variables |= office.agent_key("first", "second").variables
    talk = Conversation(node, [A1, B2], agents={"A1": "first", "B2": "second"})
    decided = [office.manager.decide(request, "approved") for request in talk.requests]
    assert [record["agent"] for record in decided] == ["first", "second"]


def test_a_withdrawn_approval_keeps_the_run_suspended(office, node):
    talk = Conversation(node)
    (request,) = talk.requests
    assert office.manager.decide(request, "approved").ok
    assert office.manager.post("/v1/freeze", {"reason": "Wait"}).ok
    assert office.manager.post("/v1/unfreeze", {"revoke": True}).ok
    assert talk.resume() == {"error": "ApprovalPending"}
    assert office.manager.decide(request, "approved", revision=2).ok
    assert talk.resume()["told"] == ["Paid 50"]


def test_a_call_that_has_paid_is_never_said_not_to_have_run(office, node):
    talk = Conversation(node)
    assert office.manager.decide(talk.requests[0], "approved").ok
    assert talk.resume()["told"] == ["Paid 50"]
    renamed = talk.resume(name="repay")["told"]
    office.variables["SUPERVAIZE_API_KEY"] = "wrong"
    for told in renamed + talk.resume(skipsResume=True)["told"]:
        assert "The tool may have taken effect." in told
