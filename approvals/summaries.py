"""The facts of an ended request: all that stays of it after pruning or erasing."""

from collections.abc import Iterable
from datetime import timedelta
from enum import StrEnum
from typing import Any

from approvals.models import ApprovalRequest, Summary, Vote
from supervaize.db import prepared
from supervaize.protocol.statuses import RequestStatus
from supervaize.protocol.values import format_optional_time, format_time
from supervaize.workspaces.audit.facts import kept_name, kept_policies

_MILLISECOND = timedelta(milliseconds=1)


class Means(StrEnum):
    """What decided a request."""

    PEOPLE = "people"
    POLICY = "policy"
    GRANT = "grant"
    NOBODY = "nobody"


class Removal(StrEnum):
    PRUNED = "pruned"
    ERASED = "erased"


def summary_of(request: ApprovalRequest) -> Summary:
    assert request.decided_at
    return prepared.new(
        Summary,
        workspace_id=request.workspace_id,
        request_key=request.pk,
        decided_at=request.decided_at,
        facts=facts_of(request, request.cast_votes, request.totals),
    )


def facts_of(request: ApprovalRequest, votes: Iterable[Vote], amounts: Any) -> dict[str, Any]:
    """Reads only columns, so that a migration can give it its own rows."""
    return {
        "round": request.round,
        "agent": request.agent.slug,
        "kind": request.kind,
        "action": request.action_name,
        "amounts": amounts,
        "status": request.status,
        "means": _means_of(request),
        "decided_by": [*map(kept_name, request.decided_by)],
        "grant_id": request.grant_id,
        "policies": kept_policies(request.policies),
        "unchecked": sorted({doubt["name"] for doubt in request.policy_doubts or ()}),
        "declaration_revision": request.declaration_revision,
        "created_at": format_time(request.created_at),
        "votes": [
            {
                "by": vote.username,
                "decision": vote.decision,
                "via": vote.via,
                "is_edit": bool(vote.arguments),
                "after_ms": max((vote.created_at - request.created_at) // _MILLISECOND, 0),
            }
            for vote in votes
            if vote.member_id
        ],
    }


def keep(requests: Iterable[ApprovalRequest], removal: Removal) -> None:
    """Complete the summaries of requests that are about to be deleted."""
    by_key = {request.pk: request for request in requests if request.decided_at}
    stored = Summary.objects.in_bulk(by_key, field_name="request_key")
    for key, request in by_key.items():
        summary = stored.get(key) or summary_of(request)
        summary.removal, summary.facts = removal, summary.facts | _what_came_of(request)
        is_pruned = removal == Removal.PRUNED
        summary.approval_request_id = request.approval_request_id if is_pruned else ""
        # Not its subtotal, which a worker may be setting.
        changed = ["removal", "facts", "approval_request_id"]
        summary.save(update_fields=changed if summary.pk else None)


def _means_of(request: ApprovalRequest) -> Means:
    if request.grant_id:
        return Means.GRANT
    if request.decided_by:
        return Means.PEOPLE
    is_decided = request.status in (RequestStatus.APPROVED, RequestStatus.REJECTED)
    return Means.POLICY if is_decided else Means.NOBODY


def _what_came_of(request: ApprovalRequest) -> dict[str, Any]:
    if (spent := request.redemption_or_none) is None:
        return {"redemption": request.redemption_status}
    return {
        "redemption": request.redemption_status,
        "outcome": {
            "status": spent.outcome_status,
            "recorded_at": format_optional_time(spent.outcome_at),
        },
        "tool_error": spent.tool_error,
        "settled_by": spent.settled_by,
        "carried_out_by": "server" if spent.by_server else "agent",
    }
