"""Decisions as CSV, for a spreadsheet."""

from collections.abc import Iterator
from typing import TypeVar

from django.db.models import Model, QuerySet

from approvals import records, summaries
from approvals.models import ApprovalRequest, Summary
from supervaize.db.serializer import Record
from supervaize.operations import spreadsheets
from supervaize.protocol.values import format_time
from supervaize.workspaces.audit.periods import ALWAYS, Period
from supervaize.workspaces.models import Workspace

_COLUMNS = (
    "approval_request_id",
    "round",
    "agent",
    "job_id",
    "title",
    "status",
    "decided_by",
    "decided_at",
    "feedback",
    "fields",
    "proposed_action",
    "action",
    "policies",
    "redemption",
    "outcome",
    "requested_by",
    "created_at",
    "settled_by",
    "settlement_note",
    "stage",
    "covered_for",
    "reason",
    "policy_revisions",
    "grant_id",
    "tool_error",
    "carried_out_by",
    "declaration_revision",
    "amount",
    "currency",
    "via",
    "removed",
    "audit_subject",
)
_AT_ONCE = 50
_Row = TypeVar("_Row", bound=Model)


def export(workspace: Workspace, period: Period = ALWAYS) -> Iterator[str]:
    return spreadsheets.as_csv(_COLUMNS, map(workspace.mask.record, _records(workspace, period)))


def _records(workspace: Workspace, period: Period) -> Iterator[Record]:
    """The requests that are stored, and then what stays of the pruned and the erased."""
    decided = workspace.requests.filter(period.holds("decided_at"), decided_at__isnull=False)
    written = set()
    for request in _in_order(records.for_records(decided)):
        written.add(request.pk)
        request.workspace = workspace
        yield _of_request(request)
    for summary in _in_order(
        workspace.summaries.filter(period.holds("decided_at")).exclude(removal="")
    ):
        # It may have gone since it was written above.
        if summary.request_key not in written:
            yield _of_summary(summary)


def _in_order(rows: QuerySet[_Row]) -> Iterator[_Row]:
    last = 0
    while chunk := list(rows.filter(pk__gt=last).order_by("pk")[:_AT_ONCE]):
        yield from chunk
        last = chunk[-1].pk


def _of_request(request: ApprovalRequest) -> Record:
    record = records.request_record(request)
    record |= _of_facts(summaries.facts_of(request, request.cast_votes, request.totals))
    record |= {"decided_by": ", ".join(request.decided_by), "audit_subject": request.subject.kept}
    if spent := request.redemption_or_none:
        record["settled_by"], record["settlement_note"] = spent.settled_by, spent.settlement_note
        record["carried_out_by"] = "server" if spent.by_server else "agent"
        record["outcome"] = record["outcome"] or "unknown"
    return record | _how_decided(request)


def _of_summary(summary: Summary) -> Record:
    facts = summary.facts
    return {
        **facts,
        **_of_facts(facts),
        "approval_request_id": summary.approval_request_id,
        "decided_by": ", ".join(facts["decided_by"]),
        "decided_at": format_time(summary.decided_at),
        "action": facts["action"] and {"name": facts["action"]},
        "audit_subject": f"request {summary.request_key}",
        "removed": summary.removal,
    }


def _of_facts(facts: Record) -> Record:
    """The columns that read the same whether or not the request is still stored."""
    amounts, policies = facts["amounts"], facts["policies"]
    labelled = (f"{one['argument']}: {one['amount']}" for one in amounts)
    units = (one["currency"] + ("" if one["is_unit_known"] else " as stored") for one in amounts)
    return {
        "amount": amounts[0]["amount"] if len(amounts) == 1 else "; ".join(labelled),
        "currency": "; ".join(unit.strip() for unit in units),
        "via": ", ".join(dict.fromkeys(vote["via"] for vote in facts["votes"] if vote["via"])),
        "policies": ", ".join(policy["name"] for policy in policies),
        "policy_revisions": "; ".join(
            f"{one['name']}, revision {one['revision']}" for one in policies
        ),
    }


def _how_decided(request: ApprovalRequest) -> dict[str, str]:
    """Each stage with its voters, who stood in for whom, and the reasons that were given."""
    votes = [vote for vote in request.cast_votes if vote.revision == request.revision]
    stages = (
        f"{item.stage} {item}: {', '.join(item.approved_by) or 'not met'}"
        for item in request.required
        if item.stage
    )
    reasons = [
        *(f"{vote.username}: {vote.feedback}" for vote in votes if vote.feedback),
        *(
            f"Reassigned by {item.reassigned_by}: {item.reason}"
            for item in request.required
            if item.reason
        ),
        *(f"Policy {note['name']}: {note['reason']}" for note in request.policy_notes),
        *(
            f"Policy {one['name']}: {one['reason']}"
            for one in request.policies
            if one.get("reason")
        ),
        *filter(None, [request.revocation_reason and f"Revoked: {request.revocation_reason}"]),
    ]
    return {
        "stage": "; ".join(stages),
        "covered_for": "; ".join(
            f"{vote.username} for {vote.on_behalf_of}" for vote in votes if vote.on_behalf_of
        ),
        "reason": "\n".join(reasons),
    }
