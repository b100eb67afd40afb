"""Finding, saving and deleting a workspace's policies, one at a time or as a set."""

from typing import Any

from django.db.models import Max

from approvals.declarations import editing as declarations
from approvals.declarations.applying import read_declarations
from approvals.models import Policy, PolicyVersion
from approvals.policies.drafts import Drafts
from approvals.policies.warnings import Warnings
from supervaize.db import transactions
from supervaize.protocol.errors import NotFound
from supervaize.protocol.policies import ApplyPolicies, PolicyChanges, PolicyRule
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


class Changes(PolicyChanges):
    """What applying a set did, or would do. `before` and `after` hold definitions by name."""

    before: dict[str, Any]
    after: dict[str, Any]
    actions_before: dict[str, Any]
    actions_after: dict[str, Any]


def find_policy(actor: Actor, name: str) -> Policy:
    actor.require_manager("see policies")
    try:
        return actor.workspace.policies.get(name=name)
    except Policy.DoesNotExist:
        raise NotFound(f"There is no policy {name!r}.") from None


def find_version(actor: Actor, name: str, revision: int) -> PolicyVersion:
    """A rule as it was saved, even if its policy has since been deleted."""
    actor.require_manager("see policies")
    try:
        return actor.workspace.policy_versions.kept().get(name=name, revision=revision)
    except PolicyVersion.DoesNotExist:
        raise NotFound(f"The policy {name!r} has no revision {revision}.") from None


def export_policies(actor: Actor) -> dict[str, Any]:
    actor.require_manager("see policies")
    # Sorted here, so that both databases give the same file.
    policies = dict(sorted(actor.workspace.policies.values_list("name", "definition")))
    actions = dict(
        sorted(actor.workspace.declarations.in_force().values_list("name", "definition"))
    )
    return {"policies": policies} | ({"actions": actions} if actions else {})


def warnings_about(policy: Policy) -> list[str]:
    """What a policy, saved or not, would do beside the others that may surprise its author."""
    others = policy.workspace.policies.exclude(name=policy.name)
    return Warnings(policy.workspace, others, read_declarations(policy.workspace_id)).about(policy)


@transactions.atomic()
def save_policy(actor: Actor, name: str, rule: PolicyRule) -> tuple[Policy, bool]:
    """Create or replace a policy. Returns it, and whether it is new."""
    actor.require_manager("change policies")
    actor.workspace.lock()
    drafts = Drafts(actor.workspace)
    policy, stored = drafts.of(name, rule), drafts.stored.get(name)
    if policy is not stored:
        _store(actor, policy, stored)
    return policy, stored is None


@transactions.atomic()
def delete_policy(actor: Actor, name: str) -> None:
    actor.workspace.lock()
    _delete(actor, find_policy(actor, name))


def apply_policies(actor: Actor, wanted: ApplyPolicies) -> Changes:
    """Save all of these policies and actions, or none. No request meets only some of them."""
    actor.require_manager("change policies")
    with transactions.atomic():
        if not wanted.dry_run:
            actor.workspace.lock()
        drafts = Drafts(actor.workspace)
        earlier = {one.name: one for one in drafts.declared}
        actions = drafts.declare(wanted.actions)
        stored, given = drafts.stored, drafts.of_all(wanted.policies)
        new = [policy for policy in given if policy is not stored.get(policy.name)]
        removed = sorted(stored.keys() - wanted.policies.keys()) if wanted.remove_others else []
        if not wanted.dry_run:
            for action in actions:
                declarations.store(actor, action, earlier.get(action.name))
            for policy in new:
                _store(actor, policy, stored.get(policy.name))
            for name in removed:
                _delete(actor, stored[name])
    whole = given if wanted.remove_others else drafts.beside(given)
    warnings = Warnings(actor.workspace, whole, drafts.declared)
    saved = {policy.name for policy in new}
    return Changes(
        before={name: policy.definition for name, policy in stored.items()},
        after={policy.name: policy.definition for policy in whole},
        actions_before={name: one.definition for name, one in earlier.items()},
        actions_after={one.name: one.definition for one in actions},
        actions_saved=sorted(one.name for one in actions),
        added=sorted(saved - stored.keys()),
        changed=sorted(saved & stored.keys()),
        removed=removed,
        unchanged=sorted(wanted.policies.keys() - saved),
        warnings=[f"{one.name}: {said}" for one in given for said in warnings.about(one)],
    )


def _store(actor: Actor, policy: Policy, stored: Policy | None) -> None:
    """Save a draft as its name's next revision. The caller holds the workspace's lock."""
    actor.require_recent_sign_on("change policies")
    versions = actor.workspace.policy_versions
    last = versions.filter(name=policy.name).aggregate(last=Max("revision"))["last"]
    policy.pk, policy.revision = stored.pk if stored else None, (last or 0) + 1
    policy.save()
    said = {"name": policy.name, "revision": policy.revision, "definition": policy.definition}
    versions.create(**said, saved_by=actor.name)
    event, before = ("changed", {"before": stored.definition}) if stored else ("created", {})
    details = {**before, "after": policy.definition, "revision": policy.revision}
    trail.record(actor, f"policy.{event}", policy.name, **details)
    # A grant ends once its giver is no longer among a policy's reviewers.
    rules.changed(actor.workspace, who_decides=actor.workspace.grants.in_force().exists())


def _delete(actor: Actor, policy: Policy) -> None:
    actor.require_recent_sign_on("change policies")
    details = {"before": policy.definition, "revision": policy.revision}
    trail.record(actor, "policy.deleted", policy.name, **details)
    policy.delete()
    rules.changed(actor.workspace)
