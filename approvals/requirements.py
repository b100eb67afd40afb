"""Turning what an agent or a policy demands into a request's requirements."""

from collections.abc import Mapping
from typing import Any, Self

from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, Requirement
from approvals.people import People, Person
from supervaize.db import prepared, writes
from supervaize.protocol.approvals import Ask, Reviewers, Stage
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import PolicyRule


class Unmeetable(Invalid):
    """Nobody could ever meet a requirement. `policy` names its source, unless that is the agent."""

    policy: str | None = None
    cause = ""

    @classmethod
    def by(cls, requirement: Requirement, field: str, cause: str) -> Self:
        error = cls.at(field, cause)
        error.policy, error.cause = requirement.policy, cause
        return error


def resolve(
    demand: Ask | PolicyRule,
    people: People,
    *,
    policy: str = "",
    pinned: Mapping[str, int] | None = None,
) -> list[Requirement]:
    """One requirement, or one for each stage, with names as they are stored.

    `pinned` gives who each username was when the policy was saved. A name that has since gone
    then admits nobody. Without it, an unknown name is refused.
    """
    escalate, resolved = demand.escalate, []
    pinned = pinned and {name.casefold(): key for name, key in pinned.items()}
    stages: list[Stage | Ask | PolicyRule] = [*demand.stages] if demand.stages else [demand]
    for number, stage in enumerate(stages, 1):
        path = f"stages.{number - 1}.reviewers" if demand.stages else "reviewers"
        requirement = prepared.new(
            Requirement,
            policy=policy,
            stage=number if demand.stages else None,
            name=getattr(stage, "name", None) or "",
            quorum=stage.quorum or 1,
            four_eyes=bool(demand.four_eyes),
            separate_people=bool(getattr(demand, "separate_people", False)),
        )
        if stage.reviewers:
            name_reviewers(requirement, stage.reviewers, people, path, pinned)
        if escalate:
            requirement.escalate_after_hours = escalate.after_hours
            requirement.escalate_to = _teams(
                escalate.teams, people, "escalate.teams", pinned is None
            )
        resolved.append(requirement)
    return resolved


def name_reviewers(
    requirement: Requirement,
    reviewers: Reviewers,
    people: People,
    path: str,
    pinned: Mapping[str, int] | None = None,
) -> None:
    requirement.members, requirement.for_managers = {}, False
    for name in reviewers.users:
        person = people.by_name.get(name.strip().casefold())
        if pinned is not None:
            username = person.username if person else name
            requirement.members[username] = pinned.get(name.strip().casefold())
        elif person:
            requirement.members[person.username] = person.id
        else:
            raise Invalid.at(f"{path}.users", f"This workspace has no member {name!r}.")
    requirement.teams = _teams(reviewers.teams, people, f"{path}.teams", pinned is None)


def add(request: ApprovalRequest, added: list[Requirement], people: People) -> None:
    """Tighten a request, refusing what nobody could ever meet. `store` then saves them."""
    required = request.required = [*request.required, *added]
    for position, requirement in enumerate(required):
        requirement.position = position
    request.has_requirements = any(
        item.is_restricted or item.policy or item.escalate_to for item in required
    )
    request.earlier_members_only |= _needs_several(required, people)
    if guarded := next((item for item in added if item.four_eyes), None):
        requesters = _requesters(request, people, guarded)
        request.barred = sorted({*request.barred, *(one.username for one in requesters)})
    if short := Tally(request, people, ()).shortfall(with_cover=False):
        requirement = short.requirement
        who = f"Policy {requirement.policy!r}" if requirement.policy else "This request"
        at = f" at stage {requirement.stage}" if requirement.stage else ""
        raise Unmeetable.by(
            requirement,
            "stages" if requirement.stage else "quorum",
            f"{who} needs {requirement.quorum} approval(s){at}, "
            f"but only {len(short.voters)} member(s) could give one.",
        )
    if guarded:
        # Stored, or ending the cover would lift the bar.
        partners = {other.username for one in requesters for other in people.partners_of(one)}
        request.barred = sorted({*request.barred, *partners})


def store(request: ApprovalRequest) -> None:
    for requirement in request.required if request.has_requirements else ():
        if requirement._state.adding:
            requirement.request = request
            writes.add(requirement)


def listed(request: ApprovalRequest) -> list[Requirement]:
    """The requirements that people are shown. The implied vote shows only by itself."""
    return [item for item in request.required if not item.is_implied] or request.required


def as_audited(requirement: Requirement) -> dict[str, Any]:
    copied = ("teams", "quorum", "four_eyes", "escalate_after_hours", "escalate_to", "escalated")
    return {
        "policy": requirement.policy or None,
        "users": list(requirement.members),
        **{name: getattr(requirement, name) for name in (*copied, "stage", "separate_people")},
    }


def _needs_several(required: list[Requirement], people: People) -> bool:
    """Whether it takes more than one person, counting the requester under four-eyes."""
    if any(item.four_eyes or item.quorum > 1 or (item.stage or 1) > 1 for item in required):
        return True
    stated = [item for item in required if not item.is_implied]
    if len(stated) < 2:
        return False
    narrowest = min(stated, key=lambda item: item.is_open)
    able = (one for one in people.named_by(narrowest) if one.may_decide)
    is_within_one = any(all(map(one.is_named_by, stated)) for one in able)
    return any(item.separate_people for item in stated) or not is_within_one


def _teams(names: list[str], people: People, path: str, strict: bool) -> list[str]:
    for name in names:
        if strict and name.strip().casefold() not in people.teams:
            raise Invalid.at(path, f"This workspace has no team {name!r}.")
    return list(dict.fromkeys(people.teams.get(name.strip().casefold(), name) for name in names))


def _requesters(request: ApprovalRequest, people: People, requirement: Requirement) -> set[Person]:
    names = (
        request.as_asked.get("requested_by", ""),
        request.job.requested_by,
        request.job.started_by,
    )
    barred = {person for name in names for person in people.called(name)}
    if not barred:
        source = f"Policy {requirement.policy!r} demands four-eyes" if requirement.policy else ""
        raise Unmeetable.by(
            requirement,
            "requested_by",
            f"{source or 'four_eyes is set'}, but neither requested_by nor whoever started the job "
            "is a member. Give a member's username or email address.",
        )
    return barred
