"""Deciding a request. The page, bulk actions and the API all come through here."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals import requirements
from approvals.decisions import CleanedDecision, clean_decision, require_comment, same_answers
from approvals.eligibility import NOBODY_FOR_EDIT, Tally
from approvals.models import ApprovalRequest, Requirement, Via, Vote
from approvals.people import Person, read_people
from approvals.policies import routing
from approvals.policies.matching import Match, read_policies
from cases.models import Job
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.db import transactions, writes
from supervaize.operations.approvals import (
    comments,
    ending,
    gate,
    granting,
    reminders,
    requests,
    standing,
)
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Decision, Resolution
from supervaize.protocol.errors import Conflict, Forbidden, Invalid
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.rules import Rules

# A form's own boolean can say no, with no decision beside it.
_MAY_REJECT = (RequestStatus.REJECTED, None)


@transactions.atomic()
def decide(
    actor: Actor, request_id: str, decision: Decision, comments_seen: int | None = None
) -> ApprovalRequest:
    """Record a member's vote, and end the request if the vote is against it or the last needed.

    A page gives `comments_seen`, the key of the last comment that it showed. A yes is then
    refused if a colleague has commented since.
    """
    if actor.membership is None:
        raise Forbidden("An agent's key can never decide. Use a member's own key.")
    job, request = requests.lock_request(actor, request_id)
    current = rules.relied_on(actor.workspace)
    people = current.get(read_people)
    voter, before = people.by_id.get(actor.membership.pk), Tally(request, people)
    if voter is None:
        raise requests.not_found(request_id)
    actor.require_recent_sign_on("decide")
    refusal = before.refusal(voter)
    if refusal and (decision.decision not in _MAY_REJECT or not before.may_reject(voter)):
        raise Forbidden(refusal)
    cleaned = _read(request, decision)
    if refusal and cleaned.status != RequestStatus.REJECTED:
        raise Forbidden(refusal)
    if cleaned.agrees and (frozen := gate.against_approving(request, current)):
        raise frozen
    if cleaned.agrees and comments_seen is not None:
        _require_no_new_comment(actor, request, comments_seen)
    revised = cleaned.agrees and _revises(request, cleaned, before.votes)
    added: list[Requirement] = []
    if revised:
        _revise(actor, request, cleaned, current)
        before = Tally(request, people, ())
        if cleaned.edits and not before.may_edit(voter):
            raise Conflict(str(NOBODY_FOR_EDIT), code="four_eyes")
    elif cleaned.agrees and (added := _match_again(actor, request, current)):
        before = Tally(request, people)
    votes = _add_vote(actor, before, voter, cleaned)
    if not cleaned.agrees:
        _end(actor, job, request, cleaned, voter.username)
        return request
    tally = Tally(request, people, votes)
    if decision.grant:
        granting.give(actor, request, voter, decision.grant, current)
    standing.conclude(actor, job, tally, current, revised=revised, news=added)
    return request


@transactions.rolled_back()
def preview(
    actor: Actor, request_id: str, decision: Decision, comments_seen: int | None = None
) -> ApprovalRequest:
    """The request as `decide` would leave it, or the error that it would raise. Stores nothing."""
    return decide(actor, request_id, decision, comments_seen)


@transactions.atomic()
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
    """Decide for someone who is no member.

    The request is locked, and needs no particular member.
    """
    cleaned = _read(request, decision)
    if cleaned.agrees:
        current = rules.relied_on(actor.workspace)
        if frozen := gate.against_approving(request, current):
            raise frozen
        if cleaned.edits:
            _revise(actor, request, cleaned, current)
        else:
            _match_again(actor, request, current)
        if request.is_routed_by_policy:
            raise Conflict("A policy requires members to review these arguments.")
    _record_vote(actor, request, Vote(username=name), cleaned)
    _end(actor, job, request, cleaned, name)


def _read(request: ApprovalRequest, decision: Decision) -> CleanedDecision:
    requests.require_pending(request)
    if decision.revision != request.revision:
        raise Conflict(
            f"This request has changed: you saw revision {decision.revision}, "
            f"and it is now at revision {request.revision}. Read it again.",
            code="stale",
        )
    cleaned = clean_decision(request, decision)
    if decision.grant and (
        cleaned.status != RequestStatus.APPROVED or isinstance(decision, Resolution)
    ):
        raise Invalid.at("grant", "A grant goes only with a member's approval.")
    return cleaned


def _require_no_new_comment(actor: Actor, request: ApprovalRequest, seen: int) -> None:
    if comments.unseen_by(actor, request, seen).exists():
        raise Conflict(
            "A colleague has commented on it since. Read that on its page.", code="new_comment"
        )


def _revises(request: ApprovalRequest, cleaned: CleanedDecision, votes: list[Vote]) -> bool:
    differs = any(not same_answers(request, vote.fields, cleaned.fields) for vote in votes)
    return bool(cleaned.edits) or differs


def _revise(
    actor: Actor, request: ApprovalRequest, cleaned: CleanedDecision, current: Rules
) -> None:
    before = request.arguments
    request.revision += 1
    if cleaned.edits:
        request.arguments = {**before, **cleaned.edits}
        request.note_amounts()
    _tighten(request, current, is_edited=bool(cleaned.edits))
    require_comment(request, cleaned.status, cleaned.feedback)
    request.save()
    trail.record(
        actor,
        "request.edited",
        request.subject,
        round=request.round,
        revision=request.revision,
        before=before,
        after=request.arguments,
        amounts=request.totals,
        fields=cleaned.fields,
        policies=request.policies,
    )


def _match_again(actor: Actor, request: ApprovalRequest, current: Rules) -> list[Requirement]:
    """Hold a yes to the reject policies as they now stand. Returns what they add to its needs."""
    if added := _tighten(request, current, is_edited=False):
        request.save()
        trail.record(
            actor,
            "request.routed",
            request.subject,
            round=request.round,
            requirements=[*map(requirements.as_audited, added)],
            policies=request.policies,
        )
    return added


def _tighten(request: ApprovalRequest, current: Rules, *, is_edited: bool) -> list[Requirement]:
    """Add what policies now require of a request, and return that. Raises if one rejects it."""
    known = len(request.required)
    verdict = routing.judge_again(request, current.get(read_policies), is_edited=is_edited)
    if added := routing.tighten(request, verdict, current.get(read_people)):
        requirements.store(request)
        _shorten_expiry(request, added)
        reminders.plan(request, added, first_requirement=known)
    return request.required[known:]


def _shorten_expiry(request: ApprovalRequest, added: list[Match]) -> None:
    """Apply the expiry of policies that an edit brought in. It counts from the edit."""
    hours = routing.expiry_hours(added)
    if hours and (end := timezone.now() + timedelta(hours=min(hours))) < request.expires_at:
        request.expires_at = end
        queue.enqueue(queue.build(WorkKind.EXPIRE, request.job, end, question_id=request.step_id))


def _add_vote(actor: Actor, tally: Tally, voter: Person, cleaned: CleanedDecision) -> list[Vote]:
    """Record a member's vote, or extend the one that stands. Returns the revision's votes."""
    request, own = tally.request, (voter.id, cleaned.status)
    vote = next((one for one in tally.votes if (one.member_id, one.decision) == own), None)
    stages = {item.position for item in tally.naming(voter, tally.reached) if item.stage}
    if vote and not tally.is_wanted(voter):
        if stages - set(vote.stages):
            raise Forbidden(
                "You approved an earlier stage, so somebody else must approve this one."
            )
        _add_comment(actor, request, vote, cleaned.feedback)
        return tally.votes
    votes, named = tally.votes, tally.named_through(voter)
    stage = min((item.stage for item in tally.awaited if item.stage), default=None)
    if vote is None:
        vote = Vote(member_id=voter.id, username=voter.username)
        votes = [*votes, vote]
    vote.stages = sorted({*vote.stages, *stages})
    for one in tally.covered_by(voter):
        earlier = vote.covering.get(str(one.id), ())
        vote.covering[str(one.id)] = sorted({*earlier, *tally.positions_of([one], voter)})
    if named:
        vote.on_behalf_of = ", ".join(one.username for one in named)
    _record_vote(actor, request, vote, cleaned, stage=stage)
    return votes


def _record_vote(
    actor: Actor,
    request: ApprovalRequest,
    vote: Vote,
    cleaned: CleanedDecision,
    stage: int | None = None,
) -> None:
    vote.request, vote.revision, vote.decision = request, request.revision, cleaned.status
    vote.feedback = "\n\n".join(filter(None, dict.fromkeys([vote.feedback, cleaned.feedback])))
    vote.fields, vote.arguments = cleaned.fields, cleaned.edits or vote.arguments
    vote.via = _via(actor)
    if vote.pk:
        vote.save()
    else:
        request.cast_votes = [*request.cast_votes, vote]
        writes.add(vote)
    trail.record(
        actor,
        "request.voted",
        request.subject,
        round=request.round,
        voter=vote.username,
        **{
            name: getattr(vote, name)
            for name in ("decision", "revision", "feedback", "fields", "arguments")
        },
        on_behalf_of=vote.on_behalf_of or None,
        stage=stage,
        authentication=actor.authentication,
        via=vote.via,
    )


def _via(actor: Actor) -> Via:
    if actor.authentication == "slack":
        return Via.SLACK
    if actor.authentication == "api_key" or actor.membership is None:
        return Via.API
    return Via.BULK if actor.in_bulk else Via.PAGE


def _add_comment(actor: Actor, request: ApprovalRequest, vote: Vote, comment: str) -> None:
    """Add to the comment of a vote that is cast again. A repeat of it adds nothing."""
    if comment.strip() and not vote.has_comment(comment):
        vote.feedback = f"{vote.feedback}\n\n{comment}" if vote.feedback else comment
        exact_json.check_item_size(vote.feedback, "This vote's comment")
        vote.save(update_fields=["feedback"])
        said = {"round": request.round, "revision": vote.revision, "feedback": comment}
        trail.record(actor, "request.vote_commented", request.subject, **said)


def _end(actor: Actor, job: Job, request: ApprovalRequest, said: CleanedDecision, by: str) -> None:
    answer: dict[str, Any] = {"feedback": said.feedback, "fields": said.fields}
    ending.end_request(actor, job, request, said.status, decided_by=[by], **answer)
