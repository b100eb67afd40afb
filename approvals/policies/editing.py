"""Finding, saving and deleting a workspace's policies."""

from approvals import requirements
from approvals.models import Policy
from approvals.people import People, read_people
from supervaize.db import transactions
from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Invalid, NotFound
from supervaize.protocol.policies import PolicyRule
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def find_policy(actor: Actor, name: str) -> Policy:
    actor.require_manager("see policies")
    try:
        return actor.workspace.policies.get(name=name)
    except Policy.DoesNotExist:
        raise NotFound(f"There is no policy {name!r}.") from None


@transactions.atomic()
def save_policy(actor: Actor, name: str, rule: PolicyRule) -> tuple[Policy, bool]:
    actor.require_manager("change policies")
    if not 0 < len(name) <= limits.ID_LENGTH or "/" in name or not name.isprintable():
        raise Invalid.at("name", f"Use 1 to {limits.ID_LENGTH} printable characters, without '/'.")
    workspace = actor.workspace
    workspace.lock()
    if rule.agent and not workspace.agents.filter(slug=rule.agent).exists():
        raise Invalid.at("agent", f"This workspace has no agent {rule.agent!r}.")
    earlier = workspace.policies.filter(name=name).values_list("members", flat=True).first()
    definition, members = rule.as_json(), members_named(rule, read_people(workspace.pk), earlier)
    policy, created = workspace.policies.get_or_create(
        name=name, defaults={"definition": definition, "members": members}
    )
    if created:
        trail.record(actor, "policy.created", name, after=definition)
    elif not exact_json.same([policy.definition, policy.members], [definition, members]):
        trail.record(actor, "policy.changed", name, before=policy.definition, after=definition)
        policy.definition, policy.revision = definition, policy.revision + 1
        policy.members, policy.refused_at, policy.refusal = members, None, ""
        policy.save()
    rules.changed(workspace)
    return policy, created


def members_named(
    rule: PolicyRule, people: People, earlier: dict[str, int] | None = None
) -> dict[str, int]:
    """Who each of a rule's usernames is. `earlier` is who they were when it was last saved."""
    # One that names somebody who has left can always be switched off.
    needed = requirements.resolve(rule, people, pinned=None if rule.enabled else earlier or {})
    named = {name: key for item in needed for name, key in item.members.items()}
    known = {name.casefold(): key for name, key in (earlier or {}).items()}
    for name, key in named.items():
        if key and known.get(name.casefold(), key) != key:
            raise Invalid.at(
                "reviewers.users",
                f"The {name!r} that this policy names has left, and this is a new member of that "
                "name. To name them, first save the policy without the name.",
            )
    return {name: key for name, key in named.items() if key}


@transactions.atomic()
def delete_policy(actor: Actor, name: str) -> None:
    actor.workspace.lock()
    policy = find_policy(actor, name)
    trail.record(actor, "policy.deleted", name, before=policy.definition)
    policy.delete()
    rules.changed(actor.workspace)
