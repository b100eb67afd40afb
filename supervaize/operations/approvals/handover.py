"""Handing an answer to an agent on another SDK, which cannot redeem for itself.

Handing over an approval redeems it, so revoking, stopping and unknown outcomes need no rules of
their own. Callers hold the job's lock.
"""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import ApprovalRequest, Redemption
from cases.models import Job
from supervaize.db import writes
from supervaize.operations.approvals import gate, redeeming, requests
from supervaize.protocol.statuses import AGREEING, RedemptionStatus, RequestStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


@dataclass(frozen=True)
class Answer:
    """What the agent is told. An approval that can no longer be redeemed is a refusal."""

    status: str
    feedback: str

    @property
    def agrees(self) -> bool:
        return self.status in AGREEING


def lock(job: Job, seen: ApprovalRequest) -> ApprovalRequest:
    """The request as it stands now, with deadlines and reject policies applied."""
    request = requests.lock_in_job(_agent(job), job, seen.approval_request_id, seen.round)
    if request.is_redeemable:
        gate.refusal(request)
    return request


def answer_for(request: ApprovalRequest, process: str) -> Answer:
    """What may be told to this process of the agent's."""
    redemption = request.redemption_or_none
    if request.redemption_status == RedemptionStatus.REVOKED:
        return Answer(RequestStatus.REJECTED, "The approval was revoked.")
    if request.redemption_status == RedemptionStatus.EXPIRED:
        how = "was withdrawn" if request.withdrawn else "has lapsed"
        return Answer(RequestStatus.EXPIRED, f"The approval {how}.")
    if redemption and redemption.is_handover and redemption.attempt != process:
        return Answer(RequestStatus.REJECTED, "An earlier process was given this approval.")
    return Answer(request.status, request.feedback)


def hand_over(
    job: Job, request: ApprovalRequest, process: str, *, has_arrived: bool = False
) -> Answer:
    """Note that a locked request's answer is reaching the agent, and return that answer.

    Raises Frozen for an approval of a frozen agent, unless it `has_arrived` and must be recorded.
    """
    if request.is_redeemable and not request.run:
        if not has_arrived:
            gate.require_unfrozen(request)
        redeeming.spend(_agent(job), request, process, handover=True)
    if not request.is_pending:
        request.handed_over_at = timezone.now()
        writes.save(request, "handed_over_at")
    return answer_for(request, process)


def take_back(job: Job, request: ApprovalRequest) -> None:
    """Undo a handover that certainly did not reach the agent's code."""
    request.handed_over_at = None
    writes.save(request, "handed_over_at")
    if _unreported(job).filter(request=request).delete()[0]:
        trail.record(_agent(job), "redemption.released", request.subject, round=request.round)


def record_success(job: Job, result: Any, **within: Any) -> None:
    """Record the outcome of what a job was handed, since the agent says that it ended well."""
    handed = job.requests.filter(redemption__is_handover=True, redemption__given_up=False, **within)
    for request in handed.filter(redemption__outcome_at=None).select_related("case"):
        redeeming.store_outcome(_agent(job), job, request, "succeeded", result)


def withdraw_success(job: Job, **within: Any) -> None:
    """Make unknown what was taken for a success, since the agent now reports a failure."""
    inferred = Redemption.objects.filter(
        request__in=job.requests.filter(**within),
        is_handover=True,
        outcome_status="succeeded",
        settled_by="",
    )
    for request in job.requests.filter(redemption__in=inferred):
        trail.record(_agent(job), "redemption.outcome_withdrawn", request.subject)
    inferred.update(outcome_status="", outcome_result=None, outcome_at=None, given_up=True)


def give_up(job: Job, **within: Any) -> None:
    """Show the outcome of what a job was handed as unknown, since its run is lost or failed."""
    _unreported(job).filter(request__in=job.requests.filter(**within)).update(given_up=True)


def _unreported(job: Job) -> QuerySet[Redemption]:
    return Redemption.objects.filter(request__job=job, is_handover=True, outcome_at=None)


def _agent(job: Job) -> Actor:
    return Actor.agent(job.workspace, job.agent.slug)
