"""After a restore, nothing that the backup has forgotten is done again without a person."""

from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from approvals.policies import trial
from scheduling.models import Work
from supervaize.operations.work import attempts
from tests.support.clients import APPROVED, form_step, refund
from tests.support.tenant import command


@pytest.mark.parametrize(("flags", "status"), [((), 409), (("--no-revoke",), 200)])
def test_an_unspent_approval_is_withdrawn_unless_it_is_kept(tenant, bot, flags, status):
    tenant.policy("All", effect="approve")
    request = bot.ask(approval_request_id="r", action=refund())
    assert "acme is frozen" in command("restore", "--in-place")
    command("agent", "unfreeze", "acme", *flags)
    assert bot.redeem(request, refund()).status == status


def test_the_api_and_the_sdk_withdraw_too_and_a_person_decides_again(tenant, bot, manager):
    tenant.policy("All", effect="approve")
    bot.ask(approval_request_id="r", action=refund())
    command("restore", "--in-place")
    assert manager.post("/v1/unfreeze", {"revoke": None}).ok["withdrawn"] == ["r"]
    assert manager.post("/v1/resume-policies").ok
    assert bot.try_to_ask(approval_request_id="r", round=2, action=refund())["status"] == "pending"


def test_an_answer_that_was_being_delivered_is_listed(tenant, puller, manager):
    assert puller.post(
        f"{puller.new_case()}/steps", form_step(APPROVED, approval_request_id="r")
    ).ok
    assert manager.decide("/v1/approvals/r", "approved").ok
    assert tenant.claim()["method"] == "human_answer"
    command("restore", "--in-place")
    assert "it goes ahead unless" in command("agent", "unfreeze", "acme", "--dry-run")


@pytest.mark.parametrize("status", ["executing", "failed"])
def test_an_answer_that_may_be_delivered_again_says_yes_no_longer(tenant, puller, manager, status):
    step = form_step(APPROVED, approval_request_id="r", action=refund())
    assert puller.post(f"{puller.new_case()}/steps", step).ok
    assert manager.decide("/v1/approvals/r", "approved").ok
    call = tenant.claim()
    assert call["arguments"]["decision"] == "approved"
    if status == "failed":
        ended = {"status": status, "lease_until": None, "finished_at": timezone.now()}
        assert Work.objects.filter(public_id=call["call_id"]).update(**ended)
    command("restore", "--in-place")
    command("agent", "unfreeze", "acme")
    if status == "failed":
        assert manager.post(f"/v1/calls/{call['call_id']}/retry").ok
    attempts.reclaim_expired_leases(Work.objects.all(), timezone.now() + timedelta(hours=2))
    Work.objects.calls().filter(status="pending").update(due_at=timezone.now())
    assert tenant.claim()["arguments"]["decision"] == "expired"


def test_a_second_restore_keeps_the_first_ones_time(tenant, travel):
    first = command("restore", "--in-place")
    travel(hours=1)
    assert command("restore", "--in-place") == first


def test_a_trial_overlooks_a_restore(tenant, bot):
    bot.ask(action=refund())
    tenant.policy("All", effect="approve")
    command("restore", "--in-place")
    tenant.workspace.refresh_from_db()
    _, (result,) = trial.try_on_recent(tenant.workspace.policies.get())
    assert result.outcome == "approved"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "is required"),
        (("--in-place",), "no workspace"),
        (("--in-place", "--no-freeze"), "nothing to do"),
    ],
)
def test_what_cannot_be_restored_is_refused(db, flags, cause):
    with pytest.raises(CommandError, match=cause):
        command("restore", *flags)
