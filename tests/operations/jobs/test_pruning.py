import pytest
from django.core.management import CommandError

from supervaize.workspaces.audit import export_format, trail
from tests.support.clients import APPROVED, form_step, job_of, refund, scheduled
from tests.support.tenant import command


def remaining(office):
    return set(office.workspace.jobs.values_list("job_id", flat=True))


def approved(office, name, **keys):
    case = office.bot.new_case(office.bot.new_job(job_id=name))
    request = office.bot.ask(case, approval_request_id=name, action=refund(), **keys)
    assert office.reviewer.decide(request, "approved").ok
    assert office.bot.post(f"{job_of(case)}/respond", {"status": "completed"}).ok
    return request


def test_only_what_is_over_goes(office, puller, travel):
    bot = puller
    paid, unknown = approved(office, "paid"), approved(office, "unknown")
    approved(office, "redeemable", redeem_within_hours=24 * 60)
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
    assert office.reviewer.decide(f"/v1/approvals/{asked}", "approved").ok
    assert office.finish(office.claim(), error="Boom").ok
    for name in ("scheduled", "asking", "undelivered"):
        assert bot.post(f"/v1/jobs/{name}/respond", {"status": "completed"}).ok
    travel(days=31)
    assert bot.post(f"{bot.new_job(job_id='recent')}/respond", {"status": "completed"}).ok
    jobs, events = remaining(office), len(office.events())

    assert command("prune", "--older-than", 30, "--dry-run") == "Would prune 1 job(s).\n"
    assert remaining(office) == jobs
    assert command("prune", "--older-than", 30) == "Pruned 1 job(s).\n"
    assert remaining(office) == jobs - {"paid"}
    assert export_format.verify(trail.export(office.workspace)).events == events + 1
    again = bot.try_to_ask(approval_request_id="paid", action=refund())
    assert again.refusal == (409, "already_redeemed")


def test_a_rejection_stays_while_its_next_round_is_open(office, bot, travel):
    assert office.reviewer.decide(bot.ask(approval_request_id="r"), "rejected").ok
    second = bot.ask(approval_request_id="r", round=2, expires_in_hours=24 * 60)
    travel(days=31)
    assert command("prune", "--older-than", 30) == "Pruned 0 job(s).\n"
    assert office.reviewer.decide(second, "approved", revision=2).ok
    travel(days=31)
    assert command("prune", "--older-than", 30) == "Pruned 2 job(s).\n"


@pytest.mark.parametrize("days", ["-1", "nan", "1e9"])
def test_the_age_must_make_sense(db, days):
    with pytest.raises(CommandError, match="number of days"):
        command("prune", f"--older-than={days}")
