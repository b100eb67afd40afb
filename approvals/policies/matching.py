"""Which policies are about a request, and how far each one's conditions hold."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter

from approvals.models import Policy
from approvals.policies.arguments import Arguments
from approvals.policies.conditions import Check, checks_of
from approvals.policies.doubts import Cause, Doubt, Outcome
from approvals.policies.spelling import loosely
from supervaize.protocol.policies import Effect, PolicyRule


@dataclass(frozen=True)
class Proposal:
    """What policies judge: an agent's action. An approval with no action has an empty name."""

    agent: str
    action: str
    arguments: Arguments
    # The agents that may have asked, when `agent` is only a guess.
    possible_agents: Sequence[str] = ()


@dataclass(frozen=True)
class Match:
    """A policy that is about a proposal's agent and action, with what its conditions found."""

    policy: Policy
    # The first condition that certainly does not hold.
    failed: Check | None
    doubts: list[Doubt]

    @property
    def rule(self) -> PolicyRule:
        return self.policy.rule

    @property
    def holds(self) -> bool:
        """Whether the policy's agent, action and conditions all match for certain."""
        return not (self.failed or self.doubts)

    @property
    def effect(self) -> Effect:
        """The policy's effect here. A doubt about the unit or the agent softens a rejection."""
        unchecked = [doubt for doubt in self.doubts if not doubt.is_checked]
        is_about_unit = unchecked and all(doubt.is_about_unit for doubt in unchecked)
        is_unsure = is_about_unit or Doubt(Cause.UNKNOWN_AGENT) in self.doubts
        if self.rule.effect == Effect.REJECT and is_unsure:
            return Effect.REVIEW
        return self.rule.effect


class Policies:
    """A set of enabled policies, found by an action's name without reading the others."""

    def __init__(self, policies: Iterable[Policy]) -> None:
        enabled = sorted((item for item in policies if item.rule.enabled), key=attrgetter("name"))
        self._enabled = [(policy, checks_of(policy.rule)) for policy in enabled]
        self._about = lru_cache(maxsize=1000)(self._find_about)

    def matches(self, proposal: Proposal, *, only_rejecting: bool = False) -> list[Match]:
        """The policies about a proposal, in order of name. `only_rejecting` omits fallbacks too."""
        found = []
        for policy, checks, is_named in self._about(proposal.action):
            rule = policy.rule
            if only_rejecting and (rule.effect != Effect.REJECT or rule.fallback):
                continue
            if is_agent := _is_for_agent(rule, proposal):
                results = [check.outcome(proposal.arguments) for check in checks]
                failed = checks[results.index(False)] if False in results else None
                doubts = [one for one in (is_agent, is_named, *results) if isinstance(one, Doubt)]
                found.append(Match(policy, failed, doubts))
        return found

    def _find_about(self, action: str) -> list[tuple[Policy, list[Check], Outcome]]:
        named = ((*item, names(item[0].rule, action)) for item in self._enabled)
        return [item for item in named if item[2]]


def read_policies(workspace: int) -> Policies:
    return Policies(Policy.objects.filter(workspace=workspace))


def names(rule: PolicyRule, action: str) -> Outcome:
    """Whether a policy is for the action of this name."""
    if not (rule.action_names and action):
        return not rule.action_names
    patterns = [name.split("*") for name in rule.actions] if rule.actions else [rule.action_names]
    if any(_fits(action, parts) for parts in patterns):
        return True
    loose = loosely(action)
    return any(_fits(loose, [*map(loosely, parts)]) for parts in patterns) and Doubt(Cause.SPELLING)


def _fits(name: str, parts: Sequence[str]) -> bool:
    """Whether a name is these parts, with any text between them."""
    if len(parts) == 1:
        return name == parts[0]
    return fnmatchcase(name, "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in parts))


def _is_for_agent(rule: PolicyRule, proposal: Proposal) -> Outcome:
    """Whether a policy is for the asking agent. If that is a guess, it never approves."""
    if rule.agent is None:
        return True
    is_named = rule.agent == proposal.agent
    if not proposal.possible_agents or (is_named and rule.effect == Effect.REJECT):
        return is_named
    holds_back = rule.effect != Effect.APPROVE or rule.budget is not None
    return holds_back and rule.agent in proposal.possible_agents and Doubt(Cause.UNKNOWN_AGENT)
