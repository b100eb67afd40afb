"""Cancelling a pending request, and revoking an approval."""

from approvals.models import ApprovalRequest
from supervaize.db import transactions
from supervaize.operations.approvals import ending, requests, sending
from supervaize.protocol.errors import Conflict
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus
from supervaize.workspaces.access import Actor


@transactions.atomic()
def cancel(actor: Actor, request_id: str, reason: str | None = None) -> ApprovalRequest:
    """Cancel a pending request, or revoke an approval that is unspent or still being tried."""
    job, request = requests.lock_request(actor, request_id)
    actor.require_control(job.agent.slug, "cancel a request")
    reason = reason or f"Cancelled by {actor.name}."
    if request.is_pending:
        # An agent that withdraws its own question knows; otherwise it would wait for ever.
        by_another = not actor.agent_slugs
        ending.end_request(
            actor, job, request, RequestStatus.CANCELLED, feedback=reason, call_agent=by_another
        )
    elif request.revoked_at or request.status == RequestStatus.CANCELLED:
        return request
    elif request.redemption_status is None:
        requests.require_pending(request)
    else:
        if request.redemption_status == RedemptionStatus.REDEEMED:
            _require_still_trying(request)
        ending.revoke(actor, request, reason)
        if request.run:
            sending.halt(request, "Its approval was revoked.")
    return request


def _require_still_trying(request: ApprovalRequest) -> None:
    if not (request.run and request.redemption.is_running):
        how = "sent" if request.run else "redeemed"
        how = "handed over to the agent" if request.handed_over_at else how
        cause = f"This approval has been {how}, so it can no longer be revoked."
        raise Conflict(cause, code="already_redeemed")
