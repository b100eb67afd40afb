import pytest
from django.core.management import CommandError

from scheduling import queue
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces.audit import export_format, trail
from tests.support.clients import APPROVED, form_step, job_of, refund, scheduled
from tests.support.tenant import command


def remaining(tenant):
    return set(tenant.workspace.jobs.values_list("job_id", flat=True))


def approved(tenant, name, **keys):
    case = tenant.bot.new_case(tenant.bot.new_job(job_id=name))
    request = tenant.bot.ask(case, approval_request_id=name, action=refund(), **keys)
    assert tenant.reviewer.decide(request, "approved").ok
    assert tenant.bot.post(f"{job_of(case)}/respond", {"status": "completed"}).ok
    return request


def test_only_what_is_over_goes(tenant, puller, travel):
    bot = puller
    paid, unknown = approved(tenant, "paid"), approved(tenant, "unknown")
    approved(tenant, "redeemable", redeem_within_hours=24 * 60)
    assert bot.redeem(unknown, refund()).ok
    assert bot.redeem(paid, refund()).ok
    assert bot.post(f"{paid}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    cases = {
        name: bot.new_case(bot.new_job(job_id=name))
        for name in ("open", "scheduled", "asking", "undelivered")
    }
    assert bot.post(f"{cases['scheduled']}/steps", scheduled(days=60)).ok
    bot.ask(cases["asking"], expires_in_hours=24 * 60)
    asked = bot.post(f"{cases['undelivered']}/steps", form_step(APPROVED))["approval_request_id"]
    assert tenant.reviewer.decide(f"/v1/approvals/{asked}", "approved").ok
    assert tenant.finish(tenant.claim(), error="Boom").ok
    for name in ("scheduled", "asking", "undelivered"):
        assert bot.post(f"/v1/jobs/{name}/respond", {"status": "completed"}).ok
    travel(days=31)
    assert bot.post(f"{bot.new_job(job_id='recent')}/respond", {"status": "completed"}).ok
    jobs, events = remaining(tenant), len(tenant.events())

    assert command("prune", "--older-than", 30, "--dry-run") == "Would prune 1 job(s).\n"
    assert remaining(tenant) == jobs
    assert command("prune", "--older-than", 30) == "Pruned 1 job(s).\n"
    assert remaining(tenant) == jobs - {"paid"}
    assert export_format.verify(trail.export(tenant.workspace)).events == events + 1
    again = bot.try_to_ask(approval_request_id="paid", action=refund())
    assert again.refusal == (409, "already_redeemed")


def test_a_rejection_stays_while_its_next_round_is_open(tenant, bot, travel):
    assert tenant.reviewer.decide(bot.ask(approval_request_id="r"), "rejected").ok
    second = bot.ask(approval_request_id="r", round=2, expires_in_hours=24 * 60)
    travel(days=31)
    assert command("prune", "--older-than", 30) == "Pruned 0 job(s).\n"
    assert tenant.reviewer.decide(second, "approved", revision=2).ok
    travel(days=31)
    assert command("prune", "--older-than", 30) == "Pruned 2 job(s).\n"


@pytest.mark.parametrize("days", ["-1", "nan", "1e9"])
def test_the_age_must_make_sense(db, days):
    with pytest.raises(CommandError, match="number of days"):
        command("prune", f"--older-than={days}")


@pytest.mark.parametrize(("kind", "kept"), [("slack", set()), ("callback", {"j"})])
def test_only_a_failed_answer_keeps_its_job(tenant, bot, reviewer, travel, kind, kept):
    request = bot.ask(job_id=bot.new_job(job_id="j").split("/")[-1])
    assert reviewer.decide(request, "rejected").ok
    assert bot.post("/v1/jobs/j/respond", {"status": "completed"}).ok
    row = tenant.request_row(request)
    queue.enqueue(work := queue.build(kind, row.job, question_id=row.step_id))
    queue.finish(work, WorkStatus.FAILED, error="Refused")
    travel(days=40)
    command("prune", "--older-than", 30)
    assert remaining(tenant) == kept
