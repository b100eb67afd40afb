"""Reminding reviewers, and widening their circle when they are late."""

from dataclasses import asdict, replace
from datetime import timedelta

from approvals import eligibility, requirements
from approvals.models import ApprovalRequest
from approvals.notifications import notifying
from approvals.policies.matching import Match
from scheduling import queue
from scheduling.models import Work, WorkKind
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def plan(request: ApprovalRequest, reviews: list[Match], *, first_requirement: int) -> None:
    """Queue one reminder in all, and an escalation for each requirement from the given one on."""

    def after(kind: WorkKind, hours: float, **arguments: int) -> Work:
        at = request.created_at + timedelta(hours=float(hours))
        return queue.build(kind, request.job, at, question_id=request.step_id, arguments=arguments)

    timers = [
        after(WorkKind.ESCALATE, requirement.escalate_after_hours, requirement=position)
        for position, requirement in enumerate(request.required)
        if position >= first_requirement and requirement.escalate_after_hours
    ]
    wishes = [item.policy.rule.remind_after_hours for item in reviews]
    hours = [amount for amount in (*wishes, request.as_asked.get("remind_after_hours")) if amount]
    planned = Work.objects.filter(question=request.step_id, kind=WorkKind.REMIND)
    if hours and not planned.exists():
        timers.append(after(WorkKind.REMIND, min(hours)))
    queue.enqueue(*timers)


def remind(request: ApprovalRequest) -> None:
    people = requirements.people_of(request.workspace)
    notifying.notify(request, people, notifying.Occasion.REMINDER)


def escalate(request: ApprovalRequest, position: int) -> None:
    required = request.required
    widened = required[position] = replace(required[position], escalated=True)
    request.requirements = [asdict(requirement) for requirement in required]
    request.save(update_fields=["requirements"])
    trail.record(
        Actor.system(request.workspace),
        "request.escalated",
        request.approval_request_id,
        teams=widened.escalate_to,
        policy=widened.policy,
    )
    eligibility.update_inbox_index(request)
    people = requirements.people_of(request.workspace)
    occasion = notifying.Occasion.ESCALATED
    notifying.notify(request, people, occasion, only_teams=widened.escalate_to)
