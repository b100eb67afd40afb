"""The last word of the reject policies, just before an approval is spent."""

from approvals.models import ApprovalRequest
from approvals.people import read_people
from approvals.policies import routing
from approvals.policies.matching import Match, read_policies
from supervaize.operations.approvals import ending
from supervaize.protocol.errors import Conflict
from supervaize.protocol.policies import Effect
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.rules import Rules


def withdraw_if_rejected(request: ApprovalRequest) -> Conflict | None:
    """Take back a locked, unspent approval that a policy now rejects, and say why.

    If the policy only cannot check its unit, it lapses instead, so that the agent asks again and
    the managers get the new round.
    """
    current = rules.relied_on(request.workspace)
    verdict = routing.judge_again(request, current.get(read_policies))
    if verdict.effect == Effect.REJECT:
        match = verdict.applied[0]
        refusal = routing.refusal_by(match)
        ending.revoke(Actor.policy(request.workspace, match.policy.name), request, refusal.message)
        return refusal
    for match in verdict.applied:
        if not _managers_have_seen(request, match, current):
            refusal = routing.refusal_by(match)
            ending.let_lapse(request, refusal.message)
            return refusal
    return None


def objection_to(request: ApprovalRequest) -> Conflict | None:
    """Why a pending request cannot be answered outside this server, if a reject policy says so."""
    policies = rules.relied_on(request.workspace).get(read_policies)
    return next(map(routing.refusal_by, routing.judge_again(request, policies).applied), None)


def _managers_have_seen(request: ApprovalRequest, match: Match, current: Rules) -> bool:
    if routing.was_applied(match.policy, request):
        return True
    people = current.get(read_people)
    votes = (vote for vote in request.cast_votes if vote.revision == request.revision)
    voters = (people.by_id.get(vote.member_id or 0) for vote in votes)
    return any(voter and voter.is_manager for voter in voters)
