"""Requests as the API returns them."""

import hashlib
from typing import Any

from approvals.models import ApprovalRequest, Redemption, RequestQuerySet
from supervaize.protocol import exact_json
from supervaize.protocol.values import format_optional_time, format_time


def for_records(requests: RequestQuerySet) -> RequestQuerySet:
    related = requests.select_related("agent", "job", "case", "redemption")
    own = [field.name for field in ApprovalRequest._meta.concrete_fields]
    spent = [f"redemption__{field.name}" for field in Redemption._meta.concrete_fields]
    named = ("agent__slug", "job__job_id", "job__deadline", "case__case_id")
    return related.only(*own, *spent, *named).prefetch_related("votes")


def request_record(request: ApprovalRequest) -> dict[str, Any]:
    as_asked, required = request.as_asked, request.required
    owner = {"user_id": request.owner_user_id, "tenant_id": request.owner_tenant_id or None}
    proposed = {"name": request.action_name, "arguments": request.proposed_arguments}
    users = list(dict.fromkeys(name for item in required for name in item.users))
    teams = list(dict.fromkeys(name for item in required for name in item.teams))
    return {
        "approval_request_id": request.approval_request_id,
        "round": request.round,
        "agent": request.agent.slug,
        "job_id": request.job.job_id,
        "case_id": request.case.case_id,
        "kind": request.kind,
        "status": request.status,
        "revision": request.revision,
        "review_url": request.review_url,
        "title": request.title,
        "description": request.description,
        "payload": request.payload,
        "form": request.form,
        "options": as_asked.get("options"),
        "approval_request_url": as_asked.get("approval_request_url"),
        "callback_url": as_asked.get("callback_url"),
        "expires_in_hours": as_asked.get("expires_in_hours"),
        "expires_at": format_time(request.expires_at),
        "default_fields": as_asked.get("default_fields"),
        "owner": owner if request.owner_user_id else None,
        "conversation_id": request.conversation_id or None,
        "action": request.action,
        "proposed_action": proposed if request.action_name else None,
        "editable": request.editable,
        "redeem_within_hours": as_asked.get("redeem_within_hours"),
        "redeem_by": format_optional_time(request.redeem_by),
        "redemption": request.redemption_status,
        "outcome": outcome_record(request.redeemed),
        "reviewers": {"users": users, "teams": teams} if users or teams else None,
        "quorum": max((item.quorum for item in required), default=1),
        "four_eyes": any(item.four_eyes for item in required),
        "requested_by": as_asked.get("requested_by"),
        "remind_after_hours": as_asked.get("remind_after_hours"),
        "escalate": as_asked.get("escalate"),
        "policies": request.policies,
        "feedback": request.feedback,
        "fields": request.fields,
        "decided_by": request.decided_by,
        "decided_at": format_optional_time(request.decided_at),
        "votes": [
            {
                "username": vote.username,
                "decision": vote.decision,
                "revision": vote.revision,
                "counts": vote.revision == request.revision,
                "feedback": vote.feedback,
                "fields": vote.fields,
                "arguments": vote.arguments,
                "created_at": format_time(vote.created_at),
            }
            for vote in request.cast_votes()
        ],
        "created_at": format_time(request.created_at),
    }


def outcome_record(redemption: Redemption | None) -> dict[str, Any] | None:
    if redemption is None or redemption.outcome_at is None:
        return None
    return {
        "status": redemption.outcome_status,
        "result": redemption.outcome_result,
        "recorded_at": format_time(redemption.outcome_at),
        "settled_by": redemption.settled_by or None,
    }


def idempotency_key(request: ApprovalRequest) -> str:
    """The key that the agent passes to the system that it acts on.

    It comes from the workspace's slug and the id alone, so a restored backup gives the same one.
    """
    named = exact_json.dumps([request.workspace.slug, request.approval_request_id])
    return f"svz-{hashlib.sha256(named.encode()).hexdigest()[:32]}"
