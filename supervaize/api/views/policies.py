"""Routes for policies."""

from typing import Any

from rest_framework.views import APIView

from approvals.models import Policy, PolicyVersion
from approvals.policies import editing, trial
from supervaize.api.operation import created, operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.protocol.base import Message
from supervaize.protocol.policies import (
    ApplyPolicies,
    PolicyChanges,
    PolicyExport,
    PolicyRecord,
    PolicyRule,
    PolicyTrial,
    TrialResult,
)
from supervaize.protocol.values import Ordinal
from supervaize.workspaces.access import Actor


class AtRevision(Message):
    revision: Ordinal | None = None


def _record(policy: Policy | PolicyVersion) -> dict[str, Any]:
    return {"name": policy.name, "revision": policy.revision, "rule": policy.definition}


class Policies(APIView):
    @operation("list_policies", query=Paged, returns=page_of(PolicyRecord))
    def get(self, actor: Actor, query: Paged) -> Any:
        actor.require_manager("see policies")
        found = actor.workspace.policies.all()
        return page(self.request, found, query, "pk", each(_record))

    @operation("apply_policies", body=ApplyPolicies, needs_body=True, returns=PolicyChanges)
    def put(self, actor: Actor, body: ApplyPolicies) -> Any:
        """Save all of these policies, or none."""
        changes = editing.apply_policies(actor, body)
        return {key: getattr(changes, key) for key in PolicyChanges.model_fields}


class OnePolicy(APIView):
    @operation("get_policy", query=AtRevision, returns=PolicyRecord)
    def get(self, actor: Actor, name: str, query: AtRevision) -> Any:
        """Read a policy. With `revision`, read it as it was, even if it has been deleted."""
        if query.revision:
            return _record(editing.find_version(actor, name, query.revision))
        return _record(editing.find_policy(actor, name))

    @operation(
        "save_policy", body=PolicyRule, needs_body=True, returns=PolicyRecord, statuses=(200, 201)
    )
    def put(self, actor: Actor, name: str, body: PolicyRule) -> Any:
        """Create or replace a policy."""
        policy, is_new = editing.save_policy(actor, name, body)
        return created({**_record(policy), "warnings": editing.warnings_about(policy)}, is_new)

    @operation("delete_policy", returns=PolicyRecord)
    def delete(self, actor: Actor, name: str) -> Any:
        record = _record(editing.find_policy(actor, name))
        editing.delete_policy(actor, name)
        return record


class Export(APIView):
    @operation("export_policies", returns=PolicyExport)
    def get(self, actor: Actor) -> Any:
        """Every policy, in the form that `PUT /v1/policies` takes."""
        return editing.export_policies(actor)


class Trials(APIView):
    # Not keyed, since a receipt would be stored.
    @operation("try_policies", body=PolicyTrial, returns=TrialResult, keyed=False)
    def post(self, actor: Actor, body: PolicyTrial) -> Any:
        """What policies would do with an action. Nothing is stored, and no budget is charged."""
        verdict = trial.try_action(actor, body)
        return {
            "effect": verdict.effect.value,
            "policies": [match.policy.name for match in verdict.applied],
            "reasons": trial.reasons_for(verdict),
        }
