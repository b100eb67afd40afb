"""Carrying out the policies' verdict on a request: noting it, and adding who must decide."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django.utils.translation import gettext as _

from approvals import requirements
from approvals.decisions import asked_fields
from approvals.models import ApprovalRequest, Policy, RequestQuerySet, Requirement
from approvals.people import People
from approvals.policies import verdicts
from approvals.policies.arguments import Arguments
from approvals.policies.budgets import ReplayLedger, StoredLedger
from approvals.policies.matching import Match, Policies, Proposal
from approvals.policies.verdicts import Verdict
from supervaize.protocol.errors import Conflict
from supervaize.protocol.policies import Effect

_MOST_NOTES = 5


def proposal_of(request: ApprovalRequest, possible_agents: Sequence[str] = ()) -> Proposal:
    arguments = Arguments(request.argument_tree())
    return Proposal(request.agent.slug, request.action_name, arguments, possible_agents)


def expiry_hours(reviews: list[Match]) -> list[float]:
    return [hours for item in reviews if (hours := item.rule.expires_in_hours)]


def apply(
    request: ApprovalRequest,
    policies: Policies,
    people: People,
    ledger: StoredLedger | ReplayLedger,
    possible_agents: Sequence[str] = (),
    *,
    is_frozen: bool = False,
) -> Verdict:
    """Judge a new request, which has only its own requirements so far, and act on the verdict."""
    if not request.is_approval:
        return Verdict()
    proposal = proposal_of(request, possible_agents)
    verdict = verdicts.judge(
        proposal,
        policies.matches(proposal),
        ledger,
        lambda: why_a_person_decides(request, is_frozen),
    )
    for charge in verdict.charges:
        ledger.add(charge)
    request.policy_notes = [
        {**_named(note.match), "approved": note.approved, "reason": note.reason}
        for note in verdict.notes[:_MOST_NOTES]
    ]
    _note(request, verdict, verdict.applied)
    if verdict.effect == Effect.REVIEW and verdict.applied:
        _route(request, verdict.applied, people)
    return verdict


def judge_again(
    request: ApprovalRequest, policies: Policies, *, is_edited: bool = False
) -> Verdict:
    """The verdict on an earlier request. Unless it was just edited, only reject policies count."""
    if not request.is_approval:
        return Verdict()
    proposal = proposal_of(request)
    return verdicts.judge(proposal, policies.matches(proposal, only_rejecting=not is_edited))


def tighten(request: ApprovalRequest, verdict: Verdict, people: People) -> list[Match]:
    """Add what a later verdict requires of a pending request, and return the policies that did.

    Nothing is ever taken away. Raises if the verdict is to reject.
    """
    if verdict.effect == Effect.REJECT:
        raise refusal_by(verdict.applied[0])
    added = [match for match in verdict.applied if not was_applied(match.policy, request)]
    _note(request, verdict, added)
    if added:
        _route(request, added, people)
    return added


def note_rejection(request: ApprovalRequest, verdict: Verdict) -> None:
    _note(request, verdict, verdict.applied)
    request.save(update_fields=["policies", "policy_doubts"])


def refusal_by(match: Match) -> Conflict:
    reason = verdicts.why_it_applies(match)
    does = "rejects this" if match.effect == Effect.REJECT else "cannot check this"
    said = f"Policy {match.policy.name!r} {does}{f': {reason}' if reason else ''}."
    return Conflict(said, code="policy_rejects")


def requirements_of(policy: Policy, people: People) -> list[Requirement]:
    """Who must approve what a policy routes. For a reject policy, that is one of the managers."""
    if policy.rule.effect != Effect.REJECT:
        return requirements.resolve(policy.rule, people, policy=policy.name, pinned=policy.members)
    managers = {one.username: one.id for one in people if one.is_manager and one.may_decide}
    # A requirement that names nobody would be open to everybody.
    return [
        Requirement(policy=policy.name, members=managers or {"managers": None}, for_managers=True)
    ]


def was_applied(policy: Policy, request: ApprovalRequest) -> bool:
    applied = ((one["name"], one["revision"]) for one in request.policies)
    return (policy.name, policy.revision) in applied


def _note(request: ApprovalRequest, verdict: Verdict, added: list[Match]) -> None:
    """Record on a request which policies apply, how long they let it last, and their doubts."""
    request.policies = [*request.policies, *map(_as_applied, added)]
    hours = (request.policy_redeem_hours, verdict.redeem_hours)
    request.policy_redeem_hours = min(filter(None, hours), default=None)
    doubts = {
        (one["name"], one["revision"]): one
        for one in (
            *({**_named(match), **asdict(doubt)} for match, doubt in reversed(verdict.doubts)),
            *(request.policy_doubts or ()),
        )
    }
    request.policy_doubts = list(doubts.values()) or None


def _named(match: Match) -> dict[str, Any]:
    return {"name": match.policy.name, "revision": match.policy.revision}


def _as_applied(match: Match) -> dict[str, Any]:
    unchecked = (doubt.argument for doubt in match.doubts if not doubt.is_checked)
    return {
        **_named(match),
        "effect": match.effect.value,
        "policy_id": match.policy.pk,
        "unevaluated": list(filter(None, unchecked)),
        "reason": verdicts.why_it_applies(match),
    }


def why_a_person_decides(request: ApprovalRequest, is_frozen: bool) -> str | None:
    """What keeps every policy and grant from approving a request, if anything."""
    if request.workspace.policies_paused:
        return _("a backup was restored, so it may have been done already")
    if is_frozen:
        return _("its agent was frozen")
    if "needs_person" in request.as_asked:
        return _("its agent asks for a person")
    names_its_own = request.as_asked.keys() & {"reviewers", "quorum"}
    if names_its_own or any(item.is_restricted and not item.policy for item in request.required):
        return _("it has its own reviewers, stages, quorum or four-eyes")
    if request.owner_user_id:
        return _("it is for an end user")
    if any(spec.required or spec.must_be_true for spec in asked_fields(request)):
        return _("its form has required fields")
    if _began_before_a_restore(request):
        return _("it began before a backup was restored, so it may have been done already")
    return (
        _why_earlier_rounds_need_a_person(request.earlier_rounds()) if request.round > 1 else None
    )


def _began_before_a_restore(request: ApprovalRequest) -> bool:
    if (restored_at := request.workspace.restored_at) is None:
        return False
    earlier = request.earlier_rounds().filter(created_at__lt=restored_at)
    return request.job.created_at < restored_at or (request.round > 1 and earlier.exists())


def _why_earlier_rounds_need_a_person(rounds: RequestQuerySet) -> str | None:
    if rounds.refused().exists():
        return _("an earlier round was rejected, sent back or revoked")
    if rounds.filter(withdrawn=True).exists():
        return _("a manager withdrew the approval of an earlier round")
    if rounds.filter(redemption__given_up=True, redemption__outcome_at=None).exists():
        return _("an earlier run was given this approval, and never reported")
    # Or asking again would undo a person's edit or cancellation, or wait out a freeze.
    for applied in rounds.filter(grant_id="").values_list("policies", flat=True):
        if not any(policy["effect"] == Effect.APPROVE for policy in applied):
            return _("an earlier round went to a person")
    return None


def _route(request: ApprovalRequest, reviews: list[Match], people: People) -> None:
    wishes = (decision for item in reviews for decision in item.rule.require_comment or ())
    request.require_comment = list(dict.fromkeys([*request.require_comment, *wishes]))
    added = [needed for item in reviews for needed in requirements_of(item.policy, people)]
    requirements.add(request, added, people)
