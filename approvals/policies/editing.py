"""Changing a workspace's policies, and applying them to a request."""

from django.db import transaction

from approvals import eligibility, requirements
from approvals.models import ApprovalRequest, Policy
from approvals.policies.matching import Match, matches
from approvals.requirements import Person, Requirement
from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Conflict, Invalid, NotFound
from supervaize.protocol.policies import Effect, PolicyRule
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Workspace


def find_policy(actor: Actor, name: str) -> Policy:
    actor.require_manager("see policies")
    try:
        return actor.workspace.policies.get(name=name)
    except Policy.DoesNotExist:
        raise NotFound(f"There is no policy {name!r}.") from None


@transaction.atomic
def save_policy(actor: Actor, name: str, rule: PolicyRule) -> tuple[Policy, bool]:
    actor.require_manager("change policies")
    if not 0 < len(name) <= limits.ID_LENGTH or "/" in name or not name.isprintable():
        raise Invalid.at("name", f"Use 1 to {limits.ID_LENGTH} printable characters, without '/'.")
    workspace = actor.workspace
    workspace.lock()
    if rule.agent and not workspace.agents.filter(slug=rule.agent).exists():
        raise Invalid.at("agent", f"This workspace has no agent {rule.agent!r}.")
    _requirement_of(workspace, name, rule, requirements.people_of(workspace), strict=True)
    definition = rule.as_json()
    policy, created = workspace.policies.get_or_create(
        name=name, defaults={"definition": definition}
    )
    if created:
        trail.record(actor, "policy.created", name, after=definition)
    elif not exact_json.same(policy.definition, definition):
        trail.record(actor, "policy.changed", name, before=policy.definition, after=definition)
        policy.definition, policy.revision = definition, policy.revision + 1
        policy.save()
    return policy, created


@transaction.atomic
def delete_policy(actor: Actor, name: str) -> None:
    actor.workspace.lock()
    policy = find_policy(actor, name)
    trail.record(actor, "policy.deleted", name, before=policy.definition)
    policy.delete()


def with_effect(found: list[Match], effect: Effect) -> list[Match]:
    return [item for item in found if item.policy.rule.effect == effect]


def expiry_hours(reviews: list[Match]) -> list[float]:
    return [hours for item in reviews if (hours := item.policy.rule.expires_in_hours)]


def route(request: ApprovalRequest, reviews: list[Match], people: dict[str, Person]) -> None:
    added = [
        _requirement_of(request.workspace, item.policy.name, item.policy.rule, people, strict=False)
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


def _requirement_of(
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
