"""Applying the policies that match a request."""

from approvals import eligibility, requirements
from approvals.models import ApprovalRequest
from approvals.policies.matching import Match, matches
from approvals.requirements import Person, Requirement
from supervaize.protocol.errors import Conflict
from supervaize.protocol.policies import Effect, PolicyRule
from supervaize.workspaces.models import Workspace


def with_effect(found: list[Match], effect: Effect) -> list[Match]:
    return [item for item in found if item.policy.rule.effect == effect]


def expiry_hours(reviews: list[Match]) -> list[float]:
    return [hours for item in reviews if (hours := item.policy.rule.expires_in_hours)]


def route(request: ApprovalRequest, reviews: list[Match], people: dict[str, Person]) -> None:
    added = [
        requirement_of(request.workspace, item.policy.name, item.policy.rule, people, strict=False)
        for item in reviews
    ]
    request.policies = [*request.policies, *(item.as_json() for item in reviews)]
    eligibility.add_requirements(request, added, people)


def match_again(request: ApprovalRequest, people: dict[str, Person]) -> list[Match]:
    """After an edit, add what policies now require. Nothing is ever taken away."""
    found = matches(request, request.workspace.policies.all())
    if rejecting := with_effect(found, Effect.REJECT):
        raise Conflict(
            f"Policy {rejecting[0].policy.name!r} rejects these arguments.", code="policy_rejects"
        )
    applied = {(policy["name"], policy["revision"]) for policy in request.policies}
    added = [
        item
        for item in with_effect(found, Effect.REVIEW)
        if (item.policy.name, item.policy.revision) not in applied
    ]
    if added:
        route(request, added, people)
    return added


def requirement_of(
    workspace: Workspace, name: str, rule: PolicyRule, people: dict[str, Person], *, strict: bool
) -> Requirement:
    return requirements.resolve(
        workspace,
        people,
        policy=name,
        reviewers=rule.reviewers,
        quorum=rule.quorum,
        four_eyes=rule.four_eyes,
        escalate=rule.escalate,
        strict=strict,
    )
