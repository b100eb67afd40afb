"""A no stays a no, and an approval is handed over once, on both protocols."""

import importlib

import pytest
from django.apps import apps

from approvals.models import ApprovalRequest, Redemption
from cases import agents
from scheduling.models import Work
from tests.support.clients import APPROVED, form_step, refund
from tests.support.postgres import free_port
from tests.support.tenant import command

R = "/v1/approvals/r"
NOTE = {"name": "Note"}


def down(tenant):
    remote = tenant.workspace.agents.get().remote
    remote.url = f"http://127.0.0.1:{free_port()}"
    remote.save()


@pytest.mark.parametrize("ending", ["revoked", "stopped", "lapsed", "forbidden"])
def test_a_withdrawn_approval_reaches_a_controller_as_a_refusal(
    tenant, controller, manager, receiver, travel, ending
):
    request = controller.ask(1, action=refund())
    down(tenant)
    assert manager.decide(request, "approved").ok
    assert tenant.run_due_work("call") == 1
    if ending == "forbidden":
        tenant.policy("Stop", effect="reject")
    elif ending != "lapsed":
        assert manager.post(f"{request}/cancel" if ending == "revoked" else "/v1/jobs/j/stop").ok
    travel(hours=25 if ending == "lapsed" else 1)
    assert controller.register("bot").ok
    tenant.run_due_work("call")
    assert [got.json()["answer"] for got in receiver.received] == [{"Approved": False}]
    assert tenant.events("redemption") == []


def test_an_approval_that_is_revoked_on_its_way_is_not_echoed(
    tenant, controller, manager, receiver
):
    request = controller.ask(1, action=refund())
    assert manager.decide(request, "approved").ok
    receiver.reply = lambda handler: None
    tenant.run_due_work("call")
    assert manager.post(f"{request}/cancel").ok
    assert controller.echo(2, receiver.received[0].json()).status == 409


def test_a_delivered_approval_cannot_be_revoked_and_gets_its_outcome(
    tenant, controller, manager, review
):
    request = controller.ask(1, action=refund())
    assert manager.decide(request, "approved").ok
    tenant.run_due_work("call")
    assert manager.post(f"{request}/cancel").refusal == (409, "already_redeemed")
    assert "can no longer be revoked" in review(request, manager)
    assert not tenant.workspace.redemptions.unknown()
    assert controller.update(2, is_final=True, payload={"paid": 50}).ok == {}
    assert manager.get(request)["outcome"]["result"] == {"paid": 50}


def test_a_handler_that_redeems_for_itself_still_can(tenant, controller, bot, manager):
    request = controller.ask(1, action=refund())
    assert manager.decide(request, "approved").ok
    tenant.run_due_work("call")
    assert bot.redeem(request, refund())["first"]
    assert bot.redeem(request, refund(), "second").refusal == (409, "already_redeemed")


@pytest.mark.parametrize(
    "keys", [{"quorum": 2}, {"reviewers": {"users": ["reviewer"]}}, {"four_eyes": True}, {}]
)
def test_an_answer_at_the_controller_does_not_bypass_members(tenant, controller, reviewer, keys):
    tenant.policy("p", effect="review", enabled=not keys)
    request = controller.ask(1, requested_by="manager", **keys)
    assert controller.echo(2, {"answer": {"Approved": True}}).status == 403
    assert (reviewer.status(request), len(tenant.events("request.answer_refused"))) == (
        "pending",
        1,
    )


def test_an_answer_at_the_controller_does_not_bypass_a_later_reject_policy(tenant, controller):
    controller.ask(1, action=refund())
    tenant.policy("Stop", effect="reject")
    assert controller.echo(2, {"answer": {"Approved": True}}).status == 409


def test_an_answer_at_the_controller_stands_only_while_the_question_is_open(controller, reviewer):
    request = controller.ask(1)
    assert controller.echo(2, {"answer": {"Approved": True}}).ok == {}
    assert reviewer.status(request) == "cancelled"
    assert reviewer.decide(controller.ask(3, "Again?"), "rejected").ok
    assert controller.echo(4, {"answer": {"Approved": True}}).status == 409


@pytest.mark.parametrize(
    ("keys", "decision", "sent"),
    [
        ({"action": refund()}, "approved", [{"Note": "Fine"}]),
        ({"action": refund()}, "rejected", []),
        ({}, "answered", [{"Note": "Fine"}]),
        ({}, None, []),
        ({"default_fields": {"Note": "Usual"}}, None, [{"Note": "Usual"}]),
    ],
)
def test_a_form_with_no_place_for_a_no_is_sent_none(
    tenant, controller, reviewer, receiver, travel, keys, decision, sent
):
    request = controller.ask(1, fields=[NOTE], **keys)
    if decision:
        assert reviewer.decide(request, decision, fields={"Note": "Fine"}).ok
    else:
        travel(days=4)
    tenant.run_due_work("expire", "call")
    assert [got.json()["answer"] for got in receiver.received] == sent
    assert reviewer.status("/v1/jobs/j/cases/c") == ("in_progress" if sent else "cancelled")


@pytest.mark.parametrize(
    "no", ["Reject", "No, thanks", "Don't deploy", "DECLINED", "Ablehnen", "❌", "doNotDeploy"]
)
def test_an_option_that_means_no_never_arrives_as_approved(node, reviewer, no):
    execution = node.execute()
    assert node.pause(execution, kind="question", options=["Deploy", no]).ok
    assert reviewer.decide(R, "approved", fields={"value": no}).faulty_fields == ["value"]
    assert reviewer.decide(R, fields={"value": no})["status"] == "rejected"
    assert node.approval(execution)["status"] == "rejected"


def test_policies_see_a_pause_with_options(tenant, node, reviewer):
    tenant.policy("all", effect="approve")
    plain, choice = node.execute(), node.execute()
    assert node.pause(plain, "plain", options=["Approve", "Reject"]).ok
    assert node.pause(choice, options=["Blue", "Green"]).ok
    assert [node.approval(one)["status"] for one in (plain, choice)] == ["approved", "pending"]
    assert reviewer.decide(R, fields={"value": "Green"}).faulty_fields == ["decision"]
    assert reviewer.decide(R, "approved", fields={"value": "Green"}).ok
    assert node.approval(choice)["response"]["fields"] == {"value": "Green"}


def test_an_approval_can_be_revoked_until_the_node_reads_it(tenant, node, manager, travel):
    revoked, read = node.execute(), node.execute()
    unreachable = f"http://127.0.0.1:{free_port()}/"
    for execution, name in ((revoked, "r"), (read, "read")):
        assert node.pause(execution, name, callback_url=unreachable).ok
        assert manager.decide(f"/v1/approvals/{name}", "approved").ok
    tenant.run_due_work("call")
    assert manager.post(f"{R}/cancel").ok
    assert [node.approval(one)["status"] for one in (revoked, read, read)] == [
        "rejected",
        "approved",
        "approved",
    ]
    assert manager.post("/v1/approvals/read/cancel").refusal == (409, "already_redeemed")
    assert node.report(read, "succeeded", result="paid").ok == {}
    assert manager.get("/v1/approvals/read")["outcome"]["result"] == "paid"


def test_an_approval_that_was_read_is_never_given_to_another_run(tenant, node, manager):
    agent = tenant.workspace.agents.get()
    agents.set_parameters(tenant.operator, agent, {"redispatch_after_restart": "yes"})
    tenant.policy("all", effect="approve")
    execution = node.execute()
    assert node.pause(execution).ok
    assert node.approval(execution)["status"] == "approved"
    node.comes_back(resolved=False)
    tenant.run_due_work("call")
    assert (len(node.dispatches()), node.approval(execution)["status"]) == (1, "rejected")
    assert tenant.workspace.redemptions.unknown().count() == 1
    node.dispatch_again(execution)
    assert node.pause(execution).ok
    assert (manager.get(R)["round"], node.approval(execution)["status"]) == (2, "pending")


@pytest.mark.parametrize(("memo", "redemption"), [({}, "available"), ({"sent": "yes"}, "redeemed")])
def test_an_answer_that_0_1_0_queued_is_still_delivered(tenant, node, manager, memo, redemption):
    assert node.pause(node.execute()).ok
    ApprovalRequest.objects.update(by_handover=False)
    assert manager.decide(R, "approved")["redemption"] is None
    Work.objects.filter(method="human_answer").update(memo=memo)
    migration = importlib.import_module("supervaize.compat.migrations.0002_handovers")
    migration.find_handovers(apps, None)
    assert manager.get(R)["redemption"] == redemption
    tenant.run_due_work("call")
    assert ([told["decision"] for told in node.callbacks()], Redemption.objects.count()) == (
        ["approved"],
        1,
    )


def test_an_option_is_read_by_its_label_too(node, reviewer):
    assert node.pause(
        node.execute(), options=[["a", "Approve with no changes"], ["b", "Reject"]]
    ).ok
    assert reviewer.decide(R, "approved", fields={"value": "b"}).status == 400
    assert reviewer.decide(R, "approved", fields={"value": "a"}).ok


def test_a_parent_whose_child_took_an_approval_is_not_repeated(tenant, node):
    agents.set_parameters(
        tenant.operator, tenant.workspace.agents.get(), {"redispatch_after_restart": "yes"}
    )
    tenant.policy("all", effect="approve")
    event = {"execution_id": "child", "agent_node_id": "bot", "parent_execution_id": node.execute()}
    assert node.post("workflow/executions/events", event).ok == {}
    assert node.pause("child").ok
    assert node.approval("child")["status"] == "approved"
    node.comes_back(resolved=False)
    tenant.run_due_work("call")
    assert len(node.dispatches()) == 1


def test_another_plan_gets_no_share_in_an_approval(node, reviewer):
    execution = node.execute()
    assert node.pause(execution, title="Pay").ok
    assert node.pause(execution, title="Pay more").status == 409
    node.comes_back(resolved=False)
    assert reviewer.decide(R, "approved").ok
    node.dispatch_again(execution)
    assert node.pause(execution, title="Pay", payload={"amount": 50000}).ok
    assert node.approval(execution)["status"] == "pending"


@pytest.mark.parametrize(
    ("then", "code"), [("stop", "revoked"), ("wait", "redemption_expired"), ("close", None)]
)
def test_a_handlers_own_redemption_keeps_its_rules(
    tenant, controller, bot, manager, travel, then, code
):
    request = controller.ask(1, action=refund())
    assert manager.decide(request, "approved").ok
    tenant.run_due_work("call")
    {
        "stop": lambda: manager.post("/v1/jobs/j/stop").ok,
        "wait": lambda: travel(days=2),
        "close": lambda: controller.update(2, is_final=True).ok,
    }[then]()
    assert bot.redeem(request, refund()).body.get("error", {}).get("code") == code
    assert bot.get(request)["outcome"] is None


def test_a_question_with_no_form_can_be_answered_at_the_controller(tenant, controller, reviewer):
    assert reviewer.decide(controller.ask(1), "approved").ok
    tenant.run_due_work("call")
    assert controller.echo(4, {"answer": {"colour": "blue"}}).ok == {}


def test_each_result_after_a_stop_is_kept(node, manager):
    execution = node.execute()
    assert manager.post(f"/v1/jobs/{execution}/stop").ok
    for status in ("failed", "cancelled", "succeeded"):
        assert node.report(execution, status, result=status).ok == {}
    assert len(manager.steps(f"/v1/jobs/{execution}/cases/execution")) == 3
    assert manager.get(f"/v1/jobs/{execution}")["late_response"]["status"] == "completed"


def test_an_option_that_0_1_left_pending_is_read_by_its_label(tenant, node, reviewer):
    assert node.pause(node.execute(), options=[["a", "Approve"], ["b", "Reject"]]).ok
    tenant.workspace.requests.update(kind="clarification")
    migration = importlib.import_module("supervaize.compat.migrations.0003_pauses_are_approvals")
    migration.make_approvals(apps, None)
    assert reviewer.decide(R, fields={"value": "b"}).ok
    tenant.run_due_work("call")
    assert node.callbacks()[0]["decision"] == "rejected"


def test_an_edit_that_a_controller_could_not_be_told_is_refused(controller):
    action = {"name": "pay", "arguments": {"payment": {"amount": "500.00"}}}
    step = form_step(
        APPROVED, {"name": "payment.amount"}, action=action, editable=["payment.amount"]
    )
    assert "whole argument" in controller.update(1, **step).body["message"]


@pytest.mark.parametrize("failing", ["case", "job"])
def test_a_failure_after_the_job_completed_makes_the_outcome_unknown(
    tenant, controller, manager, failing
):
    request = controller.ask(1, action=refund())
    assert manager.decide(request, "approved").ok
    tenant.run_due_work("call")
    assert controller.event("agent.job.end", {"id": "j", "status": "completed"}).ok == {}
    assert manager.get(request)["outcome"]["status"] == "succeeded"
    if failing == "case":
        assert controller.update(3, is_final=True, payload={"status": "failed"}).ok == {}
    else:
        assert controller.event("agent.job.error", {"id": "j", "status": "failed"}).ok == {}
    assert (manager.get(request)["outcome"], Redemption.objects.unknown().count()) == (None, 1)


def test_two_rounds_that_0_1_delivered_under_one_id_are_migrated(
    tenant, controller, manager, travel
):
    for round in (1, 2):
        request = controller.ask(
            round, action=refund(), approval_request_id="r", round=round, redeem_within_hours=1
        )
        assert manager.decide(request, "approved", revision=round).ok
        tenant.run_due_work("call")
        # 0.1.0 delivered an approval without redeeming it.
        Redemption.objects.all().delete()
        travel(hours=2)
    importlib.import_module("supervaize.compat.migrations.0002_handovers").find_handovers(
        apps, None
    )
    assert [*Redemption.objects.order_by("request").values_list("spends_id", flat=True)] == [
        False,
        True,
    ]


def test_a_freeze_holds_an_answer_on_its_way_to_a_controller(tenant, controller, manager, receiver):
    request = controller.ask(1, action=refund())
    assert manager.decide(request, "approved").ok
    receiver.reply = lambda handler: None
    tenant.run_due_work("call")
    assert manager.post("/v1/freeze", {"reason": "Incident"}).ok
    assert controller.echo(2, receiver.received[0].json()).status == 409
    assert (Work.objects.calls().not_held().count(), Redemption.objects.count()) == (0, 0)
    assert manager.post("/v1/unfreeze").ok
    assert controller.echo(2, receiver.received[0].json()).ok == {}
    assert manager.get(request)["redemption"] == "redeemed"


def test_a_frozen_controller_cannot_be_answered_directly(controller, manager):
    controller.ask(1)
    assert manager.post("/v1/freeze", {"reason": "Incident"}).ok
    assert controller.echo(2, {"answer": {"Approved": True}, "message": "Yes"}).status == 409


@pytest.mark.parametrize(("revoke", "told"), [(False, "approved"), (True, "expired")])
def test_a_frozen_node_is_handed_nothing(node, manager, revoke, told):
    execution = node.execute()
    assert node.pause(execution).ok
    assert manager.decide(R, "approved").ok
    assert manager.post("/v1/agents/bot/freeze", {"reason": "Incident"}).ok
    polled = node.approval(execution)
    assert (polled.status, polled.body["error"], Redemption.objects.count()) == (409, "frozen", 0)
    assert manager.post("/v1/agents/bot/unfreeze", {"revoke": revoke}).ok
    assert node.approval(execution)["status"] == told


def test_an_execution_ends_though_a_restore_set_its_answer_aside(tenant, node, manager):
    execution = node.execute()
    assert manager.decide(tenant.bot.ask(), "approved").ok
    assert node.pause(execution).ok
    assert manager.decide("/v1/approvals/r", "rejected").ok
    command("restore", "--in-place")
    assert "Retry or dismiss: human_answer" in command("agent", "unfreeze", "acme")
    assert node.report(execution, "succeeded", result=1).status == 200
    assert manager.status(f"/v1/jobs/{execution}") == "completed"
