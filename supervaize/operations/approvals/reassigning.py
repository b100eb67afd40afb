"""Giving one of a request's requirements to other people."""

from collections.abc import Iterable

from approvals import requirements
from approvals.eligibility import Tally, bar_to
from approvals.models import ApprovalRequest, Requirement
from approvals.people import People, Person, read_people
from supervaize.db import transactions
from supervaize.operations.approvals import requests, standing
from supervaize.protocol.errors import Conflict, Forbidden, Invalid
from supervaize.protocol.members import Reassignment
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


@transactions.atomic()
def reassign(actor: Actor, request_id: str, change: Reassignment) -> ApprovalRequest:
    """Replace who may meet one requirement. Its quorum and four-eyes stay."""
    job, request = requests.lock_request(actor, request_id)
    actor.require_manager("reassign a request")
    actor.require_recent_sign_on("reassign a request")
    requests.require_pending(request)
    if request.is_for_end_user:
        raise Conflict("This request is for an end user, so it has no reviewers to replace.")
    current = rules.relied_on(actor.workspace)
    people = current.get(read_people)
    tally = Tally(request, people)
    requirement = _chosen(tally, change.requirement)
    before = requirements.as_audited(requirement)
    manager = people.by_id.get(actor.membership.pk) if actor.membership else None
    if manager and not tally.admits(manager, requirement):
        requirement.excluded = sorted({*requirement.excluded, manager.id})
    requirements.name_reviewers(requirement, change.reviewers, people, "reviewers")
    if manager and manager.id in requirement.excluded and manager.username in requirement.members:
        raise Forbidden("A manager cannot reassign a request to themselves.")
    # The new people replace those whom an escalation brought in, too.
    requirement.escalated = False
    requirement.reassigned_by, requirement.reason = actor.name, change.reason
    _require_enough(request, requirement, people)
    request.has_requirements = True
    request.save(update_fields=["has_requirements"])
    if requirement.pk:
        requirement.save()
    requirements.store(request)
    after = requirements.as_audited(requirement)
    trail.record(
        actor,
        "request.reassigned",
        request.subject,
        round=request.round,
        before=before,
        after=after,
        reason=change.reason,
    )
    standing.conclude(actor, job, Tally(request, people), current, news=[requirement])
    return request


def unable_to_vote(request: ApprovalRequest, persons: Iterable[Person]) -> list[str]:
    """A sentence for each of these members whom naming would not help."""
    bars = ((person, bar_to(request, person)) for person in persons)
    return [f"{one.username} {bar.about_them}, so cannot vote." for one, bar in bars if bar]


def _chosen(tally: Tally, index: int | None) -> Requirement:
    listed = requirements.listed(tally.request)
    unmet = [item for item in listed if not tally.progress[item.position].is_met]
    if index is None and len(unmet) != 1:
        raise Invalid.at("requirement", "Several requirements are unmet. Give the index of one.")
    if index is not None and index >= len(listed):
        raise Invalid.at("requirement", f"Indexes run from 0 to {len(listed) - 1}.")
    chosen = unmet[0] if index is None else listed[index]
    if tally.progress[chosen.position].is_met:
        raise Conflict("This requirement is met already.")
    return chosen


def _require_enough(request: ApprovalRequest, requirement: Requirement, people: People) -> None:
    named = list(people.named_by(requirement))
    unable = unable_to_vote(request, named)
    if (able := len(named) - len(unable)) < requirement.quorum:
        needs = f"It needs {requirement.quorum} approval(s), and {able} of these could give one."
        raise Invalid.at("reviewers", " ".join([needs, *unable[:10]]))
