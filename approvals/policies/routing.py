"""Applying the policies that match a request."""

from decimal import Decimal

from django.utils.translation import gettext as _

from approvals import requirements
from approvals.decisions import asked_fields
from approvals.models import ApprovalRequest, Policy, Requirement
from approvals.people import People
from approvals.policies import budgets, wording
from approvals.policies.conditions import EXACT
from approvals.policies.matching import Match, Policies
from supervaize.protocol.errors import Conflict
from supervaize.protocol.policies import Effect
from supervaize.protocol.values import format_decimal

_MOST_NOTES = 5


def with_effect(found: list[Match], effect: Effect) -> list[Match]:
    return [item for item in found if item.policy.rule.effect == effect]


def expiry_hours(reviews: list[Match]) -> list[float]:
    return [hours for item in reviews if (hours := item.policy.rule.expires_in_hours)]


def apply(
    request: ApprovalRequest, found: list[Match], people: People, ledger: budgets.Ledger
) -> tuple[Match | None, list[Match]]:
    """Apply the policies that bear on a new request, which has only its own requirements so far.

    Returns the policy that decides it at once, or else those that send it to reviewers.
    """
    deciding = next(iter(with_effect(found, Effect.REJECT)), None)
    reviews = [] if deciding else with_effect(found, Effect.REVIEW)
    if not deciding:
        deciding = _approve(request, with_effect(found, Effect.APPROVE), reviews, ledger)
    if deciding:
        request.policies = [deciding.as_json()]
    elif reviews:
        _route(request, reviews, people)
    return deciding, reviews


def match_again(request: ApprovalRequest, policies: Policies, people: People) -> list[Match]:
    """After an edit, add what policies now require. Nothing is ever taken away."""
    found = policies.matches(request)
    if rejecting := with_effect(found, Effect.REJECT):
        raise Conflict(
            f"Policy {rejecting[0].policy.name!r} rejects these arguments.", code="policy_rejects"
        )
    added = [
        item for item in with_effect(found, Effect.REVIEW) if not _was_applied(item.policy, request)
    ]
    if added:
        _route(request, added, people)
    return added


def requirements_of(policy: Policy, people: People) -> list[Requirement]:
    return requirements.resolve(policy.rule, people, policy=policy.name, pinned=policy.members)


def _was_applied(policy: Policy, request: ApprovalRequest) -> bool:
    # A request from 0.1.0 knows its policies by name alone.
    return any(
        (one["name"], one["revision"], one.get("policy_id", policy.pk))
        == (policy.name, policy.revision, policy.pk)
        for one in request.policies
    )


def _approve(
    request: ApprovalRequest, found: list[Match], reviews: list[Match], ledger: budgets.Ledger
) -> Match | None:
    """The policy that approves a request, if one does. The request notes why, or why not."""
    holding = [item for item in found if not item.miss]
    obstacle = holding and (
        _("the policy %s sends it to reviewers") % reviews[0].policy
        if reviews
        else _why_a_person_decides(request)
    )
    if holding and not obstacle:
        return _within_budgets(request, holding, ledger)
    request.policy_notes = [
        _note(item, item.miss or str(obstacle)) for item in (holding or found)[:_MOST_NOTES]
    ]
    return None


def _within_budgets(
    request: ApprovalRequest, holding: list[Match], ledger: budgets.Ledger
) -> Match | None:
    """Charge the budget of each policy that holds, unless the request is past any of them."""
    charges, notes, describe = [], [], wording.units_in(request)
    budgeted = [(item, budget) for item in holding if (budget := item.policy.rule.budget)]
    for item, budget in budgeted:
        words = wording.budget_in_words(budget, describe)
        charge = budgets.charge_of(item.policy, budget, request.arguments)
        total = EXACT.add(ledger.used(charge), charge.amount) if charge else None
        if charge is None or total is None or total > Decimal(budget.limit):
            cause = _("it is over %s") if charge else _("it cannot be counted against %s")
            request.policy_notes = [_note(item, cause % words)]
            return None
        used = wording.amount_in_words(budget, format_decimal(total), describe)
        charges.append(charge)
        notes.append(
            _note(
                item,
                _("it makes %(used)s of %(budget)s") % {"used": used, "budget": words},
                approved=True,
            )
        )
    for charge in charges:
        ledger.add(charge)
    deciding = budgeted[0][0] if budgeted else holding[0]
    request.policy_notes = notes or [_note(deciding, _("its conditions hold"), approved=True)]
    return deciding


def _note(item: Match, reason: str, *, approved: bool = False) -> dict[str, object]:
    return {"name": item.policy.name, "approved": approved, "reason": reason}


def _why_a_person_decides(request: ApprovalRequest) -> str | None:
    """What keeps every policy from approving a request, if anything."""
    if any(item.is_restricted for item in request.required) or request.as_asked.keys() & {
        "reviewers",
        "quorum",
    }:
        return _("it has its own reviewers, stages, quorum or four-eyes")
    if request.owner_user_id:
        return _("it is for an end user")
    if any(spec.required or spec.must_be_true for spec in asked_fields(request)):
        return _("its form has required fields")
    if request.round > 1 and request.earlier_rounds().refused().exists():
        return _("an earlier round was rejected, sent back or revoked")
    if request.round > 1 and request.earlier_rounds().filter(
        redemption__given_up=True, redemption__outcome_at=None
    ):
        return _("an earlier run was given this approval, and never reported")
    return None


def _route(request: ApprovalRequest, reviews: list[Match], people: People) -> None:
    request.policies = [*request.policies, *(item.as_json() for item in reviews)]
    wishes = (decision for item in reviews for decision in item.policy.rule.require_comment or ())
    request.require_comment = list(dict.fromkeys([*request.require_comment, *wishes]))
    added = [needed for item in reviews for needed in requirements_of(item.policy, people)]
    requirements.add(request, added, people)
