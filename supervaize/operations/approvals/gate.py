"""The last word of declarations, freezes and reject policies, just before an approval is spent."""

from approvals.models import ApprovalRequest
from approvals.people import read_people
from approvals.policies import routing
from approvals.policies.matching import Match, read_policies
from cases import freezes
from supervaize.operations.approvals import ending
from supervaize.protocol.errors import Conflict
from supervaize.protocol.policies import Effect
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.rules import Rules


def refusal(request: ApprovalRequest) -> Conflict | None:
    """Why a locked approval cannot be spent or resent now, or None if it can.

    A freeze only holds it. One that a policy now rejects is revoked. If the policy only cannot
    check its unit, it lapses instead, so that the agent asks again and the managers get that round.
    """
    current = rules.relied_on(request.workspace)
    return (
        _withdraw_if_undeclared(request)
        or _frozen(request, current)
        or _withdraw_if_rejected(request, current)
    )


def require_unfrozen(request: ApprovalRequest) -> None:
    if frozen := _frozen(request, rules.relied_on(request.workspace)):
        raise frozen


def objection_to(request: ApprovalRequest) -> Conflict | None:
    """Why a pending request cannot be answered outside this server, if it cannot."""
    current = rules.relied_on(request.workspace)
    rejecting = routing.judge_again(request, current.get(read_policies)).applied
    return _frozen(request, current) or next(map(routing.refusal_by, rejecting), None)


def against_approving(request: ApprovalRequest, current: Rules) -> Conflict | None:
    """Why a yes must wait: with no action to redeem, nothing later would hold it for a freeze."""
    if request.action_name or not request.is_approval:
        return None
    return freezes.refusal(current, request.agent, "this cannot be approved")


def _frozen(request: ApprovalRequest, current: Rules) -> Conflict | None:
    return freezes.refusal(current, request.agent, "its approvals are held")


def _withdraw_if_undeclared(request: ApprovalRequest) -> Conflict | None:
    cause = request.run and request.declaration.why_it_no_longer_runs(request.agent.slug)
    if cause and request.is_redeemable:
        ending.withdraw(Actor.system(request.workspace), request, cause)
    return Conflict(cause) if cause else None


def _withdraw_if_rejected(request: ApprovalRequest, current: Rules) -> Conflict | None:
    verdict = routing.judge_again(request, current.get(read_policies))
    if verdict.effect == Effect.REJECT:
        match = verdict.applied[0]
        cause = routing.refusal_by(match)
        ending.revoke(Actor.policy(request.workspace, match.policy.name), request, cause.message)
        return cause
    for match in verdict.applied:
        if not _managers_have_seen(request, match, current):
            cause = routing.refusal_by(match)
            ending.let_lapse(request, cause.message)
            return cause
    return None


def _managers_have_seen(request: ApprovalRequest, match: Match, current: Rules) -> bool:
    if routing.was_applied(match.policy, request):
        return True
    people = current.get(read_people)
    votes = (vote for vote in request.cast_votes if vote.revision == request.revision)
    voters = (people.by_id.get(vote.member_id or 0) for vote in votes)
    return any(voter and voter.is_manager for voter in voters)
