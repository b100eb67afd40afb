"""Requests as the API returns them."""

import hashlib
from collections.abc import Callable
from typing import Any

from approvals import requirements
from approvals.building import KEPT_AS_ASKED
from approvals.models import ApprovalRequest, Redemption, RequestQuerySet, Vote
from supervaize.db.serializer import Record, Serializer
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Outcome, RequestRecord, VoteRecord
from supervaize.protocol.statuses import AGREEING


def for_records(requests: RequestQuerySet) -> RequestQuerySet:
    """The requests, with all that their records need in three queries."""
    return for_one_record(requests).prefetch_related("votes", "requirements")


def for_one_record(requests: RequestQuerySet) -> RequestQuerySet:
    related = requests.select_related("agent", "job", "case", "redemption")
    own = [field.name for field in ApprovalRequest._meta.concrete_fields]
    redemption = [f"redemption__{field.name}" for field in Redemption._meta.concrete_fields]
    named = (
        "agent__slug",
        "job__job_id",
        "job__deadline",
        "job__stopped_at",
        "case__case_id",
        "case__closed_at",
    )
    return related.only(*own, *redemption, *named)


def outcome_record(redemption: Redemption | None) -> Record | None:
    return _outcome_record(redemption) if redemption and redemption.outcome_at else None


def redeemed_record(request: ApprovalRequest, *, first: bool) -> Record:
    return {
        "idempotency_key": idempotency_key(request),
        "action": request.action,
        "first": first,
        "outcome": outcome_record(request.redemption_or_none),
    }


def _as_asked(key: str) -> Callable[[ApprovalRequest], Any]:
    declared = RequestRecord.model_fields.get(key)
    default = None if declared is None or declared.is_required() else declared.default
    return lambda request: request.as_asked.get(key, default)


def _owner(request: ApprovalRequest) -> Record | None:
    owner = {"user_id": request.owner_user_id, "tenant_id": request.owner_tenant_id or None}
    return owner if request.owner_user_id else None


def _reviewers(request: ApprovalRequest) -> Record | None:
    """Everyone whom the agent or a policy names."""
    required = request.required
    users = list(dict.fromkeys(name for item in required for name in item.members))
    teams = list(dict.fromkeys(name for item in required for name in item.teams))
    return {"users": users, "teams": teams} if users or teams else None


def _votes(request: ApprovalRequest) -> list[Record]:
    return [
        _vote_record(vote, counts=vote.revision == request.revision) for vote in request.cast_votes
    ]


def _requirements(request: ApprovalRequest) -> list[Record]:
    return [
        {
            "source": item.source,
            "stage": item.stage,
            "name": item.name or None,
            "reviewers": None
            if item.is_open
            else {"users": list(item.members), "teams": item.current_teams},
            "quorum": item.quorum,
            "approved_by": item.approved_by if request.has_requirements else _approvers(request),
            "met": item.met or request.status in AGREEING,
        }
        for item in requirements.listed(request)
    ]


def _approvers(request: ApprovalRequest) -> list[str]:
    return list(request.decided_by) if request.status in AGREEING else []


_vote_record = Serializer(VoteRecord, Vote, supplied=["counts"])
_outcome_record = Serializer(
    Outcome,
    Redemption,
    {"status": "outcome_status", "result": "outcome_result", "recorded_at": "outcome_at"},
)
request_record = Serializer(
    RequestRecord,
    ApprovalRequest,
    {
        **{key: _as_asked(key) for key in KEPT_AS_ASKED},
        "agent": "agent.slug",
        "job_id": "job.job_id",
        "case_id": "case.case_id",
        "editable": "editable",
        "owner": _owner,
        "reviewers": _reviewers,
        "quorum": lambda request: max((item.quorum for item in request.required), default=1),
        "four_eyes": lambda request: any(item.four_eyes for item in request.required),
        "redemption": "redemption_status",
        "outcome": lambda request: outcome_record(request.redemption_or_none),
        "heartbeat_at": lambda request: (
            (spent := request.redemption_or_none) and spent.heartbeat_at
        ),
        "given_up": lambda request: bool((spent := request.redemption_or_none) and spent.given_up),
        "tool_error": lambda request: bool(
            (spent := request.redemption_or_none) and spent.tool_error
        ),
        "votes": _votes,
        "requirements": _requirements,
    },
    supplied=["redeemed"],
)


def idempotency_key(request: ApprovalRequest) -> str:
    """The key that the agent passes to the system that it acts on.

    It comes from the workspace's slug and the id alone, so a restored backup gives the same one.
    """
    named = exact_json.dumps([request.workspace.slug, request.approval_request_id])
    return f"svz-{hashlib.sha256(named.encode()).hexdigest()[:32]}"
