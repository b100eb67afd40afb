"""What happens, for each action, to the requests that no policy's conditions pick out."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.actions.tree import Tree
from approvals.models import Policy
from approvals.policies import verdicts, wording
from approvals.policies.arguments import Arguments
from approvals.policies.budgets import ReplayLedger
from approvals.policies.matching import Policies, Proposal
from supervaize.protocol.policies import Effect


@dataclass(frozen=True)
class Remainder:
    # Each is empty for any other.
    action: str
    agent: str
    words: str
    # Whether no policy has a say, so that any one reviewer may approve.
    is_open: bool


def remainders_of(policies: Iterable[Policy]) -> list[Remainder]:
    """One for each action and agent that a policy names, and a last one for all other actions."""
    enabled = [policy for policy in policies if policy.rule.enabled]
    rules = [policy.rule for policy in enabled]
    scopes = {(action, rule.agent or "") for rule in rules for action in rule.action_names or [""]}
    with_own_rules = {agent for action, agent in scopes if not action}
    scopes |= {(action, agent) for action, own in scopes if not own for agent in with_own_rules}
    ordered = sorted({*scopes, ("", "")}, key=lambda scope: (not scope[0], scope[0], not scope[1]))
    in_force = Policies(enabled)
    return [_remainder(in_force, *scope) for scope in ordered]


def _remainder(policies: Policies, action: str, agent: str) -> Remainder:
    proposal = Proposal(agent, action, Arguments(Tree({})))
    found = policies.matches(proposal)
    for_all = [match for match in found if not (match.rule.conditions or match.rule.budget)]
    verdict = verdicts.judge(proposal, for_all, ReplayLedger(timezone.now()))
    names = ", ".join(match.policy.name for match in verdict.applied)
    if verdict.effect == Effect.APPROVE:
        said = [_("Approved at once, by %s.") % names]
    elif verdict.effect == Effect.REJECT:
        said = [_("Rejected at once, by %s.") % names]
    elif verdict.applied:
        who = _(" and ").join(wording.reviewers_in_words(match.rule) for match in verdict.applied)
        said = [_("Sent to %(who)s, by %(names)s.") % {"who": who, "names": names}]
    else:
        said = [_("Any one reviewer can approve it.")]
    if verdict.effect == Effect.APPROVE or all(match.rule.fallback for match in verdict.applied):
        if verdict.effect != Effect.REVIEW and any(match.rule.budget for match in found):
            said.append(_("A person decides what is over a budget."))
        partial = [one.policy.name for one in found if one.rule.fallback and one.rule.conditions]
        if partial and verdict.effect != Effect.APPROVE:
            said.append(_("Where its conditions hold, %s applies too.") % ", ".join(partial))
    return Remainder(action, agent, " ".join(said), is_open=not verdict.applied)
