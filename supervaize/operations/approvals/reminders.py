"""Reminding reviewers, and widening their circle when they are late."""

from datetime import timedelta

from django.utils import timezone

from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, Requirement
from approvals.notifications import notifying
from approvals.people import read_people
from approvals.policies.matching import Match
from cases.models import Job
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.operations.approvals import standing
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def plan(request: ApprovalRequest, reviews: list[Match], *, first_requirement: int) -> None:
    """Queue one reminder in all, and an escalation for each requirement from the given one on.

    A later stage's escalation is queued when that stage opens.
    """
    opened = [item for item in request.required[first_requirement:] if (item.stage or 1) == 1]
    timers = standing.escalation_timers(request, opened)
    wishes = [item.policy.rule.remind_after_hours for item in reviews]
    hours = [amount for amount in (*wishes, request.as_asked.get("remind_after_hours")) if amount]
    if hours and not request.step.follow_ups.filter(kind=WorkKind.REMIND).exists():
        at = request.created_at + timedelta(hours=float(min(hours)))
        timers.append(queue.build(WorkKind.REMIND, request.job, at, question_id=request.step_id))
    queue.follow_up(*timers)


def remind(request: ApprovalRequest) -> None:
    current = rules.current(request.workspace)
    notifying.notify(Tally(request, current.get(read_people)), current, notifying.Occasion.REMINDER)
    notifying.update_slack(request.job, request)


def escalate(job: Job, request: ApprovalRequest, position: int) -> None:
    widened, current = request.required[position], rules.relied_on(request.workspace)
    people, system = current.get(read_people), Actor.system(request.workspace)
    if widened.escalated or (widened.stage and widened not in Tally(request, people).awaited):
        return
    # A stage that has opened again has a newer timer, and gets its full time.
    newer = request.step.follow_ups.filter(kind=WorkKind.ESCALATE, scheduled_at__gt=timezone.now())
    if any(timer.arguments["requirement"] == position for timer in newer):
        return
    widened.escalated = True
    widened.save(update_fields=["escalated"])
    trail.record(
        system,
        "request.escalated",
        request.subject,
        teams=widened.escalate_to,
        policy=widened.policy or None,
    )
    tally = Tally(request, people)
    if not standing.conclude(system, job, tally, current) and (
        not widened.stage or widened in tally.awaited
    ):
        about = [Requirement(teams=widened.escalate_to)]
        notifying.notify(tally, current, notifying.Occasion.ESCALATED, about=about)
