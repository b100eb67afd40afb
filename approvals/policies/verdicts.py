"""What policies make of a proposal, and why.

Asking, editing, approving, redeeming and both trials all get their answer from `judge`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from approvals.actions.money import EXACT, Amount
from approvals.policies import budgets, wording
from approvals.policies.budgets import Charge, Ledger
from approvals.policies.doubts import Cause, Doubt
from approvals.policies.matching import Match, Proposal
from supervaize.protocol.approvals import DEFAULT_REDEEM_HOURS
from supervaize.protocol.policies import Effect


@dataclass(frozen=True)
class Note:
    """Why an approve policy did or did not approve a request."""

    match: Match
    reason: str
    approved: bool = False


@dataclass
class Verdict:
    effect: Effect = Effect.REVIEW
    # The one policy that approves or rejects, or else all that send it to reviewers.
    applied: list[Match] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    # What could not be checked, for a manager to put right.
    doubts: list[tuple[Match, Doubt]] = field(default_factory=list)
    # What an approval takes from budgets. The caller adds these to its ledger.
    charges: list[Charge] = field(default_factory=list)
    redeem_hours: float | None = None
    # Whether some policy would count it against a budget.
    has_budget: bool = False


def judge(
    proposal: Proposal,
    found: Sequence[Match],
    ledger: Ledger | None = None,
    obstacle: Callable[[], str | None] = lambda: None,
) -> Verdict:
    """The verdict of the policies that were found to be about a proposal.

    With no `ledger`, a person is deciding, so no policy approves. `obstacle` says why none may,
    and is asked only if one would.
    """
    applying = [match for match in found if not match.failed]
    approving = [match for match in found if match.effect == Effect.APPROVE]
    strict = [match for match in applying if match.effect != Effect.APPROVE]
    reviews = [match for match in strict if not match.rule.fallback]
    verdict = Verdict(doubts=_doubts_of([*approving, *reviews]))
    verdict.has_budget = any(match.rule.budget and not match.failed for match in approving)
    if rejecting := _rejecting(reviews):
        verdict.effect, verdict.applied = Effect.REJECT, rejecting
        return verdict

    holding = [match for match in approving if match.holds]
    if not holding:
        verdict.notes = [Note(match, _why_it_misses(match)) for match in approving]
    elif reviews:
        cause = _("the policy %s sends it to reviewers") % reviews[0].policy
        verdict.notes = [Note(match, cause) for match in holding]
    elif hindrance := obstacle():
        verdict.notes = [Note(match, hindrance) for match in holding]
    elif ledger and _fits_budgets(verdict, proposal, approving, ledger):
        return _approved(verdict, holding)

    if not any(match.holds for match in reviews):
        fallbacks = [
            match
            for match in strict
            if match.rule.fallback and not (holding and match.rule.effect == Effect.REJECT)
        ]
        verdict.doubts += _doubts_of(fallbacks)
        if rejecting := _rejecting(fallbacks):
            verdict.effect, verdict.applied = Effect.REJECT, rejecting
            return verdict
        reviews += fallbacks
    verdict.applied = reviews
    hours = (match.rule.redeem_within_hours for match in reviews)
    verdict.redeem_hours = min(filter(None, hours), default=None)
    return verdict


def why_it_applies(match: Match) -> str | None:
    """Why a policy reviews or rejects, unless that is simply because its conditions hold."""
    reasons = [_("no other policy settles it")] if match.rule.fallback else []
    reasons += map(str, match.doubts)
    if match.effect != match.rule.effect:
        reasons.append(_("so a manager decides whether to reject it"))
    return ", ".join(reasons) or None


def _rejecting(matches: Sequence[Match]) -> list[Match]:
    """The policy that rejects, if any does. One that holds for certain comes first."""
    rejecting = (match for match in matches if match.effect == Effect.REJECT)
    return sorted(rejecting, key=lambda match: not match.holds)[:1]


def _doubts_of(matches: Sequence[Match]) -> list[tuple[Match, Doubt]]:
    return [
        (match, doubt)
        for match in matches
        for doubt in match.doubts
        if not (match.failed or doubt.is_checked)
    ]


def _why_it_misses(match: Match) -> str:
    if not match.failed:
        return str(match.doubts[0])
    if match.failed.is_threshold:
        return _("it needs: %s") % wording.condition_in_words(match.failed)
    # Its values may be other customers, and a note outlasts their erasure.
    return _("its condition on %s does not hold") % match.failed.condition.argument


def _fits_budgets(
    verdict: Verdict, proposal: Proposal, approving: Sequence[Match], ledger: Ledger
) -> bool:
    """Whether a proposal fits each budget that it counts against. Notes go on the verdict."""
    charges, notes = [], []
    for match in approving:
        if not ((budget := match.rule.budget) and _may_be_its_business(match)):
            continue
        charge = budgets.charge_of(match.policy, budget, proposal.arguments)
        if isinstance(charge, Doubt):
            is_news = not (charge.is_checked or charge in match.doubts)
            verdict.doubts += [(match, charge)] if is_news else []
            verdict.notes = [Note(match, _("its budget cannot count it, since %s") % charge)]
            return False
        total = Amount(EXACT.add(ledger.used(charge), charge.amount), charge.limit.currency)
        said = {
            "used": wording.amount_in_words(budget, total),
            "budget": wording.budget_in_words(budget, [charge.limit]),
        }
        if total.number > charge.limit.number:
            verdict.notes = [Note(match, _("it is over %(budget)s") % said)]
            return False
        charges.append(charge)
        notes.append(Note(match, _("it makes %(used)s of %(budget)s") % said, match.holds))
    verdict.charges, verdict.notes = charges, notes
    return True


def _may_be_its_business(match: Match) -> bool:
    """Whether a policy's budget counts a request. A doubt is as a rule no way out of it."""
    causes = {doubt.cause for doubt in match.doubts}
    is_another_action = Cause.MISSING in causes and not match.rule.action_names
    # Each currency may have a policy of its own.
    return not (match.failed or is_another_action or Cause.UNLISTED_CURRENCY in causes)


def _approved(verdict: Verdict, holding: Sequence[Match]) -> Verdict:
    deciding = next((match for match in holding if match.rule.budget), holding[0])
    if not deciding.rule.budget:
        verdict.notes.insert(0, Note(deciding, _("its conditions hold"), approved=True))
    verdict.effect, verdict.applied = Effect.APPROVE, [deciding]
    hours = (match.rule.redeem_within_hours or DEFAULT_REDEEM_HOURS for match in holding)
    verdict.redeem_hours = min(hours)
    # Each currency may have a policy of its own.
    verdict.doubts = [one for one in verdict.doubts if one[1].cause != Cause.UNLISTED_CURRENCY]
    return verdict
