"""Giving a grant, approving a request under one, and ending one."""

from datetime import timedelta

from django.utils import timezone

from approvals import grants
from approvals.decisions import button_fields
from approvals.models import ApprovalRequest, Grant
from approvals.models.grants import GrantQuerySet
from approvals.people import Person
from cases import lookup
from cases.models import Job
from supervaize.db import transactions, writes
from supervaize.db.serializer import Serializer
from supervaize.operations.approvals import ending
from supervaize.operations.jobs.starting import new_id
from supervaize.protocol.errors import Forbidden, Invalid, NotFound
from supervaize.protocol.grants import GrantRecord, NewGrant
from supervaize.protocol.statuses import RequestStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.rules import Rules

grant_record = Serializer(
    GrantRecord,
    Grant,
    {
        "grant_id": "public_id",
        "agent": "job.agent.slug",
        "job_id": "job.job_id",
        "action": "action_name",
        "approval_request_id": "request.approval_request_id",
        "given_by": "username",
        "used": lambda grant: grant.used,
        "ended": lambda grant: grant.ended,
    },
)


def visible_to(actor: Actor) -> GrantQuerySet:
    related = Grant.objects.visible_to(actor).select_related("job__agent", "request")
    return related.defer("job__payload", "request__payload", "request__proposed_arguments")


def give(
    actor: Actor, request: ApprovalRequest, giver: Person, new: NewGrant, current: Rules
) -> None:
    """Store a grant, with the approval of a locked request. Raises Invalid if none is allowed."""
    if cause := grants.why_not_given(request, giver, current):
        raise Invalid.at("grant", f"No grant can be given with this request, since {cause}.")
    grant = request.job.grants.create(
        workspace=actor.workspace,
        request=request,
        public_id=new_id("grant"),
        action_name=request.action_name,
        member_id=giver.id,
        username=giver.username,
        count=new.count,
        expires_at=timezone.now() + timedelta(hours=new.hours),
    )
    trail.record(
        actor,
        "grant.given",
        grant.public_id,
        job_id=request.job.job_id,
        approval_request_id=request.approval_request_id,
        action=grant.action_name,
        count=grant.count,
        expires_at=format_time(grant.expires_at),
    )


def approve_under(grant: Grant, job: Job, request: ApprovalRequest) -> None:
    """Approve a request that was just stored with this grant's id."""
    for requirement in request.required if request.has_requirements else ():
        requirement.approved_by, requirement.met = [grant.username], True
        writes.save(requirement, "approved_by", "met")
    ending.give_status(
        Actor.grant(job.workspace, grant.public_id),
        job,
        request,
        RequestStatus.APPROVED,
        feedback=f"Approved under a grant by {grant.username}.",
        fields=button_fields(request, RequestStatus.APPROVED),
        decided_by=[grant.username],
    )


@transactions.atomic()
def end_grant(actor: Actor, grant_id: str) -> Grant:
    """End a grant. Once this commits, it approves nothing more."""
    named = visible_to(actor).filter(public_id=grant_id)
    if (job := named.values_list("job", flat=True).first()) is None:
        raise NotFound(f"There is no grant {grant_id!r}.")
    if actor.membership and not actor.membership.may_decide:
        raise Forbidden("A viewer cannot end a grant.")
    lookup.lock_job(job)
    grants.end(actor, named, f"Ended by {actor.name}.")
    return named.get()
