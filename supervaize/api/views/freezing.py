"""Routes for freezing. None is keyed: a stored answer would say "frozen" after an unfreeze."""

from typing import Any

from rest_framework.views import APIView

from cases import freezes
from supervaize.api.operation import operation
from supervaize.operations import freezing, restoring
from supervaize.protocol.base import Message
from supervaize.protocol.freezing import FreezeOrder, FreezeRecord, UnfreezeOrder
from supervaize.protocol.values import format_time
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor


def _record(actor: Actor, slug: str | None, withdrawn: list[str]) -> dict[str, Any]:
    held = freezes.holding(rules.current(actor.workspace), slug or "")
    return {
        "agent": slug,
        "frozen": held is not None,
        "reason": held and held.reason,
        "frozen_by": held and held.frozen_by,
        "frozen_at": held and format_time(held.created_at),
        "policies_paused": actor.workspace.policies_paused,
        "withdrawn": withdrawn,
    }


class FreezeAgent(APIView):
    @operation("freeze_agent", body=FreezeOrder, returns=FreezeRecord, keyed=False)
    def post(self, actor: Actor, slug: str, body: FreezeOrder) -> Any:
        """Hold the agent's approvals and calls. Once this is answered, nothing is redeemed."""
        freezing.freeze(actor, slug, body.reason)
        return _record(actor, slug, [])


class UnfreezeAgent(APIView):
    @operation("unfreeze_agent", body=UnfreezeOrder, returns=FreezeRecord, keyed=False)
    def post(self, actor: Actor, slug: str, body: UnfreezeOrder) -> Any:
        """Lift the agent's own freeze. The workspace's stays."""
        return _record(actor, slug, freezing.unfreeze(actor, slug, revoke=body.revoke))


class FreezeWorkspace(APIView):
    @operation("freeze_workspace", body=FreezeOrder, returns=FreezeRecord, keyed=False)
    def post(self, actor: Actor, body: FreezeOrder) -> Any:
        """Hold every agent's approvals and calls."""
        freezing.freeze(actor, None, body.reason)
        return _record(actor, None, [])


class UnfreezeWorkspace(APIView):
    @operation("unfreeze_workspace", body=UnfreezeOrder, returns=FreezeRecord, keyed=False)
    def post(self, actor: Actor, body: UnfreezeOrder) -> Any:
        """Lift the workspace's freeze. Each agent's own stays."""
        return _record(actor, None, freezing.unfreeze(actor, None, revoke=body.revoke))


class ResumePolicies(APIView):
    @operation("resume_policies", body=Message, returns=FreezeRecord, keyed=False)
    def post(self, actor: Actor, body: Message) -> Any:
        """Let policies and grants approve again, which a restore has stopped."""
        restoring.resume_policies(actor)
        return _record(actor, None, [])
