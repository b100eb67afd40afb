"""Decisions as CSV, for a spreadsheet."""

import csv
import io
from collections.abc import Iterator

from approvals import records
from approvals.models import ApprovalRequest
from supervaize.protocol import exact_json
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
)
# With their full-width forms, which some spreadsheets read as the same.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def export(workspace: Workspace, period: Period = ALWAYS) -> Iterator[str]:
    # The byte-order mark makes Excel read UTF-8.
    yield "\ufeff" + _line(list(_COLUMNS))
    decided = ApprovalRequest.objects.filter(workspace=workspace, decided_at__isnull=False)
    decided, last = decided.filter(period.holds("decided_at")), 0
    while chunk := list(records.for_records(decided).filter(pk__gt=last).order_by("pk")[:50]):
        for request in chunk:
            record = records.request_record(request)
            record["decided_by"] = ", ".join(request.decided_by)
            record["policies"] = ", ".join(policy["name"] for policy in request.policies)
            redemption = request.redemption_or_none
            record["settled_by"] = redemption and redemption.settled_by
            record["settlement_note"] = redemption and redemption.settlement_note
            record["carried_out_by"] = redemption and ("server" if request.run else "agent")
            if redemption and not record["outcome"]:
                record["outcome"] = "unknown"
            record |= _how_decided(request)
            record = workspace.mask.record(record)
            yield _line([_cell(record[column]) for column in _COLUMNS])
        last = chunk[-1].pk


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
        "policy_revisions": "; ".join(
            f"{policy['name']}, revision {policy['revision']}" for policy in request.policies
        ),
    }


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else exact_json.dumps(value) if value else ""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text


def _line(cells: list[str]) -> str:
    line = io.StringIO()
    # All quoted, so that a spreadsheet which splits on semicolons cannot start a cell mid-text.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()
