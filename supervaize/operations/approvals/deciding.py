"""Deciding a request. The page, bulk actions and the API all come through here."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from approvals import eligibility, requirements
from approvals.decisions import Verdict, read_verdict, same_answers
from approvals.models import ApprovalRequest, Vote
from approvals.notifications import notifying
from approvals.policies import editing
from approvals.policies.matching import Match
from approvals.requirements import Person
from cases.models import Job
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.db import prepared
from supervaize.operations.approvals import ending, reminders, requests
from supervaize.protocol.approvals import Decision, Resolution
from supervaize.protocol.errors import Conflict, Forbidden
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


@transaction.atomic
def decide(actor: Actor, request_id: str, decision: Decision) -> ApprovalRequest:
    if actor.membership is None:
        raise Forbidden("An agent's key can never decide. Use a member's own key.")
    job, request = requests.lock_request(actor, request_id)
    # Read under the workspace's lock, so that a member removed a moment ago is refused.
    people = requirements.people_of(actor.workspace)
    voter = people.get(str(actor.membership))
    if voter is None:
        raise requests.not_found(request_id)
    if refusal := eligibility.refusal(request, voter):
        raise Forbidden(refusal)
    verdict = _read(request, decision)
    votes = [vote for vote in request.cast_votes() if vote.revision == request.revision]
    revised = verdict.agrees and _revises(request, verdict, votes)
    if revised:
        _revise(actor, request, verdict, people)
        votes = []
    if not any(
        vote.username == voter.username and vote.decision == verdict.status for vote in votes
    ):
        votes.append(_cast(actor, request, voter.username, verdict))
    if not verdict.agrees:
        _conclude(actor, job, request, verdict, [voter.username], verdict.feedback)
        return request
    voters = eligibility.counted_voters(request, votes, people)
    if all(progress.is_met for progress in eligibility.progress(request, voters)):
        feedback = "\n\n".join(vote.feedback for vote in votes if vote.feedback)
        _conclude(actor, job, request, verdict, [person.username for person in voters], feedback)
    elif revised:
        notifying.notify(request, people, notifying.Occasion.EDITED)
    return request


@transaction.atomic
def resolve(actor: Actor, request_id: str, resolution: Resolution) -> ApprovalRequest:
    """Relay the answer of the agent's own end user."""
    if not actor.answer_for_users:
        raise Forbidden("Only a key made with --answer-for-users can answer for an end user.")
    job, request = requests.lock_request(actor, request_id)
    owner = (request.owner_user_id, request.owner_tenant_id)
    if owner != (resolution.user_id, resolution.tenant_id or "") or request.is_routed_by_policy:
        raise requests.not_found(request_id)
    decide_as_outsider(actor, job, request, resolution, f"end-user:{resolution.user_id}")
    return request


def decide_as_outsider(
    actor: Actor, job: Job, request: ApprovalRequest, decision: Decision, name: str
) -> None:
    """For someone who is no member, on a locked request that needs no particular member."""
    verdict = _read(request, decision)
    if verdict.edits:
        _revise(actor, request, verdict, requirements.people_of(actor.workspace))
        if request.is_routed_by_policy:
            raise Conflict("A policy requires members to review these arguments.")
    _cast(actor, request, name, verdict)
    _conclude(actor, job, request, verdict, [name], verdict.feedback)


def _read(request: ApprovalRequest, decision: Decision) -> Verdict:
    requests.require_pending(request)
    if decision.revision != request.revision:
        raise Conflict(
            f"This request has changed: you saw revision {decision.revision}, "
            f"and it is now at revision {request.revision}. Read it again.",
            code="stale",
        )
    return read_verdict(request, decision)


def _revises(request: ApprovalRequest, verdict: Verdict, votes: list[Vote]) -> bool:
    differs = any(not same_answers(request, vote.fields, verdict.fields) for vote in votes)
    return bool(verdict.edits) or differs


def _revise(
    actor: Actor, request: ApprovalRequest, verdict: Verdict, people: dict[str, Person]
) -> None:
    before, known_requirements = request.arguments, len(request.requirements)
    request.revision += 1
    if verdict.edits:
        request.arguments = {**before, **verdict.edits}
        added = editing.match_again(request, people)
        _hasten(request, added)
        reminders.plan(request, added, first_requirement=known_requirements)
        eligibility.readdress(request)
    request.save()
    trail.record_under_lock(
        actor,
        "request.edited",
        request.approval_request_id,
        round=request.round,
        revision=request.revision,
        before=before,
        after=request.arguments,
        fields=verdict.fields,
        policies=request.policies,
    )


def _hasten(request: ApprovalRequest, added: list[Match]) -> None:
    """The expiry of a policy that an edit brings in counts from the edit."""
    hours = editing.expiry_hours(added)
    if hours and (end := timezone.now() + timedelta(hours=min(hours))) < request.expires_at:
        request.expires_at = end
        queue.owe(queue.draft(WorkKind.EXPIRE, request.job, end, question_id=request.step_id))


def _cast(actor: Actor, request: ApprovalRequest, username: str, verdict: Verdict) -> Vote:
    said = {
        "decision": verdict.status,
        "revision": request.revision,
        "feedback": verdict.feedback,
        "fields": verdict.fields,
        "arguments": verdict.edits or None,
    }
    subject = request.approval_request_id
    trail.record_under_lock(
        actor, "request.voted", subject, round=request.round, voter=username, **said
    )
    vote = Vote(request=request, username=username, **said)
    prepared.insert(vote)
    return vote


def _conclude(
    actor: Actor,
    job: Job,
    request: ApprovalRequest,
    verdict: Verdict,
    decided_by: list[str],
    feedback: str,
) -> None:
    ending.conclude(
        actor,
        job,
        request,
        verdict.status,
        feedback=feedback,
        fields=verdict.fields,
        decided_by=decided_by,
    )
